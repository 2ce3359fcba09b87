"""Find what the record lacks: forecasts not yet made, and those whose numbers no longer stand."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.forecasts import Plan, forecast
from knowable_pipeline.backtest.record import KEY, PROVENANCE, WITHDRAWN, newest_recorded
from knowable_pipeline.backtest.seen import is_seen
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.selection import Selection
from knowable_vintages.calendar.periods import Day

# Sums in another order move a forecast by far less than this.
TOLERANCE = 1e-9
CODE_CHANGE = "a change in the code"
# What has changed the facts of these sources that were released by a day, since the archive was in a given state.
Causes = Callable[[str, Collection[str], Day], list[str]]
# An origin's name and a horizon.
Key = tuple[str, int]


class _Recorded(NamedTuple):
    """How an origin's forecasts at one horizon were last recorded."""

    inputs: str
    archive: str
    versions: str


class PendingForecasts:
    """Compares the planned forecasts with the recorded ones."""

    def __init__(
        self,
        plans: list[Plan],
        inputs: Inputs,
        selection: Selection,
        fitter: Fitter,
        record: pd.DataFrame,
        causes: Causes,
    ) -> None:
        self.inputs = inputs
        self.selection = selection
        self.fitter = fitter
        self.causes = causes
        self.plans = {plan.key: plan for plan in plans}
        names = inputs.procedure.cadence.names(inputs.origins)
        rows = newest_recorded(record.drop(columns=PROVENANCE), selection.number)
        # The newest recorded forecast of each origin, horizon and entity.
        self.current = rows[rows["origin"].isin(names)]
        newest = record[~record.duplicated(["selection", "origin", "horizon"], keep="last")]
        newest = newest[(newest["selection"] == selection.number) & newest["origin"].isin(names)]
        self.recorded = {
            (origin, horizon): _Recorded(*how)
            for origin, horizon, *how in newest[["origin", "horizon", *_Recorded._fields]].to_numpy(object).tolist()
        }

    def outstanding(self) -> dict[Key, str]:
        """Return what is to be forecast, each with its `cause`. Nothing is fitted, so some may prove the same."""
        doubtful = self._doubtful()
        unanswered = {key for key in doubtful & set(self.plans) if self.plans[key].request_key not in self.fitter.cache}
        changed = self._changed_rows(doubtful - unanswered)
        keys = unanswered | set(zip(changed["origin"], changed["horizon"], strict=True))
        return {key: self.cause(key) for key in sorted(keys)}

    def new_rows(self, origins: Collection[str] | None) -> pd.DataFrame:
        """Return the rows to add for these origins, or with None for all."""
        keys = {key for key in self._doubtful() if origins is None or key[0] in origins}
        rows = self._changed_rows(keys)
        causes = {key: self.cause(key) for key in keys}
        cause = [causes[key] for key in zip(rows["origin"], rows["horizon"], strict=True)]
        return rows.assign(cause=cause, selection=self.selection.number, versions=self.inputs.procedure.versions)

    def cause(self, key: Key) -> str:
        """Say why a recorded forecast is to be restated. It is empty for one that was never made."""
        if key not in self.recorded:
            return ""
        recorded = self.recorded[key]
        procedure = self.inputs.procedure
        day = procedure.cadence.as_of_day(procedure.cadence.parse(key[0]))
        if causes := self.causes(recorded.archive, procedure.sources, day):
            return ", ".join(causes)
        upgraded = [
            name.replace("=", " ") for name in procedure.versions.split() if name not in recorded.versions.split()
        ]
        return f"the upgrade to {', '.join(upgraded)}" if upgraded else CODE_CHANGE

    def current_at(self, keys: list[Key]) -> pd.DataFrame:
        """Return the newest recorded forecasts for these origins and horizons."""
        return self.current[self.current.set_index(["origin", "horizon"]).index.isin(keys)]

    def _doubtful(self) -> set[Key]:
        """Return the keys that are not recorded with the inputs and versions that are planned for them."""
        versions = self.inputs.procedure.versions
        planned = {key: (plan.details["inputs"], versions) for key, plan in self.plans.items()}
        recorded = {key: (how.inputs, how.versions) for key, how in self.recorded.items()}
        return {key for key in planned | recorded if planned.get(key) != recorded.get(key)}

    def _changed_rows(self, keys: Iterable[Key]) -> pd.DataFrame:
        """Forecast these keys, and return the rows that differ from the record, with those to be withdrawn."""
        keys = sorted(keys)
        kind = self.inputs.kind
        new = forecast([self.plans[key] for key in keys if key in self.plans], self.inputs, self.fitter, "Forecasting")
        old = self.current_at(keys)
        if old.empty:
            return new
        new = new.set_index(KEY)
        old = old.set_index(KEY)
        # A withdrawal rests on no inputs, so that the forecast comes back if its row does.
        gone = old[~old.index.isin(new.index)].assign(candidate=WITHDRAWN, inputs="", training="")
        gone[kind.columns] = np.nan
        if len(new):
            before = old.reindex(new.index)
            numbers = kind.columns_with_baseline
            is_close = np.isclose(new[numbers], before[numbers], TOLERANCE, TOLERANCE, equal_nan=True)
            notes = ["train_rows", "fallback", "label_known", "ages"]
            has_other_notes = (new[notes] != before[notes]).any(axis=1) | (is_seen(new) != is_seen(before))
            new = new[~np.all(is_close, axis=1) | has_other_notes]
        return pd.concat([part for part in (gone, new) if len(part)] or [gone]).reset_index()
