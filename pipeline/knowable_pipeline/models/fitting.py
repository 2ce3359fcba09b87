"""Answer many requests: each distinct fit once, in parallel, and not at all if its answers are cached."""

from collections.abc import Collection, Iterable

import numpy as np

from knowable_pipeline.models import trainer
from knowable_pipeline.models.averages import AverageForecaster
from knowable_pipeline.models.forecaster import CachedAnswers, CombinedSpec, Forecaster, Request
from knowable_pipeline.models.histories import HistoryForecaster
from knowable_pipeline.models.tabular import TabularForecaster
from knowable_pipeline.models.workers import Workers
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.targets import kind_of
from knowable_vintages.errors import InputError
from knowable_vintages.progress import tell

BYTES_AT_ONCE = 400_000_000
MOST_WARNINGS = 5


def build_forecasters(procedure: Procedure) -> dict[str, Forecaster]:
    """Return a forecaster for each candidate that competes, by its name."""
    return {name: _build_forecaster(procedure, recipe) for name, recipe in procedure.recipes.items()}


def _build_forecaster(procedure: Procedure, recipe: Recipe) -> Forecaster:
    if recipe.is_model:
        return HistoryForecaster(procedure, recipe)
    if recipe.has_model:
        return AverageForecaster(procedure, recipe, [_build_forecaster(procedure, one) for one in recipe.members])
    return TabularForecaster(procedure, recipe)


class Fitter:
    """A procedure's forecasters, the workers that answer their requests, and the cache of those answers."""

    def __init__(self, procedure: Procedure, workers: Workers, cache: dict[str, np.ndarray] | None = None) -> None:
        self.procedure = procedure
        self.workers = workers
        self.forecasters = build_forecasters(procedure)
        # Each answer, flattened, under its request's key.
        self.cache = {} if cache is None else cache
        self.fits_made = 0
        # By candidate, the last thing that it warned of.
        self.last_warnings: dict[str, str] = {}

    def without(self, keys: Collection[str]) -> "Fitter":
        """Return a fitter that has cached the same answers, but for these."""
        return Fitter(self.procedure, self.workers, {key: self.cache[key] for key in self.cache.keys() - keys})

    @property
    def cached(self) -> CachedAnswers:
        """The answers so far."""
        return CachedAnswers(self.cache, len(kind_of(self.procedure).columns))

    def total_failure(self, recipe: Recipe) -> InputError:
        """Return the error for a candidate whose model has failed on every row. That is a fault, and no bad luck."""
        reasons = [self.last_warnings[leaf.name] for leaf in recipe.leaves if leaf.name in self.last_warnings]
        return InputError(" ".join([f"{recipe.name!r} gave no forecast for any row.", *reasons]))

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
        """Answer groups of requests that share a fit."""
        requests = [request for group in groups for request in group.values()]
        combined = [(request.spec, request) for request in requests if isinstance(request.spec, CombinedSpec)]
        self._fit(
            [group for group in groups if not isinstance(next(iter(group.values())).spec, CombinedSpec)], description
        )
        asked: set[str] = set()

        def is_new(key: str) -> bool:
            was_asked = key in asked or key in self.cache
            asked.add(key)
            return not was_asked

        answers = self.cached
        while combined and self.predict(
            (part for spec, request in combined for part in spec.parts(request, answers, is_new)), description
        ):
            pass
        for spec, request in combined:
            self.cache[request.key] = trainer.combine(spec, request, answers).ravel()

    def _fit(self, groups: list[dict[str, Request]], description: str) -> None:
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
            self.last_warnings |= {
                request.spec.recipe.name: warning for request in group.values() for warning in warned[-1:]
            }
        for warning in list(warnings)[:MOST_WARNINGS]:
            tell(warning)
        self.fits_made += len(tasks)
