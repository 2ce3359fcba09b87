"""Run many fits: each distinct one once, in parallel, and not at all if its answer is already held."""

import warnings
from collections.abc import Collection, Iterable

import numpy as np

from knowable_pipeline.models import trainer
from knowable_pipeline.models.trainer import Request
from knowable_pipeline.models.workers import Workers
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.user_code import plain_source
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import Model
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.progress import tell

BYTES_AT_ONCE = 400_000_000
MOST_NOTICES = 5


class Fitter:
    def __init__(self, procedure: Procedure, workers: Workers, cache: dict[str, np.ndarray] | None = None) -> None:
        self.procedure = procedure
        self.workers = workers
        self.kind = kind_of(procedure)
        # Each answer, flattened, under a hash of all that decides it.
        self.cache = {} if cache is None else cache
        self.fits_made = 0
        code = {file: plain_source(text) for file, text in procedure.code.files.items()}
        self._setting = digest(
            code, list(procedure.features), list(procedure.aids), self.kind.columns, procedure.versions
        )
        self._wants_unlabelled: dict[str, bool] = {}

    def without(self, keys: Collection[str]) -> "Fitter":
        """Return a fitter that holds the same answers, but for these."""
        return Fitter(self.procedure, self.workers, {key: self.cache[key] for key in self.cache.keys() - keys})

    def request(self, recipe: Recipe, training: TrainingSet, rows: FeatureRows) -> Request:
        """The request holds only what the candidate reads, so that nothing else can make it stale."""
        if recipe.name not in self._wants_unlabelled:
            self._wants_unlabelled[recipe.name] = self._learns_from_unlabelled(recipe)
        if not self._wants_unlabelled[recipe.name]:
            training = training.without_unlabelled()
        if not (is_usable := self.kind.trains_on(recipe, training.rows, training.horizon)).all():
            training = training.pick(is_usable)
        return Request(recipe, training.newest(recipe.window), rows)

    def _learns_from_unlabelled(self, recipe: Recipe) -> bool:
        try:
            classes = [self.procedure.code.find(name) for name, _ in recipe.steps]
        except InputError as error:
            raise InputError(f"Candidate {recipe.name!r}: {error}") from None
        own = any(getattr(cls, "learns_from_unlabelled", False) for cls in classes)
        return own or any(map(self._learns_from_unlabelled, recipe.members))

    def _fit_key(self, request: Request) -> str:
        training = request.training
        parts = [self._setting, request.recipe.identity(), training.fingerprint, training.minimum]
        for one in (training, *training.others) if self.procedure.target.quantiles else ():
            parts += [_ranks(one.rows.entities, one), one.labelled_from]
        return digest(*parts)

    def key(self, request: Request) -> str:
        whose = _ranks(request.rows.entities, request.training) if self.procedure.target.quantiles else None
        return digest(self._fit_key(request), request.rows.origins, request.rows.values, whose)

    def held(self, key: str) -> np.ndarray:
        return self.cache[key].reshape(-1, len(self.kind.columns))

    def predict(self, requests: Iterable[Request], description: str) -> list[np.ndarray]:
        """Requests are taken a batch at a time, since their training sets may not all fit in memory."""
        keys = []
        groups = dict[str, dict[str, Request]]()
        size = 0
        for request in requests:
            keys.append(key := self.key(request))
            if not len(request.rows):
                self.cache[key] = np.zeros(0)
            if key in self.cache:
                continue
            if (fit_key := self._fit_key(request)) not in groups:
                if size > BYTES_AT_ONCE:
                    self._fit_all(list(groups.values()), description)
                    groups = {}
                    size = 0
                size += request.training.rows.values.nbytes
            groups.setdefault(fit_key, {})[key] = request
        self._fit_all(list(groups.values()), description)
        return list(map(self.held, keys))

    def _fit_all(self, groups: list[dict[str, Request]], description: str) -> None:
        # Checking settings is a fair part of a small forest's time, so only a candidate's first fit does it.
        checked = set()
        tasks = []
        for group in groups:
            first = next(iter(group.values()))
            tasks.append((self.procedure, list(group.values()), first.recipe.name not in checked))
            if not self.kind.falls_back(first.training):
                checked.add(first.recipe.name)
        noticed: dict[str, None] = {}
        for group, (answers, notices) in zip(groups, self.workers.map(trainer.answer, tasks, description), strict=True):
            self.cache.update(zip(group, map(np.ravel, answers), strict=True))
            noticed |= dict.fromkeys(notices)
        for notice in list(noticed)[:MOST_NOTICES]:
            tell(notice)
        self.fits_made += len(tasks)

    def model(self, request: Request) -> Model:
        """Fitted here and now, past any cache."""
        with warnings.catch_warnings(action="ignore"):
            return trainer.fit(self.procedure, request)

    def apply(self, model: Model, request: Request) -> np.ndarray:
        return trainer.apply(self.procedure, model, request)


def _ranks(entities: np.ndarray, training: TrainingSet) -> np.ndarray:
    """Number these entities among those that are trained on, so that a key does not depend on who else there is."""
    is_trained = np.bincount(training.rows.entities, minlength=entities.max(initial=0) + 1) > 0
    return np.where(is_trained, np.cumsum(is_trained, dtype="int32"), 0)[entities]
