"""Lay a table's periods, and the horizons that count them, on a study's grid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.proposal.history import TargetHistory
from knowable_pipeline.proposal.options import Options
from knowable_pipeline.scoring.sentences import counted
from knowable_pipeline.study.calendar import parse_decision_lag
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.cadence import CADENCES, Cadence
from knowable_vintages.calendar.periods import Day, Frequency, Step, day_text
from knowable_vintages.errors import InputError, suggest

# By frequency: how often origins come, and what a period is called.
_EVERY: dict[Frequency, tuple[str, str]] = {
    "daily": ("day", "day"),
    "weekly": ("week", "week"),
    "monthly": ("month", "month"),
    "quarterly": ("quarter", "quarter"),
    "half-yearly": ("quarter", "half-year"),
    "yearly": ("quarter", "year"),
}


@dataclass(frozen=True)
class Timeline:
    """The table's periods on a study's grid. All its numbers are in steps."""

    cadence: Cadence
    # The steps in one of the table's periods, and their name.
    period: int
    period_name: str
    # The days of the week that a daily table never has, from 0 for Monday.
    closed_days: list[int]
    horizons: list[int]
    # How old the newest known period usually is at an origin.
    age: int
    first_period: Step
    # The origins that saw a newer period than any before. The last sees the end of the table.
    fresh_origins: np.ndarray
    # The newest origin whose as-of day has ended.
    last_complete: Step

    @classmethod
    def of(cls, history: TargetHistory, options: Options) -> "Timeline":
        """Lay a history on the cadence that suits it, or on the one that the options name."""
        _refuse_bare_lag(options.source_keys.get("release_lag"), history.frequency)
        given = options.study_keys.get("calendar", {})
        usual_every, name = _EVERY[history.frequency]
        every = given.get("every", usual_every)
        if every not in CADENCES:
            raise InputError(f"The calendar has no `every: {every}`. {suggest(str(every), CADENCES)}")
        newest = history.newest_releases()
        released, ends = newest["released"].to_numpy(), newest["end"].to_numpy()
        lag = _decision_lag(released - ends, CADENCES[every].max_decision_lag)
        lag = parse_decision_lag(given.get("decision_lag", f"{lag} days"))
        an_origin = given.get("freeze", given.get("start", day_text(Day(ends[-1]))))
        cadence = CADENCES[every].starting(CADENCES[every].origin_name(str(an_origin)), lag)
        period = cadence.stride
        if every == usual_every:  # fortnights, say, are read as every other week
            spacing = np.gcd.reduce(np.diff(np.unique(cadence.step_of(history.rows["end"].to_numpy()))))
            period = max(int(spacing), cadence.spacing_of(history.frequency))
            name = name if period == cadence.spacing_of(history.frequency) else "period"
        else:
            name = every
        today = clock.today(options.study_keys.get("timezone", "UTC"))
        closed_days = history.closed_weekdays() if every == "day" and period == 1 else []
        if (longest := max(map(abs, options.horizons))) * period > cadence.max_horizon:
            raise InputError(
                f"`horizon` reaches at most {counted(cadence.max_horizon // period, name)}, not {longest}."
            )
        return cls(
            cadence=cadence,
            period=period,
            period_name=name,
            closed_days=closed_days,
            horizons=_horizons_in_steps(options, period, closed_days),
            age=max(int(np.median(cadence.first_to_see(released) - cadence.step_of(ends))), 0),
            first_period=cadence.on_or_after(cadence.step_of(Day(history.rows["end"].min()))),
            fresh_origins=np.unique(cadence.first_to_see(np.minimum(released, today))),
            last_complete=cadence.last_complete(today),
        )

    @property
    def first_origin(self) -> Step:
        """The first origin that had any data."""
        return Step(int(self.fresh_origins[0]))

    @property
    def last_origin(self) -> Step:
        """The origin that sees the end of the table."""
        return Step(int(self.fresh_origins[-1]))

    def origin_named(self, text: object) -> Step:
        """Return the origin that a key of the calendar names."""
        return self.cadence.parse(self.cadence.origin_name(str(text)))

    def in_own_periods(self, rows: pd.DataFrame, options: Options) -> pd.DataFrame:
        """Return forecasts, in order of their horizons, with those counted in periods that the table has."""
        if not (self.closed_days and options.wants_next_periods):
            return rows.assign(horizon=rows["horizon"] // self.period)
        rows = rows[~rows["period"].dt.day_of_week.isin(self.closed_days)]
        rows = rows.assign(horizon=rows.groupby("entity").cumcount() + 1)
        return rows[rows["horizon"] <= len(options.horizons)].reset_index(drop=True)

    @property
    def reach(self) -> int:
        """The steps from the newest known period to the furthest that is forecast."""
        return max(self.horizons) + self.age

    @property
    def season(self) -> int:
        """The steps in a seasonal cycle."""
        return self.cadence.season_length

    @property
    def plan_reach(self) -> int | str:
        """How long before its period's end a plan must be known, as a source's `known_ahead`."""
        steps = max(*self.horizons, 0)
        return steps if self.cadence.unit == "month" else f"{steps * self.cadence.most_days_in_step} days"


def _refuse_bare_lag(lag: object, frequency: Frequency) -> None:
    if frequency in ("daily", "weekly") and str(lag).isdigit() and int(str(lag)):
        raise InputError(f"Give the lag its unit, as in `release_lag: {lag} days` or `release_lag: {lag} months`.")


def _horizons_in_steps(options: Options, period: int, closed_days: list[int]) -> list[int]:
    """Return the study's horizons. The next n open days need as many as they can lie ahead, from any day."""
    if not (closed_days and options.wants_next_periods):
        return [horizon * period for horizon in options.horizons]
    open_days = np.flatnonzero(~np.isin(np.arange(7 * (len(options.horizons) + 2)) % 7, closed_days))
    count = len(options.horizons)
    return list(range(1, int(np.max(open_days[count:] - open_days[:-count])) + 1))


def _decision_lag(delays: np.ndarray, most: int) -> int:
    """Return the days to wait for nine in ten of the new periods, or 0 if most take longer than an origin can wait."""
    in_time = delays[delays <= most].clip(0)
    return int(np.quantile(in_time, 0.9, method="higher")) if 2 * len(in_time) > len(delays) else 0
