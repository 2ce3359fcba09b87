"""Run tasks on a Dask cluster. Workers share no disk, so each large array is sent to them, and only once.

joblib's Dask back end would not do. It scatters arguments, which are lost if their worker dies, and it cannot see that
training sets share most of their rows.
"""

import io
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from distributed import Client, Future, KilledWorker
from typing_extensions import override

from knowable_pipeline.study.versions import code_version, library_versions
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError

T = TypeVar("T")
CONNECT_SECONDS = 5
WAIT_FOR_WORKERS_SECONDS = 60
LARGE_BYTES = 16_000


class Cluster:
    """A connection to a Dask scheduler."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._sent_arrays: dict[str, Future] = {}
        try:
            self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError):
            raise InputError(f"No Dask scheduler answers at {address}. Start one, or leave out --cluster.") from None

    def map(self, tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
        """Yield each task's result, in order. The scheduler gives a dead worker's tasks to the others."""
        try:
            for future in self._submit(tasks):
                yield self._wait_for(future)
        except (CancelledError, KilledWorker, OSError) as error:
            raise InputError(
                f"The cluster at {self.address} failed ({type(error).__name__}). Check it and run again."
            ) from None

    def close(self) -> None:
        """Disconnect, which frees the arrays that the workers hold."""
        self.client.close()

    def _submit(self, tasks: Sequence[Callable[[], object]]) -> list[Future]:
        """Submit a batch. The arrays of the batch before are freed, unless this one needs them too."""
        futures = []
        sent: dict[str, Future] = {}
        for task in tasks:
            pickled, arrays = pickle_apart(task)
            for key in arrays.keys() - sent.keys():
                sent[key] = self._sent_arrays.get(key) or self._send(arrays[key])
            run = partial(_run_on_worker, code_version(), pickled, tuple(arrays))
            futures.append(self.client.submit(run, *(sent[key] for key in arrays), pure=False))
        self._sent_arrays = sent
        return futures

    def _send(self, array: np.ndarray) -> Future:
        """Send an array as a task, which the scheduler can run again if its worker dies."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(np.asarray, array, pure=False)

    def _wait_for(self, future: Future[T]) -> T:
        last_had_workers = time.monotonic()
        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:
                if self.client.nthreads():
                    last_had_workers = time.monotonic()
                elif time.monotonic() - last_had_workers > WAIT_FOR_WORKERS_SECONDS:
                    raise InputError(
                        f"The cluster at {self.address} has no workers. Start some with `dask worker`."
                    ) from None


def _run_on_worker(version: str, pickled: bytes, keys: tuple[str, ...], *arrays: np.ndarray) -> object:
    if code_version() != version:
        raise InputError(
            f"A cluster worker runs other code ({library_versions()}). Install the same versions on all machines."
        )
    task = unpickle_with(pickled, dict(zip(keys, arrays, strict=True)))
    return task()


def pickle_apart(value: object) -> tuple[bytes, dict[str, np.ndarray]]:
    """Pickle a value without its large arrays, and return those by their hashes."""
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    pickler.dump(value)
    return stream.getvalue(), pickler.arrays


def unpickle_with(pickled: bytes, arrays: dict[str, np.ndarray]) -> Any:
    """Unpickle a value from `pickle_apart`, with its large arrays put back."""

    class Unpickler(pickle.Unpickler):
        @override
        def persistent_load(self, key: str) -> np.ndarray:
            return arrays[key]

    return Unpickler(io.BytesIO(pickled)).load()


@dataclass(frozen=True)
class _SplitArray:
    """An array that is pickled in pieces, and unpickled whole."""

    whole: np.ndarray
    cuts: np.ndarray

    def __reduce__(self) -> tuple:
        return np.concatenate, (np.split(self.whole, self.cuts),)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.arrays: dict[str, np.ndarray] = {}

    def persistent_id(self, value: object) -> str | None:
        if type(value) is not np.ndarray or value.dtype.hasobject or value.nbytes < LARGE_BYTES:
            return None
        key = digest(value.dtype, value)
        self.arrays[key] = value
        return key

    def reducer_override(self, value: object) -> object:
        """Split a training set by origin. No two sets are the same, but they share most of their origins' rows."""
        if not isinstance(value, TrainingSet):
            return super().reducer_override(value)
        rows = value.rows
        cuts = np.flatnonzero(np.diff(rows.origins)) + 1
        split: list[Any] = [_SplitArray(whole, cuts) for whole in (rows.origins, rows.entities, rows.values)]
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        parts |= {"rows": FeatureRows(rows.names, *split), "outcomes": _SplitArray(value.outcomes, cuts)}
        return TrainingSet, tuple(parts.values())
