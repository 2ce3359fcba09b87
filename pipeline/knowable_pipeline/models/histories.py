"""Forecasters that are handed the series themselves, and give every horizon at once.

Such a model is called afresh at each origin. Its forecasts at one horizon are put together from those calls, and so are
the earlier errors that give ranges to a model with none of its own. Each call is made once, whoever needs it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby

import numpy as np
from typing_extensions import override

from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.calls import Ahead, CallSpec
from knowable_pipeline.models.forecaster import (
    CachedAnswers,
    CombinedSpec,
    Forecaster,
    OriginView,
    Request,
    hash_method,
    request_key,
)
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest

# Default ranges come from the errors at this many of the newest origins whose labels are known.
ERROR_ORIGINS = 40
# A call answers for every horizon, so its request has none of its own.
_ANY_HORIZON = 0


@dataclass(frozen=True, eq=False)
class Calls:
    """The calls of one model, on one study's inputs."""

    inputs: Inputs
    recipe: Recipe
    method_hash: str
    _spec_keys: dict[Step, str] = field(default_factory=dict)
    _request_keys: dict[Step, str] = field(default_factory=dict)

    def hash_history(self, origin: Step) -> str:
        """Hash what the model is handed at an origin."""
        return self.inputs.hash_histories(origin, self.recipe)

    def key(self, origin: Step) -> str:
        """Return the key of the request for an origin's call, without building the histories again."""
        if origin not in self._request_keys:
            self._request_keys[origin] = request_key(self._spec_key(origin), _ANY_HORIZON)
        return self._request_keys[origin]

    def request(self, origin: Step) -> Request:
        """Prepare the request for an origin's call."""
        inputs = self.inputs
        rows = inputs.features.at(origin).rows
        histories = inputs.histories(origin, self.recipe)
        spec = CallSpec(
            inputs.procedure,
            self.recipe,
            self._spec_key(origin),
            histories,
            rows.entities,
            self._ahead(origin),
            self._features(origin),
        )
        return Request(spec, _ANY_HORIZON, rows)

    def forecasts(self, rows: FeatureRows, horizon: int, answers: CachedAnswers) -> np.ndarray:
        """Pick the forecasts of some rows out of their origins' calls."""
        horizons = self.inputs.procedure.horizons
        parts = [np.zeros((0, len(self.inputs.kind.columns)))]
        for part in rows.by_origin():
            origin = Step(int(part.origins[0]))
            entities = self.inputs.features.at(origin).entities
            at_horizon = answers(self.key(origin)).reshape(len(horizons), len(entities), -1)[horizons.index(horizon)]
            parts.append(at_horizon[np.searchsorted(entities, part.entities)])
        return np.concatenate(parts)

    def _spec_key(self, origin: Step) -> str:
        if origin not in self._spec_keys:
            procedure = self.inputs.procedure
            names = self.inputs.facts.entities[self.inputs.features.at(origin).entities].tolist()
            asked = names, procedure.horizons, procedure.target.within
            features = self._features(origin).values()
            self._spec_keys[origin] = digest(self.method_hash, self.hash_history(origin), asked, *features)
        return self._spec_keys[origin]

    def _features(self, origin: Step) -> dict[str, np.ndarray]:
        """Return the `at_target` features of the entities that have a row, by entity and period."""
        if not self.recipe.reads_future_features:
            return {}
        entities = self.inputs.features.at(origin).entities
        features = self.inputs.future_features(origin, self._ahead(origin).steps)
        return {name: values[entities] for name, values in features.items()}

    def _ahead(self, origin: Step) -> Ahead:
        """List the periods to ask for. For a sum `within`, those are all that it covers."""
        inputs = self.inputs
        horizons = inputs.procedure.horizons
        steps_of = []
        for horizon in horizons:
            steps, is_counted = inputs.kind.benchmark_steps(*inputs.labels.periods.covered(np.array([origin]), horizon))
            steps_of.append(steps[is_counted])
        if all(len(steps) == 1 for steps in steps_of):
            return Ahead(np.array(horizons), np.concatenate(steps_of), list(np.arange(len(horizons))[:, None]))
        distinct = np.unique(np.concatenate(steps_of))
        return Ahead(distinct - origin, distinct, [np.searchsorted(distinct, steps) for steps in steps_of])


@dataclass(frozen=True, eq=False)
class EarlierRows:
    """The labelled rows that a model's default ranges would come from."""

    training: TrainingSet
    fingerprint: str
    # The part of `training` that the model is called for.
    tested: TrainingSet


@dataclass(frozen=True, eq=False)
class HistorySpec(CombinedSpec):
    """A model's forecasts at some origins, and the earlier rows that its default ranges would come from."""

    calls: Calls
    origins: list[Step]
    minimum: float
    # None if the target has no quantiles.
    earlier: EarlierRows | None

    @cached_property
    def _error_origins(self) -> list[Step]:
        return np.unique(self.earlier.tested.rows.origins).tolist() if self.earlier else []

    @cached_property
    @override
    def key(self) -> str:
        calls = [self.calls.key(origin) for origin in [*self.origins, *self._error_origins]]
        labelled_from = self.earlier.tested.labelled_from if self.earlier else None
        return digest(calls, self.training_hash, self.minimum, labelled_from)

    @cached_property
    @override
    def training_hash(self) -> str:
        histories = [self.calls.hash_history(origin) for origin in [*self.origins, *self._error_origins]]
        return digest(histories, self.earlier.fingerprint if self.earlier else None)

    @property
    @override
    def train_rows(self) -> int:
        return sum(self.calls.inputs.count_histories(origin, self.recipe) for origin in self.origins[-1:])

    @property
    @override
    def nbytes(self) -> int:
        return self.earlier.training.rows.values.nbytes if self.earlier else 0

    @override
    def rows_key(self, rows: FeatureRows) -> tuple[object, ...]:
        return rows.origins, rows.values, self.calls.inputs.facts.entities[rows.entities].tolist()

    @override
    def parts(self, request: Request, answers: CachedAnswers) -> dict[str, Callable[[], Request]]:
        origins = self.origins
        # Whether it gives quantiles is only known once it has been called.
        is_called = all(self.calls.key(origin) in answers for origin in origins)
        if is_called and _lacks_ranges(self.calls.forecasts(request.rows, request.horizon, answers)).any():
            origins = self._error_origins
        return {self.calls.key(origin): partial(self.calls.request, origin) for origin in origins}

    @override
    def newest_parts(self, request: Request) -> list[str]:
        return [self.calls.key(origin) for origin in self.origins[-1:]]

    @override
    def combine(self, request: Request, answers: CachedAnswers) -> np.ndarray:
        forecasts = self.calls.forecasts(request.rows, request.horizon, answers)
        lacks_ranges = _lacks_ranges(forecasts)
        if self.earlier and lacks_ranges.any():
            tested = self.earlier.tested
            made = self.calls.forecasts(tested.rows, request.horizon, answers)[:, 0]
            forecasts[lacks_ranges, 1:] = self.calls.inputs.kind.ranges_around(
                forecasts[lacks_ranges, 0], request.rows.pick(lacks_ranges), tested, made, self.earlier.training
            )
        return np.maximum(forecasts, self.minimum)

    @override
    def describe(self, request: Request) -> list[str]:
        ((name, settings),) = self.recipe.steps
        arguments = ", ".join(f"{key}={value!r}" for key, value in settings.items())
        series = ", ".join(["the target", *self.recipe.series])
        return [f"{name}({arguments}), called at the origin on the history of {series}."]


def _lacks_ranges(forecasts: np.ndarray) -> np.ndarray:
    """Mark the rows that have a point forecast and no quantiles."""
    is_missing = np.isnan(forecasts)
    return ~is_missing[:, 0] & is_missing.any(axis=1)


def _unknown_at_their_origins(training: TrainingSet, inputs: Inputs) -> TrainingSet:
    """Return the rows whose labels were unknown at their own origins, or all of them if there are no such rows."""
    was_known = [
        inputs.was_known(training.horizon, rows.origins[0])[rows.entities] for rows in training.rows.by_origin()
    ]
    is_unknown = ~np.concatenate([np.zeros(0, bool), *was_known])
    return training.pick(is_unknown) if is_unknown.any() else training


@dataclass(frozen=True)
class HistoryForecaster(Forecaster):
    """A candidate that has a `model`."""

    procedure: Procedure
    recipe: Recipe

    @override
    def can_forecast(self, rows: FeatureRows, horizon: int) -> np.ndarray:
        return np.ones(len(rows), bool)

    @override
    def hash_reads(self, view: OriginView, horizon: int) -> str:
        history = view.inputs.hash_histories(view.origin, self.recipe)
        return digest(history, self.procedure.target.quantiles and view.hash_training_set(horizon, self.recipe))

    @override
    def prepare(self, view: OriginView, wanted: Sequence[tuple[int, FeatureRows]]) -> Iterator[Request]:
        calls = Calls(view.inputs, self.recipe, self._method_hash)
        minimum = view.inputs.minimum(view.origin)
        for horizon, group in groupby(wanted, key=lambda pair: pair[0]):
            earlier = self._earlier_rows(view, horizon) if self.procedure.target.quantiles else None
            for _, rows in group:
                origins = np.unique(rows.origins).tolist()
                yield Request(HistorySpec(self.procedure, self.recipe, calls, origins, minimum, earlier), horizon, rows)

    def _earlier_rows(self, view: OriginView, horizon: int) -> EarlierRows:
        training = view.training_set(horizon, self.recipe).without_unlabelled()
        if horizon <= 0:
            # A label that was known at its own origin is never scored, and says nothing of those that are.
            training = _unknown_at_their_origins(training, view.inputs)
        # With a stride, these are mostly origins at which the model has been called anyway.
        is_in_step = (view.origin - training.rows.origins) % self.procedure.forecast_cadence.stride == 0
        key = view.origin, horizon, EarlierRows  # the same for every model
        training_hash = view.inputs.training_hash(key, training)
        return EarlierRows(training, training_hash, training.pick(is_in_step).newest(ERROR_ORIGINS))

    @cached_property
    def _method_hash(self) -> str:
        return hash_method(self.procedure, self.recipe)
