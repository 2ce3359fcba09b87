"""The `target` and `alerts` of a study file: what is forecast, and when a forecast raises an alert."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, field_validator, model_validator

from knowable_pipeline.expressions.tree import series_node
from knowable_pipeline.study.fields import Expression, as_validation_error
from knowable_vintages.calendar.cadence import Days
from knowable_vintages.errors import InputError
from knowable_vintages.settings import Settings

HUBVERSE_LEVELS = [0.01, 0.025, *(round(0.05 * step, 2) for step in range(1, 20)), 0.975, 0.99]


def standard_release(release: str) -> str:
    """Check the name of a release, and write it in the standard form."""
    if not re.fullmatch(r"first|newest|[1-9]\d{0,2}", release):
        raise InputError("write `first`, `newest` or the release's number, such as 3.")
    return "first" if release == "1" else release


def _expand_ranges(horizons: object) -> object:
    """Make a list of one horizon or of several, with each range such as `1..4` written out."""
    listed: list[object] = []
    for item in horizons if isinstance(horizons, list) else [horizons]:
        if not (isinstance(item, str) and ".." in item):
            listed.append(item)
            continue
        bounds = re.fullmatch(r"\s*(-?\d{1,4})\s*\.\.\s*(-?\d{1,4})\s*", item)
        if not bounds or int(bounds[1]) > int(bounds[2]):
            raise ValueError("write a range with its smaller end first, as in 1..4.")
        listed += range(int(bounds[1]), int(bounds[2]) + 1)
    return listed


Horizons = Annotated[
    list[Annotated[int, Field(ge=-Days.max_horizon, le=Days.max_horizon, strict=True)]],
    Field(min_length=1),
    BeforeValidator(_expand_ranges, json_schema_input_type=list[int | str] | int | str),
    AfterValidator(lambda horizons: sorted(set(horizons))),
]


@dataclass(frozen=True)
class KindTraits:
    """What the study file's checks and the inputs need to know of a kind of target. `TargetKind` has the rest."""

    # Whether outcomes range over the numbers. Then it may have quantiles and a minimum, and alerts need a level.
    has_range: bool
    # Whether its newest known value is a column, for a baseline and for candidates that learn the change.
    has_anchor: bool
    # Whether a label `within` adds its periods up.
    sums_periods: bool
    # The keys of a candidate that do not apply to it.
    refused_candidate_keys: tuple[str, ...]
    # What `select_by` may name.
    scores: tuple[str, ...]


_TRAITS = {
    "event": KindTraits(
        has_range=False,
        has_anchor=False,
        sums_periods=False,
        refused_candidate_keys=("learns",),
        scores=("brier", "log_loss", "average_precision"),
    ),
    "number": KindTraits(
        has_range=True,
        has_anchor=True,
        sums_periods=True,
        refused_candidate_keys=("calibrate",),
        scores=("wis", "rmse", "mae", "wape", "mase"),
    ),
}


class Target(Settings):
    """What is forecast, and how far ahead."""

    kind: Literal["event", "number"] = "event"
    series: str | None = None
    expression: Expression | dict[int, Expression] | None = Field(None, description="One, or one for each horizon.")
    horizons: Horizons = Field(description="A list, one number, or a range such as 1..4.")
    release: str = Field("newest", description="Which release judges a period: first, newest or a number.")
    within: bool = Field(False, description="Over the next h periods: an event in any of them, or their sum.")
    quantiles: list[float] = Field([], max_length=199, description="Levels between 0 and 1, or `hubverse`.")
    minimum: FiniteFloat | Literal["none"] | None = Field(
        None, description="A floor for values and quantiles. It is 0 for a series of counts, unless this is `none`."
    )
    label: str = Field("", description="What is forecast, in words. It is not frozen.")
    unit: str = Field("", description="Shown beside numbers. It is not frozen.")

    @field_validator("release")
    @classmethod
    def _standardise_release(cls, release: str) -> str:
        with as_validation_error():
            return standard_release(release)

    @field_validator("quantiles", mode="before", json_schema_input_type=list[float] | Literal["hubverse"])
    @classmethod
    def _expand_named_levels(cls, levels: object) -> object:
        return HUBVERSE_LEVELS if levels == "hubverse" else levels

    @field_validator("quantiles")
    @classmethod
    def _check_levels(cls, levels: list[float]) -> list[float]:
        if not all(lower < higher for lower, higher in pairwise([0, *levels, 1])):
            raise ValueError("the levels must rise, and lie between 0 and 1, as in [0.1, 0.5, 0.9].")
        if len({f"{level:g}" for level in levels}) < len(levels):
            raise ValueError("the levels must differ within six digits.")
        return levels

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if (self.series is None) == (self.expression is None):
            raise ValueError("give either `series` or `expression`.")
        if self.series and re.search(r"\s[<>]=?\s", self.series):
            raise ValueError(f"a comparison goes under `expression`: write `expression: {self.series}`.")
        if self.within and min(self.horizons) < 1:
            raise ValueError("`within` needs horizons of 1 or more.")
        if isinstance(self.expression, dict) and (lacking := sorted(set(self.horizons) - set(self.expression))):
            raise ValueError(f"`expression` has none for horizon {lacking[0]}.")
        if (self.quantiles or self.minimum is not None) and not self.traits.has_range:
            raise ValueError("`quantiles` and `minimum` are for `kind: number`.")
        return self

    @property
    def traits(self) -> KindTraits:
        """What follows from its `kind`."""
        return _TRAITS[self.kind]

    def expression_at(self, horizon: int) -> str:
        """Return the text of the expression that is forecast at a horizon."""
        if isinstance(self.expression, dict):
            return self.expression[horizon]
        return self.expression or str(series_node(str(self.series)))


class Alerts(Settings):
    """The rule that turns a forecast into an alert."""

    miss_cost: float = Field(1, gt=0, description="The cost of a miss, in false alarms.")
    threshold: Literal["cost", "validated"] = "cost"
    above: float | None = Field(None, description="For a number, alert on the chance that it is above this.")
    below: float | None = Field(None, description="For a number, alert on the chance that it is below this.")
    top: int | None = Field(None, ge=1, description="Alert on this many of each origin's likeliest entities.")

    @model_validator(mode="after")
    def _check_one_rule(self) -> Self:
        if self.above is not None and self.below is not None:
            raise ValueError("give `above` or `below`, not both.")
        if self.top and self.threshold != "cost":
            raise ValueError("`top` takes the place of a `threshold`.")
        return self

    @property
    def crossing(self) -> str:
        """The level that a number is alerted on, in words such as `above 300`, or else empty."""
        if self.above is not None:
            return f"above {self.above:,.10g}"
        return "" if self.below is None else f"below {self.below:,.10g}"
