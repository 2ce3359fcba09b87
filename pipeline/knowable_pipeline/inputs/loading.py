"""Load from the archive the facts that a procedure reads."""

from collections.abc import Sequence

from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import Facts
from knowable_vintages.queries.loading import EntityChoice, add_unchanged_releases, load_facts, load_panel


def load_study_facts(archive: Archive, procedure: Procedure, checked: bool = True) -> Facts:
    """Load the series in use. Unless `checked`, an entity that is named but has no facts is no error."""
    if procedure.entities is None:
        facts = load_facts(archive, procedure.series, procedure.entity, checked)
    else:
        facts = load_panel(archive, procedure.series, procedure.entities, checked)
    counts_releases = procedure.target.release not in ("newest", "first")
    return add_unchanged_releases(archive, facts, procedure.target_series if counts_releases else [])


def load_more_facts(archive: Archive, series: Sequence[str], procedure: Procedure, like: Facts, checked: bool) -> Facts:
    """Load further series, such as those of benchmarks, for the entities of facts that are already loaded."""
    if procedure.entities is None:
        return load_facts(archive, series, procedure.entity, checked)
    return load_panel(archive, series, EntityChoice(only=tuple(like.entities)), checked=False)
