"""The assets that read files: the study file, and one for each source."""

from collections.abc import Iterator

import dagster as dg

from knowable_assets import checks, metadata
from knowable_assets.asset_decorator import session_of, study_asset
from knowable_assets.names import source_key, study_file_key
from knowable_assets.reloading import RELOAD, needs_reload
from knowable_assets.run_log import VERSION_TAG, source_version
from knowable_pipeline.results.health import source_checks, source_problems
from knowable_pipeline.results.tables import series
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.ingest.ingesting import ingest
from knowable_vintages.queries.stored import query

PROBLEM = "problem"
_TOTALS = "SELECT sum(facts), max(released) FROM stored_vintages"
# The study file has no version of its own, or Dagster would take every edit of it to outdate the sources.
_ONE_VERSION = "study file"


def study_file_asset(study: StudyFile) -> dg.AssetsDefinition:
    """Return the asset that shows whether the study file is what runs."""
    key = study_file_key(study)
    description = "The study file. It is red if it does not load, or differs from the frozen procedure."

    @study_asset(study, key, description, check_specs=[checks.spec(checks.STUDY_FILE, key)])
    def study_file(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        session = session_of(context, study)
        with session.step(context):
            workspace = session.workspace()
            problem = workspace.file_problem()
        yield dg.MaterializeResult(
            metadata=_file_details(str(workspace.path), problem),
            check_results=[checks.result(key, checks.STUDY_FILE, problem)],
            data_version=dg.DataVersion(_ONE_VERSION),
        )

    return study_file


def study_file_problem(workspace: Workspace) -> str | None:
    """Say why the study file is not what Dagster runs, or return None if it is."""
    return workspace.file_problem() or (RELOAD if needs_reload(workspace.results().study) else None)


def report_study_file(instance: dg.DagsterInstance, study: StudyFile, path: str, problem: str | None) -> None:
    """Show a change in what is wrong with the study file, without a run."""
    key = study_file_key(study)
    newest = instance.get_latest_materialization_event(key)
    shown = newest.asset_materialization.metadata if newest and newest.asset_materialization else {}
    if problem != (shown[PROBLEM].value if PROBLEM in shown else None):
        event = dg.AssetMaterialization(key, problem, _file_details(path, problem), tags={VERSION_TAG: _ONE_VERSION})
        instance.report_runless_asset_event(event)
    checks.report(instance, key, checks.STUDY_FILE, problem)


def _file_details(path: str, problem: str | None) -> metadata.Details:
    return {**({PROBLEM: problem} if problem else {}), "path": path}


def source_asset(study: StudyFile, name: str) -> dg.AssetsDefinition:
    """Return the asset that ingests one source."""
    key = source_key(study, name)
    format = study.sources[name].format
    description = f"The dated facts read from this `{format}` source. Every file is kept."
    specs = [checks.spec(check, key) for check in source_checks(format)]

    @study_asset(study, key, description, deps=[study_file_key(study)], check_specs=specs)
    def source(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        session = session_of(context, study)
        with session.step(context):
            results = session.results_to_ingest()
            archive = results.archive
            new = ingest(archive, name, session.workspace().options.data)
            build = archive.builds()[name]
            ((facts, newest),) = query(archive.only_source(name), None, lambda db: db.sql(_TOTALS).fetchall())
            details = {
                "dagster/row_count": facts or 0,
                "newest release": str(newest),
                "new files": ", ".join(new[:20]) or "none",
                "copies kept": len(build.receipts),
                "series": metadata.table(series(archive, list(build.frequencies)[: metadata.PREVIEW_ROWS])),
            }
            if build.notes:
                details["corrections"] = "\n".join(build.notes)
            problems = source_problems(results, name)
        yield dg.MaterializeResult(
            metadata=details,
            check_results=[checks.result(key, check, problem) for check, problem in problems.items()],
            data_version=dg.DataVersion(source_version(build)),
        )

    return source
