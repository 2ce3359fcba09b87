"""One study's assets, generated from the table of stages."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from knowable_assets import checks, metadata
from knowable_assets.link import Link
from knowable_assets.reports import report_url
from knowable_assets.sources import source_asset
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.runner import Waiting
from knowable_pipeline.stages.stage import Stage


def study_assets(link: Link) -> list[dg.AssetsDefinition]:
    sources = [source_asset(link, name) for name in link.study.sources]
    return [*sources, *(_stage_asset(link, stage) for stage in graph.ASSETS if link.study.forecasts)]


def _edges(link: Link, stage: Stage) -> Iterator[dg.AssetDep]:
    for name in sorted(graph.needs(stage)):
        if name == "archive":
            yield from (dg.AssetDep(link.source_key(source)) for source in link.study.sources)
        elif graph.STAGES[name].partitions in (None, stage.partitions):
            yield dg.AssetDep(link.key(name))
        else:  # "Materialize all" needs such an edge spelled out
            yield dg.AssetDep(link.key(name), partition_mapping=dg.AllPartitionMapping())


def _stage_asset(link: Link, stage: Stage) -> dg.AssetsDefinition:
    key = link.key(stage.name)
    options: dict[str, Any] = {"partitions_def": link.partitions[stage.partitions]} if stage.partitions else {}
    specs = [checks.spec(checks.OF_STAGES[stage], key)] if stage in checks.OF_STAGES else []
    if stage is graph.REPORT and (url := report_url(link.study.name)):
        options["metadata"] = {"open the report": dg.MetadataValue.url(url)}

    @link.asset(key, stage.description, deps=list(_edges(link, stage)), check_specs=specs, **options)
    def asset(context: dg.AssetExecutionContext) -> Iterator[dg.AssetCheckResult | dg.MaterializeResult]:
        partitions = context.partition_keys if stage.partitions else []
        with link.step() as run:
            if stage.partitions == "origin":
                cadence = link.study.calendar.cadence
                run.givens.asked = {cadence.name(cadence.parse(partition)) for partition in partitions}
            try:
                run.bring_up_to_date(stage)
            except Waiting as waiting:
                details = metadata.no_rows(str(waiting))
            else:
                details = metadata.of_stage(run, stage)
                for partition, more in metadata.of_partitions(run, stage, partitions).items():
                    context.add_asset_metadata(more, partition_key=partition)
            yield from checks.results(stage, key, run, link.reopen())
        yield dg.MaterializeResult(metadata=details)

    return asset
