"""The `benchmarks` of a study file: other people's forecasts."""

from typing import Self

from pydantic import Field, model_validator

from knowable_pipeline.study.fields import Expression
from knowable_pipeline.study.target import Horizons
from knowable_vintages.settings import Settings


class Benchmark(Settings):
    """Someone else's forecast, which the study's are compared with."""

    expression: Expression | None = Field(None, description="Its newest value is the forecast.")
    forecast: Expression | None = Field(None, description="Worked out at the period that the label is about.")
    horizons: Horizons | None = None
    since: str | None = Field(None, alias="from", description="Earlier origins are left out.")
    note: str = ""

    @model_validator(mode="after")
    def _check_one_form(self) -> Self:
        if (self.expression is None) == (self.forecast is None):
            raise ValueError("give either `expression` or `forecast`.")
        return self

    @property
    def text(self) -> str:
        """Its expression, whichever key gives it."""
        return str(self.forecast or self.expression)
