"""The scale on which a candidate `learns` a number."""

from dataclasses import dataclass

import numpy as np

from knowable_pipeline.study.candidates import Learns
from knowable_pipeline.study.procedure import newest_column, per_column
from knowable_pipeline.study.target import Target
from knowable_pipeline.targets.training_set import FeatureRows
from knowable_vintages.errors import InputError


@dataclass(frozen=True)
class Scale:
    learns: Learns
    target: Target
    horizon: int

    def __str__(self) -> str:
        text = f"target / ({self.learns.per})" if self.learns.per else "target"
        if self.learns.power != 1:
            text = f"ln(1 + {text})" if self.learns.power == "log" else f"({text}) ** {self.learns.power:g}"
        if self.learns.change:
            return f"the change in {text} from its newest known value"
        return "the target" if text == "target" else text

    def can_use(self, rows: FeatureRows) -> np.ndarray:
        has_newest = ~np.isnan(self.newest(rows)) if self.learns.change else True
        return (self._per(rows) > 0) & has_newest

    def learnt(self, rows: FeatureRows, outcomes: np.ndarray) -> np.ndarray:
        return self._bent(outcomes / self._per(rows)) - self._start(rows)

    def no_change(self, rows: FeatureRows) -> np.ndarray:
        """Return the newest known value on this scale, or NaN where there is none that the scale can take."""
        newest = self.newest(rows)
        return self.learnt(rows, newest if self.learns.power == 1 else np.where(newest >= 0, newest, np.nan))

    def turned_back(self, rows: FeatureRows, learnt: np.ndarray) -> np.ndarray:
        """`learnt` has a column for each level."""
        power = self.learns.power
        bent = learnt + self._start(rows)[:, None]
        with np.errstate(over="ignore"):
            if power == "log":
                bent = np.expm1(bent)
            elif power != 1:
                bent = np.maximum(bent, 0) ** (1 / float(power))
        return bent * self._per(rows)[:, None]

    def _per(self, rows: FeatureRows) -> np.ndarray:
        return rows.column(per_column(self.learns.per)) if self.learns.per else np.ones(len(rows))

    def newest(self, rows: FeatureRows) -> np.ndarray:
        return rows.column(newest_column(self.target, self.horizon))

    def _start(self, rows: FeatureRows) -> np.ndarray:
        return self._bent(self.newest(rows) / self._per(rows)) if self.learns.change else np.zeros(len(rows))

    def _bent(self, ratios: np.ndarray) -> np.ndarray:
        power = self.learns.power
        if power == 1:
            return ratios
        if (is_wrong := ratios <= -1 if power == "log" else ratios < 0).any():
            raise InputError(
                f"`power: {power}` cannot take a negative target, and one is {ratios[is_wrong][0]:g} on that scale. "
                "Take `power` out of `learns`, or correct the value."
            )
        return np.log1p(ratios) if power == "log" else ratios ** float(power)
