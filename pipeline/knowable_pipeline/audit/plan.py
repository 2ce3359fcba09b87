"""Decide what an audit has to do: which earlier verdicts still stand, and which cutoffs and entities are due.

The cutoffs that get a separate archive rotate, and so does a large panel's sample of entities.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from knowable_pipeline.audit.overlay_trial import CutoffResult
from knowable_pipeline.audit.separate_trial import SeparateTrial, is_separate
from knowable_pipeline.audit.verdict import StudyAudit
from knowable_pipeline.backtest.pending_forecasts import PendingForecasts
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.study.versions import code_version
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import stored_vintages

# A panel of more entities is overlaid on a sample of them.
LARGE_PANEL = 200
SAMPLE = 50


def overlay_keys(inputs: Inputs, archive: Archive) -> dict[Step, str]:
    """Hash the procedure, the code, and the facts and rows up to each origin. A pass stands while its hash does."""
    procedure = inputs.procedure
    facts = _hash_facts(archive, procedure.series, procedure.cadence.as_of_day(inputs.origins))
    keys = {}
    for cutoff, facts_by_then in zip(inputs.origins.tolist(), facts, strict=True):
        rows = inputs.features.at(cutoff)
        keys[cutoff] = digest(procedure.fingerprint, code_version(), cutoff, facts_by_then, rows.values, rows.ages)
    return keys


def unaudited_cutoffs(keys: dict[Step, str], audited: pd.DataFrame | None) -> set[Step]:
    """Return the cutoffs that have no standing pass in the audit's stored table."""
    passed = set() if audited is None else set(audited.loc[audited["passed"], "key"])
    return {cutoff for cutoff, key in keys.items() if key not in passed}


@dataclass(frozen=True)
class ReuseKeys:
    """The hashes that decide whether a cutoff's earlier verdict can be reused, for each of the two trials."""

    overlay: dict[Step, str]
    separate: dict[Step, str]

    @classmethod
    def compute(cls, trial: SeparateTrial, overlay: dict[Step, str]) -> Self:
        """Make the second trial's keys from the first's, and from the benchmarks and recorded forecasts by then."""
        cutoffs = list(overlay)
        facts = _hash_facts(trial.archive, trial.series, trial.honest.procedure.cadence.as_of_day(np.array(cutoffs)))
        records = [_hash_record(pending, cutoffs) for pending in [trial.pending, *trial.challengers] if pending]
        separate = {
            cutoff: digest(overlay[cutoff], facts_by_then, recorded, trial.benchmarks)
            for cutoff, facts_by_then, *recorded in zip(cutoffs, facts, *records, strict=True)
        }
        return cls(overlay, separate)


@dataclass(frozen=True)
class CarriedOver:
    """What an audit takes over from the one before it."""

    passed_overlays: dict[Step, CutoffResult]
    passed_separately: set[Step]
    # These are tried again, since the rotation must not move on from a failure.
    failed_separately: set[Step]
    # Which sample of a large panel the passes were last checked on, and whether it is time for the next.
    turn: int
    should_rotate: bool

    @classmethod
    def from_audit(cls, earlier: StudyAudit | None, keys: ReuseKeys, cadence: Cadence, may_reuse: bool) -> Self:
        """Take the earlier failures, and if `may_reuse` the passes whose keys are unchanged."""
        if earlier is None:
            return cls({}, set(), set(), 0, False)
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

        # The sample that showed a leak is kept until the leak is mended.
        verdict = earlier.verdict
        turn = verdict.turn if verdict.leaks or passed_overlays else 0
        should_rotate = bool(passed_overlays) and not (verdict.leaks or verdict.unaudited)
        return cls(passed_overlays, passed_separately, failed_separately, turn, should_rotate)


def _hash_facts(archive: Archive, series: list[str], days: np.ndarray) -> np.ndarray:
    """Return a hash of these series' vintages up to each day."""
    vintages = stored_vintages(archive, series).sort_values(["released", "series"])
    released = vintages["released"].to_numpy("M8[D]").astype("int64")
    return _running_hashes(vintages)[np.searchsorted(released, days, "right")]


def _hash_record(pending: PendingForecasts, cutoffs: list[Step]) -> list[str]:
    """Return a hash of the selection, and of its recorded forecasts up to each cutoff."""
    inputs = pending.inputs
    rows = pending.current.sort_values("origin")
    running = _running_hashes(rows.reindex(columns=inputs.kind.columns_with_baseline))
    counts = rows["origin"].searchsorted(inputs.procedure.cadence.names(cutoffs), side="right")
    return [digest(pending.selection.number, value) for value in running[counts]]


def _running_hashes(table: pd.DataFrame) -> np.ndarray:
    """Return a hash of the first n rows, for each n from 0."""
    return np.append(np.uint64(0), np.cumsum(pd.util.hash_pandas_object(table, index=False).to_numpy()))


def sample_large_panel(inputs: Inputs, turn: int) -> Inputs:
    """Return the inputs of this turn's sample of a large panel. Those of a smaller study come back as they are.

    The entities that have rows are taken in the order of a hash of each name, so a new one hardly changes the turns.
    """
    if len(inputs.facts.entities) <= LARGE_PANEL:
        return inputs
    with_rows = np.flatnonzero(np.bincount(inputs.features.entities)) if len(inputs.features) else np.arange(SAMPLE)
    in_order = with_rows[np.argsort(pd.util.hash_array(inputs.facts.entities[with_rows]))]
    chosen = np.unique(in_order.take(turn * SAMPLE + np.arange(SAMPLE), mode="wrap"))
    return Inputs.from_facts(inputs.facts.for_entities(chosen), inputs.procedure, inputs.origins)


def choose_separate_cutoffs(inputs: Inputs, passed: Collection[Step]) -> list[Step]:
    """Return the cutoffs to check in a separate archive now, given those whose verdicts still stand.

    The first audit takes one inside a fold, the freeze and the last origin. A later one takes any of the first two
    that has lapsed, or else the origin that lies furthest from all that have passed.
    """
    procedure = inputs.procedure
    origins = np.unique(inputs.features.origins)
    if not len(origins):
        return []
    if origins[-1] >= procedure.fold_starts[0]:
        origins = origins[origins >= procedure.fold_starts[0]]

    wanted = set()
    for fold in reversed(procedure.folds):
        with_rows = np.intersect1d(fold, origins)
        if len(with_rows):
            wanted.add(Step(int(with_rows[(len(with_rows) - 1) // 2])))
            break
    if procedure.freeze in inputs.origins:
        wanted.add(procedure.freeze)
    if not any(cutoff > procedure.freeze for cutoff in passed):
        wanted.add(Step(int(origins[-1])))
    if lapsed := wanted - set(passed):
        return sorted(lapsed)

    distances = np.abs(origins[:, None] - np.array(list(passed))).min(axis=1)
    return [Step(int(origins[distances.argmax()]))] if distances.any() else []
