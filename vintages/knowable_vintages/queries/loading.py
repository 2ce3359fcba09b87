"""Load series from the archive's Parquet files into `Facts`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from knowable_vintages.calendar.periods import parse_day, period_end
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.packed_keys import run_starts, sorting_order
from knowable_vintages.queries.facts import COMMON, Facts, History, Series
from knowable_vintages.queries.stored import query
from knowable_vintages.store.engine import cursor
from knowable_vintages.store.manifest import StoredFile

_FACTS = """
SELECT positions.position::INT AS series, codes.code::INT AS entity,
       (period - DATE '1970-01-01')::INT AS period, (released - DATE '1970-01-01')::INT AS released,
       coalesce(value, 'NaN') AS value
FROM stored_facts JOIN codes USING (entity) JOIN positions USING (series)"""
_VINTAGES = """
SELECT series, released - DATE '1970-01-01' AS released, coalesce(transform, 0) AS transform
FROM stored_vintages ORDER BY ALL"""

_REPEATS = """
SELECT DISTINCT entity, released - DATE '1970-01-01' AS released FROM repeats WHERE series = ? AND value IS NOT NULL"""
_REPEATED_ROWS = """
SELECT entity, period - DATE '1970-01-01' AS period, released - DATE '1970-01-01' AS released, value
FROM repeats WHERE series = ? AND value IS NOT NULL"""
# A day that changes nothing is every entity's. So is one that only revises, if most got their last period together.
_SHARED_DAYS = """
WITH firsts AS (SELECT entity, min(released) AS released FROM stored_facts GROUP BY entity, period),
     news AS (
         SELECT released, count(DISTINCT entity) AS entities,
                sum(count(DISTINCT entity) FILTER (released = entered)) OVER (ORDER BY released) AS known
         FROM (SELECT *, min(released) OVER (PARTITION BY entity) AS entered FROM firsts) GROUP BY released)
SELECT vintage.released - DATE '1970-01-01' AS released
FROM stored_vintages AS vintage ASOF JOIN news ON vintage.released >= news.released
WHERE vintage.released > news.released AND (facts = 0 OR 2 * entities > known)"""


@dataclass(frozen=True)
class EntityChoice:
    """A choice of entities: `only` these, or else all `but` these."""

    only: tuple[str, ...] | None = None
    but: tuple[str, ...] = ()


def load_facts(archive: Archive, names: Sequence[str], entity: str | None, checked: bool = True) -> Facts:
    """Load these series for one entity, with the facts that are common to all.

    With no `entity`, each series must have only one, unless `checked` is false.
    """
    sql = "SELECT series, list(DISTINCT entity ORDER BY entity) FROM stored_facts GROUP BY ALL ORDER BY ALL"
    entities_of = dict(query(archive, list(names), lambda db: db.sql(sql).fetchall()))
    if checked:
        for series, entities in entities_of.items():
            _check_entity(series, entities, entity)
    if entity is None:
        chosen = {name: entities_of.get(name, [""])[0] for name in names}
    else:
        chosen = dict.fromkeys(names, entity)
    entity_names = {name: np.array([own], object) for name, own in chosen.items()}
    return Facts(_load_series(archive, entity_names, dict.fromkeys(chosen.values(), 0)), np.array([""], object))


def _check_entity(series: str, entities: list[str], entity: str | None) -> None:
    """Check that a series has the entity that was asked for, or only one if none was."""
    if entity is None and len(entities) > 1:
        raise InputError(
            f"{series!r} has {len(entities)} entities ({', '.join(filter(None, entities[:6]))}). Pick one with "
            "`entity`, or forecast for many with `entities`."
        )
    if entity is not None and not {entity, ""} & set(entities):
        raise InputError(f"{series!r} has no entity {entity!r}. {suggest(entity, entities)}")


def load_panel(archive: Archive, names: Sequence[str], wanted: EntityChoice, checked: bool = True) -> Facts:
    """Load these series for many entities. If `checked`, each entity that is named must have facts."""
    sql = "SELECT DISTINCT entity FROM stored_facts WHERE entity <> '' ORDER BY entity"
    stored = pd.Index(query(archive, list(names), lambda db: db.sql(sql).fetchnumpy()["entity"]), dtype=object)
    if wanted.only is None:
        entities = stored[~stored.isin(wanted.but)].to_numpy()
    else:
        entities = np.unique(np.array(wanted.only, object))
    if checked:
        for name in chain(wanted.only or (), wanted.but):
            if name not in stored:
                hint = suggest(name, stored[:10_000])
                raise InputError(f"`entities` names {name!r}, which no series in use has. {hint}")
        if not len(entities):
            raise InputError("`entities` leaves none to forecast for. Set `entity` on a source, to name its column.")
    codes = {entity: code for code, entity in enumerate(entities)}
    return Facts(_load_series(archive, dict.fromkeys(names, entities), codes), entities)


def _load_series(archive: Archive, entity_names: Mapping[str, np.ndarray], codes: dict[str, int]) -> dict[str, Series]:
    """Load series by name. `entity_names` has the entities of each, and `codes` numbers them."""
    names = list(entity_names)
    codes = codes | {"": COMMON}

    def fetch(db: DuckDBPyConnection) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
        db.register("codes", pd.DataFrame({"entity": list(codes), "code": list(codes.values())}))
        db.register("positions", pd.DataFrame({"series": names, "position": range(len(names))}))
        return db.sql(_FACTS).fetchnumpy(), db.sql(_VINTAGES).df()

    facts, vintages = query(archive, names, fetch)
    order = sorting_order(facts["series"], facts["period"], facts["entity"], facts["released"])
    bounds = np.append(0, np.cumsum(np.bincount(facts.pop("series"), minlength=len(names))))
    for column in facts:
        facts[column] = facts[column][order]
    vintage_rows = vintages.groupby("series").indices
    catalog = archive.catalog()
    categories = archive.categories()
    builds = archive.builds()
    loaded = {}
    for position, name in enumerate(names):
        rows = {column: values[bounds[position] : bounds[position + 1]] for column, values in facts.items()}
        dates = vintages.iloc[vintage_rows.get(name, [])]
        source = archive.sources[catalog[name].source]
        frequency = catalog[name].frequency
        first_copy = builds[catalog[name].source].first_copy
        firsts = np.flatnonzero(run_starts(rows["period"]))
        counts = np.diff(firsts, append=len(rows["period"]))
        ends = np.repeat(period_end(rows["period"][firsts], frequency).astype("int32"), counts)
        loaded[name] = Series.from_history(
            History.from_ordered(rows["entity"], ends, rows["released"], rows["value"]),
            frequency,
            entity_names[name],
            dates["released"].to_numpy("int64"),
            summary=source.summaries(name),
            has_quiet_entities=source.has_quiet_entities,
            fills_with_zero=source.fills_with_zero(name),
            categories=categories.get(name, {}),
            has_projections=source.projections,
            lag=source.lag,
            first_copy=parse_day(first_copy) if first_copy else None,
            transforms=dates["transform"].to_numpy("int64"),
        )
    return loaded


def add_unchanged_releases(archive: Archive, facts: Facts, names: Sequence[str]) -> Facts:
    """Add the releases that changed nothing for an entity. They only matter where releases are counted."""
    completed = {name: _add_unchanged_releases(archive, name, facts.series[name]) for name in names}
    return Facts(facts.series | completed, facts.entities)


def _add_unchanged_releases(archive: Archive, name: str, series: Series) -> Series:
    """Add one series' unchanged releases. A change log lists them, and for whole vintages they are inferred."""
    if series.has_quiet_entities:
        return series
    build = archive.builds()[archive.catalog()[name].source]
    # Older stores have no repeats of snapshots, and a release's number must not change when they gain them.
    if build.repeats is None or build.has_snapshot_repeats:
        days = query(archive, [name], lambda db: db.sql(_SHARED_DAYS).fetchnumpy()["released"])
        return replace(series, shared_days=days)
    rows = _read_repeats(archive, build.repeats, _REPEATS, name, series)
    days = rows["released"].to_numpy()
    entities = rows["entity"].to_numpy("int32")
    return replace(series, repeats=History.from_unordered(entities, days, days, np.zeros(len(days))))


def load_issued_rows(archive: Archive, name: str, series: Series) -> History | None:
    """Return every value that a series' releases gave, changed or not, or None if its source keeps no repeats."""
    repeats = archive.builds()[archive.catalog()[name].source].repeats
    if repeats is None:
        return None
    rows = _read_repeats(archive, repeats, _REPEATED_ROWS, name, series)
    changes = series.history.pick(~np.isnan(series.history.value))
    return History.from_unordered(
        np.append(changes.entity, rows["entity"].to_numpy("int32")),
        np.append(changes.end, period_end(rows["period"].to_numpy("int64"), series.frequency)),
        np.append(changes.released, rows["released"].to_numpy("int32")),
        np.append(changes.value, rows["value"].to_numpy()),
    )


def _read_repeats(archive: Archive, repeats: StoredFile, sql: str, name: str, series: Series) -> pd.DataFrame:
    """Query one series' repeats. Each `entity` becomes its code, and the rows of other entities are left out."""
    with cursor(repeats=archive.store.checked_path(repeats)) as connection:
        rows = connection.execute(sql, [name]).df()
    code_of = {entity: code for code, entity in enumerate(series.entity_names)} | {"": COMMON}
    return rows.assign(entity=rows["entity"].map(code_of)).dropna(subset="entity")
