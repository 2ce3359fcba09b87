"""Make the stages through Dagster, so that the UI shows them. One job cannot mix partitions, so they run in turn."""

from collections.abc import Mapping, Sequence

import dagster as dg
from typing_extensions import override

from knowable_assets.event_log import connections_kept_open
from knowable_assets.instance import UNFINISHED, mark_interrupted
from knowable_assets.resources import STUDY_TAG, StudyResource
from knowable_assets.stage_assets import study_assets
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.stages.update import Executor
from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.calendar.periods import Step
from knowable_vintages.errors import CheckFailed, InputError, combine_errors
from knowable_vintages.progress import tell

STAGE_TAG = "knowable/stage"
ORIGINS_TAG = "knowable/months"
CAUSE_TAG = "knowable/cause"
LONGEST_TAG = 500
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def _range_tags(partitions: Sequence[str]) -> dict[str, str]:
    return {"dagster/asset_partition_range_start": partitions[0], "dagster/asset_partition_range_end": partitions[-1]}


class DagsterExecutor(Executor):
    """Makes each batch of stages as a Dagster run, in this process."""

    def __init__(
        self, workspace: Workspace, instance: dg.DagsterInstance, tags: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(workspace)
        self.instance = instance
        self.tags = tags or {}
        self._resource: StudyResource | None = None

    @override
    def ingest(self, draft: bool) -> None:
        self.workspace.adopt_answers()
        self.workspace.claim()
        self._fail_abandoned_runs()
        resource = self._resource_for(Run(RunContext(self.workspace.results(draft), self.workspace.workers)))
        self._execute(resource, "sources", [resource.source_key(name) for name in resource.study.sources], {})

    @override
    def make(self, run: Run, stages: list[Stage]) -> None:
        resource = self._resource_for(run)
        tags = _range_tags(resource.partitions["horizon"].get_partition_keys()) if stages[0].partitions else {}
        names = [stage.name for stage in stages]
        self._execute(resource, ", ".join(names), [resource.key(name) for name in names], tags)

    @override
    def make_origins(self, run: Run, stage: Stage, causes: Mapping[Step, str]) -> None:
        resource = self._resource_for(run)
        procedure = run.results.procedure
        cadence = procedure.cadence
        origins = [origin for origin in run.context.origins.tolist() if origin >= procedure.freeze]
        shown = set(map(cadence.parse, self.instance.get_materialized_partitions(resource.key(stage.name))))
        wanted = set(causes) | (set(origins) - shown)
        # The verdict is about the whole study, so it is renewed even when no forecast has changed.
        if not wanted and stage is graph.AUDIT and not run.is_current(graph.AUDIT):
            wanted = set(origins[-1:])
        for stretch in cadence.unbroken_runs(wanted):
            cause = ", ".join(dict.fromkeys(causes[o] for o in stretch if o in causes)) or "not yet materialised"
            tags = _range_tags([cadence.partition_key(origin) for origin in stretch])
            tags |= {ORIGINS_TAG: cadence.spans(stretch), CAUSE_TAG: cause[:LONGEST_TAG]}
            self._execute(resource, f"{stage.name}, {cadence.spans(stretch)}", [resource.key(stage.name)], tags)

    def _resource_for(self, run: Run) -> StudyResource:
        if self._resource is None or self._resource.run is not run:
            self._resource = StudyResource(
                run.results.study, lambda: self.workspace, self.workspace.options.data, run=run
            )
            self._job = dg.Definitions(study_assets(self._resource)).resolve_implicit_global_asset_job_def()
        return self._resource

    def _execute(self, resource: StudyResource, title: str, keys: list[dg.AssetKey], tags: dict[str, str]) -> None:
        tell(f"{resource.study.name}: {title}")
        tags = {STUDY_TAG: resource.study.name, STAGE_TAG: title.partition(",")[0], **self.tags, **tags}
        with connections_kept_open(self.instance):
            result = self._job.execute_in_process(
                _QUIET, self.instance, raise_on_error=False, asset_selection=keys, tags=tags
            )
        refusals = [error for error in resource.errors if isinstance(error, InputError)]
        if refusals and refusals == resource.errors:
            raise combine_errors(refusals)
        if resource.errors and all(isinstance(error, InputError | CheckFailed) for error in resource.errors):
            raise CheckFailed("\n".join(dict.fromkeys(map(str, resource.errors))))
        if resource.errors:
            raise resource.errors[-1]
        if not result.success:
            reasons = [event.step_failure_data.error for event in result.get_step_failure_events()]
            raise RuntimeError(f"Dagster run {result.run_id} failed. {' '.join(map(str, reasons))}")

    def _fail_abandoned_runs(self) -> None:
        """Mark killed runs as failed. Stages run under the store's lock, which we hold, so no other is alive."""
        ours = dg.RunsFilter(tags={STUDY_TAG: self.workspace.study_file.name}, statuses=UNFINISHED)
        for run in self.instance.get_runs(ours):
            if STAGE_TAG in run.tags:
                mark_interrupted(self.instance, run)
