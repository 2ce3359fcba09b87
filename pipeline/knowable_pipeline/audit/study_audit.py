"""Audit a study, with every origin as a cutoff: all at once, or a few at a time."""

import json
from collections.abc import Collection

import pandas as pd

from knowable_pipeline.audit.leaks import merge_leaks, trace_first_few
from knowable_pipeline.audit.overlay_trial import CutoffResult, run_overlays, trace_leak
from knowable_pipeline.audit.plan import CarriedOver, ReuseKeys, choose_separate_cutoffs, sample_large_panel
from knowable_pipeline.audit.separate_trial import SeparateTrial, is_separate
from knowable_pipeline.audit.sources import audit_sources
from knowable_pipeline.audit.target_copies import find_target_copies
from knowable_pipeline.audit.verdict import AuditIncomplete, AuditScope, AuditStatus, StudyAudit, Verdict
from knowable_pipeline.backtest.pending_forecasts import PendingForecasts
from knowable_pipeline.inputs.labels import Labels
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts, BenchmarkSettings
from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar.periods import Step
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import EVER, Facts


def audit_study(
    inputs: Inputs,
    outcomes: Labels,
    pending: PendingForecasts | None,
    challengers: list[PendingForecasts],
    archive: Archive,
    benchmarks: BenchmarkSettings,
    benchmark_forecasts: list[BenchmarkForecasts],
    may_equal_target: Collection[str],
    fitter: Fitter,
    keys_by_cutoff: dict[Step, str],
    requested: Collection[Step] | None,
    scope: AuditScope,
    earlier: StudyAudit | None,
) -> StudyAudit:
    """Audit the `requested` origins, or with None all, and make the verdict from them and the passes that stand.

    Asking for the freeze also audits all earlier origins.
    """
    procedure = inputs.procedure
    refits_all = bool(scope.only) or scope.refit_all
    trial = SeparateTrial(inputs, archive, pending, challengers, benchmarks, benchmark_forecasts, fitter, refits_all)
    cutoffs = _choose_cutoffs(inputs, scope)
    keys = ReuseKeys.compute(trial, {cutoff: keys_by_cutoff[cutoff] for cutoff in cutoffs})
    carried = CarriedOver.from_audit(earlier, keys, procedure.cadence, scope.reuse)
    asked = [cutoff for cutoff in cutoffs if requested is None or procedure.partition_of(cutoff) in requested]
    remaining = set(cutoffs).difference(asked, carried.passed_overlays)
    unaudited = procedure.forecast_cadence.spans({procedure.partition_of(cutoff) for cutoff in remaining})
    if remaining and not asked:
        raise AuditIncomplete(unaudited)

    turn = carried.turn + int(carried.should_rotate and not remaining)
    sample = sample_large_panel(inputs, turn)
    is_sampled = sample is not inputs
    results = dict(carried.passed_overlays)
    # A cutoff that has passed is overlaid again if the sample has other entities now.
    due = cutoffs if is_sampled and turn != carried.turn else [cutoff for cutoff in asked if cutoff not in results]
    for cutoff, result in run_overlays(sample, due, fitter.workers).items():
        moved_before = results[cutoff].moved if cutoff in results else []
        results[cutoff] = CutoffResult(result.leaks, sorted({*result.moved, *moved_before}))

    # A leak that an overlay has shown can be traced, so the second trial is kept for when none has.
    checked_separately = carried.passed_separately
    has_leaks = any(result.leaks for result in results.values())
    if remaining and not has_leaks:
        # This does not count towards the rotation, which goes on when the audit is complete.
        last = asked[-1]
        results[last] = CutoffResult(trial.find_leaks(last, since=Step(asked[0] - 1)), results[last].moved)
    elif not has_leaks:
        checked_separately = _run_separate_trial(trial, sample.facts, cutoffs, carried, results)

    results = dict(sorted(results.items()))
    table = _tabulate(procedure, results, keys, checked_separately)
    leaks = merge_leaks(leak for result in results.values() for leak in result.leaks)
    copies = _target_copies(inputs, challengers, outcomes, may_equal_target)
    moved = {name for result in results.values() for name in result.moved}
    features = [name for name, feature in procedure.features.items() if feature.series]
    unmoved = [name for name in features if moved.isdisjoint(procedure.stored_names(name))]
    has_proof = all(table["passed"]) and (bool(remaining) or unmoved != features)
    verdict = Verdict(
        status=_status(has_faults=bool(leaks or copies), has_proof=has_proof),
        cutoffs=len(table),
        reused=len(carried.passed_overlays),
        refitted=int(table["refitted"].sum()),
        separately=len(checked_separately),
        sample=(len(sample.facts.entities), len(inputs.facts.entities)) if is_sampled else None,
        turn=turn,
        partial=len(table) < len(inputs.origins),
        unaudited=unaudited,
        leaks=trace_first_few(leaks, lambda leak: leak if is_separate(leak) else trace_leak(leak, sample)),
        target_copies=copies,
        notes=[
            f"Feature {name!r} never changed when the facts did, so nothing is proved about it." for name in unmoved
        ],
    )
    if not verdict.passed and table["passed"].all():
        # The fault lies in the study as a whole, so no cutoff may show as passed.
        table = table.assign(passed=False, verdict=verdict.status)
    return StudyAudit(verdict, table, audit_sources(archive, procedure.series))


def _choose_cutoffs(inputs: Inputs, scope: AuditScope) -> list[Step]:
    """Return the cutoffs that were asked for, which must be origins, or else every origin."""
    origins = inputs.origins.tolist()
    cadence = inputs.procedure.cadence
    if not origins:
        raise InputError("There is no origin to audit yet.")
    if unknown := sorted(set(scope.only) - set(origins)):
        raise InputError(f"{cadence.name(unknown[0])} is not an origin. They run from {cadence.spans(origins)}.")
    return sorted(set(scope.only)) if scope.only else origins


def _run_separate_trial(
    trial: SeparateTrial, sample: Facts, cutoffs: list[Step], carried: CarriedOver, results: dict[Step, CutoffResult]
) -> set[Step]:
    """Check the cutoffs that are due, up to the first with leaks, and add those to its result.

    Returns every cutoff that has been checked in a separate archive, now or before.
    """
    freeze = trial.honest.procedure.freeze
    if trial.refits_all:
        due = cutoffs
        with_provisional = {cutoff for cutoff in due if cutoff >= freeze}
    else:
        due = sorted({*choose_separate_cutoffs(trial.honest, carried.passed_separately), *carried.failed_separately})
        from_freeze = [cutoff for cutoff in due if cutoff >= freeze]
        with_provisional = set(from_freeze[:1]) | carried.failed_separately.intersection(from_freeze)

    checked = set(carried.passed_separately)
    for cutoff in due:
        since = max((earlier for earlier in checked if earlier < cutoff), default=Step(-EVER))
        leaks = trial.find_leaks(cutoff, since)
        if not leaks and cutoff in with_provisional:
            leaks = trial.find_provisional_leaks(sample, cutoff)
        checked.add(cutoff)
        if leaks:
            results[cutoff] = CutoffResult(leaks, results[cutoff].moved)
            break
    return checked


def _target_copies(
    inputs: Inputs, challengers: list[PendingForecasts], outcomes: Labels, may_equal_target: Collection[str]
) -> list[str]:
    """Return the copies of the target among the study's inputs and the series that its challengers read."""
    searched = [inputs, *(pending.inputs for pending in challengers if pending.inputs.procedure.model_series)]
    copies = [copy for one in searched for copy in find_target_copies(one, outcomes, may_equal_target)]
    return list(dict.fromkeys(copies))


def _tabulate(
    procedure: Procedure, results: dict[Step, CutoffResult], keys: ReuseKeys, checked_separately: set[Step]
) -> pd.DataFrame:
    rows = []
    for cutoff, result in results.items():
        status = _status(has_faults=bool(result.leaks), has_proof=bool(result.moved))
        rows.append(
            {
                "cutoff": procedure.cadence.name(cutoff),
                "passed": status == "passed",
                "verdict": status,
                "refitted": cutoff in checked_separately and cutoff >= procedure.fold_starts[0],
                "key": keys.overlay[cutoff],
                "separate_key": keys.separate[cutoff] if cutoff in checked_separately else "",
                "moved": json.dumps(result.moved),
            }
        )
    return pd.DataFrame(rows)


def _status(has_faults: bool, has_proof: bool) -> AuditStatus:
    """Return the status of a study or a cutoff. It passes only if the control has shown that the facts are read."""
    if has_faults:
        return "failed"
    return "passed" if has_proof else "not audited"
