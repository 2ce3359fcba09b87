"""Find the values that seem to be in other units. They are held back until their copy is forgotten or accepted."""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Day, Step, day_text
from knowable_vintages.errors import CheckFailed
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.progress import tell
from knowable_vintages.queries.facts import Facts, History
from knowable_vintages.store.manifest import Manifest, Receipt

# A value is doubted if its size changes by more than this factor.
FACTOR = 100
# With fewer values than this, an entity has no usual size, and only one that dwarfs all the others is doubted.
LEAST_VALUES = 3
# A count is taken to have been at least this large, since one of 1 can well become 200.
SMALL_COUNT = 10
# Only a series that has kept within this factor is judged by its smallest value.
STEADY_FACTOR = 10
MAX_ENTITIES_NAMED = 3
_JUMP_COLUMNS = ["entity", "released", "factor"]


@dataclass(frozen=True)
class Rescaling:
    """A release that seems to be in other units, and the copy that brought it."""

    series: str
    # The empty name stands for all.
    entities: list[str]
    # What they released from this day on is held back.
    day: Day
    file: str
    sha256: str
    message: str


def find_rescalings(facts: Facts, archive: Archive, procedure: Procedure, accepted: Collection[str]) -> list[Rescaling]:
    """Return the releases that seem to be in other units, and are not among the `accepted` copies.

    What came with a source's first files is history, such as a currency reform, unless it is the latest news.
    """
    manifest = archive.store.manifest()
    cadence = procedure.cadence
    sources = {name: source for source, names in procedure.sources.items() for name in names}
    rescalings = []
    for name, source in sources.items():
        if facts.series[name].categories:
            continue
        for day, jumps in _by_release_day(_find_jumps(facts.history(name))):
            copy = _copy_behind(manifest, source, day, archive.timezone)
            if copy is None or copy.sha256 in accepted:
                continue
            # The first day that only the origin which was live then, and later ones, can see.
            live_origin = cadence.last_complete(clock.day_of(copy.seen, archive.timezone))
            first_live_day = Day(cadence.as_of_day(Step(live_origin - cadence.stride)) + 1)
            is_history = day < first_live_day and copy.ingest == manifest.active_receipts(source)[0].ingest
            if not is_history:
                entities = np.append(facts.entities, "")[jumps["entity"]].tolist()
                message = _message(copy, name, entities, day, jumps["factor"].median())
                rescalings.append(Rescaling(name, entities, max(day, first_live_day), copy.file, copy.sha256, message))
    return rescalings


def report_rescalings(rescaled: list[Rescaling], day: Day, has_forecasts: bool) -> None:
    """Say what is held back, and fail if that has left no forecast on this day."""
    in_force = [rescaling.message for rescaling in rescaled if rescaling.day <= day]
    if in_force and not has_forecasts:
        raise CheckFailed("\n".join(in_force))
    for rescaling in rescaled:
        tell(f"Warning: {rescaling.message}")


def withhold_rescaled(facts: Facts, rescaled: list[Rescaling]) -> Facts:
    """Hold the doubted values back, so that they reach no other entity's forecast through a shared model."""
    withheld: dict[str, dict[str, Day]] = {}
    for rescaling in sorted(rescaled, key=lambda rescaling: rescaling.day, reverse=True):
        withheld.setdefault(rescaling.series, {}).update(dict.fromkeys(rescaling.entities, rescaling.day))
    return facts.withhold(withheld)


def _by_release_day(jumps: pd.DataFrame) -> Iterator[tuple[Day, pd.DataFrame]]:
    for _, rows in jumps.groupby("released"):
        yield Day(int(rows["released"].iloc[0])), rows


def _find_jumps(history: History) -> pd.DataFrame:
    """Return `entity, released, factor` for each day on which an entity's values changed in size by over FACTOR."""
    sizes = np.abs(history.value)
    entities = history.entity + 1  # COMMON is -1
    largest = np.zeros(entities.max(initial=0) + 1)
    smallest = np.full(entities.max(initial=0) + 1, np.inf)
    np.fmax.at(largest, entities, sizes)
    np.fmin.at(smallest, entities, np.where(sizes > 0, sizes, np.inf))
    is_suspect = (largest > FACTOR * smallest)[entities]
    parts: list[pd.DataFrame] = []
    if is_suspect.any():
        parts += _find_rescaled_revisions(history)
        parts.append(_find_out_of_range(history.pick(is_suspect), _largest_before(history)))
    parts = [part for part in parts if len(part)]
    if not parts:
        return pd.DataFrame(columns=_JUMP_COLUMNS)
    return pd.concat(parts).drop_duplicates(["entity", "released"])


def _find_rescaled_revisions(history: History) -> Iterator[pd.DataFrame]:
    """Find the days that rescale most of the known values other than 0: those of an entity, or of the whole series."""
    is_nonzero = np.abs(history.value) > 0
    revisions = np.flatnonzero(~history.is_first[1:] & is_nonzero[1:] & is_nonzero[:-1]) + 1
    factors = np.abs(history.value[revisions] / history.value[revisions - 1])
    table = pd.DataFrame(
        {"entity": history.entity[revisions], "released": history.released[revisions], "factor": factors}
    )
    for day, jumps in _by_release_day(table[(factors > FACTOR) | (factors < 1 / FACTOR)]):
        # The entity of each value that was known until that day.
        known = pd.Series(history.entity[is_nonzero & (history.released < day) & (day <= history.superseded)])
        by_entity = jumps.groupby(["entity", "released"])["factor"].agg(factor="median", count="size").reset_index()
        counts = by_entity["count"]
        is_most_of_entity = (counts >= LEAST_VALUES) & (2 * counts > by_entity["entity"].map(known.value_counts()))
        is_most_of_series = 2 * len(jumps) > len(known)
        yield by_entity.loc[is_most_of_entity | is_most_of_series, _JUMP_COLUMNS]


def _largest_before(history: History) -> pd.Series:
    """Return, for each release day, the largest value that any entity had released before it."""
    return pd.Series(np.abs(history.value)).groupby(history.released).max().cummax().ffill().shift()


def _find_out_of_range(history: History, largest_of_all: pd.Series) -> pd.DataFrame:
    """Find the values far above the entity's largest so far, or far below the smallest of a steady series."""
    sizes = pd.Series(np.abs(history.value))
    facts = pd.DataFrame({"entity": history.entity, "released": history.released, "size": sizes, "nonzero": sizes > 0})
    by_release = facts.dropna().groupby(["entity", "released"])
    releases = by_release.agg(high=("size", "max"), low=("size", "min"), n=("nonzero", "sum"))
    by_entity = releases.groupby("entity")
    so_far = pd.concat([by_entity["high"].cummax(), by_entity["low"].cummin(), by_entity["n"].cumsum()], axis=1)
    before = so_far.groupby("entity").shift()

    is_count = (sizes.dropna() % 1 == 0).groupby(facts["entity"]).all().reindex(releases.index, level="entity")
    is_above = releases["high"] > FACTOR * before["high"].clip(lower=SMALL_COUNT * is_count)
    is_steady = before["high"] <= STEADY_FACTOR * before["low"]
    is_below = is_steady & (releases["low"] > 0) & (FACTOR * releases["low"] < before["low"])
    dwarfs_all = releases["high"] > STEADY_FACTOR * largest_of_all.reindex(releases.index, level="released")
    can_be_judged = (before["n"] >= LEAST_VALUES) | ((before["n"] > 0) & dwarfs_all)
    factors = (releases["high"] / before["high"]).where(is_above, releases["low"] / before["low"])
    return factors[(is_above | is_below) & can_be_judged].rename("factor").reset_index()


def _copy_behind(manifest: Manifest, source: str, day: Day, timezone: str) -> Receipt | None:
    """Find the copy that most likely brought a day's release: of the files that reach it, the latest to begin."""
    first_days: dict[str, str] = {}
    for change in manifest.changes:
        if change.source == source:
            first_days |= change.causes
    begun = [
        receipt for receipt in manifest.active_receipts(source) if first_days.get(receipt.file, "") <= day_text(day)
    ]
    reaching = [receipt for receipt in begun if clock.day_of(receipt.public_since, timezone) >= day]
    return max(reaching or begun, key=lambda receipt: first_days.get(receipt.file, ""), default=None)


def _message(copy: Receipt, series: str, entities: list[str], day: Day, factor: float) -> str:
    if factor < 1:
        change = f"divides the size of {series!r} by {1 / factor:,.0f}"
    else:
        change = f"multiplies the size of {series!r} by {factor:,.0f}"
    whose = ""
    if "" not in entities:
        whose = f" for {', '.join(map(repr, entities[:MAX_ENTITIES_NAMED]))}"
        if len(entities) > MAX_ENTITIES_NAMED:
            whose += f" and {len(entities) - MAX_ENTITIES_NAMED:,} more"
    which = shlex.join([copy.source, f"{copy.file}@{copy.sha256[:12]}"])
    return (
        f"Source {copy.source!r}: {copy.file} {change} on {day_text(day)}, so it may be in other units. No forecast "
        f"is made{whose} until you run `knowable forget STUDY {which}` or, if it is right, "
        f"`knowable accept STUDY {which}`."
    )
