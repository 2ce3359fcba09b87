"""The commands that do the work: `run`, `validate` and `ui`."""

from typing import TYPE_CHECKING, Annotated

import typer

from knowable.commands.arguments import Cluster, Data, Format, Full, Home, StudyName, WorkerCount
from knowable.output import print_table, say
from knowable_vintages.progress import tell

if TYPE_CHECKING:
    from knowable_pipeline.results.stored import Results
    from knowable_pipeline.stages.workspace import Workspace

LONG_BACKTEST_FITS = 500


def run(
    study: StudyName,
    data: Data = None,
    workers: WorkerCount = None,
    refreeze: Annotated[
        str | None, typer.Option(metavar="REASON", help="Adopt the study file as a new selection.")
    ] = None,
    cluster: Cluster = None,
    full: Full = False,
    home: Home = None,
    format: Format = "table",
) -> None:
    """Bring everything up to date, and print the results."""
    from knowable.printing import print_results
    from knowable_pipeline.stages.update import needs_no_run, running
    from knowable_pipeline.stages.workspace import RunOptions, open_workspace

    workspace = open_workspace(study, RunOptions.resolve(home, data, workers, cluster))
    with workspace.working():
        with running(workspace, refreeze):
            if not refreeze and needs_no_run(workspace):
                tell("Nothing has changed since the last run.")
            else:
                _update_in_dagster(workspace, refreeze)
        if workspace.study_file.only_scores:
            _print_league(workspace, format)
        else:
            print_results(workspace.results(), full, format)


def _print_league(workspace: "Workspace", format: str) -> None:
    from knowable.printing import print_league
    from knowable_pipeline.stages.leagues import league

    print_league(league(workspace), format)


def _update_in_dagster(workspace: "Workspace", refreeze: str | None) -> None:
    from knowable_pipeline.stages.update import update

    if _has_long_backtest_ahead(workspace.results()):
        workspace.workers.warm_up()
    # Dagster is loaded only now, while the workers start.
    from knowable_assets.executor import DagsterExecutor
    from knowable_assets.instance import open_instance

    with open_instance(workspace.options.home) as instance:
        update(DagsterExecutor(workspace, instance), refreeze=refreeze)


def _has_long_backtest_ahead(results: "Results") -> bool:
    from knowable_vintages.calendar import clock

    if not results.study.forecasts or results.selection:
        return False
    calendar = results.study.calendar
    cadence = calendar.cadence
    last = cadence.parse(calendar.end) if calendar.end else cadence.step_of(clock.today(results.study.timezone))
    origins = (last - cadence.parse(calendar.freeze)) // calendar.forecast_cadence.stride
    return origins * len(results.study.target.horizons) > LONG_BACKTEST_FITS


def validate(
    study: StudyName,
    data: Data = None,
    workers: WorkerCount = None,
    cluster: Cluster = None,
    full: Full = False,
    home: Home = None,
    format: Format = "table",
) -> None:
    """Score the candidates on the folds. Nothing is frozen."""
    from knowable.printing import print_validation
    from knowable_pipeline.results.tables import series
    from knowable_pipeline.stages.previews import validate_draft
    from knowable_pipeline.stages.workspace import RunOptions, open_workspace
    from knowable_pipeline.targets import kind_of

    workspace = open_workspace(study, RunOptions.resolve(home, data, workers, cluster))
    with workspace.working():
        workspace.ingest()
        if workspace.study_file.forecasts:
            print_validation(validate_draft(workspace), kind_of(workspace.study_file), full, format)
        elif workspace.study_file.only_scores:
            _print_league(workspace, format)
        else:
            print_table(series(workspace.results(draft=True).archive), format)
            say("\nThe sources are sound. To forecast, add `features`, `target`, `candidates` and `calendar`.", format)


def ui(
    studies: Annotated[
        list[str] | None, typer.Argument(metavar="[STUDY]...", help="Default: the bundled studies.")
    ] = None,
    data: Data = None,
    port: Annotated[int, typer.Option(metavar="N", help="The port of the UI.")] = 3000,
    workers: WorkerCount = None,
    cluster: Cluster = None,
    home: Home = None,
) -> None:
    """Start the Dagster UI and daemon on 127.0.0.1."""
    from knowable_assets.ui import serve
    from knowable_pipeline.stages.workspace import RunOptions
    from knowable_pipeline.study.loading import find_study

    paths = [find_study(study) for study in studies or ()]
    raise typer.Exit(serve(paths, RunOptions.resolve(home, data, workers, cluster), port))
