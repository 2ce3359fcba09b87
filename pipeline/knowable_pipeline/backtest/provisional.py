"""Forecast on any day, from what was known then and from what the user supposes. Nothing is recorded."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.forecasts import forecast, plan_forecasts
from knowable_pipeline.inputs.label_periods import LabelPeriods
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.selection import Selection
from knowable_vintages.calendar.periods import PERIOD_DAYS, Day, Frequency, day_text, later_end, period_start, to_day
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.queries.as_of import facts_as_of, is_released_by
from knowable_vintages.queries.facts import COMMON, EVER, Facts, History, Series

Suppositions = Mapping[str, float | str]


def forecast_on(day: Day, facts: Facts, procedure: Procedure, selection: Selection, fitter: Fitter) -> pd.DataFrame:
    """Forecast the origin whose as-of day comes next, from what was known on the day."""
    return forecast_newest(inputs_on(day, known_on(facts, day), procedure), selection, fitter, day)


def inputs_on(day: Day, facts: Facts, procedure: Procedure) -> Inputs:
    """Build the inputs up to the origin whose as-of day comes next."""
    origins = procedure.origins(procedure.start, procedure.cadence.first_to_see(day))
    return Inputs.from_facts(facts, procedure, origins, prefetch_labels=False)


def forecast_newest(inputs: Inputs, selection: Selection, fitter: Fitter, day: Day) -> pd.DataFrame:
    """Forecast the last origin of some inputs, whatever the stride. Lateness is judged on the day."""
    plans = plan_forecasts(inputs, selection, fitter, [inputs.origins[-1]], ignores_stride=True)
    return forecast(plans, inputs, fitter, "Forecasting", day)


def known_on(facts: Facts, day: Day) -> Facts:
    """Return the facts as an archive that ends on this day would hold them."""
    return Facts({name: series_known_on(series, day) for name, series in facts.series.items()}, facts.entities)


def series_known_on(series: Series, day: Day) -> Series:
    """Return a series as an archive that ends on this day would hold it."""
    return replace(
        series,
        history=series.history.only(is_released_by(series.history, day)),
        vintages=series.vintages[series.vintages <= day],
        transforms=series.transforms[: np.searchsorted(series.vintages, day, "right")],
        entered=np.where(series.entered <= day, series.entered, EVER),
    )


def add_suppositions(
    facts: Facts, procedure: Procedure, suppositions: Suppositions, entity: int | None, day: Day
) -> Facts:
    """Add supposed values to the facts, as released on the day. Each is keyed by `SERIES` or `SERIES@PERIOD`."""
    series = dict(facts.series)
    for key, value in suppositions.items():
        name, period = (key, "") if key in series or "@" not in key else key.rsplit("@", 1)
        if name not in series:
            raise InputError(f"The study reads no series {name!r}. {suggest(name, series)}")
        stored = series[name]
        owner = _supposed_entity(facts, name, entity)
        end = _supposed_period_end(stored, owner, period, name, day)
        last_day = _last_day_read(facts, procedure, name, day)
        if end > last_day:
            raise InputError(
                f"The period of {name!r} that ends on {day_text(end)} lies after the origin and any period that "
                "`at_target` reads, so supposing it would change nothing. Name an earlier one, as "
                f"{name}@{day_text(last_day)}, or a later --as-of."
            )
        old = stored.history.pick(
            (stored.history.entity != owner) | (stored.history.end != end) | (stored.history.released < day)
        )
        new = owner, end, day, _supposed_value(stored, name, value)
        columns = zip((old.entity, old.end, old.released, old.value), new, strict=True)
        history = History.from_unordered(*(np.concatenate([column, [cell]]) for column, cell in columns))
        is_alone = facts.is_panel and owner != COMMON and end not in facts.history(name).end
        is_new_day = day not in stored.vintages
        series[name] = replace(
            stored,
            history=history,
            supposed_from=min(end, stored.supposed_from) if is_alone else stored.supposed_from,
            vintages=np.union1d(stored.vintages, [day]),
            transforms=np.append(stored.transforms, stored.transforms[-1:]) if is_new_day else stored.transforms,
        )
    return Facts(series, facts.entities)


def _last_day_read(facts: Facts, procedure: Procedure, name: str, day: Day) -> Day:
    """Return how far a day's forecast reads a series: to its origin or, through `at_target`, to its furthest period."""
    cadence = procedure.cadence
    origin = cadence.first_to_see(day)
    steps = [origin]
    periods = LabelPeriods.from_facts(facts, procedure)
    for column in procedure.columns.values():
        if column.tree and column.horizon is not None and name in column.series:
            least_lag = min(lag for series, lag in column.tree.reads() if series == name)
            steps.append(periods.target_steps(np.array([origin]), column.horizon)[0] - least_lag)
    last_day = cadence.last_day(max(steps))
    series = facts.series[name]
    if cadence.is_filled_by(series.frequency):
        return Day(int(series.end_of_period_holding(np.array(last_day))))
    return last_day


def _supposed_entity(facts: Facts, name: str, entity: int | None) -> int:
    """Return whose value is supposed: the entity's own, or the one that all entities share."""
    has_own = facts.entered(name) < EVER
    if not has_own.any():
        return COMMON
    if entity is None:
        raise InputError(f"{name!r} has a value for each entity. Say whose is supposed with --entity.")
    return entity if has_own[entity] or facts.series[name].fills_with_zero else COMMON


def _supposed_period_end(series: Series, owner: int, period: str, name: str, day: Day) -> Day:
    """Return the last day of the period that is named, or by default of the series' next."""
    known = facts_as_of(series.history, day)
    ends = known.end if series.fills_with_zero else known.end[known.entity == owner]
    if not len(ends):
        raise InputError(f"{name!r} had no value on {day_text(day)} that a supposed one could follow.")
    newest = Day(int(ends[-1]))
    if not series.is_dated:
        return newest
    if not period:
        return later_end(newest, series.frequency, 1)
    named = _last_day_of(period, series.frequency, name)
    if series.frequency == "weekly":  # by this entity's own weeks
        return Day(named + (newest - named) % 7)
    return Day(int(series.end_of_period_holding(np.array(named))))


def _last_day_of(period: str, frequency: Frequency, name: str) -> Day:
    """Return the last day of what is named, which may be no longer than the series' periods."""
    try:
        span = pd.Period(period)
    except ValueError:
        raise InputError(f"{period!r} is no period. Write one like 2024-03, 2024Q1 or 2024-03-09.") from None
    first, last = to_day(span.start_time.date()), to_day(span.end_time.date())
    if last - first > PERIOD_DAYS[frequency]:
        raise InputError(f"{name!r} is {frequency}, so {period} is more than one of its periods. Name one.")
    return last


def _supposed_value(series: Series, name: str, value: float | str) -> float:
    if series.categories:
        codes = {text: code for code, text in series.categories.items()}
        if value not in codes:
            raise InputError(f"{name!r} has no category {value!r}. {suggest(str(value), codes)}")
        return codes[str(value)]
    number = float(pd.to_numeric(value, errors="coerce"))
    if not np.isfinite(number):
        raise InputError(f"The supposed value of {name!r} is {value!r}. Write a number, such as -12.5.")
    return number


def releases_between(facts: Facts, after: Day, day: Day, entity: int | None) -> pd.DataFrame:
    """List each series' releases in a span of days: the newest period, its value, and what was new and revised."""
    parts = []
    for name, series in facts.series.items():
        history = series.history
        is_news = is_released_by(history, day) & ~is_released_by(history, after)
        if entity is not None:
            is_news &= np.isin(history.entity, (entity, COMMON))
        news = history.pick(is_news)
        rows = pd.DataFrame(
            {"released": news.released, "end": news.end, "value": news.value, "new": history.is_first[is_news]}
        )
        found = rows.groupby("released").agg(
            end=("end", "last"), value=("value", "last"), new=("new", "sum"), all=("new", "size")
        )
        periods = period_start(found["end"].to_numpy(), series.frequency)
        columns = {
            "series": name,
            "released": list(map(day_text, found.index)),
            "period": list(map(day_text, periods)) if series.is_dated else None,
            "value": found["value"].to_numpy() if entity is not None and not series.categories else np.nan,
            "new_values": found["new"].to_numpy(int),
            "revised_values": (found["all"] - found["new"]).to_numpy(int),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts).sort_values(["released", "series"], ignore_index=True)
