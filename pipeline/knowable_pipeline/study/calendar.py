"""The `calendar` of a study file."""

import re
from itertools import pairwise
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from knowable_vintages.calendar.cadence import CADENCES, Cadence, Months
from knowable_vintages.errors import InputError
from knowable_vintages.settings import Settings

EARLIEST_START = "1500-01"


def parse_decision_lag(given: Any, most: int = Months.max_decision_lag) -> int:
    """Read a lag such as `3 days` as a number of days."""
    match = re.fullmatch(r"(\d+) *days?|0", str(given).strip())
    if not match or int(match[1] or 0) > most:
        raise InputError(f"write a decision lag like `3 days`, from 0 to {most} days.")
    return int(match[1] or 0)


class Calendar(Settings):
    every: Literal["week", "month", "quarter"] = "month"
    start: str = Field(description="The first origin: a month, or for weeks the last day of one.")
    folds: list[str] = Field(min_length=1)
    freeze: str
    end: str | None = None
    decision_lag: str = "0 days"
    refit_every: int | None = Field(None, ge=1, description="Refit at every nth origin, in folds and in forecasts.")

    @field_validator("start", "folds", "freeze", "end", "decision_lag")
    @classmethod
    def _plainly_written(cls, given: Any, info: ValidationInfo) -> Any:
        cadence = CADENCES[info.data.get("every", "month")]
        try:
            if info.field_name == "decision_lag":
                return f"{parse_decision_lag(given, cadence.max_decision_lag)} days"
            if isinstance(given, list):
                return [cadence.origin_name(text) for text in given]
            return given and cadence.origin_name(given)
        except InputError as error:
            raise ValueError(str(error)) from None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start < EARLIEST_START:
            raise ValueError(f"`start` is before the limit of {EARLIEST_START}.")
        for earlier, later in pairwise([self.start, *self.folds, self.freeze]):
            if earlier >= later:
                raise ValueError(f"`start`, the `folds` and `freeze` must rise, but {later} follows {earlier}.")
        if self.end and self.end < self.freeze:
            raise ValueError(f"`end` ({self.end}) is before `freeze` ({self.freeze}).")
        cadence = self.cadence
        for key, names in {"folds": self.folds, "freeze": [self.freeze], "end": [self.end or self.freeze]}.items():
            for name in names:
                following = cadence.on_or_after(cadence.parse(name))
                if cadence.name(following) != name:
                    raise ValueError(
                        f"{name} in `{key}` is no origin: they come every {self.every} from {self.start}. The nearest "
                        f"are {cadence.name(following - cadence.stride)} and {cadence.name(following)}."
                    )
        return self

    @property
    def cadence(self) -> Cadence:
        """The grid of steps and origins that this calendar describes."""
        return CADENCES[self.every].starting(self.start, parse_decision_lag(self.decision_lag))
