"""The `benchmarks` of a study file: other people's forecasts."""

from typing import Self

from pydantic import Field, model_validator

from knowable_pipeline.expressions.tree import WILDCARD
from knowable_pipeline.study.fields import Expression
from knowable_pipeline.study.target import Horizons
from knowable_vintages.settings import Settings


class Benchmark(Settings):
    """Someone else's forecast, which the study's are compared with."""

    expression: Expression | None = Field(None, description="Its newest value is the forecast.")
    forecast: Expression | None = Field(None, description="Worked out at the period that the label is about.")
    source: str | None = Field(None, description='Under the name "*", a hub whose every model is a benchmark.')
    horizons: Horizons | None = None
    since: str | None = Field(None, alias="from", description="Earlier origins are left out.")
    note: str = ""

    @model_validator(mode="after")
    def _check_one_form(self) -> Self:
        if [self.expression, self.forecast, self.source].count(None) != 2:
            raise ValueError("give either `expression` or `forecast`, or else `source` for each of a hub's models.")
        return self

    @property
    def text(self) -> str:
        """Its expression, whichever key gives it. That of a whole source is the wildcard."""
        return self.forecast or self.expression or WILDCARD
