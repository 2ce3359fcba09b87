"""One asset for each stage that is shown, generated from the graph of stages."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from knowable_assets import checks, metadata
from knowable_assets.asset_decorator import session_of, study_asset
from knowable_assets.file_assets import source_asset, study_file_asset
from knowable_assets.names import TRIGGER_TAG, asset_key, source_key
from knowable_assets.partitions import horizon_partitions, origin_partitions
from knowable_assets.report_server import report_url
from knowable_assets.run_log import VERSION_TAG, DagsterRunLog, stage_version
from knowable_pipeline.audit.verdict import AuditIncomplete
from knowable_pipeline.results.stored import Results
from knowable_pipeline.results.summary import VALIDATION_RESTATED
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.batches import STALENESS_STAGES
from knowable_pipeline.stages.runner import Run, TooEarly
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.errors import CheckFailed
from knowable_vintages.progress import tell

_PARTITIONS = {"horizon": horizon_partitions, "origin": origin_partitions}
_CHECKS: dict[Stage, str] = {
    graph.SELECTION: checks.UNCHANGED,
    graph.AUDIT: checks.AUDIT,
    graph.SCORES: checks.AUDITED,
    graph.REPORT: checks.AUDITED,
}


def study_assets(study: StudyFile) -> list[dg.AssetsDefinition]:
    """Return an asset for the study file, for each source and, if the study forecasts, for each stage that is one."""
    sources = [source_asset(study, name) for name in study.sources]
    stages = [_stage_asset(study, stage) for stage in graph.ASSETS if study.forecasts]
    return [study_file_asset(study), *sources, *stages]


def _stage_asset(study: StudyFile, stage: Stage) -> dg.AssetsDefinition:
    key = asset_key(study, stage.name)
    options: dict[str, Any] = {"deps": list(_edges(study, stage))}
    if stage.partitions:
        options["partitions_def"] = _PARTITIONS[stage.partitions](study)
    if stage in _CHECKS:
        options["check_specs"] = [checks.spec(_CHECKS[stage], key)]
    # The link is part of the definition, and of no event, because its port changes with each start.
    if stage is graph.REPORT and (url := report_url(study.name)):
        options["metadata"] = {"open the report": dg.MetadataValue.url(url)}

    @study_asset(study, key, stage.description, **options)
    def asset(context: dg.AssetExecutionContext) -> Iterator[dg.AssetCheckResult | dg.MaterializeResult]:
        session = session_of(context, study)
        with session.step(context):
            run = session.run()
            try:
                details = _make(context, run, stage)
                yield from _check(context.instance, run, stage)
            except CheckFailed:
                _show_withheld(context.instance, run.results)
                raise
        yield dg.MaterializeResult(metadata=details, data_version=dg.DataVersion(stage_version(run, stage)))

    return asset


def _edges(study: StudyFile, stage: Stage) -> Iterator[dg.AssetDep]:
    upstream_assets = graph.nearest_assets(stage)
    if not upstream_assets:
        yield from (dg.AssetDep(source_key(study, source)) for source in study.sources)
    for upstream in upstream_assets:
        if upstream.partitions in (None, stage.partitions):
            yield dg.AssetDep(asset_key(study, upstream.name))
        else:  # "Materialize all" needs such an edge spelled out
            yield dg.AssetDep(asset_key(study, upstream.name), partition_mapping=dg.AllPartitionMapping())


def _make(context: dg.AssetExecutionContext, run: Run, stage: Stage) -> metadata.Details:
    """Make a stage's requested partitions, and return its metadata."""
    partitions = context.partition_keys if stage.partitions else []
    # Nothing else may come to restate the origins that the schedule's own ingest has changed, or that it missed.
    catches_up = context.run.tags.get(TRIGGER_TAG) == "schedule"
    if stage.partitions == "horizon":
        run.context.requested_horizons = [int(partition) for partition in partitions]
    else:
        origins = set(map(run.results.study.calendar.cadence.parse, partitions))
        run.context.requested_origins = None if catches_up else origins
    try:
        run.bring_up_to_date(stage)
    except TooEarly as too_early:
        return metadata.no_rows(str(too_early))
    except AuditIncomplete:
        if stage is not graph.AUDIT:
            raise
        # None of the partitions is an origin yet, as each one's metadata will say.
    if stage in (graph.LABELS, graph.SELECTION) and run.results.selection:
        for needed_by_sensor in STALENESS_STAGES:
            run.output(needed_by_sensor)
    if catches_up and stage.partitions:
        _show_other_origins(context, run, stage)
    for partition, details in metadata.describe_partitions(run, stage, partitions).items():
        context.add_asset_metadata(details, partition_key=partition)
    return metadata.describe_stage(run, stage)


def _show_other_origins(context: dg.AssetExecutionContext, run: Run, stage: Stage) -> None:
    """Report the partitions that a run has brought up to date beside its own."""
    cadence = run.results.procedure.cadence
    origins = DagsterRunLog(context.instance).lacking_origins(run, stage)
    others = sorted(set(map(cadence.partition_key, origins)) - set(context.partition_keys))
    tags = {VERSION_TAG: stage_version(run, stage)}
    for partition, details in metadata.describe_partitions(run, stage, others).items():
        context.log_event(dg.AssetMaterialization(context.asset_key, metadata=details, partition=partition, tags=tags))


def _check(instance: dg.DagsterInstance, run: Run, stage: Stage) -> Iterator[dg.AssetCheckResult]:
    """Yield the result of the check on a stage that has just been made, if it has one."""
    study = run.results.study
    key = asset_key(study, stage.name)
    if stage is graph.SELECTION:
        yield checks.result(key, checks.UNCHANGED, _validation_problem(run))
    elif stage is graph.AUDIT:
        yield from _check_audit(run.results, key, run.is_current(graph.AUDIT))
    elif _CHECKS.get(stage) == checks.AUDITED:
        yield checks.result(key, checks.AUDITED, None if run.results.selection else "There is no selection yet.")
    if stage is graph.REPORT:
        # The selection is seldom materialised again, while the data behind it can change with any update.
        if problem := _validation_problem(run):
            tell(f"Warning: {problem}")
        checks.report(instance, asset_key(study, graph.SELECTION.name), checks.UNCHANGED, problem)


def _validation_problem(run: Run) -> str | None:
    return VALIDATION_RESTATED if run.results.selection and run.output(graph.VALIDATION_CHANGED) else None


def _check_audit(results: Results, key: dg.AssetKey, is_current: bool) -> Iterator[dg.AssetCheckResult]:
    """Yield the stored verdict. It fails the step only if it is about the study as it is now."""
    verdict = results.verdict()
    if verdict is None:
        yield dg.AssetCheckResult(
            passed=False, description="Nothing has been audited yet.", severity=dg.AssetCheckSeverity.WARN
        )
        return
    yield dg.AssetCheckResult(
        passed=verdict.passed,
        description=str(verdict),
        metadata={"cutoffs": verdict.cutoffs, "verdicts reused": verdict.reused, "origins refitted": verdict.refitted},
        severity=dg.AssetCheckSeverity.ERROR if is_current else dg.AssetCheckSeverity.WARN,
    )
    if is_current:
        verdict.raise_unless_passed()  # a failed check alone would not stop a backfill


def _show_withheld(instance: dg.DagsterInstance, results: Results) -> None:
    """If the audit has failed, put its verdict in the place of the last scores and report, and turn them red."""
    verdict = results.verdict()
    if verdict is None or verdict.passed:
        return
    for stage in (graph.SCORES, graph.REPORT):
        key = asset_key(results.study, stage.name)
        details = {"withheld because": str(verdict)}
        instance.report_runless_asset_event(dg.AssetMaterialization(key, "Withheld until the audit passes.", details))
        checks.report(instance, key, checks.AUDITED, str(verdict))
