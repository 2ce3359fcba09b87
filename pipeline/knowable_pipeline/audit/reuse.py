"""What an earlier audit still proves, and what it found wrong and so must be tried again."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.audit.overlay_trial import CutoffResult
from knowable_pipeline.audit.separate_trial import SEPARATE, SeparateTrial
from knowable_pipeline.audit.verdict import Audit
from knowable_pipeline.backtest.pending_forecasts import PendingForecasts
from knowable_pipeline.study.versions import code_version
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.digest import digest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import stored_vintages


@dataclass(frozen=True)
class Keys:
    """Hashes that say whether an earlier verdict can be reused: one for each trial and cutoff."""

    overlay: dict[int, str]
    separate: dict[int, str]

    @classmethod
    def of(cls, trial: SeparateTrial, cutoffs: list[int]) -> "Keys":
        procedure = trial.honest.procedure
        overlay = {}
        separate = {}
        days = procedure.cadence.as_of_day(np.array(cutoffs))
        own_facts = _facts_hashes(trial.archive, procedure.series, days)
        with_benchmarks = _facts_hashes(trial.archive, trial.series, days)
        recorded = _record_hashes(trial.backlog, cutoffs) if trial.backlog else [""] * len(cutoffs)
        for cutoff, own, whole, record in zip(cutoffs, own_facts, with_benchmarks, recorded, strict=True):
            rows = trial.honest.features.at(cutoff)
            overlay[cutoff] = digest(procedure.fingerprint, code_version(), cutoff, own, rows.values, rows.ages)
            separate[cutoff] = digest(overlay[cutoff], whole, record, trial.benchmarks)
        return cls(overlay, separate)


@dataclass(frozen=True)
class Standing:
    # The cutoffs that passed the overlays, and those that also passed in a separate archive.
    overlaid: dict[int, CutoffResult]
    separately: set[int]
    # Those that failed in a separate archive. The rotation must not move on from a failure.
    failed: set[int]
    # Which sample of a large panel is due.
    turn: int

    @classmethod
    def of(cls, earlier: Audit | None, keys: Keys, cadence: Cadence, may_reuse: bool) -> "Standing":
        if earlier is None:
            return cls({}, set(), set(), 0)
        passed = earlier.cutoffs[earlier.cutoffs["passed"] & may_reuse].set_index("key")
        overlaid = {
            cutoff: CutoffResult([], json.loads(passed.at[key, "moved"]))
            for cutoff, key in keys.overlay.items()
            if key in passed.index
        }
        separate_keys = set(passed.get("separate_key", ()))
        separately = {cutoff for cutoff, key in keys.separate.items() if key in separate_keys}
        leaked = {leak.cutoff for leak in earlier.verdict.leaks if leak.stage.endswith(SEPARATE)}
        failed = {cutoff for cutoff in keys.separate if cadence.name(cutoff) in leaked}
        if earlier.verdict.leaks:
            return cls(overlaid, separately, failed, earlier.verdict.turn)
        return cls(overlaid, separately, failed, earlier.verdict.turn + 1 if overlaid else 0)


def _facts_hashes(archive: Archive, series: list[str], days: np.ndarray) -> np.ndarray:
    """Return a hash of these series' vintages up to each day."""
    vintages = stored_vintages(archive, series).sort_values(["released", "series"])
    released = vintages["released"].to_numpy("M8[D]").astype("int64")
    return _running_hashes(vintages)[np.searchsorted(released, days, "right")]


def _record_hashes(backlog: PendingForecasts, cutoffs: list[int]) -> list[str]:
    """Return a hash of the selection, and of its recorded forecasts up to each cutoff."""
    inputs = backlog.inputs
    rows = backlog.standing.sort_values("origin")
    running = _running_hashes(rows.reindex(columns=[*inputs.kind.columns, *inputs.kind.baseline_columns]))
    ends = rows["origin"].searchsorted([inputs.procedure.cadence.name(cutoff) for cutoff in cutoffs], "right")
    return [digest(backlog.selection.number, value) for value in running[ends]]


def _running_hashes(table: pd.DataFrame) -> np.ndarray:
    """Return a hash of the first n rows, for each n from 0."""
    return np.append(np.uint64(0), np.cumsum(pd.util.hash_pandas_object(table, index=False).to_numpy()))
