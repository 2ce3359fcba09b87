"""One study's asset graph."""

import dagster as dg

from assets.forecasts import forecast_assets
from assets.inputs import input_assets
from assets.link import Link
from assets.results import result_assets
from assets.selection import selection_assets
from assets.sources import source_asset


def study_assets(link: Link) -> list[dg.AssetsDefinition]:
    sources = [source_asset(link, name) for name in link.study.sources]
    if not link.study.forecasts:
        return sources
    return [
        *sources,
        *input_assets(link),
        *selection_assets(link),
        *forecast_assets(link),
        *result_assets(link),
    ]
