"""Labels: for each origin, entity and horizon, the outcome as it was known on a day."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from knowable_pipeline.expressions.evaluation import evaluate
from knowable_pipeline.expressions.tree import Node, series_node
from knowable_pipeline.inputs.grids import batches, build_windows, steps_since_first_fact
from knowable_pipeline.inputs.label_periods import LabelPeriods
from knowable_pipeline.inputs.outcomes import outcome_log
from knowable_pipeline.inputs.panel import ROWS_AT_ONCE, text_column
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Day, Step
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import Facts, History, Series


@dataclass(frozen=True)
class Labels:
    """The labels of any origin, as known on any day. They are worked out on demand from `facts`."""

    procedure: Procedure
    facts: Facts
    # The target's expression at each horizon.
    trees: dict[int, Node]
    periods: LabelPeriods
    # For labels that read a log of one release, those that it was made from.
    unlogged: "Labels | None" = None
    _scales: dict[tuple[Node, Step], np.ndarray] = field(default_factory=dict, init=False)

    @property
    def _are_single_steps(self) -> bool:
        return not self.procedure.target.within and self.periods.steps_in_period == 1

    @property
    def arrays_held(self) -> int:
        """How many arrays by origin and entity the labels of all horizons take up."""
        is_shared = self._are_single_steps and self.procedure.cadence.stride == 1
        return len(set(self.trees.values())) if is_shared else len(self.trees)

    def as_of(self, days: np.ndarray, origins: np.ndarray, join: np.ufunc | None = None) -> dict[int, np.ndarray]:
        """Return, for each horizon, the labels by day, origin and entity, with NaN where one is not settled.

        `join` combines the periods of a label `within`. By default that is left to the kind of target.
        """
        covered = {horizon: self.periods.covered(origins, horizon) for horizon in self.trees}
        first_step = min(steps.min() for steps, _ in covered.values())
        last_step = max(steps.max() for steps, _ in covered.values())
        count = last_step - first_step + 1
        trees = list(dict.fromkeys(self.trees.values()))
        last_steps = np.full(len(days), last_step)
        windows = build_windows(trees, self.facts, self.procedure.cadence, days, last_steps, count, for_labels=True)
        outcomes = {tree: evaluate(tree, windows, count, strict=False).swapaxes(1, 2).copy() for tree in trees}

        join = join or kind_of(self.procedure).over_periods
        labels = {}
        for horizon, (steps, is_counted) in covered.items():
            by_step = outcomes[self.trees[horizon]]
            places = steps[0] - first_step
            if self._are_single_steps and (np.diff(places) == 1).all():
                labels[horizon] = by_step[:, places[0] : places[-1] + 1]  # a view, so that all horizons share one array
                continue
            joined = by_step[:, places]
            for later_steps, is_joined in zip(steps[1:], is_counted[1:], strict=True):
                join(joined, by_step[:, later_steps - first_step], out=joined, where=is_joined[:, None])
            labels[horizon] = joined
        return labels

    def history(self, horizon: int, origin: Step) -> np.ndarray:
        """Return the outcome of every step up to an origin, as known then, by entity and step.

        A period that is longer than a step has its outcome on its last step alone.
        """
        tree = self.trees[horizon]
        count = steps_since_first_fact(self.facts, tree.series, self.procedure.cadence, origin)
        origins = np.array([origin])
        days = self.procedure.cadence.as_of_day(origins)
        windows = build_windows([tree], self.facts, self.procedure.cadence, days, origins, count, for_labels=True)
        return np.where(self._ends_period(origin, count), evaluate(tree, windows, count, strict=False)[0], np.nan)

    def _ends_period(self, origin: Step, count: int) -> np.ndarray:
        """Mark those of so many steps up to an origin that are the last of one of the target's periods."""
        steps = origin - np.arange(count)[::-1]
        return self.periods.last_steps(steps) == steps

    def scales(self, horizon: int, origin: Step) -> np.ndarray:
        """Return each entity's mean absolute change over a season, as known at an origin. MASE divides by it.

        With less than a season it is the change from one value to the next. Where that is 0 it is NaN.
        """
        key = self.trees[horizon], origin
        if key not in self._scales:
            history = pd.DataFrame((self.unlogged or self).history(horizon, origin).T)
            history = history[self._ends_period(origin, len(history))]
            seasonal = history.diff(self.periods.season_length).abs().mean()
            scales = seasonal.fillna((history - history.ffill().shift()).abs().mean())
            self._scales[key] = scales.where(scales > 0).to_numpy()
        return self._scales[key]

    def logged(self, release: str, strict: bool = False) -> "Labels":
        """Return labels that read a log of the outcomes at this release. The log is a series of its own in `facts`."""
        cadence = self.procedure.cadence
        entities = self.facts.entities
        series = {}
        for tree in dict.fromkeys(self.trees.values()):
            log = outcome_log(self.facts, tree, cadence, release, strict, clock.today(self.procedure.timezone))
            series[str(tree)] = Series.from_history(log, cadence.frequency, entities, np.unique(log.released))
        trees = {horizon: series_node(str(tree)) for horizon, tree in self.trees.items()}
        return replace(self, facts=Facts(series, entities), trees=trees, unlogged=self)

    def map_logs(self, change: Callable[[History], History]) -> "Labels":
        """Apply a change to each log of outcomes, in labels that are `logged`."""
        changed = {name: replace(series, history=change(series.history)) for name, series in self.facts.series.items()}
        return replace(self, facts=Facts(changed, self.facts.entities))


def build_labels(facts: Facts, procedure: Procedure) -> Labels:
    """Build the labels that models train on, at the target's release."""
    labels = newest_release_labels(facts, procedure)
    release = procedure.target.release
    return labels if release == "newest" else labels.logged(release)


def build_logged_labels(facts: Facts, procedure: Procedure) -> Labels:
    """Build the labels from a log of outcomes, and check every outcome that the target has ever had."""
    labels = newest_release_labels(facts, procedure).logged(procedure.target.release, strict=True)
    _check_sums_are_even(procedure, labels.periods.steps_in_period)
    kind = kind_of(procedure)
    for name, series in labels.facts.series.items():
        is_wrong = kind.invalid_outcomes(series.history.value)
        if is_wrong.any():
            wrong = series.history.pick(is_wrong)
            where = procedure.cadence.name(procedure.cadence.step_of(wrong.end[0]))
            if facts.is_panel:
                where += f" in {facts.entities[wrong.entity[0]]!r}"
            raise InputError(kind.describe_invalid_outcome(name, f"{wrong.value[0]:g} for {where}"))
    return labels


def label_table(logged: Labels, origins: np.ndarray, day: Day) -> pd.DataFrame:
    """Return a table of `origin, horizon, entity, outcome, released` for the labels that were settled by a day."""
    return pd.concat(label_tables_by_horizon(logged, origins, day), ignore_index=True)


def label_tables_by_horizon(logged: Labels, origins: np.ndarray, day: Day) -> Iterator[pd.DataFrame]:
    """Yield each horizon's part of `label_table`, and a large one in several pieces."""
    procedure = logged.procedure
    days = np.array([day])
    at_least_one_origin = origins if len(origins) else np.array([procedure.start])
    # With each outcome replaced by its release day, the same query says when a label's last period came out.
    release_logs = logged.map_logs(lambda log: log._replace(value=log.released.astype(float)))
    released = release_logs.as_of(days, at_least_one_origin, np.maximum)
    for horizon, (outcomes,) in logged.as_of(days, at_least_one_origin).items():
        for batch in batches(len(at_least_one_origin), outcomes.shape[1], ROWS_AT_ONCE):
            yield _label_rows(logged, horizon, origins[batch], outcomes[batch], released[horizon][0, batch])


def _label_rows(
    logged: Labels, horizon: int, origins: np.ndarray, outcomes: np.ndarray, released: np.ndarray
) -> pd.DataFrame:
    """Return a row for each settled label, given the outcomes and their release days by origin and entity."""
    procedure = logged.procedure
    kind = kind_of(procedure)
    places, entities = np.nonzero(~np.isnan(outcomes[: len(origins)]))
    day_places, release_days = pd.factorize(released[places, entities])
    columns = {
        "origin": text_column(procedure.cadence.names(origins), places),
        "horizon": horizon,
        "entity": text_column(logged.facts.entities, entities),
        "outcome": outcomes[places, entities].astype(kind.outcome_type),
        "released": text_column(release_days.astype("int64").astype("M8[D]").astype(str), day_places),
    }
    if "scale" in kind.outcome_columns:
        scales = np.full(outcomes.shape, np.nan)
        for place in np.intersect1d(places, np.flatnonzero(procedure.is_forecast(origins))):
            scales[place] = logged.scales(horizon, origins[place])
        columns["scale"] = scales[places, entities]
    return pd.DataFrame(columns)


def _check_sums_are_even(procedure: Procedure, steps_in_period: int) -> None:
    """Check that a sum `within` covers the same number of the target's periods at every origin."""
    target = procedure.target
    if not (target.within and target.traits.sums_periods) or procedure.cadence.is_filled_by_longer_periods:
        return
    units = f"{procedure.cadence.unit}s"
    for horizon in target.horizons:
        if horizon % steps_in_period:
            raise InputError(
                f"The target's periods are {steps_in_period} {units} long, so a sum `within` {horizon} {units} would "
                "cover more of them at some origins than at others. Use horizons that are multiples of "
                f"{steps_in_period}."
            )


def newest_release_labels(facts: Facts, procedure: Procedure) -> Labels:
    """Build the labels that take each period as it now stands, whichever release the target is judged by."""
    periods = LabelPeriods.from_facts(facts, procedure)
    for name in procedure.target_series:
        if facts.series[name].has_projections:
            facts = _delay_projections(facts, name)
    return Labels(procedure, facts, procedure.outcomes, periods)


def _delay_projections(facts: Facts, name: str) -> Facts:
    """Date each value no earlier than the first vintage after its period has ended. Until then it is no outcome."""
    history = facts.history(name)
    vintages = facts.vintages(name)
    first_after = np.append(vintages, history.superseded.max(initial=0))[np.searchsorted(vintages, history.end)]
    history = history._replace(released=np.maximum(history.released, first_after))
    series = {other: facts.as_seen(other) for other in facts.series}
    series[name] = replace(series[name], history=history.only(history.released < history.superseded))
    return Facts(series, facts.entities)
