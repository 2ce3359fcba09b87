"""Propose a study's calendar from the length of its history: first training, then one fold, then the test period."""

import math
from dataclasses import dataclass

import numpy as np

from knowable_pipeline.proposal.history import TargetHistory
from knowable_pipeline.proposal.options import Options
from knowable_pipeline.proposal.study_text import Keys, Noted
from knowable_pipeline.scoring.sentences import counted
from knowable_pipeline.study.calendar import parse_decision_lag
from knowable_pipeline.targets.number.ranges import LEAST_TRAINING_ORIGINS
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
# The fold and the test period each take this share of the history, and at most so many forecasts of one entity.
TESTED_SHARE = 0.2
MOST_FORECASTS = 200
# Beyond this many entities and horizons, the stride grows with their root.
FORECASTS_AT_STRIDE_ONE = 1000
# Older origins are left out of training, beyond this many rows at one horizon or at all of them.
MOST_ROWS = 200_000
MOST_ROWS_OF_ALL_HORIZONS = 2_000_000


@dataclass(frozen=True)
class Timeline:
    """The table's periods on a study's grid. All its numbers are in steps."""

    cadence: Cadence
    # The steps in one of the table's periods, and their name.
    period: int
    period_name: str
    horizons: list[int]
    # How old the newest known period usually is at an origin.
    age: int
    first_period: Step
    # The origins that saw a newer period than any before. The last sees the end of the table.
    fresh_origins: np.ndarray

    @classmethod
    def of(cls, history: TargetHistory, options: Options) -> "Timeline":
        """Lay a history on the cadence that suits it, or on the one that the options name."""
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
        period = cadence.spacing_of(history.frequency) if every == usual_every else cadence.stride
        today = clock.today(options.study_keys.get("timezone", "UTC"))
        return cls(
            cadence=cadence,
            period=period,
            period_name=name if every == usual_every else every,
            horizons=[horizon * period for horizon in options.horizons],
            age=max(int(np.median(cadence.first_to_see(released) - cadence.step_of(ends))), 0),
            first_period=cadence.on_or_after(cadence.step_of(Day(history.rows["end"].min()))),
            fresh_origins=np.unique(cadence.first_to_see(np.minimum(released, today))),
        )

    @property
    def first_origin(self) -> Step:
        """The first origin that had any data."""
        return Step(int(self.fresh_origins[0]))

    @property
    def last_origin(self) -> Step:
        """The origin that sees the end of the table."""
        return Step(int(self.fresh_origins[-1]))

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


def _decision_lag(delays: np.ndarray, most: int) -> int:
    """Return the days to wait for nine in ten of the new periods, or 0 if most take longer than an origin can wait."""
    in_time = delays[delays <= most].clip(0)
    return int(np.quantile(in_time, 0.9, method="higher")) if 2 * len(in_time) > len(delays) else 0


def propose_calendar(timeline: Timeline, entities: int, options: Options) -> Keys:
    """Return the calendar's keys. Each that the options give is kept, and the others are fitted around it."""
    cadence = timeline.cadence
    period = timeline.period
    given = options.study_keys.get("calendar", {})

    def origin_given(text: object) -> Step:
        return cadence.parse(cadence.origin_name(str(text)))

    # These lengths are in periods. A label is known `wait` periods after its origin.
    wait = max(math.ceil(timeline.reach / period) + options.judging_release - 1, 1)
    least_training = wait + LEAST_TRAINING_ORIGINS - 1
    last = min(timeline.last_origin, cadence.last_complete(clock.today(options.study_keys.get("timezone", "UTC"))))
    last = min(last, origin_given(given["end"])) if given.get("end") else last
    first = max(timeline.first_origin, origin_given(given["start"])) if "start" in given else timeline.first_origin
    length = (last - first) // period
    if length < least_training + wait and not {"folds", "freeze"} <= given.keys():
        raise InputError(
            f"The history is too short: it has {counted(max(length + 1, 0), timeline.period_name)}, and this horizon "
            f"needs {least_training + wait + 1} to train and test on. Give more history, or a shorter `horizon`."
        )

    horizons = len(timeline.horizons)
    stride = math.ceil(math.sqrt(entities * horizons / FORECASTS_AT_STRIDE_ONE))
    usual = max(min(int(TESTED_SHARE * length), MOST_FORECASTS // horizons), wait)
    test = max(min(usual, length - least_training - wait), 0)
    stride = min(stride, max(test // 2, 1))
    if cadence.unit == "day" and not stride % timeline.season:  # every origin would be on one weekday
        stride -= 1
    test -= test % stride
    freeze = origin_given(given["freeze"]) if "freeze" in given else last - test * period
    # The fold is counted in origins that had news and can be scored, so that it reaches back over any pause.
    scorable = timeline.fresh_origins[timeline.fresh_origins <= freeze - wait * period]
    scorable = scorable[scorable >= first + least_training * period][-max(usual - wait, 2 * stride) - 1 :]
    first_fold = int(scorable[0]) if len(scorable) else freeze - wait * period
    first_fold = origin_given(given["folds"][0]) if given.get("folds") else first_fold
    most_origins = min(MOST_ROWS, MOST_ROWS_OF_ALL_HORIZONS // horizons) // entities
    earliest = first_fold - max(most_origins, 2 * least_training) * period

    keys: Keys = {
        "every": cadence.every,
        "start": cadence.name(Step(max(timeline.first_period, earliest))),
        "folds": Noted([cadence.name(Step(first_fold))], "validation begins"),
        "freeze": Noted(cadence.name(Step(freeze)), "the test period begins"),
    }
    origins_in_period = period // cadence.stride
    if cadence.lag:
        keys["decision_lag"] = Noted(f"{cadence.lag} days", "each origin waits this long for its newest period")
    if stride * origins_in_period > 1:
        keys["stride"] = Noted(stride * origins_in_period, "only every nth origin is forecast")
    if test > 1 and "freeze" not in given:
        keys["refit_every"] = Noted(test * origins_in_period, "for speed: at the freeze, and at the end of the table")
    return keys | given
