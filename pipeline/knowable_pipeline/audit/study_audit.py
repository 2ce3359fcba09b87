"""Audit a study, with every origin as a cutoff."""

import json
from collections.abc import Collection, Mapping
from functools import partial

import pandas as pd

from knowable_pipeline.audit.assumptions import audit_sources
from knowable_pipeline.audit.leaks import first_few_traced, worst_of_each
from knowable_pipeline.audit.overlay_trial import CutoffResult, check_cutoffs
from knowable_pipeline.audit.plan import is_large, sample_of, separate_cutoffs
from knowable_pipeline.audit.reuse import Keys, Standing
from knowable_pipeline.audit.separate_trial import SeparateTrial
from knowable_pipeline.audit.target_copies import target_copies
from knowable_pipeline.audit.tracing import with_cause
from knowable_pipeline.audit.verdict import Audit, Scope, Verdict
from knowable_pipeline.backtest.pending_forecasts import PendingForecasts
from knowable_pipeline.inputs.labels import Labels
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.models.workers import Workers
from knowable_pipeline.scoring.benchmarks import Benchmarks, Outside
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import EVER, Facts

CUTOFFS_IN_A_TASK = 16


def audit_study(
    inputs: Inputs,
    outcomes: Labels,
    backlog: PendingForecasts | None,
    archive: Archive,
    benchmarks: Benchmarks,
    outside: list[Outside],
    may_equal_target: Collection[str],
    fitter: Fitter,
    scope: Scope,
    earlier: Audit | None,
) -> Audit:
    """Run both trials and the search for copies of the target, keeping the `earlier` verdicts that still stand."""
    refits_all = bool(scope.only) or scope.refit_all
    trial = SeparateTrial(inputs, archive, backlog, benchmarks, outside, fitter, refits_all)
    cutoffs = _cutoffs(inputs, scope)
    keys = Keys.of(trial, cutoffs)
    standing = Standing.of(earlier, keys, inputs.procedure.cadence, scope.reuse)

    found = dict(standing.overlaid)
    separately = standing.separately
    sample = sample_of(inputs, standing.turn) if is_large(inputs) else inputs
    new = [cutoff for cutoff in cutoffs if cutoff not in found or sample is not inputs]
    for cutoff, result in _overlaid(sample, new, fitter.workers).items():
        found[cutoff] = CutoffResult(result.leaks, sorted({*result.moved, *found.get(cutoff, result).moved}))

    # A leak that an overlay has shown can be traced, so the second trial is kept for when none has.
    if not any(result.leaks for result in found.values()):
        chosen = cutoffs if refits_all else sorted({*separate_cutoffs(inputs, separately), *standing.failed})
        separately = _run_separately(trial, sample.facts, chosen, separately, found, standing.failed)

    table = pd.DataFrame(
        _row(inputs, cutoff, found[cutoff], keys.overlay[cutoff], keys.separate[cutoff] if cutoff in separately else "")
        for cutoff in cutoffs
    )
    leaks = worst_of_each([leak for cutoff in cutoffs for leak in found[cutoff].leaks])
    copies = target_copies(inputs, outcomes, may_equal_target)
    moved = {name for result in found.values() for name in result.moved}
    readers = [name for name, feature in inputs.procedure.features.items() if feature.series]
    unmoved = [name for name in readers if name not in moved]
    proves_nothing = not table["passed"].all() or unmoved == readers
    verdict = Verdict(
        status="failed" if leaks or copies else "not audited" if proves_nothing else "passed",
        cutoffs=len(table),
        reused=len(standing.overlaid),
        refitted=int(table["refitted"].sum()),
        separately=len(separately),
        sample=None if sample is inputs else (len(sample.facts.entities), len(inputs.facts.entities)),
        turn=standing.turn,
        partial=len(table) < len(inputs.origins),
        leaks=first_few_traced(leaks, partial(with_cause, inputs=sample)),
        target_copies=copies,
        notes=[
            f"Feature {name!r} never changed when the facts did, so nothing is proved about it." for name in unmoved
        ],
    )
    if not verdict.passed and table["passed"].all():
        # The fault lies in the study as a whole, so no cutoff may show as passed.
        table = table.assign(passed=False, verdict=verdict.status)
    return Audit(verdict, table, audit_sources(archive, inputs.procedure.series))


def _cutoffs(inputs: Inputs, scope: Scope) -> list[int]:
    origins = inputs.origins.tolist()
    cadence = inputs.procedure.cadence
    if not origins:
        raise InputError("There is no origin to audit yet.")
    if outside := sorted(set(scope.only) - set(origins)):
        raise InputError(f"{cadence.name(outside[0])} is not an origin. They run from {cadence.spans(origins)}.")
    return sorted(set(scope.only)) or origins


def _overlaid(inputs: Inputs, cutoffs: list[int], workers: Workers) -> dict[int, CutoffResult]:
    tasks = [(inputs, cutoffs[at : at + CUTOFFS_IN_A_TASK]) for at in range(0, len(cutoffs), CUTOFFS_IN_A_TASK)]
    outcomes = [result for batch in workers.map(check_cutoffs, tasks, "Auditing") for result in batch]
    return dict(zip(cutoffs, outcomes, strict=True))


def _run_separately(
    trial: SeparateTrial,
    sample: Facts,
    chosen: list[int],
    passed: set[int],
    found: Mapping[int, CutoffResult],
    failed: set[int],
) -> set[int]:
    """Add what these cutoffs show to their results, up to the first leak. Returns all that have now been checked."""
    checked = set(passed)
    frozen = [cutoff for cutoff in chosen if cutoff >= trial.honest.procedure.freeze]
    provisional = frozen if trial.refits_all else [*frozen[:1], *failed.intersection(frozen)]
    for cutoff in chosen:
        since = max((earlier for earlier in checked if earlier < cutoff), default=-EVER)
        leaks = trial.leaks(cutoff, since)
        if not leaks and cutoff in provisional:
            leaks = trial.provisional_leaks(sample, cutoff)
        checked.add(cutoff)
        found[cutoff].leaks.extend(leaks)
        if leaks:
            break
    return checked


def _row(inputs: Inputs, cutoff: int, result: CutoffResult, key: str, separate_key: str) -> dict[str, str | bool]:
    verdict = "passed" if result.moved else "not audited"
    return {
        "cutoff": inputs.procedure.cadence.name(cutoff),
        "passed": verdict == "passed" and not result.leaks,
        "verdict": "failed" if result.leaks else verdict,
        "refitted": bool(separate_key) and cutoff >= inputs.procedure.fold_starts[0],
        "key": key,
        "separate_key": separate_key,
        "moved": json.dumps(result.moved),
    }
