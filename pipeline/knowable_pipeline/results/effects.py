"""Split the change in a forecast into the effect of each release since the last forecast of the same period.

The releases are added one source and day at a time, in order, to what was known at the last forecast. After each, the
new origin's row is forecast with the fit from back then. Two causes are no release: that the origin has moved on, which
comes first, and the new fit, which comes last.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.forecasts import plan_forecasts
from knowable_pipeline.backtest.provisional import series_known_on
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models import trainer
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.selection import Selection
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Day, Step, day_text
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import COMMON, Facts

LATER_ORIGIN = "(a later origin)"
SUPPOSED = "(supposed)"
REFITTING = "(refitting)"
_COLUMNS = ["horizon", "source", "released", "new_values", "revised_values", "forecast"]

# Takes some facts, and the new origin's rows from them. Returns the entity's point forecast, or NaN if it has none.
_PointForecaster = Callable[[Facts, Panel], float]


@dataclass(frozen=True)
class Change:
    """How an entity's point forecast of one period has moved from the last recorded origin to this one."""

    horizon: int
    last_origin: Step
    origin: Step
    last_forecast: float
    forecast: float


@dataclass(frozen=True)
class _Cause:
    """A source's release on a day, or the `LATER_ORIGIN` at the end of a day, and all that is known after it."""

    name: str
    day: Day
    facts: Facts

    def comes_after(self, last_day: Day) -> bool:
        """Tell whether it moves a forecast that was last made as of this day."""
        return self.day == last_day if self.name == LATER_ORIGIN else self.day > last_day


def release_effects(
    changes: list[Change], inputs: Inputs, selection: Selection, fitter: Fitter, entity: int, real: Facts | None = None
) -> pd.DataFrame:
    """Return each cause of one origin's changes with its `effect`, largest first. A horizon's sum to its change.

    If the inputs hold supposed values, `real` are their facts without those.
    """
    procedure = inputs.procedure
    forecasters = {change: _point_forecaster(change, inputs, selection, fitter, entity) for change in changes}
    rows = [(change.horizon, "", "", 0, 0, change.last_forecast) for change in changes]
    for cause in _causes(changes, real or inputs.facts, procedure.sources, procedure.cadence):
        new_rows = _rows_from(cause.facts, procedure, changes[0].origin)
        day = "" if cause.name == LATER_ORIGIN else day_text(cause.day)
        news = _count_news(cause, procedure.sources.get(cause.name, []), entity)
        for change, forecaster in forecasters.items():
            if cause.comes_after(procedure.cadence.as_of_day(change.last_origin)):
                forecast = np.nan if new_rows is None else forecaster(cause.facts, new_rows)
                rows.append((change.horizon, cause.name, day, *news, forecast))
    for change, forecaster in forecasters.items():
        if real:
            forecast = forecaster(inputs.facts, inputs.features.at(change.origin))
            rows.append((change.horizon, SUPPOSED, "", 0, 0, forecast))
        rows.append((change.horizon, REFITTING, "", 0, 0, change.forecast))
    return _differences(pd.DataFrame(rows, columns=_COLUMNS).astype({"horizon": int, "forecast": float}))


def _differences(table: pd.DataFrame) -> pd.DataFrame:
    """Turn the forecast after each cause into that cause's effect. Causes that neither bring nor move anything go."""
    # Until there is enough to forecast from, the effect waits for a later release.
    forecasts = table.groupby("horizon")["forecast"].ffill()
    table = table.drop(columns="forecast").assign(effect=forecasts.groupby(table["horizon"]).diff().fillna(0))
    table = table[table[["new_values", "revised_values", "effect"]].any(axis=1)]
    return table.sort_values("effect", key=lambda effects: -effects.abs(), kind="stable", ignore_index=True)


def _causes(changes: list[Change], facts: Facts, sources: dict[str, list[str]], cadence: Cadence) -> Iterator[_Cause]:
    """Yield in order the releases since the earliest last forecast, and the end of each last forecast's day."""
    if not changes:
        return
    last_days = {cadence.as_of_day(change.last_origin) for change in changes}
    first = min(last_days)
    last = cadence.as_of_day(changes[0].origin)
    vintages = {
        source: set(np.concatenate(list(map(facts.vintages, names))).tolist()) for source, names in sources.items()
    }
    known = {name: series_known_on(series, first) for name, series in facts.series.items()}
    for day in map(Day, range(first, last + 1)):
        for source, names in sources.items():
            if day > first and day in vintages[source]:
                known = known | {name: series_known_on(facts.series[name], day) for name in names}
                yield _Cause(source, day, Facts(known, facts.entities))
        if day in last_days:
            yield _Cause(LATER_ORIGIN, day, Facts(known, facts.entities))


def _rows_from(facts: Facts, procedure: Procedure, origin: Step) -> Panel | None:
    """Build an origin's rows from only some of its facts. There are none if a feature refuses a value since revised."""
    try:
        return build_features(facts, procedure, np.array([origin]))
    except InputError:
        return None


def _count_news(cause: _Cause, series: list[str], entity: int) -> tuple[int, int]:
    """Count the entity's values that a release brought, and those that it revised."""
    new = revised = 0
    for history in map(cause.facts.history, series):
        is_first = history.is_first[(history.released == cause.day) & np.isin(history.entity, (entity, COMMON))]
        new += int(is_first.sum())
        revised += int((~is_first).sum())
    return new, revised


def _point_forecaster(
    change: Change, inputs: Inputs, selection: Selection, fitter: Fitter, entity: int
) -> _PointForecaster:
    """Return how the new origin is forecast from only some of its facts."""
    horizons = [change.horizon]
    candidate = selection.candidates[change.horizon]

    def by_new_call(facts: Facts, rows: Panel) -> float:
        partial = inputs.with_newest_rows(facts, rows, change.origin)
        for plan in plan_forecasts(partial, selection, fitter, [change.origin], ignores_stride=True, horizons=horizons):
            (answers,) = fitter.predict([plan.request(partial, fitter)], "Explaining")
            return _point_of(entity, plan.panel.pick(plan.is_usable), answers)
        return np.nan

    if inputs.procedure.recipes[candidate].has_model:  # it has no fit apart from its data
        return by_new_call
    older_plans = plan_forecasts(inputs, selection, fitter, [change.last_origin], horizons=horizons)
    if not older_plans:  # the last forecast has been withdrawn since
        return lambda facts, rows: np.nan
    request = older_plans[0].request(inputs, fitter)
    (model,) = fitter.models([request])

    def by_older_fit(facts: Facts, rows: Panel) -> float:
        rows = rows.select(inputs.procedure.stored_names_at(change.horizon))
        rows = rows.pick(fitter.forecasters[candidate].can_forecast(rows.rows, change.horizon))
        with suppress(InputError):  # a step may refuse a feature that is still missing
            if entity in rows.entities:
                return _point_of(entity, rows, trainer.apply(model, replace(request, rows=rows.rows)))
        return np.nan

    return by_older_fit


def _point_of(entity: int, rows: Panel, forecasts: np.ndarray) -> float:
    return float(next(iter(forecasts[rows.entities == entity, 0]), np.nan))
