"""Audit a study, with every origin as a cutoff."""

import json
from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
import pandas as pd

from pipeline.audit.assumptions import audit_sources
from pipeline.audit.leaks import first_few_traced, worst_of_each
from pipeline.audit.overlay_trial import CutoffResult, check_cutoffs
from pipeline.audit.plan import is_large, sample_of, separate_cutoffs
from pipeline.audit.separate_trial import SeparateTrial
from pipeline.audit.target_copies import target_copies
from pipeline.audit.tracing import with_cause
from pipeline.audit.verdict import Audit, Scope, Verdict
from pipeline.backtest.backlog import Backlog
from pipeline.inputs.labels import Labels
from pipeline.inputs.training import Inputs
from pipeline.models.fitting import Fitter
from pipeline.models.workers import Workers
from pipeline.scoring.benchmarks import Benchmarks, Outside
from pipeline.study.versions import code_version
from vintages.digest import digest
from vintages.errors import InputError
from vintages.ingest.archive import Archive
from vintages.queries.facts import EVER, Facts
from vintages.queries.stored import stored_vintages

CUTOFFS_IN_A_TASK = 16


def audit_study(
    inputs: Inputs,
    outcomes: Labels,
    backlog: Backlog | None,
    archive: Archive,
    benchmarks: Benchmarks,
    outside: list[Outside],
    may_equal_target: Collection[str],
    fitter: Fitter,
    scope: Scope,
    earlier: Audit | None,
) -> Audit:
    """Run both trials and the search for copies of the target, keeping the `earlier` verdicts that still stand."""
    earlier = earlier if scope.reuse else None
    keys = _keys(inputs, archive, _cutoffs(inputs, scope))
    passed = earlier.cutoffs[earlier.cutoffs["passed"]].set_index("key") if earlier else pd.DataFrame()
    found = {
        cutoff: CutoffResult([], json.loads(passed.at[key, "moved"]))
        for cutoff, key in keys.items()
        if key in passed.index
    }
    reused = len(found)

    turn = earlier.verdict.turn + 1 if earlier and reused else 0
    sample = sample_of(inputs, turn) if is_large(inputs) else inputs
    new = [cutoff for cutoff in keys if cutoff not in found or sample is not inputs]
    for cutoff, result in _overlaid(sample, new, fitter.workers).items():
        found[cutoff] = CutoffResult(result.leaks, sorted({*result.moved, *found.get(cutoff, result).moved}))

    selection = backlog.selection.number if backlog else None
    separate_keys = {cutoff: digest(key, selection, benchmarks) for cutoff, key in keys.items()}
    standing = set(passed.get("separate_key", ()))
    separately = {cutoff for cutoff, key in separate_keys.items() if key in standing}
    # A leak that an overlay has shown can be traced, so the second trial is kept for when none has.
    if not any(result.leaks for result in found.values()):
        chosen = list(keys) if scope.only or scope.refit_all else separate_cutoffs(inputs, separately)
        trial = SeparateTrial(
            inputs, archive, backlog, benchmarks, outside, fitter, bool(scope.only) or scope.refit_all
        )
        separately = _run_separately(trial, sample.facts, chosen, separately, found)

    table = pd.DataFrame(
        _row(inputs, cutoff, found[cutoff], key, separate_keys[cutoff] if cutoff in separately else "")
        for cutoff, key in keys.items()
    )
    leaks = worst_of_each([leak for cutoff in keys for leak in found[cutoff].leaks])
    copies = target_copies(inputs, outcomes, may_equal_target)
    moved = {name for result in found.values() for name in result.moved}
    readers = [name for name, feature in inputs.procedure.features.items() if feature.series]
    unmoved = [name for name in readers if name not in moved]
    proves_nothing = not table["passed"].all() or unmoved == readers
    verdict = Verdict(
        status="failed" if leaks or copies else "not audited" if proves_nothing else "passed",
        cutoffs=len(table),
        reused=reused,
        refitted=int(table["refitted"].sum()),
        separately=len(separately),
        sample=None if sample is inputs else (len(sample.facts.entities), len(inputs.facts.entities)),
        turn=turn,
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
    origins, cadence = inputs.origins.tolist(), inputs.procedure.cadence
    if not origins:
        raise InputError("There is no origin to audit yet.")
    if outside := sorted(set(scope.only) - set(origins)):
        raise InputError(f"{cadence.name(outside[0])} is not an origin. They run from {cadence.spans(origins)}.")
    return sorted(set(scope.only)) or origins


def _keys(inputs: Inputs, archive: Archive, cutoffs: list[int]) -> dict[int, str]:
    """Hash what each verdict rests on: the facts by its cutoff, its rows, the procedure and the code."""
    procedure, keys = inputs.procedure, {}
    vintages = stored_vintages(archive, procedure.series).sort_values(["released", "series"])
    days = vintages["released"].to_numpy("M8[D]").astype("int64")
    running = np.append(np.uint64(0), np.cumsum(pd.util.hash_pandas_object(vintages, index=False).to_numpy()))
    for cutoff in cutoffs:
        facts = running[np.searchsorted(days, procedure.cadence.as_of_day(cutoff), "right")]
        rows = inputs.features.at(cutoff)
        keys[cutoff] = digest(procedure.fingerprint, code_version(), cutoff, facts, rows.values, rows.ages)
    return keys


def _overlaid(inputs: Inputs, cutoffs: list[int], workers: Workers) -> dict[int, CutoffResult]:
    tasks = [(inputs, cutoffs[at : at + CUTOFFS_IN_A_TASK]) for at in range(0, len(cutoffs), CUTOFFS_IN_A_TASK)]
    outcomes = [result for batch in workers.map(check_cutoffs, tasks, "Auditing") for result in batch]
    return dict(zip(cutoffs, outcomes, strict=True))


def _run_separately(
    trial: SeparateTrial, sample: Facts, chosen: list[int], passed: set[int], found: Mapping[int, CutoffResult]
) -> set[int]:
    """Add what these cutoffs show to their outcomes, up to the first leak. Returns all that have now been checked."""
    checked = set(passed)
    provisional = [cutoff for cutoff in chosen if cutoff >= trial.honest.procedure.freeze]
    for cutoff in chosen:
        since = max((earlier for earlier in checked if earlier < cutoff), default=-EVER)
        leaks = trial.leaks(cutoff, since)
        if not leaks and cutoff in (provisional if trial.refits_all else provisional[:1]):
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
