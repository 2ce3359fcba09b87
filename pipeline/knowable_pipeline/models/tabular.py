"""Forecasters that learn from a table of features, with a fit for each horizon: steps, averages and baselines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby

import numpy as np
from typing_extensions import override

from knowable_pipeline.models.forecaster import FitSpec, Forecaster, OriginView, Request, hash_method
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.model import Model
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError


@dataclass(frozen=True, eq=False)
class TabularSpec(FitSpec):
    """A fit of a recipe to a training set."""

    training: TrainingSet
    method_hash: str
    # Passed in, since it takes long to work out.
    known_training_hash: str

    @cached_property
    @override
    def key(self) -> str:
        parts: list[object] = [self.method_hash, self.training_hash, self.training.minimum]
        if self.procedure.target.quantiles:  # ranges go by entity, and by when each label became known
            for training in (self.training, *self.training.other_modes):
                parts += [_ranks(training.rows.entities, training), training.labelled_from]
        return digest(*parts)

    @property
    @override
    def training_hash(self) -> str:
        return self.known_training_hash

    @property
    @override
    def train_rows(self) -> int:
        return len(self.training)

    @property
    @override
    def nbytes(self) -> int:
        return self.training.rows.values.nbytes

    @property
    @override
    def falls_back(self) -> bool:
        return bool(kind_of(self.procedure).falls_back(self.training))

    @override
    def rows_key(self, rows: FeatureRows) -> tuple[object, ...]:
        entities = _ranks(rows.entities, self.training) if self.procedure.target.quantiles else None
        return rows.origins, rows.values, entities

    @override
    def fit(self) -> Model:
        from knowable_pipeline.models.estimators import learn  # scikit-learn is slow to load

        return kind_of(self.procedure).fit(self.recipe, self.training, partial(learn, self.procedure))

    @override
    def explain_failure(self, error: Exception, rows: FeatureRows) -> str | None:
        # Libraries raise the same ValueError for every fault, so only their words tell these two apart.
        names = list(self.recipe.features or self.procedure.features)
        if "nan" in str(error).lower():
            for part in (self.training.rows, rows):
                missing = np.argwhere(part.table(names).isna())
                if len(missing):
                    row, column = missing[0]
                    is_plan = self.procedure.features[names[column]].is_at_target
                    reach = f"check that `known_ahead` reaches horizon {self.training.horizon}"
                    other_way = reach if is_plan else "change `start` or `max_age`"
                    return (
                        f"Feature {names[column]!r} is missing at origin "
                        f"{self.procedure.cadence.name(part.origins[row])}, and candidate {self.recipe.name!r} cannot "
                        f"take missing values. Make sklearn.impute.SimpleImputer its first step, or {other_way}."
                    )
        texts = [name for name in names if self.procedure.features[name].categories]
        if texts and re.search("convert|non-numeric", str(error)):
            return (
                f"Feature {texts[0]!r} is text, and candidate {self.recipe.name!r} takes only numbers. Encode it with "
                "a sklearn.compose.ColumnTransformer, or leave it out with the candidate's `features`."
            )
        return None


def _ranks(entities: np.ndarray, training: TrainingSet) -> np.ndarray:
    """Rank these entities among those that are trained on, so that a key does not depend on any others."""
    is_trained = np.bincount(training.rows.entities, minlength=entities.max(initial=0) + 1) > 0
    return np.where(is_trained, np.cumsum(is_trained, dtype="int32"), 0)[entities]


@dataclass(frozen=True)
class TabularForecaster(Forecaster):
    """A candidate's steps, or an average of candidates.

    An average is one fit, since its `window` and its calibration apply to the rows of all its members together.
    """

    procedure: Procedure
    recipe: Recipe

    @override
    def can_forecast(self, rows: FeatureRows, horizon: int) -> np.ndarray:
        return kind_of(self.procedure).can_forecast(self.recipe, rows, horizon)

    @override
    def hash_reads(self, view: OriginView, horizon: int) -> str:
        return view.hash_training_set(horizon, self.recipe)

    @override
    def prepare(self, view: OriginView, wanted: Sequence[tuple[int, FeatureRows]]) -> Iterator[Request]:
        for horizon, group in groupby(wanted, key=lambda pair: pair[0]):
            spec = self._spec(view, horizon)
            for _, rows in group:
                yield Request(spec, horizon, rows)

    def _spec(self, view: OriginView, horizon: int) -> TabularSpec:
        """Keep only the rows that the candidate reads, so that no other can make its forecasts stale."""
        training = view.training_set(horizon, self.recipe)
        if not self._learns_from_unlabelled:
            training = training.without_unlabelled()
        usable = kind_of(self.procedure).usable_part(self.recipe, training)
        training_hash = view.inputs.training_hash((view.origin, horizon, self._method_hash), usable)
        return TabularSpec(self.procedure, self.recipe, usable, self._method_hash, training_hash)

    @cached_property
    def _method_hash(self) -> str:
        return hash_method(self.procedure, self.recipe)

    @cached_property
    def _learns_from_unlabelled(self) -> bool:
        classes = []
        for recipe in self.recipe.leaves:
            try:
                classes += [self.procedure.code.find(name) for name, _ in recipe.steps]
            except InputError as error:
                raise InputError(f"Candidate {recipe.name!r}: {error}") from None
        return any(getattr(cls, "learns_from_unlabelled", False) for cls in classes)


@dataclass(frozen=True, eq=False)
class _BaselineSpec(TabularSpec):
    baseline: str

    @override
    def fit(self) -> Model:
        return kind_of(self.procedure).baseline(self.baseline, self.recipe, self.training)


@dataclass(frozen=True)
class Baseline(TabularForecaster):
    """One of the target's baselines, on the scale of a candidate and on all the rows that it could train on."""

    name: str

    @override
    def can_forecast(self, rows: FeatureRows, horizon: int) -> np.ndarray:
        return np.ones(len(rows), bool)

    @override
    def _spec(self, view: OriginView, horizon: int) -> TabularSpec:
        training = view.training_set(horizon, self.recipe)
        # Its answers are never cached, so it needs no hashes.
        return _BaselineSpec(
            self.procedure, self.recipe, training, method_hash="", known_training_hash="", baseline=self.name
        )


def training_set_of(request: Request) -> TrainingSet:
    """Return the rows that a tabular candidate's request trains on, for a person to look at."""
    assert isinstance(request.spec, TabularSpec)
    return request.spec.training
