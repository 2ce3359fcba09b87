"""Answer many requests: each distinct fit once, in parallel, and not at all if its answers are cached."""

from collections.abc import Collection, Iterable, Sequence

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
from knowable_pipeline.targets.model import Model
from knowable_vintages.errors import InputError
from knowable_vintages.progress import tell

BYTES_AT_ONCE = 200_000_000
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
        # The models that have been fitted to be looked into, by the key of their fit.
        self._models: dict[str, Model] = {}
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
        return InputError(" ".join([f"{self.procedure.role} {recipe.name!r} gave no forecast for any row.", *reasons]))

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

    def models(self, requests: Sequence[Request]) -> list[Model]:
        """Return each request's fitted model. Each is fitted once, and several side by side."""
        missing = {request.spec.key: request for request in requests if request.spec.key not in self._models}
        # A model that is made of the user's own classes may not survive the way back from a worker.
        workers = Workers(1) if self.procedure.code.files else self.workers
        fitted = workers.map(trainer.fit_quietly, [(request,) for request in missing.values()], "Refitting")
        self._models.update(zip(missing, fitted, strict=True))
        return [self._models[request.spec.key] for request in requests]

    def _answer_batch(self, groups: list[dict[str, Request]], description: str) -> None:
        """Answer groups of requests that share a fit."""
        combined = []
        plain = []
        for group in groups:
            requests = list(group.values())
            spec = requests[0].spec
            if isinstance(spec, CombinedSpec):
                combined += [(spec, request) for request in requests]
            else:
                plain.append(requests)
        self._fit(plain, description)
        self._combine(combined, description)

    def _combine(self, combined: list[tuple[CombinedSpec, Request]], description: str) -> None:
        """Answer the parts that these requests lack, and then put their own answers together."""
        answers = self.cached
        while missing := {
            key: build
            for spec, request in combined
            for key, build in spec.parts(request, answers).items()
            if key not in answers
        }:
            self.predict((build() for build in missing.values()), description)
        warnings = []
        for spec, request in combined:
            answer, warned = trainer.combine(spec, request, answers)
            self.cache[request.key] = answer.ravel()
            warnings += warned
        _tell_first_few(warnings)

    def _fit(self, groups: list[list[Request]], description: str) -> None:
        # Checking settings is a fair part of a small forest's time, so only a candidate's first fit does it.
        checked = set()
        tasks = []
        for requests in groups:
            spec = requests[0].spec
            tasks.append((requests, spec.recipe.name not in checked))
            if not spec.falls_back:
                checked.add(spec.recipe.name)
        results = self.workers.map(trainer.answer, tasks, description)
        warnings = []
        for requests, (answers, warned) in zip(groups, results, strict=True):
            self.cache.update(zip((request.key for request in requests), map(np.ravel, answers), strict=True))
            warnings += warned
            if warned:
                self.last_warnings[requests[0].spec.recipe.name] = warned[-1]
        _tell_first_few(warnings)
        self.fits_made += len(tasks)


def _tell_first_few(warnings: list[str]) -> None:
    for warning in list(dict.fromkeys(warnings))[:MOST_WARNINGS]:
        tell(warning)
