"""One asset for each source, with its checks."""

from collections.abc import Iterator

import dagster as dg

from knowable_assets import checks, metadata
from knowable_assets.resources import StudyResource
from knowable_pipeline.results.health import source_checks, source_problems
from knowable_pipeline.results.tables import series
from knowable_vintages.ingest.ingesting import ingest
from knowable_vintages.queries.stored import query

_TOTALS = "SELECT sum(facts), max(released) FROM stored_vintages"


def source_asset(resource: StudyResource, name: str) -> dg.AssetsDefinition:
    """Return the asset that ingests one source."""
    key = resource.source_key(name)
    format = resource.study.sources[name].format
    specs = [checks.spec(check, key) for check in source_checks(format)]

    @resource.asset(key, f"The dated facts read from this `{format}` source. Every file is kept.", check_specs=specs)
    def source() -> Iterator[dg.MaterializeResult]:
        with resource.step(reads_sources=True) as run:
            archive = run.results.archive
            new = ingest(archive, name, resource.data)
            build = archive.builds()[name]
            ((facts, newest),) = query(archive.only_source(name), None, lambda db: db.sql(_TOTALS).fetchall())
            details = {
                "dagster/row_count": facts or 0,
                "newest release": str(newest),
                "new files": ", ".join(new[:20]) or "none",
                "copies kept": len(build.receipts),
                "series": metadata.table(series(archive, list(build.frequencies)[: metadata.PREVIEW_ROWS])),
            }
            if build.notes:
                details["corrections"] = "\n".join(build.notes)
            problems = source_problems(run.results, name)
        results = [checks.warning(key, check, problem) for check, problem in problems.items()]
        yield dg.MaterializeResult(metadata=details, check_results=results)

    return source
