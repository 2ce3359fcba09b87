"""What Dagster shows of a study's assets, compared with what the store holds."""

import dagster as dg
from dagster._core.storage.partition_status_cache import AssetPartitionStatus
from typing_extensions import override

from knowable_assets.names import all_keys, asset_key
from knowable_assets.partitions import horizon_partitions, origin_partitions
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.batches import RunLog
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest
from knowable_vintages.store.manifest import Build


def source_version(build: Build) -> str:
    """Return the data version of a source's asset."""
    return digest(build.facts.sha256, build.vintages.sha256)


class DagsterRunLog(RunLog):
    """Reads from Dagster's event log which assets are missing, failed or behind the store."""

    def __init__(self, instance: dg.DagsterInstance) -> None:
        self.instance = instance

    @override
    def lacks(self, run: Run, stage: Stage) -> bool:
        study = run.results.study
        key = asset_key(study, stage.name)
        if not stage.partitions:
            return not self.shows(key, run.key(stage))
        horizons = horizon_partitions(study)
        statuses = self.instance.get_status_by_partition(key, horizons.get_partition_keys(), horizons) or {}
        is_green = set(statuses.values()) == {AssetPartitionStatus.MATERIALIZED}
        # The validation that is shown belongs to the selection, so it changes only with that.
        return not is_green or (stage is graph.SELECTION and self._version(key) != run.key(stage))

    @override
    def lacking_origins(self, run: Run, stage: Stage) -> set[Step]:
        study = run.results.study
        key = asset_key(study, stage.name)
        cadence = study.calendar.cadence
        origins = set(run.context.test_origins)
        if stage is graph.FORECASTS and self._version(key) != run.key(stage):
            return origins  # the record has been added to behind Dagster's back, as from a notebook
        # A partition that has no data yet need not be made, but it should not be left red.
        last = run.context.readiness.last_complete if run.context.through is None else run.context.through
        partitions = origin_partitions(study)
        listed = {name: cadence.parse(name) for name in partitions.get_partition_keys()}
        statuses = self.instance.get_status_by_partition(key, list(listed), partitions) or {}
        green = {listed[name] for name, status in statuses.items() if status is AssetPartitionStatus.MATERIALIZED}
        red = {listed[name] for name, status in statuses.items() if status is AssetPartitionStatus.FAILED}
        return (origins - green) | {origin for origin in red if origin <= last}

    def shows(self, key: dg.AssetKey, version: str | None = None) -> bool:
        """Tell whether an asset without partitions is green, and has this data version if one is given."""
        for record in self.instance.get_asset_records([key]):
            made = record.asset_entry.last_materialization
            planned = self.instance.get_run_by_id(record.asset_entry.last_run_id or "")
            is_red = planned and planned.is_failure_or_canceled and not (made and made.run_id == planned.run_id)
            return made is not None and not is_red and version in (None, self._version(key))
        return False

    def last_made(self, key: dg.AssetKey) -> float:
        """Return when an asset was last materialised, in seconds since 1970, or 0 if it never was."""
        made = self.instance.get_latest_materialization_event(key)
        return made.timestamp if made else 0

    def newest_runs(self, study: StudyFile) -> list[dg.RunRecord]:
        """Return the runs that are the last to have planned one of a study's assets, newest first."""
        records = self.instance.get_asset_records(all_keys(study))
        ids = {record.asset_entry.last_run_id for record in records if record.asset_entry.last_run_id}
        return list(self.instance.get_run_records(dg.RunsFilter(run_ids=list(ids)))) if ids else []

    def _version(self, key: dg.AssetKey) -> str | None:
        made = self.instance.get_latest_materialization_event(key)
        tags = made.asset_materialization.tags if made and made.asset_materialization else None
        return (tags or {}).get("dagster/data_version")
