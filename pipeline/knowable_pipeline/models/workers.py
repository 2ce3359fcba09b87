"""Run tasks where the user asked: in this process, in a pool of local processes, or on a Dask cluster."""

import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Self, TypeVar

from knowable_vintages.errors import InputError
from knowable_vintages.progress import track

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

    from knowable_pipeline.models.dask_backend import Cluster

T = TypeVar("T")
# Starting a pool takes about this long, so shorter work stays in this process.
POOL_START_SECONDS = 2.0


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> "ThreadpoolController":
    """Find the thread pools of the loaded libraries. That is slow, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def on_one_thread(function: Callable[..., T], arguments: tuple) -> T:
    """Call a function on one thread, so that cores are not oversubscribed and sums do not depend on their number."""
    import joblib
    import sklearn.base  # noqa: F401  (it loads the libraries whose threads are to be limited)

    with _thread_pools(len(sys.modules)).limit(limits=1), joblib.parallel_config(backend="sequential"):
        return function(*arguments)


def _start_worker(parent: int) -> None:
    """Load a new worker's libraries, and make it exit if its parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    gc.set_threshold(100_000)  # loading the libraries makes millions of objects, and none is garbage
    for module in ("knowable_pipeline.models.estimators", "sklearn.ensemble"):
        import_module(module)


class Workers:
    """The processes or the cluster that run fits. They start when first needed, and stop with the outermost `with`."""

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

    def map(self, function: Callable[..., T], arguments: Sequence[tuple], description: str) -> list[T]:
        """Call a function with each tuple of arguments, under a progress bar, and return the results in order."""
        if not arguments:
            return []
        tasks = [partial(on_one_thread, function, one) for one in arguments]
        with self:
            return list(track(self._run(tasks), description, len(tasks)))

    def connect(self) -> "Cluster | None":
        """Connect to any cluster now, so that one that does not answer is found before the work begins."""
        if self.address and not self._cluster:
            try:
                from knowable_pipeline.models.dask_backend import Cluster
            except ImportError:
                raise InputError('--cluster needs Dask. In the project\'s folder: pip install ".[cluster]"') from None
            self._cluster = Cluster(self.address)
        return self._cluster

    def warm_up(self) -> None:
        """Let the processes load their libraries while this one does work that only it can do."""
        if not self.address and self._local_count() > 1:
            results = self._run_in_pool([partial(on_one_thread, int, ())])
            threading.Thread(target=list, args=[results], daemon=True).start()

    def _local_count(self) -> int:
        import joblib

        return self.count or joblib.cpu_count()

    def _run(self, tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
        """Run tasks here until their pace shows that a pool would pay for its start."""
        if cluster := self.connect():
            yield from cluster.map(tasks)
            return
        can_share = self._local_count() > 1
        began = time.monotonic()
        for done, task in enumerate(tasks):
            spent = time.monotonic() - began
            is_long = done > 0 and spent > 0.3 and spent / done * (len(tasks) - done) > 2 * POOL_START_SECONDS
            if self._has_pool or (can_share and is_long):
                yield from self._run_in_pool(tasks[done:])
                return
            yield task()

    def _run_in_pool(self, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        from joblib import Parallel, delayed

        self._has_pool = True
        parallel = Parallel(
            self._local_count(),
            "loky",
            return_as="generator",
            max_nbytes=None,
            initializer=_start_worker,
            initargs=(os.getpid(),),
        )
        return parallel(delayed(task)() for task in tasks)
