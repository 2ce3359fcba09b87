"""Find the values that seem to be in other units. They are held back until their copy is forgotten or accepted."""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.errors import CheckFailed
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.progress import tell
from knowable_vintages.queries.facts import Facts, History
from knowable_vintages.store.manifest import Manifest, Receipt

FACTOR = 100
# With fewer values than this, an entity has no usual size, and only one that dwarfs all the others is doubted.
LEAST_VALUES = 3
# A count is taken to have been at least this large, since one of 1 can well become 200.
SMALL_COUNT = 10
# Only a series that has kept within this factor is judged by its smallest value.
STEADY_FACTOR = 10
MOST_NAMED = 3


@dataclass(frozen=True)
class Rescaling:
    series: str
    # The empty name stands for all.
    entities: list[str]
    # What they released from this day on is held back.
    day: int
    file: str
    sha256: str
    message: str


def rescalings(facts: Facts, archive: Archive, procedure: Procedure, accepted: Collection[str]) -> list[Rescaling]:
    """Return the releases that seem to be in other units, and are not among the `accepted` copies.

    What came with a source's first files is history, such as a currency reform, unless it is the latest news.
    """
    manifest = archive.store.manifest()
    cadence = procedure.cadence
    found = []
    for source, names in procedure.sources.items():
        for name in (name for name in names if not facts.series[name].categories):
            for day, jumps in _jumps(facts.history(name)).groupby("released"):
                copy = _copy_behind(manifest, source, day, archive.timezone)
                if copy is None or copy.sha256 in accepted:
                    continue
                # The first day that only the origin which was live then, and later ones, can see.
                live = cadence.last_complete(clock.day_of(copy.seen, archive.timezone))
                first_live_day = int(cadence.as_of_day(live - cadence.stride)) + 1
                if day >= first_live_day or copy.ingest != manifest.held(source)[0].ingest:
                    entities = np.append(facts.entities, "")[jumps["entity"]].tolist()
                    message = _message(copy, name, entities, day, jumps["factor"].median())
                    found.append(Rescaling(name, entities, max(day, first_live_day), copy.file, copy.sha256, message))
    return found


def warn_of(rescaled: list[Rescaling], day: int, has_forecasts: bool) -> None:
    """Say what is held back, and fail if that has left no forecast on this day."""
    if not has_forecasts and (doubts := [found.message for found in rescaled if found.day <= day]):
        raise CheckFailed("\n".join(doubts))
    for found in rescaled:
        tell(f"Warning: {found.message}")


def without_rescaled(facts: Facts, rescaled: list[Rescaling]) -> Facts:
    """Hold those values back, so that they reach no other entity's forecast through a shared model."""
    withheld: dict[str, dict[str, int]] = {}
    for rescaling in sorted(rescaled, key=lambda found: found.day, reverse=True):
        withheld.setdefault(rescaling.series, {}).update(dict.fromkeys(rescaling.entities, rescaling.day))
    return facts.withholding(withheld)


def _jumps(history: History) -> pd.DataFrame:
    """Return `entity, released, factor` for each day on which an entity's values changed in size by over FACTOR."""
    sizes = np.abs(history.value)
    entities = history.entity + 1
    largest = np.zeros(entities.max(initial=0) + 1)
    smallest = np.full(entities.max(initial=0) + 1, np.inf)
    np.fmax.at(largest, entities, sizes)
    np.fmin.at(smallest, entities, np.where(sizes > 0, sizes, np.inf))
    is_suspect = (largest > FACTOR * smallest)[entities]
    if not is_suspect.any():
        return pd.DataFrame(columns=["entity", "released", "factor"])
    found = [*_rescaled_throughout(history), _out_of_range(history.pick(is_suspect), _largest_before(history))]
    return pd.concat(found).drop_duplicates(["entity", "released"])


def _rescaled_throughout(history: History) -> Iterator[pd.DataFrame]:
    """Find the days that revise most of the values held, other than 0: those of an entity, or of the whole series."""
    is_sized = np.abs(history.value) > 0
    revisions = np.flatnonzero(~history.is_first[1:] & is_sized[1:] & is_sized[:-1]) + 1
    factors = np.abs(history.value[revisions] / history.value[revisions - 1])
    jumps = pd.DataFrame(
        {"entity": history.entity[revisions], "released": history.released[revisions], "factor": factors}
    )
    for day, of_day in jumps[(factors > FACTOR) | (factors < 1 / FACTOR)].groupby("released"):
        held = pd.Series(history.entity[is_sized & (history.released < day) & (day <= history.superseded)])
        found = of_day.groupby(["entity", "released"])["factor"].agg(factor="median", count="size").reset_index()
        is_most = (found["count"] >= LEAST_VALUES) & (2 * found["count"] > found["entity"].map(held.value_counts()))
        yield found.loc[is_most | (2 * len(of_day) > len(held)), ["entity", "released", "factor"]]


def _largest_before(history: History) -> pd.Series:
    """Return, for each release day, the largest value that any entity had released before it."""
    return pd.Series(np.abs(history.value)).groupby(history.released).max().cummax().ffill().shift()


def _out_of_range(history: History, largest_of_all: pd.Series) -> pd.DataFrame:
    """Find the values far above the entity's largest so far, or far below the smallest of a steady series."""
    sizes = pd.Series(np.abs(history.value))
    facts = pd.DataFrame({"entity": history.entity, "released": history.released, "size": sizes, "sized": sizes > 0})
    days = (
        facts.dropna()
        .groupby(["entity", "released"])
        .agg(high=("size", "max"), low=("size", "min"), n=("sized", "sum"))
    )
    by_entity = days.groupby("entity")
    so_far = pd.concat([by_entity["high"].cummax(), by_entity["low"].cummin(), by_entity["n"].cumsum()], axis=1)
    before = so_far.groupby("entity").shift()
    is_count = (sizes.dropna() % 1 == 0).groupby(facts["entity"]).all().reindex(days.index, level="entity")
    is_above = days["high"] > FACTOR * before["high"].clip(lower=SMALL_COUNT * is_count)
    is_steady = before["high"] <= STEADY_FACTOR * before["low"]
    is_below = is_steady & (days["low"] > 0) & (FACTOR * days["low"] < before["low"])
    factors = (days["high"] / before["high"]).where(is_above, days["low"] / before["low"])
    tops_all = days["high"] > STEADY_FACTOR * largest_of_all.reindex(days.index, level="released")
    has_usual_size = (before["n"] >= LEAST_VALUES) | ((before["n"] > 0) & tops_all)
    return factors[(is_above | is_below) & has_usual_size].rename("factor").reset_index()


def _copy_behind(manifest: Manifest, source: str, day: int, timezone: str) -> Receipt | None:
    """Find the copy that most likely brought a day's release: of the files that reach it, the latest to begin."""
    held = manifest.held(source)
    starts = {
        file: first for change in manifest.changes if change.source == source for file, first in change.causes.items()
    }
    able = [receipt for receipt in held if starts.get(receipt.file, "") <= day_text(day)]
    since = [receipt for receipt in able if clock.day_of(receipt.public, timezone) >= day] or able
    return max(since, key=lambda receipt: starts.get(receipt.file, ""), default=None)


def _message(copy: Receipt, series: str, entities: list[str], day: int, factor: float) -> str:
    change = f"multiplies the size of {series!r} by {factor:,.0f}"
    if factor < 1:
        change = f"divides the size of {series!r} by {1 / factor:,.0f}"
    whose = ""
    if "" not in entities:
        more = len(entities) - MOST_NAMED
        whose = f" for {', '.join(map(repr, entities[:MOST_NAMED]))}" + (f" and {more:,} more" if more > 0 else "")
    which = shlex.join([copy.source, f"{copy.file}@{copy.sha256[:12]}"])
    return (
        f"Source {copy.source!r}: {copy.file} {change} on {day_text(day)}, so it may be in other units. No forecast "
        f"is made{whose} until you run `knowable forget STUDY {which}` or, if it is right, "
        f"`knowable accept STUDY {which}`."
    )
