"""Bring a study up to date. The command, the notebook and the schedule differ only in their executor."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from knowable_pipeline.stages import graph
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.notifications import notifying
from knowable_pipeline.stages.runner import Run, TooEarly
from knowable_pipeline.stages.stage import DerivedStage, Stage
from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.calendar.periods import Step
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.ingesting import may_have_changed
from knowable_vintages.progress import tell
from knowable_vintages.store.originals import touched_originals

BEHIND = "The data, the study file or the date has moved on since the last `knowable run`."


@dataclass(frozen=True)
class Rerun:
    """Which origins an update forecast, and why."""

    origins: str = "none"
    cause: str = ""


class Executor:
    """Makes the stages in this process. Dagster's executor also records each batch as a run."""

    def __init__(self, workspace: Workspace, frames: Mapping[str, pd.DataFrame] | None = None) -> None:
        self.workspace = workspace
        self.frames = frames

    def ingest(self, draft: bool) -> None:
        """Take in the sources' new files. A `draft` reads them as the study file says, and not as was frozen."""
        self.workspace.ingest(self.frames, draft)

    def make(self, run: Run, stages: list[Stage]) -> None:
        """Bring up to date some stages that are partitioned alike."""
        for stage in stages:
            with suppress(TooEarly):
                run.bring_up_to_date(stage)

    def make_origins(self, run: Run, stage: Stage, causes: Mapping[Step, str]) -> None:
        """Bring up to date a stage that is partitioned by origin. `causes` has the origins still to be forecast."""
        run.bring_up_to_date(stage)


@contextmanager
def running(workspace: Workspace, refreeze: str | None) -> Iterator[None]:
    """Surround a run that a person starts: lock the store, refuse edits of a frozen study, and notify at the end."""
    with workspace.working():
        workspace.check_refreeze(refreeze)
        workspace.claim()
        with notifying(workspace):
            yield


def update(
    executor: Executor,
    refresh: bool = True,
    refreeze: str | None = None,
    through: Step | None = None,
    may_freeze: bool = True,
) -> Rerun:
    """Make every stale asset, in the graph's order.

    `refresh` ingests the sources first. Origins after `through` get no first forecast.
    """
    workspace = executor.workspace
    with workspace.working():
        if refresh:
            executor.ingest(draft=bool(refreeze))
        if not workspace.results().selection and not (may_freeze and workspace.study_file.forecasts):
            return Rerun()
        if refreeze:
            with workspace.store.edit():  # so that no table changes unless it succeeds
                context = RunContext(workspace.results(draft=True), workspace.workers, selection_reason=refreeze)
                Run(context).append(graph.SELECTION)
        run = Run(RunContext(workspace.results(), workspace.workers, through))
        rerun = Rerun()
        for partitions, stages in groupby(graph.ASSETS, key=lambda stage: stage.partitions):
            if partitions != "origin":
                # What needs no selection comes first, so that it is stored even if the audit has failed.
                executor.make(run, sorted(stages, key=lambda stage: stage.needs_selection))
            elif run.results.selection:
                rerun = _make_by_origin(executor, run, list(stages))
        return rerun


def _make_by_origin(executor: Executor, run: Run, stages: list[Stage]) -> Rerun:
    cadence = run.results.procedure.cadence
    causes = {
        cadence.parse(name): cause or "not yet forecast" for name, cause in run.output(graph.PENDING_ORIGINS).items()
    }
    for stage in stages:
        executor.make_origins(run, stage, causes)
        if stage is graph.FORECASTS:
            run.make(graph.PENDING_ORIGINS)  # a refit may have shown that a forecast still stands, which changes no key
    return Rerun(cadence.spans(causes), ", ".join(dict.fromkeys(causes.values()))) if causes else Rerun()


def is_finished(workspace: Workspace, through: Step | None = None) -> bool:
    """Tell whether the results are up to date with the archive. Neither Dagster nor scikit-learn is loaded."""
    run = Run(RunContext(workspace.results(), workspace.workers, through), preview=True)
    stored = [stage for stage in graph.STAGES if isinstance(stage, DerivedStage) and stage.storage]
    return all(map(run.is_current, stored)) and not run.output(graph.PENDING_ORIGINS)


def warn_if_behind(workspace: Workspace) -> None:
    """Warn if the stored results are no longer what a run would give."""
    with suppress(InputError):
        if workspace.results().selection is None or is_finished(workspace):
            return
    tell(f"Warning: {BEHIND}")


def needs_no_run(workspace: Workspace) -> bool:
    """Tell whether a run would change nothing: no source has news, the store is sound and no stage is stale."""
    results = workspace.results()
    store = workspace.store
    return (
        results.selection is not None
        and not any(may_have_changed(results.archive, name, workspace.options.data) for name in results.study.sources)
        and not touched_originals(store)
        and all(map(store.is_sound, store.manifest().parquet_files()))
        and is_finished(workspace)
    )
