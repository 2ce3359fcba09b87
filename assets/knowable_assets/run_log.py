"""What Dagster shows of a study's assets, compared with what the store holds."""

import re

import dagster as dg
import pandas as pd
from typing_extensions import override

from knowable_assets.names import all_keys, asset_key
from knowable_assets.partitions import horizon_partitions, origin_partitions
from knowable_pipeline.results.stored import TableName
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.batches import RunLog
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest
from knowable_vintages.store.manifest import Build

VERSION_TAG = "dagster/data_version"


def stage_version(run: Run, stage: Stage) -> str:
    """Return the data version of a stage's asset.

    A range of partitions gets one version. That of `forecasts` says how long the record was, since it only grows.
    """
    if stage is not graph.FORECASTS or not len(run.context.origins):
        return run.key(stage)
    return f"{len(_recorded_origins(run))} rows, to {run.results.procedure.cadence.name(run.context.origins[-1])}"


def _recorded_origins(run: Run) -> pd.Series:
    """Return the origin of each row of the record."""
    record = run.results.store.load(TableName.HISTORY, ["origin"])
    return pd.Series(dtype="str") if record is None else record["origin"]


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
        is_green = set(statuses.values()) == {dg.AssetPartitionStatus.MATERIALIZED}
        # The validation that is shown belongs to the selection, so it changes only with that.
        return not is_green or (stage is graph.SELECTION and self._version(key) != run.key(stage))

    @override
    def lacking_origins(self, run: Run, stage: Stage) -> set[Step]:
        study = run.results.study
        key = asset_key(study, stage.name)
        cadence = study.calendar.cadence
        origins = set(run.context.test_origins)
        # A partition that has no data yet need not be made, but it should not be left red.
        last = run.context.readiness.last_complete if run.context.through is None else run.context.through
        partitions = origin_partitions(study)
        listed = {name: cadence.parse(name) for name in partitions.get_partition_keys()}
        statuses = self.instance.get_status_by_partition(key, list(listed), partitions) or {}
        green = {listed[name] for name, status in statuses.items() if status is dg.AssetPartitionStatus.MATERIALIZED}
        red = {listed[name] for name, status in statuses.items() if status is dg.AssetPartitionStatus.FAILED}
        outdated = self._outdated_forecasts(run, key) if stage is graph.FORECASTS else set()
        return (origins - green) | {origin for origin in red if origin <= last} | (outdated & green)

    def _outdated_forecasts(self, run: Run, key: dg.AssetKey) -> set[Step]:
        """Return the origins that the record has added to since they were shown, as from a notebook, or has lost."""
        cadence = run.results.procedure.cadence
        newest = _recorded_origins(run).drop_duplicates(keep="last")
        newest_row = dict(zip(newest, newest.index, strict=True))
        materialised = dg.DagsterEventType.ASSET_MATERIALIZATION
        shown = self.instance.event_log_storage.get_latest_tags_by_partition(key, materialised, [VERSION_TAG])
        outdated = set()
        for partition, tags in shown.items():
            origin = cadence.parse(partition)
            version = re.fullmatch(r"(\d+) rows, to (.+)", tags[VERSION_TAG])
            row = newest_row.get(cadence.name(origin))
            if row is None:
                continue
            if not version or row >= int(version[1]) or run.context.origins[-1] < origin <= cadence.parse(version[2]):
                outdated.add(origin)
        return outdated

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
        return (tags or {}).get(VERSION_TAG)
