"""The `calendar` of a study file: when origins come, and which are for validation and for testing."""

import re
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from knowable_pipeline.study.fields import as_validation_error
from knowable_vintages.calendar.cadence import CADENCES, Cadence, Months
from knowable_vintages.calendar.periods import Step
from knowable_vintages.errors import InputError
from knowable_vintages.settings import Settings

EARLIEST_START = "1500-01"

if TYPE_CHECKING:
    Every = str
else:
    Every = Literal[*CADENCES]


def parse_decision_lag(text: object, max_days: int = Months.max_decision_lag) -> int:
    """Read a lag such as `3 days` as a number of days."""
    match = re.fullmatch(r"(\d+) *days?|0", str(text).strip())
    if not match or int(match[1] or 0) > max_days:
        raise InputError(f"write a decision lag like `3 days`, from 0 to {max_days} days.")
    return int(match[1] or 0)


def _cadence_type(info: ValidationInfo) -> type[Cadence]:
    """Return the cadence that `every` names, or the default one where that key is wrong."""
    return CADENCES[info.data.get("every", Months.every)]


class Calendar(Settings):
    """How often forecasts are made, and where the validation folds and the test period begin."""

    every: Every = Months.every
    start: str = Field(description="The first origin: a month, or for weeks the last day of one.")
    folds: list[str] = Field(min_length=1)
    freeze: str
    end: str | None = None
    decision_lag: str = "0 days"
    refit_every: int | None = Field(None, ge=1, description="Refit at every nth origin, in folds and in forecasts.")

    @field_validator("start", "folds", "freeze", "end")
    @classmethod
    def _standardise_origins(cls, origins: str | list[str] | None, info: ValidationInfo) -> str | list[str] | None:
        cadence = _cadence_type(info)
        with as_validation_error():
            if isinstance(origins, list):
                return [cadence.origin_name(text) for text in origins]
            return cadence.origin_name(origins) if origins else origins

    @field_validator("decision_lag")
    @classmethod
    def _standardise_lag(cls, text: str, info: ValidationInfo) -> str:
        with as_validation_error():
            return f"{parse_decision_lag(text, _cadence_type(info).max_decision_lag)} days"

    @model_validator(mode="after")
    def _check_origins(self) -> Self:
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
                    preceding = Step(following - cadence.stride)
                    raise ValueError(
                        f"{name} in `{key}` is no origin: they come every {self.every} from {self.start}. The nearest "
                        f"are {cadence.name(preceding)} and {cadence.name(following)}."
                    )
        return self

    @property
    def cadence(self) -> Cadence:
        """The grid of steps and origins that this calendar describes."""
        return CADENCES[self.every].starting(self.start, parse_decision_lag(self.decision_lag))
