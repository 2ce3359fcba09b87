"""The transformation of the target that a candidate asks for with `learns`."""

from dataclasses import dataclass

import numpy as np

from knowable_pipeline.study.candidates import Learns, per_column
from knowable_pipeline.study.procedure import anchor_column
from knowable_pipeline.study.target import Target
from knowable_pipeline.targets.training_set import FeatureRows
from knowable_vintages.errors import InputError


@dataclass(frozen=True)
class Scale:
    """The scale on which a candidate learns a number.

    The target is divided by `per`, then raised to `power`, and with `change` its newest known value is subtracted.
    """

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
        """Tell which rows have what the scale needs: a positive divisor and, for a change, a newest value."""
        has_newest = ~np.isnan(self.newest(rows)) if self.learns.change else True
        return (self._divisors(rows) > 0) & has_newest

    def transform(self, rows: FeatureRows, outcomes: np.ndarray) -> np.ndarray:
        """Put outcomes on this scale."""
        return self._apply_power(outcomes / self._divisors(rows)) - self._anchors(rows)

    def no_change(self, rows: FeatureRows) -> np.ndarray:
        """Return the newest known value on this scale, or NaN where there is none that the scale can take."""
        newest = self.newest(rows)
        return self.transform(rows, newest if self.learns.power == 1 else np.where(newest >= 0, newest, np.nan))

    def inverse_transform(self, rows: FeatureRows, learnt: np.ndarray) -> np.ndarray:
        """Put forecasts back in the target's own units. `learnt` has a column for each level."""
        power = self.learns.power
        values = learnt + self._anchors(rows)[:, None]
        with np.errstate(over="ignore"):
            if power == "log":
                values = np.expm1(values)
            elif power != 1:
                values = np.maximum(values, 0) ** (1 / float(power))
        return values * self._divisors(rows)[:, None]

    def _divisors(self, rows: FeatureRows) -> np.ndarray:
        return rows.column(per_column(self.learns.per)) if self.learns.per else np.ones(len(rows))

    def newest(self, rows: FeatureRows) -> np.ndarray:
        """Return the target's newest known value in each row, in its own units."""
        return rows.column(anchor_column(self.target, self.horizon))

    def _anchors(self, rows: FeatureRows) -> np.ndarray:
        """Return what a change is measured from, or zeros if the scale is not one of changes."""
        if not self.learns.change:
            return np.zeros(len(rows))
        return self._apply_power(self.newest(rows) / self._divisors(rows))

    def _apply_power(self, ratios: np.ndarray) -> np.ndarray:
        power = self.learns.power
        if power == 1:
            return ratios
        is_wrong = ratios <= -1 if power == "log" else ratios < 0
        if is_wrong.any():
            raise InputError(
                f"`power: {power}` cannot take a negative target, and one is {ratios[is_wrong][0]:g} on that scale. "
                "Take `power` out of `learns`, or correct the value."
            )
        return np.log1p(ratios) if power == "log" else ratios ** float(power)
