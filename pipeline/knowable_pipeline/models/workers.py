"""Where fits run: in this process, in a pool of local processes, or on a Dask cluster."""

import gc
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from typing import Any, Self

from knowable_pipeline.models.cluster import Cluster
from knowable_vintages.errors import InputError
from knowable_vintages.progress import track

# Starting a pool takes about this long, so shorter work stays in this process.
POOL_START_SECONDS = 2.0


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


def _start_worker(parent: int) -> None:
    """A pool's processes would otherwise outlive a parent that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    gc.set_threshold(100_000)  # loading the libraries makes millions of objects, and none is garbage
    for module in ("knowable_pipeline.models.estimators", "sklearn.ensemble"):
        import_module(module)


class Workers:
    """Processes start when first needed, and stop when the outermost `with` ends."""

    def __init__(self, count: int | None = None, cluster: str | None = None) -> None:
        if count is not None and count < 1:
            raise InputError("--workers must be 1 or more.")
        self.count = count
        self.address = cluster
        self._cluster: Cluster | None = None
        self._has_pool = False
        self._depth = 0

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth:
            return
        if self._cluster:
            self._cluster.close()
        if self._has_pool:
            from joblib.externals.loky import get_reusable_executor

            get_reusable_executor(reuse=True).shutdown(kill_workers=True)
        self._cluster = None
        self._has_pool = False

    def map(self, function: Callable, tasks: Sequence[tuple], description: str) -> list[Any]:
        with self:
            return list(track(self._results(function, tasks), description, len(tasks))) if tasks else []

    def connect(self) -> Cluster | None:
        """Find out now, before any work, whether the cluster answers."""
        if self.address and not self._cluster:
            self._cluster = Cluster(self.address)
        return self._cluster

    def warm_up(self) -> None:
        """Let the processes load their libraries while this one does work that only it can do."""
        if not self.address and self._local_count() > 1:
            threading.Thread(target=list, args=[self._in_pool(int, [()])], daemon=True).start()

    def _local_count(self) -> int:
        import joblib

        return self.count or joblib.cpu_count()

    def _results(self, function: Callable, tasks: Sequence[tuple]) -> Iterator[Any]:
        if cluster := self.connect():
            yield from cluster.map(on_one_thread, function, tasks)
            return
        count = self._local_count()
        done = 0
        began = time.monotonic()
        while done < len(tasks) and not self._has_pool:
            spent = time.monotonic() - began
            if count > 1 and spent > 0.3 and spent / done * (len(tasks) - done) > 2 * POOL_START_SECONDS:
                break
            yield on_one_thread(function, tasks[done])
            done += 1
        if done < len(tasks):
            yield from self._in_pool(function, tasks[done:])

    def _in_pool(self, function: Callable, tasks: Sequence[tuple]) -> Iterator[Any]:
        from joblib import Parallel, delayed

        self._has_pool = True
        options = {"return_as": "generator", "max_nbytes": None, "initializer": _start_worker}
        parallel = Parallel(self._local_count(), "loky", **options, initargs=(os.getpid(),))
        return parallel(delayed(on_one_thread)(function, task) for task in tasks)
