"""The first trial, at every cutoff: lay other futures over the facts, and compare the inputs that they give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from knowable_pipeline.audit.differences import (
    ROWS,
    compare_features,
    compare_labels,
    compare_training_sets,
    hash_training_sets,
    horizon_column,
)
from knowable_pipeline.audit.leaks import Leak, add_cause
from knowable_pipeline.audit.overlay import Overlay, OverlayKind, domains_of
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.workers import Workers
from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar.periods import Day, Step
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import Facts

FUTURES: tuple[OverlayKind, ...] = ("deleted", "altered")
CUTOFFS_IN_A_TASK = 16
# Stands in `moved` when the control had an effect, but on no feature that can be named.
_UNNAMED = ""


@dataclass(frozen=True)
class CutoffResult:
    """What the trials showed at one cutoff."""

    leaks: list[Leak]
    # The features that changed when the earlier facts did. If nothing did, the absence of leaks proves nothing.
    moved: list[str]


def run_overlays(honest: Inputs, cutoffs: list[Step], workers: Workers) -> dict[Step, CutoffResult]:
    """Check each cutoff under both other futures and under the control, spread over the workers."""
    starts = range(0, len(cutoffs), CUTOFFS_IN_A_TASK)
    tasks = [(honest, cutoffs[start : start + CUTOFFS_IN_A_TASK]) for start in starts]
    results = [result for batch in workers.map(_check_cutoffs, tasks, "Auditing") for result in batch]
    return dict(zip(cutoffs, results, strict=True))


def _check_cutoffs(honest: Inputs, cutoffs: list[Step]) -> list[CutoffResult]:
    domains = domains_of(honest.facts)
    return [_check_cutoff(honest, domains, cutoff) for cutoff in cutoffs]


def _check_cutoff(honest: Inputs, domains: dict[str, np.ndarray], cutoff: Step) -> CutoffResult:
    cadence = honest.procedure.cadence
    day = cadence.as_of_day(cutoff)
    leaks: list[Leak] = []
    for kind in FUTURES:
        rebuilt = _rebuild_origin(honest, Overlay(honest.facts, domains, day, kind), cutoff)
        leaks += compare_features(honest.features.at(cutoff), rebuilt.features, cadence, cutoff)
        leaks += compare_labels(honest, rebuilt, cutoff)
        if kind == "altered" and (horizons := _horizons_trained(honest.procedure, cutoff)):
            # Earlier rows were checked at their own cutoffs.
            with_all_rows = honest.with_newest_rows(rebuilt.facts, rebuilt.features, cutoff)
            leaks += compare_training_sets(honest, with_all_rows, cutoff, horizons)
    return CutoffResult(leaks, _run_control(honest, Overlay(honest.facts, domains, day, "control"), cutoff))


def _rebuild_origin(honest: Inputs, facts: Facts, origin: Step) -> Inputs:
    """Make one origin's rows, and the labels known then, from other facts."""
    rows = build_features(facts, honest.procedure, np.array([origin]))
    return Inputs(honest.procedure, facts, honest.origins, rows, prefetch_labels=False)


def _horizons_trained(procedure: Procedure, origin: Step) -> list[int]:
    """Return the horizons whose training data may be read at an origin."""
    refits = procedure.calendar.refit_every or origin >= procedure.freeze or procedure.model_candidates
    if origin in procedure.fold_starts or (refits and procedure.is_forecast(np.array([origin]))[0]):
        return procedure.horizons
    # A model may be called at any origin for its errors, and is handed one history for all horizons.
    return procedure.horizons[:1] if procedure.model_candidates else []


def _run_control(honest: Inputs, control: Overlay, cutoff: Step) -> list[str]:
    """List the features that change when the facts before the cutoff do."""
    cadence = honest.procedure.cadence
    try:
        rebuilt = _rebuild_origin(honest, control, cutoff)
        changes = compare_features(honest.features.at(cutoff), rebuilt.features, cadence, cutoff)
        if moved := [change.column for change in changes]:
            return moved
        return [_UNNAMED] if any(compare_labels(honest, rebuilt, cutoff)) else []
    except InputError:  # the other past is one that a feature refuses, so it was read
        return [_UNNAMED]


def trace_leak(leak: Leak, honest: Inputs) -> Leak:
    """Return a leak that an overlay showed with the later releases behind it, or marked as not repeatable."""
    facts = honest.facts
    procedure = honest.procedure
    cutoff = procedure.cadence.parse(leak.cutoff)
    domains = domains_of(facts)

    def hash_with(other: Facts) -> str:
        return _hash_what_leaked(leak, Inputs.from_facts(other, procedure, honest.origins), cutoff)

    honest_hash = hash_with(facts)
    if hash_with(facts) != honest_hash:
        return replace(leak, repeatable=False)

    def probe(day: Day, series: Sequence[str]) -> bool:
        return any(hash_with(Overlay(facts, domains, day, kind, series)) != honest_hash for kind in FUTURES)

    last_release = Day(int(np.concatenate([facts.vintages(name) for name in facts.series]).max()))
    return add_cause(leak, probe, procedure.cadence.as_of_day(cutoff), last_release, list(facts.series))


def _hash_what_leaked(leak: Leak, inputs: Inputs, cutoff: Step) -> str:
    if leak.stage == "features":
        rows = inputs.features.at(cutoff)
        return digest(rows.entities if leak.column == ROWS else rows.values[:, rows.names.index(leak.column)])
    horizon = next(horizon for horizon in inputs.procedure.horizons if horizon_column(horizon) == leak.column)
    if leak.stage == "labels":
        return digest(inputs.labels_known_at(cutoff)[horizon])
    return hash_training_sets(inputs, cutoff, horizon)
