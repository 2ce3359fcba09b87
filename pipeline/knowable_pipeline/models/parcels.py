"""Tasks packed for a cluster: large tables are set apart under their hashes, so that each need travel only once."""

import io
import pickle
from dataclasses import dataclass, fields
from typing import Any

import cloudpickle
import numpy as np

from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.digest import digest

LARGE_BYTES = 16_000


@dataclass(frozen=True)
class Parcel:
    wrapping: bytes
    tables: dict[str, np.ndarray]


def pack(task: Any) -> Parcel:
    packer = _Packer(stream := io.BytesIO())
    packer.dump(task)
    return Parcel(stream.getvalue(), packer.tables)


def unpack(parcel: Parcel) -> Any:
    return _Unpacker(parcel).load()


@dataclass(frozen=True)
class _InPieces:
    """It is unpacked as the whole array."""

    whole: np.ndarray
    cuts: np.ndarray

    def __reduce__(self) -> tuple:
        return np.concatenate, (np.split(self.whole, self.cuts),)


class _Packer(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.tables: dict[str, np.ndarray] = {}

    def persistent_id(self, value: Any) -> str | None:
        if type(value) is not np.ndarray or value.dtype.hasobject or value.nbytes < LARGE_BYTES:
            return None
        key = digest(value.dtype, value)
        self.tables[key] = value
        return key

    def reducer_override(self, value: Any) -> Any:
        """No two training sets are the same, but they share most of their origins' rows."""
        if not isinstance(value, TrainingSet):
            return super().reducer_override(value)
        cuts = np.flatnonzero(np.diff(value.rows.origins)) + 1
        in_pieces: list[Any] = [
            _InPieces(whole, cuts) for whole in (value.rows.origins, value.rows.entities, value.rows.values)
        ]
        rows = FeatureRows(value.rows.names, *in_pieces)
        outcomes = _InPieces(value.outcomes, cuts)
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return TrainingSet, tuple((parts | {"rows": rows, "outcomes": outcomes}).values())


class _Unpacker(pickle.Unpickler):
    def __init__(self, parcel: Parcel) -> None:
        super().__init__(io.BytesIO(parcel.wrapping))
        self.tables = parcel.tables

    def persistent_load(self, key: str) -> np.ndarray:
        return self.tables[key]
