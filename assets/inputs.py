"""The unpartitioned assets between the sources and the models. Each is rebuilt whole."""

from collections.abc import Iterator

import dagster as dg

from assets import metadata
from assets.link import Link
from pipeline import stages
from pipeline.diagnosing import update_diagnostics
from pipeline.tables import newest_view


def input_assets(link: Link) -> list[dg.AssetsDefinition]:
    sources = [link.source_key(name) for name in link.study.sources]

    @link.asset(link.key("as_of"), "The series in use, as they were knowable at each origin.", deps=sources)
    def as_of() -> Iterator[dg.MaterializeResult]:
        with link.step() as bench:
            details: dict = {
                "origins": len(bench.origins()),
                "newest values at the last origin": metadata.table(newest_view(bench), 50),
            }
        yield dg.MaterializeResult(metadata=details)

    @link.asset(link.key("features"), "One row for each origin, from the archive as of that origin.", deps=[as_of])
    def features() -> Iterator[dg.MaterializeResult]:
        with link.step() as bench:
            details = metadata.preview(stages.update_features(bench).frame())
        yield dg.MaterializeResult(metadata=details)

    @link.asset(link.key("labels"), "The outcome of each origin and horizon, and when it was released.", deps=[as_of])
    def labels() -> Iterator[dg.MaterializeResult]:
        with link.step() as bench:
            stages.update_labels(bench)
            table = bench.store.require("labels")
        yield dg.MaterializeResult(metadata=metadata.preview(table) | {"events": int(table["outcome"].sum())})

    @link.asset(
        link.key("diagnostics"),
        "What substituted prediction tasks reveal about the features.",
        deps=[features, labels],
    )
    def diagnostics() -> Iterator[dg.MaterializeResult]:
        with link.step() as bench:
            if len(bench.origins()):
                details = {row.name: "\n".join(row.findings) for row in update_diagnostics(bench).itertuples()}
            else:
                details = metadata.no_rows("there is no origin yet")
        yield dg.MaterializeResult(metadata=details)

    return [as_of, features, labels, diagnostics]
