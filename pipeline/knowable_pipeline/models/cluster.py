"""Fits on a Dask cluster. Workers share no disk: each is sent the tables that its tasks need, once."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from knowable_pipeline.study.versions import code_version, library_versions
from knowable_vintages.errors import InputError

CONNECT_SECONDS = 5
WAIT_FOR_WORKERS_SECONDS = 60


def _run_packed(version: str, wrapping: bytes, keys: tuple[str, ...], *tables: np.ndarray) -> Any:
    if code_version() != version:
        raise InputError(
            f"A cluster worker runs other code ({library_versions()}). Install the same versions on all machines."
        )
    from knowable_pipeline.models.parcels import Parcel, unpack

    runner, function, task = unpack(Parcel(wrapping, dict(zip(keys, tables, strict=True))))
    return runner(function, task)


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError('--cluster needs Dask. In the project\'s folder: pip install ".[cluster]"') from None
        self.address = address
        self._sent: dict[str, Any] = {}
        try:
            self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError):
            raise InputError(f"No Dask scheduler answers at {address}. Start one, or leave out --cluster.") from None

    def map(self, runner: Callable, function: Callable, tasks: Sequence[tuple]) -> Iterator[Any]:
        """The scheduler gives a dead worker's tasks to the others."""
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            for future in self._submit([(runner, function, task) for task in tasks]):
                yield self._result(future)
        except (CancelledError, KilledWorker, OSError) as error:
            raise InputError(
                f"The cluster at {self.address} failed ({type(error).__name__}). Check it and run again."
            ) from None

    def _submit(self, calls: list[tuple]) -> list[Any]:
        """The tables of the batch before are let go, unless this one needs them too."""
        from knowable_pipeline.models.parcels import pack

        futures = []
        sent = dict[str, Any]()
        for parcel in map(pack, calls):
            for key in parcel.tables.keys() - sent.keys():
                sent[key] = self._sent.get(key) or self._send(parcel.tables[key])
            run = partial(_run_packed, code_version(), parcel.wrapping, tuple(parcel.tables))
            futures.append(self.client.submit(run, *map(sent.get, parcel.tables), pure=False))
        self._sent = sent
        return futures

    def _send(self, table: np.ndarray) -> Any:
        """As a task, which the scheduler can make again if its worker dies. Scattered data would be lost."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(np.asarray, table, pure=False)

    def _result(self, future: Any) -> Any:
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

    def close(self) -> None:
        self.client.close()
