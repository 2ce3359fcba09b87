"""Check a source's entities against each other, and against those of the other sources."""

from collections.abc import Collection, Mapping
from itertools import takewhile

import pyarrow as pa
from duckdb import DuckDBPyConnection

from knowable_vintages.errors import InputError
from knowable_vintages.readers.entities import other_spelling
from knowable_vintages.store.engine import cursor
from knowable_vintages.store.folder import Store
from knowable_vintages.store.manifest import Build

_NAMED_AND_NOT = """
SELECT series FROM facts WHERE value IS NOT NULL GROUP BY series
HAVING min(entity) = '' AND max(entity) <> '' ORDER BY series LIMIT 1"""


def entities_in(connection: DuckDBPyConnection) -> pa.Array:
    """Return the sorted names of the entities in the view `facts`."""
    names = connection.sql("SELECT DISTINCT entity FROM facts WHERE entity <> '' ORDER BY entity").to_arrow_table()
    return names["entity"].combine_chunks().cast(pa.string())


def stored_entities(store: Store, build: Build) -> pa.Array:
    """Return the sorted names of the entities in a build's facts."""
    with cursor(facts=store.checked_path(build.facts)) as connection:
        return entities_in(connection)


def spellings_to_follow(store: Store, source: str) -> pa.Array:
    """Return the entity names that a source with `ids: same` adopts.

    Those of the sources without that key come first, and then those of earlier sources with it.
    """
    builds = store.manifest().builds
    earlier = takewhile(lambda name: name != source, builds)
    leading = [name for name, build in builds.items() if name != source and "ids" not in build.settings]
    leading += [name for name in earlier if builds[name].settings.get("ids") == "same"]
    return pa.concat_arrays([pa.array([], pa.string()), *(stored_entities(store, builds[name]) for name in leading)])


def ask_about_shared_values(connection: DuckDBPyConnection) -> None:
    """Ask where one file gives a series by entity, and another gives it with none."""
    for (series,) in connection.sql(_NAMED_AND_NOT).fetchall():
        raise InputError(
            f"some files give {series!r} by entity, and others with none. If those values hold for every entity that "
            "has none of its own, set `no_entity: shared` on the source. If they are totals, give them a "
            "source of their own.",
            asks={"no_entity": "shared"},
        )


def ask_about_totals(totals: list[str], left_out: Collection[str]) -> None:
    """Ask where an entity that looks like a total of the others is not left out of the study."""
    if total := next((name for name in totals if name not in left_out), None):
        raise InputError(
            f"the entity {total!r} looks like a total of the others, and would be counted with them. To leave it out, "
            "set `no_entity: skip` on the source. To keep it, name it in `where` or in the study's `entities`, or set "
            "`no_entity: shared`.",
            asks={"no_entity": "skip", "where": None},
        )


def ask_about_other_sources(store: Store, source: str, builds: Mapping[str, Build]) -> None:
    """Ask where another of these sources has one of this source's entities in another spelling only."""
    others = {name: build for name, build in builds.items() if name != source and store.is_sound(build.facts)}
    if not others:
        return
    ours = stored_entities(store, builds[source])
    if not len(ours):
        return
    for name, build in others.items():
        if pair := other_spelling(ours, stored_entities(store, build)):
            raise InputError(
                f"its entity {pair[0]!r} is spelt {pair[1]!r} in source {name!r}, so the two would never meet. If they "
                "are one entity, set `ids: same` on the source whose spelling should give way. If they are two, set "
                "`ids: distinct`.",
                asks={"ids": "same"},
            )
