"""The checks on assets, and what each means."""

from collections.abc import Iterator

import dagster as dg

from knowable_pipeline.results.summary import VALIDATION_RESTATED
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.progress import tell

STUDY_FILE = "study_file_is_in_use"
UNCHANGED = "validation_inputs_unchanged"
AUDIT = "the_future_cannot_change_the_past"
BY_STAGE: dict[Stage, str] = {graph.AS_OF: STUDY_FILE, graph.SELECTION: UNCHANGED, graph.AUDIT: AUDIT}
_MEANINGS = {
    STUDY_FILE: "The study file loads, and gives the frozen procedure. If not, runs keep to the frozen one: mend the "
    "file, or adopt it with `knowable run --refreeze REASON`.",
    UNCHANGED: "The data on which the selection was made is as it was then. If not, the selection stands: see with "
    "`knowable validate` whether you would still choose it.",
    AUDIT: "Deleting or altering later releases changes nothing earlier. If it does, scores and the report are "
    "withheld: mend the feature or source that the failure names.",
    "release_is_on_time": "The source, and each series in use, has had its usual release. If not, forecasts rest on "
    "old values and are marked stale: see whether the publisher has moved or dropped it.",
    "history_is_kept": "No new vintage withdraws over half of a series. If one does, its file may be cut short: take "
    "it out with `knowable forget`.",
    "chronology_is_recent": "The list of turning points was checked within a year. If not, newer labels stay "
    "unsettled: add any later turn, and move `complete_through`.",
}


def spec(name: str, key: dg.AssetKey) -> dg.AssetCheckSpec:
    """Declare a check on an asset. Only the audit's blocks."""
    return dg.AssetCheckSpec(name, asset=key, description=_MEANINGS[name], blocking=name == AUDIT)


def warning(key: dg.AssetKey, name: str, problem: str | None) -> dg.AssetCheckResult:
    """Return the result of a check that only warns. It passes if there is no problem."""
    severity = dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(
        asset_key=key, check_name=name, passed=not problem, description=problem, severity=severity
    )


def study_file_evaluation(key: dg.AssetKey, problem: str | None) -> dg.AssetCheckEvaluation:
    """Return the result of the study file's check, as the sensor reports it without a run."""
    severity = dg.AssetCheckSeverity.WARN
    return dg.AssetCheckEvaluation(key, STUDY_FILE, passed=not problem, description=problem, severity=severity)


def results(stage: Stage, key: dg.AssetKey, run: Run, workspace: Workspace) -> Iterator[dg.AssetCheckResult]:
    """Yield the results of the checks on a stage that has just been made."""
    if stage is graph.AS_OF:
        yield warning(key, STUDY_FILE, workspace.file_problem())
    elif stage is graph.SELECTION:
        has_moved = run.results.selection is not None and run.output(graph.VALIDATION_CHANGED)
        if has_moved:
            tell(f"Warning: {VALIDATION_RESTATED}")
        yield warning(key, UNCHANGED, VALIDATION_RESTATED if has_moved else None)
    elif stage is graph.AUDIT:
        verdict = run.output(graph.AUDIT).verdict
        counts = {"cutoffs": verdict.cutoffs, "verdicts reused": verdict.reused, "origins refitted": verdict.refitted}
        yield dg.AssetCheckResult(check_name=AUDIT, passed=verdict.passed, description=str(verdict), metadata=counts)
        # A failed check alone would not stop a backfill.
        verdict.raise_unless_passed()
