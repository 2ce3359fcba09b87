"""Propose a study's calendar from the length of its history: first training, then one fold, then the test period."""

import math
from dataclasses import dataclass

from knowable_pipeline.proposal.options import Options
from knowable_pipeline.proposal.study_text import Keys, Noted
from knowable_pipeline.proposal.timeline import Timeline
from knowable_pipeline.scoring.sentences import counted
from knowable_pipeline.targets.number.ranges import LEAST_TRAINING_ORIGINS
from knowable_vintages.calendar.periods import Step
from knowable_vintages.errors import InputError

# The fold and the test period each take this share of the history, and at most so many forecasts of one entity.
TESTED_SHARE = 0.2
MOST_FORECASTS = 200
# Beyond this many entities and horizons, the stride grows with their root.
FORECASTS_AT_STRIDE_ONE = 1000
# Older origins are left out of training, beyond this many rows at one horizon or at all of them.
MOST_ROWS = 200_000
MOST_ROWS_OF_ALL_HORIZONS = 2_000_000


@dataclass(frozen=True)
class _Lengths:
    """The lengths of a calendar's parts, all in the table's own periods."""

    # From the first origin to the last.
    history: int
    # From an origin until its last label is known.
    label_wait: int
    horizon_count: int

    @property
    def least_training(self) -> int:
        """The least that must come before the fold."""
        return self.label_wait + LEAST_TRAINING_ORIGINS - 1

    @property
    def spare(self) -> int:
        """What is left for the test period by the least training and the shortest fold."""
        return self.history - self.least_training - self.label_wait

    @property
    def usual(self) -> int:
        """The length of the fold and of the test period, where there is room."""
        return max(min(int(TESTED_SHARE * self.history), MOST_FORECASTS // self.horizon_count), self.label_wait)

    def stride(self, entities: int, is_daily: bool) -> int:
        """Return the periods from one forecast to the next."""
        stride = math.ceil(math.sqrt(entities * self.horizon_count / FORECASTS_AT_STRIDE_ONE))
        stride = min(stride, max(min(self.usual, self.spare) // 2, 1))
        return stride - 1 if is_daily and stride % 7 == 0 else stride  # or every origin would be on one weekday

    def test(self, stride: int) -> int:
        """Return the length of the test period: whole strides, so that the last origin is forecast."""
        return stride * min(math.ceil(self.usual / stride), max(self.spare, 0) // stride)


def propose_calendar(timeline: Timeline, entities: int, options: Options) -> Keys:
    """Return the calendar's keys. Each that the options give is kept, and the others are fitted around it."""
    cadence = timeline.cadence
    period = timeline.period
    given = options.study_keys.get("calendar", {})
    named = {key: timeline.origin_named(given[key]) for key in ("start", "freeze", "end") if given.get(key)}
    first = max(timeline.first_origin, named.get("start", timeline.first_origin))
    last = min(timeline.last_origin, timeline.last_complete, named.get("end", timeline.last_origin))
    label_wait = max(math.ceil(timeline.reach / period) + options.judging_release - 1, 1)
    lengths = _Lengths((last - first) // period, label_wait, len(timeline.horizons))
    if lengths.spare < 0 and not {"folds", "freeze"} <= given.keys():
        has = lengths.history + 1
        raise InputError(
            f"The history is too short: it has {counted(max(has, 0), timeline.period_name)}, and this horizon needs "
            f"{has - lengths.spare} to train and test on. Give more history, or a shorter `horizon`."
        )

    stride = lengths.stride(entities, is_daily=cadence.unit == "day")
    test = lengths.test(stride)
    freeze = named.get("freeze", Step(last - test * period))
    if freeze > last:
        raise InputError(f"The calendar's `freeze` must be no later than the last origin, {cadence.name(last)}.")
    first_fold = _first_fold(timeline, lengths, stride, first, freeze)
    if given.get("folds"):
        first_fold = timeline.origin_named(given["folds"][0])
    most_origins = min(MOST_ROWS, MOST_ROWS_OF_ALL_HORIZONS // lengths.horizon_count) // entities
    earliest = first_fold - max(most_origins, 2 * lengths.least_training) * period

    keys: Keys = {
        "every": cadence.every,
        "start": cadence.name(Step(max(timeline.first_period, earliest))),
        "folds": Noted([cadence.name(first_fold)], "validation begins"),
        "freeze": Noted(cadence.name(freeze), "the test period begins"),
    }
    origins_in_period = period // cadence.stride
    if cadence.lag:
        keys["decision_lag"] = Noted(f"{cadence.lag} days", "each origin waits this long for its newest period")
    if stride * origins_in_period > 1:
        keys["stride"] = Noted(stride * origins_in_period, "only every nth origin is forecast")
    if test > 1 and "freeze" not in given:
        keys["refit_every"] = Noted(test * origins_in_period, "for speed: at the freeze, and at the end of the table")
    return keys | given


def _first_fold(timeline: Timeline, lengths: _Lengths, stride: int, first: Step, freeze: Step) -> Step:
    """Return where the fold begins. It is counted in origins that had news, so that it reaches back over any pause."""
    origins = timeline.fresh_origins
    last_scored = Step(freeze - lengths.label_wait * timeline.period)
    scored = origins[(origins >= first + lengths.least_training * timeline.period) & (origins <= last_scored)]
    count = max(lengths.usual - lengths.label_wait, 2 * stride) + 1
    return Step(int(scored[-count:][0])) if len(scored) else last_scored
