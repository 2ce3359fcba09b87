"""Bring a study up to date. The command and the notebook differ only in their executor."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import pandas as pd

from knowable_pipeline.stages import graph
from knowable_pipeline.stages.batches import Batch, RunLog, stale_batches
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


class Executor:
    """Makes the stages in this process. Dagster's executor also records each batch as a run."""

    def __init__(self, workspace: Workspace, frames: Mapping[str, pd.DataFrame] | None = None) -> None:
        self.workspace = workspace
        self.frames = frames
        self.run_log = RunLog()

    def ingest(self, draft: bool) -> None:
        """Take in the sources' new files. A `draft` reads them as the study file says, and not as was frozen."""
        self.workspace.ingest(self.frames, draft)

    def make(self, run: Run, batch: Batch) -> None:
        """Bring a batch's stages up to date."""
        run.context.requested_origins = batch.origins or None
        for stage in batch.stages:
            with suppress(TooEarly):
                run.bring_up_to_date(stage)


@contextmanager
def running(workspace: Workspace, refreeze: str | None) -> Iterator[None]:
    """Surround a run that a person starts: lock the store, refuse edits of a frozen study, and notify at the end."""
    with workspace.working():
        workspace.check_refreeze(refreeze)
        workspace.claim()
        with notifying(workspace):
            yield


def update(executor: Executor, refresh: bool = True, refreeze: str | None = None, through: Step | None = None) -> None:
    """Make every stale asset, in the graph's order.

    `refresh` ingests the sources first. Origins after `through` get no first forecast.
    """
    workspace = executor.workspace
    with workspace.working():
        if refresh:
            executor.ingest(draft=bool(refreeze))
        if not (workspace.results().selection or workspace.study_file.forecasts):
            return
        if refreeze:
            with workspace.store.edit():  # so that no table changes unless it succeeds
                context = RunContext(workspace.results(draft=True), workspace.workers, selection_reason=refreeze)
                Run(context).append(graph.SELECTION)
        run = Run(RunContext(workspace.results(), workspace.workers, through))
        for batch in stale_batches(run, executor.run_log):
            executor.make(run, batch)


def is_finished(workspace: Workspace, through: Step | None = None, last: Stage = graph.REPORT) -> bool:
    """Tell whether the results up to the `last` stage are current. Neither Dagster nor scikit-learn is loaded."""
    run = Run(RunContext(workspace.results(), workspace.workers, through), preview=True)
    stored = [stage for stage in graph.in_order_of_work(last) if isinstance(stage, DerivedStage) and stage.storage]
    return all(map(run.is_current, stored)) and not run.output(graph.PENDING_ORIGINS)


def warn_if_behind(workspace: Workspace) -> None:
    """Warn if the stored forecasts or scores are no longer what a run would give."""
    with suppress(InputError):
        if workspace.results().selection is None or is_finished(workspace, last=graph.LEAGUE):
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
