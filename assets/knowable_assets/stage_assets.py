"""One study's assets, generated from the graph of stages."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from knowable_assets import checks, metadata
from knowable_assets.report_server import report_url
from knowable_assets.resources import StudyResource
from knowable_assets.source_assets import source_asset
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.runner import TooEarly
from knowable_pipeline.stages.stage import Stage


def study_assets(resource: StudyResource) -> list[dg.AssetsDefinition]:
    """Return an asset for each source and, if the study forecasts, for each stage that is one."""
    sources = [source_asset(resource, name) for name in resource.study.sources]
    return [*sources, *(_stage_asset(resource, stage) for stage in graph.ASSETS if resource.study.forecasts)]


def _edges(resource: StudyResource, stage: Stage) -> Iterator[dg.AssetDep]:
    if graph.reads_sources(stage):
        yield from (dg.AssetDep(resource.source_key(source)) for source in resource.study.sources)
    for upstream in sorted(graph.upstream_assets(stage), key=graph.ASSETS.index):
        if upstream.partitions in (None, stage.partitions):
            yield dg.AssetDep(resource.key(upstream.name))
        else:  # "Materialize all" needs such an edge spelled out
            yield dg.AssetDep(resource.key(upstream.name), partition_mapping=dg.AllPartitionMapping())


def _stage_asset(resource: StudyResource, stage: Stage) -> dg.AssetsDefinition:
    key = resource.key(stage.name)
    options: dict[str, Any] = {"partitions_def": resource.partitions[stage.partitions]} if stage.partitions else {}
    specs = [checks.spec(checks.BY_STAGE[stage], key)] if stage in checks.BY_STAGE else []
    if stage is graph.REPORT and (url := report_url(resource.study.name)):
        options["metadata"] = {"open the report": dg.MetadataValue.url(url)}

    @resource.asset(key, stage.description, deps=list(_edges(resource, stage)), check_specs=specs, **options)
    def asset(context: dg.AssetExecutionContext) -> Iterator[dg.AssetCheckResult | dg.MaterializeResult]:
        partitions = context.partition_keys if stage.partitions else []
        with resource.step() as run:
            if stage.partitions == "origin":
                cadence = resource.study.calendar.cadence
                run.context.requested_origins = {cadence.name(cadence.parse(partition)) for partition in partitions}
            try:
                run.bring_up_to_date(stage)
            except TooEarly as too_early:
                details = metadata.no_rows(str(too_early))
            else:
                details = metadata.describe_stage(run, stage)
                for partition, more in metadata.describe_partitions(run, stage, partitions).items():
                    context.add_asset_metadata(more, partition_key=partition)
            yield from checks.results(stage, key, run, resource.reopen())
        yield dg.MaterializeResult(metadata=details)

    return asset
