"""Where fits run: in this process, in a pool of local processes, or on a Dask cluster."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from typing import Any, Self

from vintages.errors import InputError
from vintages.progress import track

# Starting a pool takes about this long, so shorter work stays in this process.
POOL_START_SECONDS = 2.0
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@cache
def _thread_pools() -> Any:
    import sklearn.base  # noqa: F401  (it loads the libraries whose threads are to be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def on_one_thread(function: Callable, task: tuple) -> Any:
    """One thread for each task: cores are not oversubscribed, and sums do not depend on their number."""
    import joblib

    with _thread_pools().limit(limits=1), joblib.parallel_config(backend="sequential"):
        return function(*task)


def _load_the_method() -> None:
    for module in ("pipeline.audit.cutoffs", "sklearn.ensemble"):
        import_module(module)


def _exit_with(parent: int) -> None:
    """A pool's processes would otherwise outlive a parent that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Workers:
    """Processes start when first needed, and stop when the outermost `with` ends."""

    def __init__(self, count: int | None = None, cluster: str | None = None) -> None:
        if count is not None and count < 1:
            raise InputError("--workers must be 1 or more.")
        self.count, self.cluster = count, cluster
        self._executor: Any = None
        self._depth = 0

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth and self._executor:
            executor, self._executor = self._executor, None
            executor.close() if self.cluster else executor.shutdown(kill_workers=True)

    def map(self, function: Callable, tasks: Sequence[tuple], description: str) -> list[Any]:
        with self:
            return list(track(self._results(function, tasks), description, len(tasks)))

    def connect(self) -> None:
        """Find out now, before any work, whether the cluster answers."""
        if self.cluster and not self._executor:
            from pipeline.cluster import Cluster

            self._executor = Cluster(self.cluster)

    def warm_up(self) -> None:
        """Let the processes load their libraries while this one does work that only it can do."""
        if not self.cluster and not self._executor and self._local_count() > 1:
            self._start_pool()
            for _ in range(self._local_count()):
                self._executor.submit(_load_the_method)

    def _local_count(self) -> int:
        import joblib

        return self.count or joblib.cpu_count()

    def _results(self, function: Callable, tasks: Sequence[tuple]) -> Iterator[Any]:
        if self.cluster and tasks:
            self.connect()
            yield from self._executor.map(on_one_thread, function, tasks)
            return
        count, done, began = self._local_count(), 0, time.monotonic()
        while done < len(tasks) and not self._executor:
            spent = time.monotonic() - began
            if count > 1 and spent > 0.3 and spent / done * (len(tasks) - done) > 2 * POOL_START_SECONDS:
                self._start_pool()
            else:
                yield on_one_thread(function, tasks[done])
                done += 1
        futures = [self._executor.submit(on_one_thread, function, task) for task in tasks[done:]]
        yield from (future.result() for future in futures)

    def _start_pool(self) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        limits = dict.fromkeys(_THREAD_LIMITS, "1")
        self._executor = ProcessPoolExecutor(
            self._local_count(), initializer=_exit_with, initargs=(os.getpid(),), env=limits
        )
