"""Labels: for each origin, entity and horizon, the outcome as it was known on a day."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knowable_pipeline.inputs.evaluation import evaluate
from knowable_pipeline.inputs.label_periods import LabelPeriods
from knowable_pipeline.inputs.outcomes import outcome_log
from knowable_pipeline.inputs.panel import texts
from knowable_pipeline.inputs.windows import windows_for
from knowable_pipeline.study.expressions import Node, series_node
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar import clock
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import Facts, History, Series


@dataclass(frozen=True)
class Labels:
    """Worked out as `trees`, one for each horizon, in a view of `facts`."""

    procedure: Procedure
    facts: Facts
    trees: dict[int, Node]
    periods: LabelPeriods

    def as_of(self, days: np.ndarray, origins: np.ndarray, join: np.ufunc | None = None) -> dict[int, np.ndarray]:
        """For each horizon, an array by day, origin and entity, with NaN where the label is unsettled."""
        covered = {horizon: self.periods.covered(origins, horizon) for horizon in self.trees}
        last = max(steps.max() for steps, _ in covered.values())
        count = last - min(steps.min() for steps, _ in covered.values()) + 1
        trees = list(dict.fromkeys(self.trees.values()))
        cadence = self.procedure.cadence
        windows = windows_for(trees, self.facts, cadence, days, np.full(len(days), last), count, for_labels=True)
        outcomes = {tree: evaluate(tree, windows, count, strict=False).swapaxes(1, 2) for tree in trees}
        labels = {}
        join = join or kind_of(self.procedure).over_periods
        for horizon, (steps, counts) in covered.items():
            first, *others = (outcomes[self.trees[horizon]][:, row - last - 1] for row in steps)
            for values, is_counted in zip(others, counts[1:], strict=True):
                join(first, values, out=first, where=is_counted[:, None])
            labels[horizon] = first
        return labels

    def logged(self, release: str, strict: bool = False) -> "Labels":
        """The same labels, from a log of outcomes that is a series of its own."""
        cadence = self.procedure.cadence
        entities = self.facts.entities
        series = {}
        for tree in dict.fromkeys(self.trees.values()):
            log = outcome_log(self.facts, tree, cadence, release, strict, clock.today(self.procedure.timezone))
            series[str(tree)] = Series.of(log, cadence.frequency, entities, np.unique(log.released))
        trees = {horizon: series_node(str(tree)) for horizon, tree in self.trees.items()}
        return replace(self, facts=Facts(series, entities), trees=trees)

    def with_logs(self, change: Callable[[History], History]) -> "Labels":
        """For labels that are `logged`."""
        series = {name: replace(held, history=change(held.history)) for name, held in self.facts.series.items()}
        return replace(self, facts=Facts(series, self.facts.entities))


def build_labels(facts: Facts, procedure: Procedure) -> Labels:
    labels = _newest(facts, procedure)
    release = procedure.target.release
    return labels if release == "newest" else labels.logged(release)


def logged_labels(facts: Facts, procedure: Procedure) -> Labels:
    """With every outcome that the target has ever had checked."""
    labels = _newest(facts, procedure).logged(procedure.target.release, strict=True)
    _refuse_uneven_sums(procedure, labels.periods.steps_in_one)
    for name, series in labels.facts.series.items():
        if (is_wrong := kind_of(procedure).wrong_outcomes(series.history.value)).any():
            wrong = series.history.pick(is_wrong.argmax())
            where = procedure.cadence.name(procedure.cadence.step_of(wrong.end))
            where += f" in {facts.entities[wrong.entity]!r}" if facts.is_panel else ""
            raise InputError(
                f"The target must be 0 or 1, but {name} is {wrong.value:g} for {where}. Correct it, use a comparison "
                f"such as `expression: {name} > 0`, or forecast it with `kind: number`."
            )
    return labels


def _refuse_uneven_sums(procedure: Procedure, period_months: int) -> None:
    target = procedure.target
    is_sum_of_months = target.within and target.kind == "number" and not procedure.cadence.is_filled_by_longer_periods
    if is_sum_of_months and (uneven := [horizon for horizon in target.horizons if horizon % period_months]):
        raise InputError(
            f"The target's periods are {period_months} months long, so a sum `within` {uneven[0]} months would "
            f"cover more of them at some origins than at others. Use horizons that are multiples of {period_months}."
        )


def _newest(facts: Facts, procedure: Procedure) -> Labels:
    periods = LabelPeriods.of(facts, procedure)
    for name in procedure.target_series:
        if facts.series[name].has_projections:
            facts = _once_ended(facts, name)
    return Labels(procedure, facts, procedure.outcomes, periods)


def _once_ended(facts: Facts, name: str) -> Facts:
    """A value for a period that had not ended is no outcome, until a later vintage lets it stand."""
    history = facts.history(name)
    vintages = facts.vintages(name)
    first_after = np.append(vintages, history.superseded.max(initial=0))[np.searchsorted(vintages, history.end)]
    history = history._replace(released=np.maximum(history.released, first_after))
    series = {other: facts.as_seen(other) for other in facts.series}
    series[name] = replace(series[name], history=history.only(history.released < history.superseded))
    return Facts(series, facts.entities)


def label_table(logged: Labels, origins: np.ndarray, day: int) -> pd.DataFrame:
    """`origin, horizon, entity, outcome, released` for the labels settled by a day."""
    procedure = logged.procedure
    days = np.array([day])
    parts = []
    asked = origins if len(origins) else np.array([procedure.start])
    dated = logged.with_logs(lambda log: log._replace(value=log.released.astype(float)))
    released = dated.as_of(days, asked, np.maximum)
    for horizon, (outcomes,) in logged.as_of(days, asked).items():
        places, entities = np.nonzero(~np.isnan(outcomes[: len(origins)]))
        distinct, codes = np.unique(released[horizon][0, places, entities], return_inverse=True)
        columns = {
            "origin": texts(procedure.cadence.names(origins), places),
            "horizon": horizon,
            "entity": texts(logged.facts.entities, entities),
            "outcome": outcomes[places, entities].astype(kind_of(procedure).outcome_type),
            "released": texts(distinct.astype("int64").astype("M8[D]").astype(str), codes),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)
