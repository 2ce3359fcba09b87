"""The assets that are partitioned by horizon. One selection covers all horizons, so they are made together."""

from collections.abc import Iterator

import dagster as dg
import pandas as pd

from assets import metadata
from assets.link import Link
from pipeline import stages, tables
from pipeline.running import ensure_selection
from pipeline.selection import fold_scores
from pipeline.summary import VALIDATION_RESTATED
from vintages.progress import tell

UNCHANGED_CHECK = "validation_inputs_unchanged"


def _by_horizon(context: dg.AssetExecutionContext, table: pd.DataFrame) -> None:
    for key in context.partition_keys:
        context.add_asset_metadata(metadata.preview(table[table["horizon"] == int(key)], 200), partition_key=key)


def selection_assets(link: Link) -> list[dg.AssetsDefinition]:
    @link.asset(
        link.key("validation_scores"),
        "Each candidate's Brier score in each fold, on labels known at the freeze.",
        deps=[link.key("features"), link.key("labels")],
        partitions_def=link.horizons,
    )
    def validation_scores(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        with link.step() as bench:
            if not (waiting := stages.waiting_for(bench)):
                _by_horizon(context, fold_scores(stages.validation_forecasts(bench)))
        yield dg.MaterializeResult(metadata=metadata.no_rows(waiting) if waiting else {})

    @link.asset(
        link.key("selection"),
        "The candidate and alert threshold for each horizon. Once made, it stays until `knowable run --refreeze`.",
        deps=[validation_scores],
        partitions_def=link.horizons,
        check_specs=[dg.AssetCheckSpec(UNCHANGED_CHECK, asset=link.key("selection"))],
    )
    def selection(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        with link.step() as bench:
            bench = ensure_selection(bench)
            if bench.selection:
                _by_horizon(context, tables.selection(bench))
                details: dict = {
                    "selection": bench.selection.number,
                    "frozen at": bench.selection.made_at,
                    "reason": bench.selection.reason,
                }
            else:
                details = metadata.no_rows(str(stages.waiting_for(bench)))
            problem = VALIDATION_RESTATED if stages.validation_is_restated(bench) else None
            if problem:
                tell(f"Warning: {problem}")
        yield dg.MaterializeResult(
            metadata=details,
            check_results=[metadata.warning(link.key("selection"), UNCHANGED_CHECK, problem)],
        )

    return [validation_scores, selection]
