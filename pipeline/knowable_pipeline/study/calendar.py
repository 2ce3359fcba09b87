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
    start: str = Field(description="The first origin: a month or a day. A week is named by its last.")
    # A study that only scores benchmarks has neither. All its origins count as those after a freeze do.
    folds: list[str] = []
    freeze: str = Field(default_factory=lambda keys: keys.get("start", ""))
    end: str | None = None
    decision_lag: str = "0 days"
    stride: int = Field(
        1, ge=1, le=1000, description="Forecast only at every nth origin, from each fold's first and from the freeze."
    )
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
        if self.folds and "freeze" not in self.model_fields_set:
            raise ValueError("`freeze` is missing. Add it.")
        if not self.folds and self.freeze != self.start:
            raise ValueError("`folds` is missing. Add at least one.")
        for earlier, later in pairwise([self.start, *self.folds, self.freeze] if self.folds else []):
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

    @property
    def forecast_cadence(self) -> Cadence:
        """The same, with only the origins that are forecast from the freeze on."""
        return self.cadence.every_nth(self.stride, self.cadence.parse(self.freeze))
