"""A later copy that moves a release to another day, or slips a value into one, alters a released vintage."""

from datetime import date

import numpy as np
from duckdb import DuckDBPyConnection

from knowable_vintages.calendar.periods import day_text, to_date, to_day
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.readers.conflicts import name_fact
from knowable_vintages.readers.context import Copy, ReadContext, Snapshot

# Each row once, with the first copy that gave it. A blank that never had a value is no row.
_FIRSTS = """
CREATE OR REPLACE TEMP TABLE firsts AS
FROM (
    SELECT series, entity, period, released, arg_min(value, copy) AS value,
           coalesce(min(copy) FILTER (value IS NOT NULL), min(copy)) AS copy
    FROM claims GROUP BY ALL
)
QUALIFY count(value) OVER (PARTITION BY series, entity, period ORDER BY released) > 0"""
_OVERLAPPING = """
SELECT DISTINCT claims.copy FROM claims JOIN firsts USING (series, entity, period, released)
WHERE claims.copy > firsts.copy"""
# What earlier copies said about the periods that this one covers, and the rows that it adds to that.
_COMPARED = """
WITH theirs AS (SELECT series, entity, period, released, value FROM claims WHERE copy = $copy),
     covered AS (SELECT series, entity, min(period) AS first, max(period) AS last FROM theirs GROUP BY ALL),
     known AS (
         SELECT firsts.* FROM firsts JOIN covered USING (series, entity)
         WHERE copy < $copy AND period BETWEEN first AND last),
     added AS (FROM theirs ANTI JOIN known USING (series, entity, period, released))
"""
# Releases before either copy's first lie outside its window. One that only restates a value moves nothing.
# A file of newest values restamps rows with each new release, so there a move must be to a day with no other news.
_MOVED = f"""{_COMPARED},
     dropped AS (FROM known ANTI JOIN theirs USING (series, entity, period, released)),
     news AS (FROM added ANTI JOIN dropped USING (series, entity, period, value) WHERE value IS NOT NULL)
FROM (
    SELECT series, entity, period, dropped.released AS was, added.released AS now, added.value, dropped.copy
    FROM dropped JOIN added USING (series, entity, period)
    WHERE dropped.value IS NOT DISTINCT FROM added.value
      AND (now < $looked OR was > $looked OR now NOT IN (SELECT released FROM news))
      AND was >= (SELECT min(released) FROM theirs) AND now >= (SELECT min(released) FROM known)
) AS move
ASOF LEFT JOIN known AS before
  ON (move.series = before.series AND move.entity = before.entity AND move.period = before.period
      AND least(was, now) > before.released)
SELECT move.* EXCLUDE value WHERE move.value IS DISTINCT FROM before.value ORDER BY ALL"""
# A vintage that was still open when the archive last looked may grow, and so may any vintage's older history.
_SLIPPED = f"""{_COMPARED},
     oldest AS (SELECT series, entity, min(period) AS oldest FROM known GROUP BY ALL),
     both_copies AS (SELECT * EXCLUDE copy FROM known UNION ALL FROM added)
FROM (
    FROM added JOIN oldest USING (series, entity)
    SEMI JOIN (FROM firsts WHERE copy < $first_of_ingest) USING (series, released)
    WHERE period >= oldest AND released < $looked
) AS slip
ASOF LEFT JOIN both_copies AS before
  ON (slip.series = before.series AND slip.entity = before.entity AND slip.period = before.period
      AND slip.released > before.released)
SELECT slip.series, slip.entity, slip.period, slip.released
WHERE slip.value IS DISTINCT FROM before.value ORDER BY ALL LIMIT 1"""
_REMOVE = "DELETE FROM claims WHERE (series, entity, period, released) = (?, ?, ?, ?) AND list_contains(?, copy)"


def _refuse_or_note(copy: Copy, alteration: str, reading: ReadContext, accept: bool) -> None:
    if not accept:
        raise InputError(
            f"{copy.file} alters a vintage already released: it {alteration}. Give a revised value its own release "
            "date. If the earlier copy was wrong, use `knowable forget` or set `corrections: accept` on the source.",
            asks={"corrections": None},
            receipt=copy.receipt,
        )
    reading.notes.append(f"{copy.file} corrects a vintage: it {alteration}.")


def _last_look(copy: Copy, reading: ReadContext) -> tuple[date, bool]:
    """The last day that the archive saw the file before, or else the source, and whether it was the same file."""
    receipt = reading.receipts[copy.receipt]
    earlier = [other for other in reading.receipts.values() if other.number < receipt.number]
    same_file = [other for other in earlier if other.file == receipt.file]
    return to_date(reading.last_look((same_file or earlier or [receipt])[-1], receipt)), bool(same_file)


def check_change_logs(
    connection: DuckDBPyConnection, newest: dict[Copy, int], reading: ReadContext, accept: bool
) -> None:
    """Set each copy in `claims` against those before it, if it repeats a row of theirs or has the name of one.

    `newest` has each copy's newest release day, in the order of their numbers in `claims`.
    """
    copies = list(newest)
    if len(copies) < 2:
        return
    connection.execute(_FIRSTS)
    overlapping = {number for (number,) in connection.sql(_OVERLAPPING).fetchall()}
    ingests = [reading.receipts[copy.receipt].ingest if copy.receipt else 0 for copy in copies]
    for number, copy in enumerate(copies[1:], 1):
        looked, is_overwritten = _last_look(copy, reading)
        if copy.is_dated_by_commit or (not is_overwritten and number not in overlapping):
            continue
        given = {"copy": number, "looked": looked}
        slips = connection.execute(_SLIPPED, given | {"first_of_ingest": ingests.index(ingests[number])}).fetchall()
        moves = connection.execute(_MOVED, given).fetchall()
        # A release that was only scheduled when it was last seen may move freely.
        for series, entity, period, was, now, _ in [move for move in moves if move[3] <= looked][:1]:
            fact = name_fact((series, entity), to_day(period))
            _refuse_or_note(copy, f"moves {fact} from {was} to {now}", reading, accept)
        for series, entity, period, released in slips:
            fact = name_fact((series, entity), to_day(period))
            _refuse_or_note(copy, f"adds {fact} to the vintage of {released}", reading, accept)
        for series, entity, period, was, now, holder in moves:
            is_older_download = was <= looked and max(newest[copy], to_day(was)) < newest[copies[holder]]
            losers, day = ([number], now) if is_older_download else (list(range(number)), was)
            connection.execute(_REMOVE, [series, entity, period, day, losers])
        if moves:
            connection.execute(_FIRSTS)


def _contents(snapshot: Snapshot) -> str:
    has_value = ~np.isnan(snapshot.values).all(axis=0)
    return digest(list(snapshot.keys), snapshot.periods[has_value], snapshot.values[:, has_value])


def without_moved(snapshots: list[Snapshot], reading: ReadContext, accept: bool) -> list[Snapshot]:
    """The snapshots, less those that the copy which replaced theirs gives under another date."""
    by_receipt: dict[int, list[Snapshot]] = {}
    for snapshot in snapshots:
        if not snapshot.copy.is_dated_by_commit:
            by_receipt.setdefault(snapshot.copy.receipt, []).append(snapshot)
    losers = set()
    for new in (reading.receipts[number] for number in by_receipt):
        for old in (reading.receipts[number] for number in by_receipt if number < new.number):
            if old.file != new.file and old.gone_by != new.ingest:
                continue
            ours = by_receipt[old.number]
            theirs = by_receipt[new.number]
            looked = reading.last_look(old, new)
            for was, now in _moves(ours, theirs, looked, has_window=not reading.source.snapshots_are_whole):
                if was.released <= looked:
                    move = (
                        f"moves the vintage of {day_text(was.released)} in {was.copy.file} to {day_text(now.released)}"
                    )
                    _refuse_or_note(now.copy, move, reading, accept)
                newest = max(was.released, *(snapshot.released for snapshot in theirs))
                is_older_download = newest < max(snapshot.released for snapshot in ours)
                losers.add(id(now if is_older_download else was))
    return [snapshot for snapshot in snapshots if id(snapshot) not in losers]


def _moves(
    ours: list[Snapshot], theirs: list[Snapshot], looked: int, has_window: bool
) -> list[tuple[Snapshot, Snapshot]]:
    our_days, their_days = ({snapshot.released for snapshot in side} for side in (ours, theirs))
    dropped = [s for s in ours if s.released not in their_days and not (has_window and s.released < min(their_days))]
    added = [s for s in theirs if s.released not in our_days and not (has_window and s.released < min(our_days))]
    if not dropped or not added:
        return []
    by_contents = {_contents(snapshot): snapshot for snapshot in dropped}
    pairs = [(by_contents[contents], now) for now in added if (contents := _contents(now)) in by_contents]
    if our_days & their_days:
        return pairs
    # A lone snapshot that is replaced by an equal one of a later day is only the next download.
    return [(was, now) for was, now in pairs if now.released < looked or was.released > looked]
