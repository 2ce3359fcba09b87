"""Check that a later copy does not alter a vintage that was already released.

A change log alters one by moving a value to another day, or by slipping a value into it. A file of snapshots alters one
by giving a whole snapshot another date. Two values for the same fact are found while merging.
"""

from collections import Counter
from datetime import date
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from knowable_vintages.calendar.periods import Day, day_text, to_date, to_day
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.readers.conflicts import name_fact
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.parts import Copy, Snapshot

# Each row once, with the first copy that gave it. A blank that never had a value is no row.
_FIRSTS = """
CREATE OR REPLACE TEMP TABLE firsts AS
FROM (
    SELECT series, entity, period, released, arg_min(value, copy) AS value,
           coalesce(min(copy) FILTER (value IS NOT NULL), min(copy)) AS copy
    FROM incoming GROUP BY ALL
)
QUALIFY count(value) OVER (PARTITION BY series, entity, period ORDER BY released) > 0"""
# The copies that repeat a row of an earlier one.
_OVERLAPPING = """
SELECT DISTINCT incoming.copy FROM incoming JOIN firsts USING (series, entity, period, released)
WHERE incoming.copy > firsts.copy"""
# What earlier copies said about the periods that this one covers, and the rows that it adds to that.
_COMPARED = """
WITH this_copy AS (SELECT series, entity, period, released, value FROM incoming WHERE copy = $copy),
     covered AS (SELECT series, entity, min(period) AS first, max(period) AS last FROM this_copy GROUP BY ALL),
     known AS (
         SELECT firsts.* FROM firsts JOIN covered USING (series, entity)
         WHERE copy < $copy AND period BETWEEN first AND last),
     added AS (FROM this_copy ANTI JOIN known USING (series, entity, period, released))
"""
# Values that a copy gives under another release day.
# Releases before either copy's first lie outside its window. One that only restates a value moves nothing.
# A file of newest values restamps rows with each new release, so there a move must be to a day with no other news.
_MOVED = f"""{_COMPARED},
     dropped AS (FROM known ANTI JOIN this_copy USING (series, entity, period, released)),
     news AS (FROM added ANTI JOIN dropped USING (series, entity, period, value) WHERE value IS NOT NULL)
FROM (
    SELECT series, entity, period, dropped.released AS was, added.released AS now, added.value, dropped.copy
    FROM dropped JOIN added USING (series, entity, period)
    WHERE dropped.value IS NOT DISTINCT FROM added.value
      AND (now < $last_checked OR was > $last_checked OR now NOT IN (SELECT released FROM news))
      AND was >= (SELECT min(released) FROM this_copy) AND now >= (SELECT min(released) FROM known)
) AS move
ASOF LEFT JOIN known AS before
  ON (move.series = before.series AND move.entity = before.entity AND move.period = before.period
      AND least(was, now) > before.released)
SELECT move.* EXCLUDE value WHERE move.value IS DISTINCT FROM before.value ORDER BY ALL"""
# Values that a copy adds to a vintage that had closed.
# A vintage that was still open when the source was last checked may grow, and so may any vintage's older history.
_SLIPPED = f"""{_COMPARED},
     oldest AS (SELECT series, entity, min(period) AS oldest FROM known GROUP BY ALL),
     both_copies AS (SELECT * EXCLUDE copy FROM known UNION ALL FROM added)
FROM (
    FROM added JOIN oldest USING (series, entity)
    SEMI JOIN (FROM firsts WHERE copy < $first_of_ingest) USING (series, released)
    WHERE period >= oldest AND released < $last_checked
) AS slip
ASOF LEFT JOIN both_copies AS before
  ON (slip.series = before.series AND slip.entity = before.entity AND slip.period = before.period
      AND slip.released > before.released)
SELECT slip.series, slip.entity, slip.period, slip.released
WHERE slip.value IS DISTINCT FROM before.value ORDER BY ALL LIMIT 1"""
_REMOVE = "DELETE FROM incoming WHERE (series, entity, period, released) = (?, ?, ?, ?) AND list_contains(?, copy)"


class _MovedFact(NamedTuple):
    """A value that an earlier copy released on one day, and a later copy on another."""

    series: str
    entity: str
    period: date
    was: date
    now: date
    earlier_copy: int


def _refuse_or_note(copy: Copy, alteration: str, context: ReadContext) -> None:
    """Refuse a copy's alteration or, if the source accepts corrections, note it for the user."""
    if not context.accepts_corrections:
        raise InputError(
            f"{copy.file} alters a vintage already released: it {alteration}. Give a revised value its own release "
            "date. If the earlier copy was wrong, use `knowable forget` or set `corrections: accept` on the source.",
            asks={"corrections": None},
            receipt=copy.receipt,
        )
    context.notes.append(f"{copy.file} corrects a vintage: it {alteration}.")


def check_change_logs(connection: DuckDBPyConnection, newest_release: dict[Copy, Day], context: ReadContext) -> None:
    """Check each copy in the table `incoming` against those before it, and leave a moved value on one day only.

    A copy is checked if it repeats a row of theirs or has the name of one. `newest_release` has each copy's newest
    release day, in the order of their numbers in the table.
    """
    copies = list(newest_release)
    if len(copies) < 2:
        return
    connection.execute(_FIRSTS)
    overlapping = {number for (number,) in connection.execute(_OVERLAPPING).fetchall()}
    ingests = [context.receipts[copy.receipt].ingest if copy.receipt else 0 for copy in copies]
    for number, copy in enumerate(copies[1:], 1):
        last_checked, is_overwritten = _last_check_before(copy, context)
        if copy.is_dated_by_commit or not (is_overwritten or number in overlapping):
            continue
        parameters = {"copy": number, "last_checked": last_checked}
        first_of_ingest = ingests.index(ingests[number])
        slipped = connection.execute(_SLIPPED, parameters | {"first_of_ingest": first_of_ingest}).fetchall()
        moves = [_MovedFact(*row) for row in connection.execute(_MOVED, parameters).fetchall()]

        # A release that was only scheduled when it was last seen may move freely.
        if first := next((move for move in moves if move.was <= last_checked), None):
            fact = name_fact((first.series, first.entity), to_day(first.period))
            _refuse_or_note(copy, f"moves {fact} from {first.was} to {first.now}", context)
        for series, entity, period, released in slipped:
            fact = name_fact((series, entity), to_day(period))
            _refuse_or_note(copy, f"adds {fact} to the vintage of {released}", context)

        for move in moves:
            newest = max(newest_release[copy], to_day(move.was))
            is_older_download = move.was <= last_checked and newest < newest_release[copies[move.earlier_copy]]
            if is_older_download:
                connection.execute(_REMOVE, [move.series, move.entity, move.period, move.now, [number]])
            else:
                connection.execute(_REMOVE, [move.series, move.entity, move.period, move.was, list(range(number))])
        if moves:
            connection.execute(_FIRSTS)


def _last_check_before(copy: Copy, context: ReadContext) -> tuple[date, bool]:
    """Return the last day on which a copy's file, or else its source, was checked, and whether it was the file."""
    receipt = context.receipts[copy.receipt]
    earlier = [other for other in context.receipts.values() if other.number < receipt.number]
    same_file = [other for other in earlier if other.file == receipt.file]
    candidates = same_file or earlier or [receipt]
    return to_date(context.last_day_held(candidates[-1], receipt)), bool(same_file)


def drop_moved_snapshots(snapshots: list[Snapshot], context: ReadContext) -> list[Snapshot]:
    """Check for snapshots that a file's next copy gives under another date, and return them under one date only."""
    by_receipt: dict[int, list[Snapshot]] = {}
    for snapshot in snapshots:
        if not snapshot.copy.is_dated_by_commit:
            by_receipt.setdefault(snapshot.copy.receipt, []).append(snapshot)
    receipts = [context.receipts[number] for number in by_receipt]
    # A hub has thousands of files, of which few are ever overwritten or removed.
    copies_of_file = Counter(receipt.file for receipt in receipts)
    replaced = [receipt for receipt in receipts if copies_of_file[receipt.file] > 1 or receipt.gone_by is not None]
    successions = [
        (old, new)
        for new in receipts
        for old in replaced
        if old.number < new.number and (old.file == new.file or old.gone_by == new.ingest)
    ]
    has_window = not context.source.snapshots_are_whole
    dropped_ids = set()
    for old, new in successions:
        earlier = by_receipt[old.number]
        later = by_receipt[new.number]
        last_checked = context.last_day_held(old, new)
        for was, now in _moved_snapshots(earlier, later, last_checked, has_window):
            if was.released <= last_checked:
                move = f"moves the vintage of {day_text(was.released)} in {was.copy.file} to {day_text(now.released)}"
                _refuse_or_note(now.copy, move, context)
            newest = max(snapshot.released for snapshot in [was, *later])
            is_older_download = newest < max(snapshot.released for snapshot in earlier)
            dropped_ids.add(id(now if is_older_download else was))
    return [snapshot for snapshot in snapshots if id(snapshot) not in dropped_ids]


def _moved_snapshots(
    earlier: list[Snapshot], later: list[Snapshot], last_checked: Day, has_window: bool
) -> list[tuple[Snapshot, Snapshot]]:
    """Pair each snapshot that only the earlier copy has with an equal one that only the later copy has."""
    dropped = _on_other_days(earlier, later, has_window)
    added = _on_other_days(later, earlier, has_window)
    if not dropped or not added:
        return []
    dropped_by_contents = {_hash_contents(snapshot): snapshot for snapshot in dropped}
    pairs = []
    for now in added:
        if was := dropped_by_contents.get(_hash_contents(now)):
            pairs.append((was, now))
    if {snapshot.released for snapshot in earlier} & {snapshot.released for snapshot in later}:
        return pairs
    # A lone snapshot that is replaced by an equal one of a later day is only the next download.
    return [(was, now) for was, now in pairs if now.released < last_checked or was.released > last_checked]


def _on_other_days(snapshots: list[Snapshot], others: list[Snapshot], has_window: bool) -> list[Snapshot]:
    """Return the snapshots of days that the others lack. Days before a window of recent vintages do not count."""
    days = {other.released for other in others}
    found = [snapshot for snapshot in snapshots if snapshot.released not in days]
    if has_window:
        first = min(days)
        return [snapshot for snapshot in found if snapshot.released >= first]
    return found


def _hash_contents(snapshot: Snapshot) -> str:
    has_value = ~np.isnan(snapshot.values).all(axis=0)
    return digest(list(snapshot.keys), snapshot.periods[has_value], snapshot.values[:, has_value])
