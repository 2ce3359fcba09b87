"""Work out what an earlier audit still proves, and what it found wrong and so must be tried again."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from knowable_pipeline.audit.overlay_trial import CutoffResult
from knowable_pipeline.audit.separate_trial import SeparateTrial, is_separate
from knowable_pipeline.audit.verdict import StudyAudit
from knowable_pipeline.backtest.pending_forecasts import PendingForecasts
from knowable_pipeline.study.versions import code_version
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import stored_vintages


@dataclass(frozen=True)
class ReuseKeys:
    """For each trial and cutoff, a hash of all that its verdict rests on. The verdict stands while the hash does."""

    overlay: dict[Step, str]
    separate: dict[Step, str]

    @classmethod
    def compute(cls, trial: SeparateTrial, cutoffs: list[Step]) -> Self:
        """Hash the procedure, the code, and the facts, rows and recorded forecasts up to each cutoff."""
        procedure = trial.honest.procedure
        days = procedure.cadence.as_of_day(np.array(cutoffs))
        study_facts = _hash_facts(trial.archive, procedure.series, days)
        with_benchmarks = _hash_facts(trial.archive, trial.series, days)
        recorded = _hash_record(trial.pending, cutoffs) if trial.pending else [""] * len(cutoffs)
        overlay = {}
        separate = {}
        for cutoff, facts, all_facts, record in zip(cutoffs, study_facts, with_benchmarks, recorded, strict=True):
            rows = trial.honest.features.at(cutoff)
            overlay[cutoff] = digest(procedure.fingerprint, code_version(), cutoff, facts, rows.values, rows.ages)
            separate[cutoff] = digest(overlay[cutoff], all_facts, record, trial.benchmarks)
        return cls(overlay, separate)


@dataclass(frozen=True)
class CarriedOver:
    """What an audit takes over from the one before it."""

    passed_overlays: dict[Step, CutoffResult]
    passed_separately: set[Step]
    # These are tried again, since the rotation must not move on from a failure.
    failed_separately: set[Step]
    # Which sample of a large panel is due.
    turn: int

    @classmethod
    def from_audit(cls, earlier: StudyAudit | None, keys: ReuseKeys, cadence: Cadence, may_reuse: bool) -> Self:
        """Take the earlier failures, and if `may_reuse` the passes whose keys are unchanged."""
        if earlier is None:
            return cls({}, set(), set(), 0)
        passed = earlier.cutoffs[earlier.cutoffs["passed"] & may_reuse]
        moved_by_key = dict(zip(passed["key"], passed["moved"], strict=True))
        passed_overlays = {
            cutoff: CutoffResult([], json.loads(moved_by_key[key]))
            for cutoff, key in keys.overlay.items()
            if key in moved_by_key
        }
        separate_keys = set(passed.get("separate_key", ()))
        passed_separately = {cutoff for cutoff, key in keys.separate.items() if key in separate_keys}
        failed_names = {leak.cutoff for leak in earlier.verdict.leaks if is_separate(leak)}
        failed_separately = {cutoff for cutoff in keys.separate if cadence.name(cutoff) in failed_names}

        if earlier.verdict.leaks:
            turn = earlier.verdict.turn
        elif passed_overlays:
            turn = earlier.verdict.turn + 1
        else:
            turn = 0
        return cls(passed_overlays, passed_separately, failed_separately, turn)


def _hash_facts(archive: Archive, series: list[str], days: np.ndarray) -> np.ndarray:
    """Return a hash of these series' vintages up to each day."""
    vintages = stored_vintages(archive, series).sort_values(["released", "series"])
    released = vintages["released"].to_numpy("M8[D]").astype("int64")
    return _running_hashes(vintages)[np.searchsorted(released, days, "right")]


def _hash_record(pending: PendingForecasts, cutoffs: list[Step]) -> list[str]:
    """Return a hash of the selection, and of its recorded forecasts up to each cutoff."""
    inputs = pending.inputs
    rows = pending.standing.sort_values("origin")
    running = _running_hashes(rows.reindex(columns=[*inputs.kind.columns, *inputs.kind.baseline_columns]))
    counts = rows["origin"].searchsorted(inputs.procedure.cadence.names(cutoffs), side="right")
    return [digest(pending.selection.number, value) for value in running[counts]]


def _running_hashes(table: pd.DataFrame) -> np.ndarray:
    """Return a hash of the first n rows, for each n from 0."""
    return np.append(np.uint64(0), np.cumsum(pd.util.hash_pandas_object(table, index=False).to_numpy()))
