"""Answer many requests: each distinct fit once, in parallel, and not at all if its answers are cached."""

from collections.abc import Collection, Iterable

import numpy as np

from knowable_pipeline.models import trainer
from knowable_pipeline.models.forecaster import Forecaster, Request
from knowable_pipeline.models.tabular import TabularForecaster
from knowable_pipeline.models.workers import Workers
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.targets import kind_of
from knowable_vintages.progress import tell

BYTES_AT_ONCE = 400_000_000
MOST_WARNINGS = 5


def build_forecasters(procedure: Procedure) -> dict[str, Forecaster]:
    """Return a forecaster for each candidate that competes, by its name."""
    return {name: TabularForecaster(procedure, recipe) for name, recipe in procedure.recipes.items()}


class Fitter:
    """A procedure's forecasters, the workers that answer their requests, and the cache of those answers."""

    def __init__(self, procedure: Procedure, workers: Workers, cache: dict[str, np.ndarray] | None = None) -> None:
        self.procedure = procedure
        self.workers = workers
        self.forecasters = build_forecasters(procedure)
        # Each answer, flattened, under its request's key.
        self.cache = {} if cache is None else cache
        self.fits_made = 0

    def without(self, keys: Collection[str]) -> "Fitter":
        """Return a fitter that has cached the same answers, but for these."""
        return Fitter(self.procedure, self.workers, {key: self.cache[key] for key in self.cache.keys() - keys})

    def cached(self, key: str) -> np.ndarray:
        """Return the answer to the request with this key, with a row for each forecast."""
        return self.cache[key].reshape(-1, len(kind_of(self.procedure).columns))

    def predict(self, requests: Iterable[Request], description: str) -> list[np.ndarray]:
        """Return each request's answer. They are taken in batches, since their training data may not fit in memory."""
        keys = []
        # By the key of their fit, and then by their own.
        batch: dict[str, dict[str, Request]] = {}
        size = 0
        for request in requests:
            keys.append(request.key)
            if not len(request.rows):
                self.cache[request.key] = np.zeros(0)
            if request.key in self.cache:
                continue
            if request.spec.key not in batch:
                if size > BYTES_AT_ONCE:
                    self._answer_batch(list(batch.values()), description)
                    batch = {}
                    size = 0
                size += request.spec.nbytes
            batch.setdefault(request.spec.key, {})[request.key] = request
        self._answer_batch(list(batch.values()), description)
        return list(map(self.cached, keys))

    def _answer_batch(self, groups: list[dict[str, Request]], description: str) -> None:
        # Checking settings is a fair part of a small forest's time, so only a candidate's first fit does it.
        checked = set()
        tasks = []
        for group in groups:
            requests = list(group.values())
            spec = requests[0].spec
            tasks.append((requests, spec.recipe.name not in checked))
            if not spec.falls_back:
                checked.add(spec.recipe.name)
        results = self.workers.map(trainer.answer, tasks, description)
        warnings: dict[str, None] = {}
        for group, (answers, warned) in zip(groups, results, strict=True):
            self.cache.update(zip(group, map(np.ravel, answers), strict=True))
            warnings |= dict.fromkeys(warned)
        for warning in list(warnings)[:MOST_WARNINGS]:
            tell(warning)
        self.fits_made += len(tasks)
