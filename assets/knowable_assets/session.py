"""What the steps of one Dagster run share: the locked store, and all that has been worked out so far."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import dagster as dg
from typing_extensions import override

from knowable_assets.file_changes import wait_for_files_to_settle
from knowable_assets.names import NOT_LIVE_TAG, THROUGH_TAG, definition_name, is_automatic
from knowable_assets.partitions import last_partition
from knowable_assets.reloading import RELOAD, needs_reload
from knowable_pipeline.results.stored import Results
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.batches import ORIGIN_ASSETS
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.notifications import notify_failure, notify_news
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.update import is_finished
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.schedule import origin_before_live
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar.periods import Step
from knowable_vintages.errors import CheckFailed, InputError

MAX_RETRIES = 2
STEP_RETRY_SECONDS = 60


class Session(ABC):
    """Gives a run's steps the locked store, and collects their errors."""

    def __init__(self) -> None:
        self.errors: list[Exception] = []

    @abstractmethod
    def workspace(self) -> Workspace:
        """Return the study, with its store locked."""

    @abstractmethod
    def results_to_ingest(self) -> Results:
        """Return the view of the store under which the sources are to be read."""

    @abstractmethod
    def run(self) -> Run:
        """Return the run in which the stages are made."""

    @contextmanager
    def step(self, context: dg.AssetExecutionContext) -> Iterator[None]:
        """Surround a step. Bad input fails it plainly. If nobody is waiting, a fault that may pass is retried."""
        try:
            yield
        except Exception as error:
            is_transient = isinstance(error, InputError) and error.is_transient
            if is_transient and is_automatic(context.run) and context.retry_number < MAX_RETRIES:
                raise dg.RetryRequested(MAX_RETRIES, STEP_RETRY_SECONDS) from error
            self.errors.append(error)
            if isinstance(error, InputError | CheckFailed):
                raise dg.Failure(str(error), allow_retries=False) from None
            raise


class LaunchedSession(Session):
    """The session of a run that Dagster has launched. It follows the frozen procedure, whatever the file now says."""

    def __init__(self, open_workspace: Callable[[], Workspace], dagster_run: dg.DagsterRun, held: ExitStack) -> None:
        super().__init__()
        self._open_workspace = open_workspace
        self._dagster_run = dagster_run
        # Keeps the lock and the workers until the run ends.
        self._held = held
        self._workspace: Workspace | None = None
        self._run: Run | None = None
        self._is_locked = False
        self._is_ready_to_ingest = False

    @override
    def workspace(self) -> Workspace:
        # It is opened by the first step, so that an error shows as that step's.
        if self._workspace is None:
            self._workspace = self._open_workspace()
        if not self._is_locked:
            self._held.enter_context(self._workspace.working())
            self._workspace.claim()
            self._is_locked = True
        return self._workspace

    @override
    def results_to_ingest(self) -> Results:
        if not self._is_ready_to_ingest:
            if is_automatic(self._dagster_run):
                wait_for_files_to_settle(self.workspace())
            self.workspace().adopt_answers()
            self._is_ready_to_ingest = True
        self._run = None  # it rests on the archive as it was
        return self._results()

    @override
    def run(self) -> Run:
        if self._run is None:
            results = self._results()
            context = RunContext(results, self.workspace().workers, self._through(results.study))
            context.may_go_live = NOT_LIVE_TAG not in self._dagster_run.tags
            self._run = Run(context)
        return self._run

    def notify(self) -> None:
        """Send the study's notifications, if the run has failed or has left the study up to date."""
        workspace = self._workspace
        if workspace is None or not workspace.study_file.notify:
            return
        if self.errors:
            notify_failure(workspace, self.errors[0])
            return
        results = workspace.results()
        with suppress(InputError):
            if results.selection is None or is_finished(workspace, self._through(results.study)):
                notify_news(workspace)

    def _results(self) -> Results:
        results = self.workspace().results()
        if needs_reload(results.study):
            raise InputError(RELOAD)
        return results

    def _through(self, study: StudyFile) -> Step | None:
        """Return the last origin that the run covers, or None for all that are ready.

        The live origin may be waiting for the schedule, so the audit and the scores cover it only once it is asked for.
        """
        cadence = study.calendar.cadence
        if through := self._dagster_run.tags.get(THROUGH_TAG):
            return cadence.parse(through)
        planned = self._dagster_run.asset_selection or ()
        names = {key.path[-1] for key in planned if key.path[0] == study.name}
        is_whole_update = self._dagster_run.job_name == definition_name(study, "update") and not planned
        freeze = cadence.parse(study.calendar.freeze)
        before_live = origin_before_live(study)
        if is_whole_update or names & {stage.name for stage in ORIGIN_ASSETS}:
            last_asked = last_partition(self._dagster_run)
            return max(cadence.parse(last_asked) if last_asked else freeze, before_live)
        needs_verdict = names & {graph.SCORES.name, graph.REPORT.name}
        return max(freeze, before_live) if needs_verdict else None
