"""What the selection says on any day, on what was known then and on what is supposed. Nothing is recorded."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.forecasts import forecast, plan_forecasts
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.freeze import Selection
from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar.periods import Frequency, day_text, later_end, months_in, period_start, to_day
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.queries.as_of import held_on
from knowable_vintages.queries.facts import COMMON, EVER, Facts, History, Series

Suppositions = Mapping[str, float | str]


def forecast_on(
    day: int,
    facts: Facts,
    procedure: Procedure,
    selection: Selection,
    fitter: Fitter,
    suppositions: Suppositions | None = None,
    entity: int | None = None,
) -> pd.DataFrame:
    """Forecast the origin whose as-of day comes next, from what was known on the day and what is supposed."""
    origin = int(procedure.cadence.first_to_see(day))
    facts = supposing(known_on(facts, day), suppositions or {}, entity, day, int(procedure.cadence.last_day(origin)))
    inputs = Inputs.from_facts(facts, procedure, procedure.origins(procedure.start, origin), looks_ahead=False)
    return forecast(plan_forecasts(inputs, selection, fitter, [origin]), inputs, fitter, "Forecasting", day)


def known_on(facts: Facts, day: int) -> Facts:
    series = {
        name: replace(
            held,
            history=held.history.only(held.history.released <= day),
            vintages=held.vintages[held.vintages <= day],
            transforms=held.transforms[: np.searchsorted(held.vintages, day, "right")],
            entered=np.where(held.entered <= day, held.entered, EVER),
        )
        for name, held in facts.series.items()
    }
    return Facts(series, facts.entities)


def supposing(facts: Facts, suppositions: Suppositions, entity: int | None, day: int, last_day: int) -> Facts:
    """Each is `SERIES` or `SERIES@PERIOD`, and counts as released on the day. No period may end after `last_day`."""
    series = dict(facts.series)
    for key, value in suppositions.items():
        name, period = (key, "") if key in series or "@" not in key else key.rsplit("@", 1)
        if name not in series:
            raise InputError(f"The study reads no series {name!r}. {suggest(name, series)}")
        held = series[name]
        owner = _owner(facts, name, entity)
        end = _end(held, owner, period, name, day)
        if end > last_day:
            raise InputError(
                f"The period of {name!r} that ends on {day_text(end)} lies after the origin, so supposing it would "
                f"change nothing. Name an earlier one, as in {name}@{day_text(last_day)[:7]}, or a later --as-of."
            )
        old = held.history.pick(
            (held.history.entity != owner) | (held.history.end != end) | (held.history.released < day)
        )
        new = owner, end, day, _value(held, name, value)
        history = History.of(*map(np.append, (old.entity, old.end, old.released, old.value), new))
        is_alone = facts.is_panel and owner != COMMON and end not in facts.history(name).end
        is_new_day = day not in held.vintages
        series[name] = replace(
            held,
            history=history,
            supposed_from=min(end, held.supposed_from) if is_alone else held.supposed_from,
            vintages=np.union1d(held.vintages, [day]),
            transforms=np.append(held.transforms, held.transforms[-1:]) if is_new_day else held.transforms,
        )
    return Facts(series, facts.entities)


def _owner(facts: Facts, name: str, entity: int | None) -> int:
    has_own = facts.entered(name) < EVER
    if not has_own.any():
        return COMMON
    if entity is None:
        raise InputError(f"{name!r} has a value for each entity. Say whose is supposed with --entity.")
    return entity if has_own[entity] or facts.series[name].fills_with_zero else COMMON


def _end(series: Series, owner: int, period: str, name: str, day: int) -> int:
    known = held_on(series.history, day)
    ends = known.end if series.fills_with_zero else known.end[known.entity == owner]
    if not len(ends):
        raise InputError(f"{name!r} had no value on {day_text(day)} that a supposed one could follow.")
    if not series.is_dated:
        return int(ends[-1])
    if not period:
        return int(later_end(int(ends[-1]), series.frequency, 1))
    named = _day_in(period, series.frequency, name)
    if series.frequency in ("daily", "weekly"):
        return named + (int(ends[-1]) - named) % (7 if series.frequency == "weekly" else 1)
    return int(series.end_of_period_holding(np.array(named)))


def _day_in(period: str, frequency: Frequency, name: str) -> int:
    """The last day of what is named, which may be no longer than the series' periods."""
    try:
        span = pd.Period(period)
    except ValueError:
        raise InputError(f"{period!r} is no period. Write one like 2024-03, 2024Q1 or 2024-03-09.") from None
    first, last = to_day(span.start_time.date()), to_day(span.end_time.date())
    if last - first >= max(31 * months_in(frequency), 1):
        raise InputError(f"{name!r} is {frequency}, so {period} is more than one of its periods. Name one.")
    return last


def _value(series: Series, name: str, value: float | str) -> float:
    if series.categories:
        codes = {text: code for code, text in series.categories.items()}
        if value not in codes:
            raise InputError(f"{name!r} has no category {value!r}. {suggest(str(value), codes)}")
        return codes[str(value)]
    if not np.isfinite(number := float(pd.to_numeric(value, errors="coerce"))):
        raise InputError(f"The supposed value of {name!r} is {value!r}. Write a number, such as -12.5.")
    return number


def releases_between(facts: Facts, after: int, day: int, entity: int | None) -> pd.DataFrame:
    """For each series and day: its newest period and that value, and how many values were new and revised."""
    parts = []
    for name, series in facts.series.items():
        history = series.history
        is_news = (history.released > after) & (history.released <= day)
        if entity is not None:
            is_news &= np.isin(history.entity, (entity, COMMON))
        news = history.pick(is_news)
        rows = pd.DataFrame(
            {"released": news.released, "end": news.end, "value": news.value, "new": history.is_first[is_news]}
        )
        found = rows.groupby("released").agg(
            end=("end", "last"), value=("value", "last"), new=("new", "sum"), all=("new", "size")
        )
        columns = {
            "series": name,
            "released": list(map(day_text, found.index)),
            "period": list(map(day_text, period_start(found["end"].to_numpy(), series.frequency)))
            if series.is_dated
            else None,
            "value": found["value"].to_numpy() if entity is not None and not series.categories else np.nan,
            "new_values": found["new"].to_numpy(int),
            "revised_values": (found["all"] - found["new"]).to_numpy(int),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts).sort_values(["released", "series"], ignore_index=True)
