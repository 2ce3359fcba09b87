"""Load from the archive the facts that a procedure reads."""

from collections.abc import Sequence

from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.study.procedure import Procedure, series_read_by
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
    counted = series_with_counted_releases(procedure.trees)
    return add_unchanged_releases(archive, facts, [*procedure.target_series, *counted] if counts_releases else counted)


def load_more_facts(archive: Archive, trees: Sequence[Node], procedure: Procedure, like: Facts, checked: bool) -> Facts:
    """Load the series of further expressions, such as benchmarks, for the entities of facts that are already loaded."""
    series = series_read_by(trees)
    if procedure.entities is None:
        facts = load_facts(archive, series, procedure.entity, checked)
    else:
        facts = load_panel(archive, series, EntityChoice(only=tuple(like.entities)), checked=False)
    return add_unchanged_releases(archive, facts, series_with_counted_releases(trees))


def series_with_counted_releases(trees: Sequence[Node]) -> list[str]:
    """Return the series that are read at a later release than their first."""
    return series_read_by(node for tree in trees for node in tree.nodes() if node.form == "release" and node.n > 1)
