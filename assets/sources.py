"""One asset for each source, with its checks."""

from collections.abc import Iterator

import dagster as dg

from assets import metadata
from assets.link import Link
from pipeline.health import source_checks
from pipeline.tables import series
from vintages.ingest import ingest


def source_asset(link: Link, name: str) -> dg.AssetsDefinition:
    key, format = link.source_key(name), link.study.sources[name].format
    checks = source_checks(format)
    specs = [dg.AssetCheckSpec(check_name, asset=key) for check_name in checks]

    @link.asset(key, f"The dated facts read from this `{format}` source. Every file is kept.", check_specs=specs)
    def source() -> Iterator[dg.MaterializeResult]:
        with link.step() as bench:
            new = ingest(bench.archive, name, bench.options.data)
            build, held = bench.archive.builds()[name], series(bench, name)
            details = {
                "dagster/row_count": int(held["facts"].sum()),
                "newest release": max(held["newest_release"], default="none"),
                "new files": ", ".join(new[:20]) or "none",
                "copies kept": len(build.receipts),
                "series": metadata.table(held),
                **({"corrections": "\n".join(build.notes)} if build.notes else {}),
            }
            results = [metadata.warning(key, check_name, check(bench, name)) for check_name, check in checks.items()]
        yield dg.MaterializeResult(metadata=details, check_results=results)

    return source
