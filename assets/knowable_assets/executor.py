"""Make the batches of `knowable run` as Dagster runs in this process, so that the UI shows them."""

import dagster as dg
from typing_extensions import override

from knowable_assets.asset_decorator import resource_key
from knowable_assets.event_log import connections_kept_open
from knowable_assets.interruptions import close_killed_commands, home_tag, was_interrupted
from knowable_assets.names import asset_key, file_keys, run_tags
from knowable_assets.partitions import batch_range_tags
from knowable_assets.run_log import DagsterRunLog
from knowable_assets.session import Session
from knowable_assets.stage_assets import study_assets
from knowable_pipeline.results.stored import Results
from knowable_pipeline.stages.batches import Batch
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.update import Executor
from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.errors import CheckFailed, InputError, combine_errors
from knowable_vintages.progress import tell

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class _CommandSession(Session):
    """The session of all the runs of one command, which holds the lock itself."""

    def __init__(self, workspace: Workspace, run: Run) -> None:
        super().__init__()
        self._workspace = workspace
        self._run = run
        study = run.results.study
        definitions = dg.Definitions(study_assets(study), resources={resource_key(study): self})
        self.job = definitions.resolve_implicit_global_asset_job_def()

    @override
    def workspace(self) -> Workspace:
        return self._workspace

    @override
    def results_to_ingest(self) -> Results:
        return self._run.results

    @override
    def run(self) -> Run:
        return self._run


class DagsterExecutor(Executor):
    """Makes each batch of stages as a Dagster run."""

    def __init__(self, workspace: Workspace, instance: dg.DagsterInstance) -> None:
        super().__init__(workspace)
        self.instance = instance
        self.run_log = DagsterRunLog(instance)
        self._session: _CommandSession | None = None

    @override
    def ingest(self, draft: bool) -> None:
        self.workspace.adopt_answers()
        self.workspace.claim()
        close_killed_commands(self.instance, self.workspace)
        run = Run(RunContext(self.workspace.results(draft), self.workspace.workers))
        study = run.results.study
        tell(f"{study.name}: sources")
        self._execute(run, file_keys(study), run_tags(study, "command", "asked for"))

    @override
    def make(self, run: Run, batch: Batch) -> None:
        study = run.results.study
        names = [stage.name for stage in batch.stages]
        origins = f" ({study.calendar.forecast_cadence.spans(batch.origins)})" if batch.origins else ""
        tell(f"{study.name}: {', '.join(names)}{origins}")
        tags = run_tags(study, "command", batch.cause) | batch_range_tags(study, batch)
        self._execute(run, [asset_key(study, name) for name in names], tags)

    def _execute(self, run: Run, keys: list[dg.AssetKey], tags: dict[str, str]) -> None:
        if self._session is None or self._session.run() is not run:
            self._session = _CommandSession(self.workspace, run)
        tags |= home_tag(self.workspace.options.home)
        with connections_kept_open(self.instance):
            result = self._session.job.execute_in_process(
                _QUIET, self.instance, raise_on_error=False, asset_selection=keys, tags=tags
            )
        _raise_as_one(self._session.errors)
        if was_interrupted(self.instance.get_run_by_id(result.run_id) or result.dagster_run):
            raise KeyboardInterrupt  # Dagster has caught it
        if not result.success:
            reasons = [event.step_failure_data.error for event in result.get_step_failure_events()]
            raise RuntimeError(f"Dagster run {result.run_id} failed. {' '.join(map(str, reasons))}")


def _raise_as_one(errors: list[Exception]) -> None:
    """Raise what the steps of a run raised, if anything, as the command would have without Dagster."""
    if not errors:
        return
    refusals = [error for error in errors if isinstance(error, InputError)]
    if refusals == errors:
        raise combine_errors(refusals)
    if all(isinstance(error, InputError | CheckFailed) for error in errors):
        raise CheckFailed("\n".join(dict.fromkeys(map(str, errors))))
    raise errors[-1]
