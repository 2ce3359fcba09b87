"""The checks on assets: what each means, and how its result is reported, in a run or outside one."""

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData

STUDY_FILE = "study_file_is_in_use"
UNCHANGED = "validation_inputs_unchanged"
AUDIT = "the_future_cannot_change_the_past"
AUDITED = "audit_has_passed"
# These turn their asset red in the graph. A warning is seen only on the asset's own page.
_ERRORS = {STUDY_FILE, AUDIT, AUDITED, "release_is_on_time"}
_MEANINGS = {
    STUDY_FILE: "The study file loads, and gives the frozen procedure. If not, runs keep to the frozen one: mend the "
    "file, or adopt it with `knowable run --refreeze REASON`.",
    UNCHANGED: "The data on which the selection was made is as it was then. If not, the selection stands: see with "
    "`knowable validate` whether you would still choose it.",
    AUDIT: "Deleting or altering later releases changes nothing earlier. If it does, scores and the report are "
    "withheld: mend the feature or source that the failure names.",
    AUDITED: "The study has passed its audit. If not, this is withheld: mend what the failure names.",
    "release_is_on_time": "The source, and each series in use, has had its usual release. If not, forecasts rest on "
    "old values and are marked stale: see whether the publisher has moved or dropped it.",
    "history_is_kept": "No new vintage withdraws over half of a series. If one does, its file may be cut short: take "
    "it out with `knowable forget`.",
    "chronology_is_recent": "The list of turning points was checked within a year. If not, newer labels stay "
    "unsettled: add any later turn, and move `complete_through`.",
}


def spec(name: str, key: dg.AssetKey) -> dg.AssetCheckSpec:
    """Declare a check on an asset. Only the audit check is blocking."""
    return dg.AssetCheckSpec(name, asset=key, description=_MEANINGS[name], blocking=name == AUDIT)


def result(key: dg.AssetKey, name: str, problem: str | None) -> dg.AssetCheckResult:
    """Return a check's result in the step that makes its asset. It passes if there is no problem."""
    return dg.AssetCheckResult(
        asset_key=key, check_name=name, passed=not problem, description=problem, severity=_severity(name)
    )


def report(instance: dg.DagsterInstance, key: dg.AssetKey, name: str, problem: str | None) -> None:
    """Report a check's result from outside its asset's step, unless the UI shows that result already."""
    newest = instance.fetch_materializations(key, limit=1).records
    if not newest:
        return
    made = newest[0]
    target = AssetCheckEvaluationTargetMaterializationData(
        storage_id=made.storage_id, run_id=made.run_id, timestamp=made.timestamp
    )
    evaluation = dg.AssetCheckEvaluation(
        key, name, not problem, description=problem, severity=_severity(name), target_materialization_data=target
    )
    record = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key, name))
    shown = record and record.evaluation  # for a check that was planned and never ran, this is no evaluation
    if not isinstance(shown, dg.AssetCheckEvaluation) or _as_shown(shown) != _as_shown(evaluation):
        instance.report_runless_asset_event(evaluation)


def _as_shown(evaluation: dg.AssetCheckEvaluation) -> tuple[object, ...]:
    target = evaluation.target_materialization_data
    return evaluation.description, evaluation.severity, target and target.storage_id


def _severity(name: str) -> dg.AssetCheckSeverity:
    return dg.AssetCheckSeverity.ERROR if name in _ERRORS else dg.AssetCheckSeverity.WARN
