"""Tell what a benchmark has published since the origin before, so that an old number is not held against it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from knowable_pipeline.expressions.tree import Node, series_node
from knowable_pipeline.expressions.windows import Windows
from knowable_pipeline.inputs.grids import build_windows
from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import COMMON, Facts, History, Series
from knowable_vintages.queries.loading import add_unchanged_releases, load_issued_rows


def has_new_release(archive: Archive, facts: Facts, tree: Node, cadence: Cadence, origins: np.ndarray) -> np.ndarray:
    """Tell, by origin and entity, whether any of an expression's series has had a release since the origin before."""
    dated = facts.dated(tree.series)
    facts = add_unchanged_releases(archive, facts, dated)
    is_fresh = np.full((len(origins), len(facts.entities)), not dated)
    for name in dated:
        places = pd.Index(origins).get_indexer(cadence.first_to_see(facts.vintages(name)))
        vintages, entities = np.nonzero(facts.has_release(name)[:, :COMMON] & (places >= 0)[:, None])
        is_fresh[places[vintages], entities] = True
    return is_fresh


def has_new_vintage(facts: Facts, names: Sequence[str], cadence: Cadence, origins: np.ndarray) -> np.ndarray:
    """Tell, by origin, whether any of these series has had a vintage since the origin before."""
    days = np.concatenate([facts.vintages(name) for name in names])
    return np.isin(origins, cadence.first_to_see(days))


class IssuedNumbers:
    """The entities and periods for which an expression's series have issued a number since the origin before.

    An unchanged number counts. If some of the series are projections, only those do: the others are their context.
    Nor do the target's earlier periods, since what is worked out from them is new at each origin.
    """

    def __init__(self, archive: Archive, facts: Facts, tree: Node, procedure: Procedure, origins: np.ndarray) -> None:
        self._tree = tree
        cadence = procedure.cadence
        dated = facts.dated(tree.series)
        names = [name for name in dated if facts.series[name].has_projections] or dated
        names = [name for name in names if name not in procedure.target_series or (name, 0) in tree.reads()]

        # By series, origin and entity: whether a release since the origin before can have issued anything.
        self._is_fresh: dict[str, np.ndarray] = {}
        issued = dict(facts.series)
        catalog = archive.catalog()
        for name in names:
            source = archive.sources[catalog[name].source]
            rows = load_issued_rows(archive, name, facts.series[name])
            if rows is not None:
                issued[name] = _held_for_one_origin(facts.series[name], rows, cadence)
            # A snapshot issues all the values that hold after it, for the entities that it covers.
            if rows is None and (source.entities_stand_alone or source.has_quiet_entities):
                self._is_fresh[name] = has_new_release(archive, facts, series_node(name), cadence, origins)
            else:
                self._is_fresh[name] = has_new_vintage(facts, [name], cadence, origins)[:, None]
        self._issued = Facts(issued, facts.entities)

    def at(self, known: Windows) -> np.ndarray:
        """Tell, by origin and entity, whether a number was issued for the last step of each origin's window.

        Of the periods that the expression reads for that step, each series' newest with a value decides.
        """
        is_issued = np.full((len(known.days), len(known.facts.entities)), not self._is_fresh)
        issued = build_windows([self._tree], self._issued, known.cadence, known.days, known.last_steps, 1)
        width = min(known.width, issued.width)
        cells = self._tree.reads()
        for name, is_fresh in self._is_fresh.items():
            columns = [-1 - back for series, back in sorted(cells) if series == name and back < width]
            has_value = ~np.isnan(known.values[name][..., columns])
            is_new = has_value & ~np.isnan(issued.values[name][..., columns]) & is_fresh[..., None]
            newest = has_value.argmax(axis=-1, keepdims=True)
            is_new = np.take_along_axis(is_new, newest, axis=-1)[..., 0]
            is_issued |= is_new if name in self._tree.own_series else is_new.any(axis=1, keepdims=True)
        return is_issued


def _held_for_one_origin(series: Series, rows: History, cadence: Cadence) -> Series:
    """Return a series in which each of these rows has a value only in the view of the first origin to see it."""
    days = cadence.as_of_day(cadence.first_to_see(rows.released))
    marks = History.from_unordered(rows.entity, rows.end, days, np.ones(len(days)))
    marks = marks.pick(marks.superseded > marks.released)  # one of each origin's repeats
    marks = marks._replace(superseded=marks.released + 1)
    # A mean has a value if any of a step's days or weeks does.
    return replace(series, history=marks, summary=dict.fromkeys(series.summary, "mean"))
