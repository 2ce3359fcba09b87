"""Choose which entities the report follows, in what order and under what names."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import backtests, scored
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.results.stored import Results
from knowable_pipeline.results.summary import add_alerts
from knowable_pipeline.scoring.metrics import split_by_horizon
from knowable_vintages.calendar import clock
from knowable_vintages.queries.as_of import archive_as_of
from knowable_vintages.queries.facts import Facts

MOST_ENTITIES = 100
# Over all the entities that are followed. It keeps the page within a few MB.
MOST_FORECASTS = 25_000
# The newest forecasts that the page lists, of the entities that are followed and then of the others.
MOST_NEWEST = 100_000


@dataclass(frozen=True)
class FeaturedEntities:
    """The entities that the report follows, with their forecasts, and what it needs of all the others.

    Forecasts are the official ones, with `chance` and `alert`. A study of one entity is a ranking of one.
    """

    # Every entity's, at the last origin, in rank order.
    newest: pd.DataFrame
    # Every entity's, at every origin.
    official: pd.DataFrame
    # By horizon, the scored backtests of every entity, or of the only one that was asked for.
    tested: dict[int, pd.DataFrame]
    # The entities that are followed, in rank order, with their forecasts and facts.
    entities: list[str]
    forecasts: pd.DataFrame
    facts: Facts
    # The text of `entity_names`, by entity.
    names: pd.Series

    @property
    def listed(self) -> pd.DataFrame:
        """The newest forecasts of as many entities as the page has room for."""
        rows_so_far = self.newest.groupby("entity", sort=False).size().cumsum()
        return self.newest.iloc[: rows_so_far[rows_so_far <= MOST_NEWEST].max()]

    def name(self, entity: str) -> str:
        """Return an entity's name for display."""
        return self.names.get(entity, entity)

    def place(self, entity: str) -> int:
        """Return an entity's position in `facts`."""
        return self.facts.entities.tolist().index(entity)


def choose_featured(results: Results, inputs: Inputs, only: str | None = None) -> FeaturedEntities:
    """Choose as many of the most urgent entities as a page can hold, or `only` the one that is named."""
    selection = results.require_selection()
    current = results.forecasts(selection)
    forecasts = add_alerts(results, current)
    ranked = _rank_entities(forecasts)
    forecasts_per_entity = max(forecasts["origin"].nunique() * len(selection.thresholds), 1)
    most = np.clip(MOST_FORECASTS // forecasts_per_entity, 1, MOST_ENTITIES)
    entities = [only] if only else ranked.iloc[:most].tolist()
    newest = forecasts[forecasts["origin"] == forecasts["origin"].max()]
    in_rank_order = np.lexsort((newest["horizon"], pd.Index(ranked).get_indexer(pd.Index(newest["entity"]))))
    return FeaturedEntities(
        newest=newest.iloc[in_rank_order],
        official=forecasts,
        tested=split_by_horizon(scored(backtests(current[current["entity"] == only] if only else current))),
        entities=entities,
        forecasts=forecasts[forecasts["entity"].isin(entities)],
        facts=inputs.facts.for_entities(np.flatnonzero(pd.Index(inputs.facts.entities).isin(entities))),
        names=_display_names(results, [*ranked, results.study.entity or ""]),
    )


def _rank_entities(forecasts: pd.DataFrame) -> pd.Series:
    """Rank by the last origin: those that alert, then the most urgent at the first horizon. Stopped ones follow."""
    newest = forecasts[forecasts["origin"] == forecasts["origin"].max()]
    newest = newest.assign(alert=newest.groupby("entity")["alert"].transform("any"))
    newest = newest.sort_values(["alert", "horizon", "chance", "urgency"], ascending=[False, True, False, False])
    return pd.concat([newest["entity"], forecasts["entity"].drop_duplicates()]).drop_duplicates()


def _display_names(results: Results, entities: list[str]) -> pd.Series:
    """Return these entities' text under `entity_names`. A name that several of them share is followed by the entity."""
    attribute = results.study.entity_names
    if attribute is None or attribute not in results.archive.categories():
        return pd.Series(dtype="str")
    known = archive_as_of(results.archive, clock.today(results.study.timezone), [attribute])
    names = known[known["entity"].isin(entities)].set_index("entity").get("text", pd.Series(dtype="str"))
    is_shared = names.duplicated(keep=False) | names.isin(pd.Index(entities).difference(names.index))
    return names.mask(is_shared, names + " (" + names.index + ")")


def naming_warnings(results: Results) -> list[str]:
    """Return a warning if `entity_names` names no text attribute."""
    attribute = results.study.entity_names
    if attribute is None or attribute in results.archive.categories():
        return []
    return [f"`entity_names` is {attribute!r}, which is no text attribute of any source. Add it to one's `series`."]


def entity_nouns(label: str | tuple[str, str]) -> tuple[str, str]:
    """Return what a study calls one entity and several, from its `entity_label`."""
    if not isinstance(label, str):
        return label
    if label.endswith("series"):
        return label, label
    if re.search("[^aeiou]y$", label):
        return label, f"{label[:-1]}ies"
    return label, label + ("es" if label.endswith(("s", "x", "ch", "sh")) else "s")
