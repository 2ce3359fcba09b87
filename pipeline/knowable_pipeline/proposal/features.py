"""Propose features. A number's are free of its unit, so that one model serves large and small entities alike."""

import json
import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from knowable_pipeline.expressions.tree import series_node
from knowable_pipeline.proposal.sources import Columns
from knowable_pipeline.proposal.study_text import Keys, Noted
from knowable_pipeline.proposal.timeline import Timeline

# The weeks, or other periods, over which a nowcast learns how far first reports fall short.
LADDER_PERIODS = 26
_SEASONS_READ = 4
_DAYS_IN_52_WEEKS = 364


@dataclass
class FeatureSet:
    """The `define` and the `features` of a study, and the scale on which steps should learn from them."""

    timeline: Timeline
    # The steps of history before the freeze.
    length: int
    # The names of the study's series, which a definition would hide.
    series: Collection[str]
    definitions: Keys = field(default_factory=dict)
    features: Keys = field(default_factory=dict)
    learns: Keys = field(default_factory=dict)

    @property
    def long_span(self) -> int:
        """The steps over which a series' long-run level is taken: four years, or sixteen weeks of days."""
        timeline = self.timeline
        return 4 * max(timeline.season, 4 * timeline.period, 28 if timeline.cadence.unit == "day" else 0)

    def define(self, name: str, expression: str, note: str = "") -> str:
        """Define an expression under a name that no series has, and return that."""
        while name in self.series or name in self.definitions:
            name += "_"
        self.definitions[name] = Noted(expression, note) if note else expression
        return name

    def add(self, name: str, expression: str, note: str = "", reads_back: int = 0) -> None:
        """Add a feature, unless it reads further back than the history lets a model learn from."""
        while name in self.features or name in self.series or name in ("origin", "entity"):
            name += "_"
        if not reads_back or reads_back + self.timeline.reach < self.length:
            self.features[name] = Noted(expression, note) if note else expression

    def add_lags(self, series: str) -> None:
        """Add a series' newest values, and its values whole seasons before the period that is forecast."""
        timeline = self.timeline
        season = timeline.season
        self.add("newest", series)
        for periods in (1, 2):
            steps = periods * timeline.period
            self.add(f"lag_{periods}", f"lag({series}, {steps})", reads_back=steps)
        if season == timeline.period or season % timeline.period:
            return
        self.add("season_ago", f"lag({series}, {season})", reads_back=season)
        first_known = math.ceil(timeline.reach / season)
        lags = {season * count for count in [*range(1, _SEASONS_READ + 1), first_known, first_known + 1]}
        lags |= {_DAYS_IN_52_WEEKS} if timeline.cadence.unit == "day" else set()
        note = "at the same point of earlier seasons"
        for steps in sorted(lag for lag in lags if lag >= max(min(timeline.horizons) + timeline.age, 1)):
            self.add(f"seasonal_{steps}", f"at_target(lag({series}, {steps}))", note, reads_back=steps)
            note = ""


def reference(name: str) -> str:
    """Write a series' name as an expression does."""
    return str(series_node(name))


def add_number_features(built: FeatureSet, target: str, has_negatives: bool, is_sparse: bool) -> None:
    """Add the target's lags and trends, each in relation to its usual level."""
    period = built.timeline.period
    span = built.long_span // 4 if is_sparse else built.timeline.season
    if period > 1:
        span = 4 * period
    # A window counts steps, and a longer period has a value on only one of its own.
    periods = [target, *(f"lag({target}, {steps})" for steps in range(period, span, period))]
    mean = f"mean({target}, {span})" if period == 1 else f"({' + '.join(periods)}) / {len(periods)}"
    usual = built.define("usual", f"coalesce({mean}, ewm({target}, {span}))", "the second is for new series and gaps")
    size = built.define("spread", f"ewm(abs({target} - {usual}), {built.long_span})") if has_negatives else usual
    scale = built.define("scale", f"where({size}, {size}, 1)", "1 in place of 0")

    def relative(expression: str) -> str:
        return f"({expression} - {usual}) / {scale}" if has_negatives else f"sqrt({expression} / {scale})"

    built.learns = {"per": scale, "change": True} if has_negatives else {"per": scale, "power": 0.5}
    newest = built.define("relative", relative(target))
    built.add_lags(newest)
    typical = f"coalesce(mean({newest}, {span}), {newest})" if period == 1 else f"ewm({newest}, {span})"
    built.add("typical", typical, "it tells steady series from erratic ones")
    built.add("short_run", relative(f"ewm({target}, {4 * period})"))
    built.add("long_run", relative(f"ewm({target}, {built.long_span})"))
    built.add("trend", relative(f"lag({usual}, {span})"), reads_back=span)


def add_wave_features(built: FeatureSet, target: str) -> None:
    """Add the rises of counts that come in waves, for each entity and for them all."""
    scale = built.define("scale", f"ewm({target}, 104) + 1")
    root = built.define("root", f"({target} / {scale}) ** 0.25", "on this scale, large and small counts move alike")
    common = built.define("common", f"mean_across({root})", "an entity's own trend is noisy, and the others steady it")
    noise = built.define("chance", f"1 / sqrt(1 + {target})", "the relative noise of a count")
    built.learns = {"per": scale, "power": 0.25, "change": True}
    for prefix, series in (("", root), ("common_", common)):
        built.add(f"{prefix}level", series)
        for weeks in (1, 2, 4):
            built.add(f"{prefix}rise_{weeks}", f"change({series}, {weeks})", reads_back=weeks)
    built.add("common_pace", f"abs(change({common}, 2))", reads_back=2)
    built.add("recent_level", f"ewm({root}, 8)")
    built.add("unusual_gap", f"{root} - {common} - ewm({root} - {common}, 26)")
    built.add("noise", noise)
    built.add("blip", f"({root} - ewm({root}, 3)) * {noise}", "a jump in a small count tends to be undone")
    built.add("winter", "cos(6.2832 * time_of_year())", reads_back=built.timeline.season)
    built.add("spring", "sin(6.2832 * time_of_year())", reads_back=built.timeline.season)


def add_event_features(built: FeatureSet, target: str) -> None:
    """Add an event's lags, and how often it has happened lately."""
    built.add_lags(target)
    built.add("short_run", f"ewm({target}, {4 * built.timeline.period})")
    built.add("long_run", f"ewm({target}, {built.long_span})")


def add_chain_ladder(built: FeatureSet, target: str, release: int) -> str:
    """Define each period's report so far, raised as reports of its age lately have been, and return that name."""
    timeline = built.timeline
    estimate = target
    for nth in range(1, min(release, 2 - min(timeline.horizons) - timeline.age)):
        ratio = f"release({target}, {release}) / release({target}, {nth})"
        usual_ratio = f"coalesce(median({ratio}, {LADDER_PERIODS}), ewm({ratio}, {LADDER_PERIODS}))"
        rise = built.define(f"rise_{nth}", usual_ratio, f"how far release {nth} has lately fallen short")
        expression = f"coalesce(release({target}, {nth}) * lag({rise}, {release - nth}), {estimate})"
        estimate = built.define(f"from_release_{nth}", expression)
    return built.define("completed", f"coalesce(release({target}, {release}), {estimate})", "a chain ladder")


def add_nowcast_features(built: FeatureSet, target: str, estimate: str) -> None:
    """Add what may show that the estimate of a reported period is too high or too low."""
    built.add("estimated_rise", f"at_target(change(log(1 + {estimate}), 1))", "a low report may only be late")
    built.add("estimated_rest", f"at_target(log(1 + {estimate}) - log(1 + {target}))")


def add_other_features(built: FeatureSet, columns: Columns, holidays: str | None) -> None:
    """Add the features that do not come from the target: other columns, plans and the calendar."""
    span = built.long_span // 2

    def unusual(name: str) -> str:
        gap = f"{reference(name)} - ewm({reference(name)}, {span})"
        return f"({gap}) / ewm(abs({gap}), {2 * span})" if built.learns.get("per") else reference(name)

    for name in columns.others:
        built.add(f"{name}_now", unusual(name))
    for name in columns.plans:
        plan = reference(name)
        built.add(f"{name}_planned", f"at_target({plan})")
        size = built.define(re.sub(r"\W+", "_", f"usual_{name}", flags=re.ASCII), f"ewm(abs({plan}), {span})")
        built.add(f"{name}_unusual", f"at_target(({plan} - ewm({plan}, {span})) / where({size}, {size}, 1))")
        built.add(f"{name}_before", f"at_target(lag({plan}, {built.timeline.period}))")
        built.add(f"{name}_now", plan)
    if built.timeline.cadence.unit == "day":
        built.add("weekday", "at_target(day_of_week())")
        built.add("saturday", "at_target(day_of_week() == 6)")
        built.add("sunday", "at_target(day_of_week() == 7)")
    if holidays:
        holiday = built.define("days_off", f"holiday({json.dumps(holidays)})")
        if built.timeline.cadence.unit == "day":
            holiday = built.define("workday_off", f"{holiday} * (day_of_week() < 6)")
        built.add("holiday_ahead", f"at_target({holiday})")
        built.add("holiday_before", f"at_target(lag({holiday}, 1))")
        built.add("holiday_season_ago", f"at_target(lag({holiday}, {built.timeline.season}))")
        built.add("holiday_now", holiday)
