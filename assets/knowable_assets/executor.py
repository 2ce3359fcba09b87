"""Make the stages through Dagster, so that the UI shows them. One job cannot mix partitions, so they run in turn."""

from collections.abc import Mapping

import dagster as dg

from knowable_assets.event_log import connections_kept_open
from knowable_assets.graph import study_assets
from knowable_assets.instance import UNFINISHED, mark_interrupted
from knowable_assets.link import STUDY_TAG, Link
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.stages.update import Executor
from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.errors import CheckFailed, InputError, combined
from knowable_vintages.progress import tell

STAGE_TAG = "knowable/stage"
ORIGINS_TAG = "knowable/months"
CAUSE_TAG = "knowable/cause"
LONGEST_TAG = 500
_RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class DagsterExecutor(Executor):
    def __init__(
        self, workspace: Workspace, instance: dg.DagsterInstance, tags: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(workspace)
        self.instance = instance
        self.tags = tags or {}
        self._link: Link | None = None

    def ingest(self, draft: bool) -> None:
        self.workspace.adopt_answers()
        self.workspace.claim()
        self._fail_abandoned_runs()
        link = self._link_to(Run(RunContext(self.workspace.results(draft), self.workspace.workers)))
        self._execute(link, "sources", [link.source_key(name) for name in link.study.sources], {})

    def make(self, run: Run, title: str, stages: list[Stage]) -> None:
        link = self._link_to(run)
        tags = {}
        if stages[0].partitions:
            horizons = link.partitions["horizon"].get_partition_keys()
            tags = dict(zip(_RANGE_TAGS, (horizons[0], horizons[-1]), strict=True))
        self._execute(link, title, [link.key(stage.name) for stage in stages], tags)

    def make_origins(self, run: Run, stage: Stage, causes: Mapping[int, str]) -> None:
        link = self._link_to(run)
        procedure = run.results.procedure
        cadence = procedure.cadence
        origins = [o for o in run.givens.origins.tolist() if o >= procedure.freeze]
        shown = set(map(cadence.parse, self.instance.get_materialized_partitions(link.key(stage.name))))
        wanted = set(causes) | (set(origins) - shown)
        # The verdict is about the whole study, so it is renewed even when no forecast has changed.
        if not wanted and stage is graph.AUDIT and not run.is_current(stage):
            wanted = set(origins[-1:])
        for stretch in cadence.unbroken_runs(wanted):
            cause = ", ".join(dict.fromkeys(causes[o] for o in stretch if o in causes)) or "not yet materialised"
            tags = dict(zip(_RANGE_TAGS, map(cadence.partition_key, (stretch[0], stretch[-1])), strict=True))
            tags |= {ORIGINS_TAG: cadence.spans(stretch), CAUSE_TAG: cause[:LONGEST_TAG]}
            self._execute(link, f"{stage.name}, {cadence.spans(stretch)}", [link.key(stage.name)], tags)

    def _link_to(self, run: Run) -> Link:
        if self._link is None or self._link.run is not run:
            self._link = Link(run.results.study, lambda: self.workspace, self.workspace.options.data, run=run)
            self._job = dg.Definitions(study_assets(self._link)).resolve_implicit_global_asset_job_def()
        return self._link

    def _execute(self, link: Link, title: str, keys: list[dg.AssetKey], tags: dict[str, str]) -> None:
        tell(f"{link.study.name}: {title}")
        tags = {STUDY_TAG: link.study.name, STAGE_TAG: title.partition(",")[0], **self.tags, **tags}
        with connections_kept_open(self.instance):
            result = self._job.execute_in_process(
                _QUIET, self.instance, raise_on_error=False, asset_selection=keys, tags=tags
            )
        refusals = [error for error in link.errors if isinstance(error, InputError)]
        if refusals and refusals == link.errors:
            raise combined(refusals)
        if link.errors and all(isinstance(error, InputError | CheckFailed) for error in link.errors):
            raise CheckFailed("\n".join(dict.fromkeys(map(str, link.errors))))
        if link.errors:
            raise link.errors[-1]
        if not result.success:
            reasons = [event.step_failure_data.error for event in result.get_step_failure_events()]
            raise RuntimeError(f"Dagster run {result.run_id} failed. {' '.join(map(str, reasons))}")

    def _fail_abandoned_runs(self) -> None:
        """Stages run under the store's lock. We hold it, so one that still looks alive was killed."""
        ours = dg.RunsFilter(tags={STUDY_TAG: self.workspace.study_file.name}, statuses=UNFINISHED)
        for run in self.instance.get_runs(ours):
            if STAGE_TAG in run.tags:
                mark_interrupted(self.instance, run)
