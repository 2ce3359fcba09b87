"""The `simulation` format: a generated economy whose release calendar is known exactly."""

from collections.abc import Iterable, Iterator
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from typing_extensions import override

from knowable_vintages.calendar.periods import first_day, last_day, parse_month
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.parts import Changes, Copy, Part
from knowable_vintages.readers.source import Source

MAX_FACTS = 10**9
_BATCH_FACTS = 1_000_000
_COPY = Copy("the simulation", 0)


class Simulation(Source):
    """Monthly series that follow one hidden state: `event`, `indicator`, `market` and `noise`, which does not."""

    files_stand_alone = False
    needs_files = False

    format: Literal["simulation"]
    release_lag: None = None
    seed: int = Field(0, ge=0)
    first_month: str = Field("2000-01", pattern=r"^[12]\d{3}-(0[1-9]|1[0-2])$")
    months: int = Field(240, ge=1, le=12_000)
    extra_series: int = Field(0, ge=0, le=10**6, description="Further indicators, named x1, x2 and so on.")
    revisions: int = Field(0, ge=0, le=120, description="Monthly revisions of each further indicator's value.")

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.extra_series * self.months * (self.revisions + 1) > MAX_FACTS:
            raise ValueError(f"these settings make more than the limit of {MAX_FACTS:,} facts.")
        return self

    @override
    def read_all(self, copies: Iterable[File], context: ReadContext) -> Iterator[Part]:
        random = np.random.default_rng(self.seed)
        shocks = random.standard_normal(self.months)
        state = np.zeros(self.months)
        for month in range(1, self.months):
            state[month] = 0.75 * state[month - 1] + 0.65 * shocks[month]
        risk = 1 / (1 + np.exp(-(-1.3 + 1.2 * state + 0.5 * (state > 1))))
        draws = [
            ("event", 2, (random.uniform(size=self.months) < risk).astype(float)),
            ("indicator", 1, state + random.normal(0, 0.2, self.months)),
            ("market", 0, state + random.normal(0, 0.6, self.months)),
            ("noise", 0, random.standard_normal(self.months)),
        ]
        for name, delay, values in draws:
            yield self._facts([name], np.array([delay]), values[None, None], context)
        delays = 1 + np.arange(self.revisions + 1)
        batch = max(1, _BATCH_FACTS // (self.months * len(delays)))
        for done in range(0, self.extra_series, batch):
            names = [f"x{number + 1}" for number in range(done, min(done + batch, self.extra_series))]
            errors = random.standard_normal((len(names), len(delays), self.months)) / delays[:, None]
            yield self._facts(names, delays, np.round(state + errors, 4), context)

    def _facts(self, names: list[str], delays: np.ndarray, values: np.ndarray, context: ReadContext) -> Changes:
        """Return the facts of some series. `values` is indexed by series, release and month."""
        context.frequencies.update(dict.fromkeys(names, "monthly"))
        months = parse_month(self.first_month) + np.arange(self.months)
        rows = {
            "series": pd.Categorical.from_codes(np.repeat(np.arange(len(names)), values[0].size), pd.Index(names)),
            "period": np.broadcast_to(first_day(months), values.shape).ravel(),
            "released": np.broadcast_to(last_day(months + delays[:, None]), values.shape).ravel(),
            "value": values.ravel(),
        }
        return Changes(_COPY, pd.DataFrame(rows).assign(entity="", assumed=False))
