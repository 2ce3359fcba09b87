"""Bring a study up to date. The command, the notebook and the schedule differ only in their executor."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from knowable_pipeline.stages import graph
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.runner import Run, Waiting
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.ingesting import has_news
from knowable_vintages.progress import tell
from knowable_vintages.store.originals import touched_originals

BEHIND = "The data, the study file or the date has moved on since the last `knowable run`."


@dataclass(frozen=True)
class Rerun:
    origins: str = "none"
    cause: str = ""


class Executor:
    """Makes the stages in this process. Dagster's executor also records each as a run of its own."""

    def __init__(self, workspace: Workspace, frames: Mapping[str, pd.DataFrame] | None = None) -> None:
        self.workspace = workspace
        self.frames = frames

    def ingest(self, draft: bool) -> None:
        self.workspace.ingest(self.frames, draft)

    def make(self, run: Run, title: str, stages: list[Stage]) -> None:
        for stage in stages:
            with suppress(Waiting):
                run.bring_up_to_date(stage)

    def make_origins(self, run: Run, stage: Stage, causes: Mapping[int, str]) -> None:
        """`causes` has the origins whose forecasts are outstanding."""
        run.bring_up_to_date(stage)


def update(
    executor: Executor,
    refresh: bool = True,
    refreeze: str | None = None,
    through: int | None = None,
    may_freeze: bool = True,
) -> Rerun:
    """`refresh` ingests the sources first. Origins after `through` get no first forecast."""
    workspace = executor.workspace
    with workspace.working():
        if refresh:
            executor.ingest(draft=bool(refreeze))
        if not workspace.results().selection and not (may_freeze and workspace.study_file.forecasts):
            return Rerun()
        if refreeze:
            with workspace.store.edit():  # so that no table changes unless it succeeds
                Run(RunContext(workspace.results(draft=True), workspace.workers, reason=refreeze)).make(graph.SELECTION)
        run = Run(RunContext(workspace.results(), workspace.workers, through))
        executor.make(run, "features and labels", [graph.AS_OF, graph.FEATURES, graph.LABELS])
        executor.make(run, "selection", [graph.VALIDATION, graph.SELECTION])
        rerun = _forecast_and_audit(executor, run) if run.results.selection else Rerun()
        executor.make(run, "scores and report", [graph.DIAGNOSTICS, graph.SCORES, graph.REPORT])
        return rerun


def _forecast_and_audit(executor: Executor, run: Run) -> Rerun:
    cadence = run.results.procedure.cadence
    causes = {cadence.parse(name): cause or "not yet forecast" for name, cause in run.output(graph.OUTSTANDING).items()}
    executor.make_origins(run, graph.FORECASTS, causes)
    run.make(graph.OUTSTANDING)  # a refit may have shown that a forecast still stands, which changes no key
    executor.make_origins(run, graph.AUDIT, causes)
    return Rerun(cadence.spans(causes), ", ".join(dict.fromkeys(causes.values()))) if causes else Rerun()


def is_finished(workspace: Workspace, through: int | None = None) -> bool:
    """Whether the results are up to date with the archive. Neither Dagster nor scikit-learn is loaded."""
    run = Run(RunContext(workspace.results(), workspace.workers, through), preview=True)
    stored = [stage for stage in graph.STAGES.values() if stage.shelf and not stage.lasts]
    return all(map(run.is_current, stored)) and not run.output(graph.OUTSTANDING)


def warn_if_behind(workspace: Workspace) -> None:
    """For whatever shows stored results that are no longer what a run would give."""
    with suppress(InputError):
        if workspace.results().selection is None or is_finished(workspace):
            return
    tell(f"Warning: {BEHIND}")


def needs_no_run(workspace: Workspace) -> bool:
    results = workspace.results()
    store = workspace.store
    return (
        results.selection is not None
        and not any(has_news(results.archive, name, workspace.options.data) for name in results.study.sources)
        and not touched_originals(store)
        and all(map(store.is_sound, store.manifest().blobs()))
        and is_finished(workspace)
    )
