"""From whole snapshots to a change log, and back."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.calendar.periods import to_date, to_day
from knowable_vintages.errors import InputError
from knowable_vintages.readers.conflicts import Claim, settle
from knowable_vintages.readers.context import Copy, ReadContext, Snapshot, blank_grid, unequal

HELD = Copy("the archive", 0)


class _Board:
    """The newest value of every (series, entity) and period, as one matrix."""

    def __init__(self, snapshots: list[Snapshot], whole: bool, entities_stand_alone: bool) -> None:
        self.keys = sorted({key for snapshot in snapshots for key in snapshot.keys})
        self.periods = np.unique(np.concatenate([snapshot.periods for snapshot in snapshots]))
        self.values = blank_grid(len(self.keys), len(self.periods))
        self.whole = whole
        self.entities_stand_alone = entities_stand_alone
        self._row = {key: row for row, key in enumerate(self.keys)}
        self._rows_of: dict[str, list[int]] = {}
        for row, (series, _) in enumerate(self.keys):
            self._rows_of.setdefault(series, []).append(row)

    def spread(self, snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray]:
        """The rows that the snapshot speaks for, and what it says of each of their periods."""
        named = self._rows_of if self.whole else {series for series, _ in snapshot.keys}
        own = [self._row[key] for key in snapshot.keys]
        spoken_for = own if self.entities_stand_alone else [row for series in named for row in self._rows_of[series]]
        rows = np.sort(spoken_for).astype(int)
        block = np.full((len(rows), len(self.periods)), np.nan)
        places = np.searchsorted(rows, own)
        block[np.ix_(places, np.searchsorted(self.periods, snapshot.periods))] = snapshot.values
        return rows, block


def merge_snapshots(snapshots: list[Snapshot], reading: ReadContext, accept: bool) -> tuple[pa.Table, pa.Table]:
    """The change log, and each series' vintage dates."""
    board = _Board(snapshots, reading.source.snapshots_are_whole, reading.source.entities_stand_alone)
    newest = {snapshot.copy: snapshot.released for snapshot in sorted(snapshots, key=lambda s: s.released)}

    def claim(snapshot: Snapshot, value: float = 0) -> Claim:
        return Claim(snapshot.copy, newest[snapshot.copy], value)

    changes = []
    vintages = {}
    notes: dict[tuple[Copy, Copy], str] = {}
    ordered = sorted(snapshots, key=lambda s: (-s.released, claim(s).standing, s.copy.file), reverse=True)
    for released, group in groupby(ordered, key=lambda snapshot: snapshot.released):
        same_day = list(group)
        winners = np.full(len(board.keys), -1)
        assumed = all(snapshot.assumed for snapshot in same_day)
        for place, snapshot in enumerate(same_day):
            rows, block = board.spread(snapshot)
            held = board.values[rows]
            differs = unequal(block, held)
            is_settled = winners[rows] >= 0
            for row, column in np.argwhere(differs & is_settled[:, None])[:1] if is_settled.any() else ():
                claims = [
                    claim(same_day[winners[rows[row]]], held[row, column]),
                    claim(snapshot, block[row, column]),
                ]
                note = settle(board.keys[rows[row]], board.periods[column], released, claims, accept)
                notes.setdefault((claims[0].copy, snapshot.copy), note)
            had = ~np.isnan(held).all(axis=1)
            has = ~np.isnan(block).all(axis=1)
            if board.whole and had.any() and has.any() and not is_settled.any():
                _refuse_stranger(snapshot, {board.keys[row][0] for row in rows[had]})
            differs[is_settled] = False
            row, column = np.nonzero(differs)
            board.values[rows[row], column] = block[row, column]
            winners[rows[~is_settled]] = place
            changes.append((rows[row], column, block[row, column], released, assumed))
            is_listed = ~is_settled & ((had | has) if board.whole else True)
            for series in {board.keys[row][0] for row in rows[is_listed]}:
                vintages[series, released] = assumed, snapshot.transforms.get(series)
    reading.notes += notes.values()
    return _change_log(board, changes), _vintage_table(vintages)


def _refuse_stranger(snapshot: Snapshot, series_before: set[str]) -> None:
    if series_before.isdisjoint(series for series, _ in snapshot.keys):
        raise InputError(
            f"{snapshot.copy.file} shares no series with the snapshot before it, so it would withdraw them all. "
            "Give each set of files its own source, with a glob as its `path`.",
            receipt=snapshot.copy.receipt,
        )


def _change_log(board: _Board, changes: list[tuple]) -> pa.Table:
    rows, columns, values, released, assumed = zip(*changes, strict=True)
    counts = [len(part) for part in rows]
    key_rows = np.concatenate(rows)
    period_columns = np.concatenate(columns)
    series, entities = (pa.array([key[part] for key in board.keys], pa.string()) for part in (0, 1))
    return pa.table(
        {
            "series": series.take(key_rows),
            "entity": entities.take(key_rows),
            "period": board.periods[period_columns].astype("M8[D]"),
            "released": np.repeat(released, counts).astype("M8[D]"),
            "value": pa.array(np.concatenate(values), from_pandas=True),
            "assumed": np.repeat(assumed, counts),
        }
    )


def _vintage_table(vintages: dict[tuple[str, int], tuple[bool, int | None]]) -> pa.Table:
    return pa.table(
        {
            "series": pa.array([series for series, _ in vintages], pa.string()),
            "released": np.array([released for _, released in vintages], "M8[D]"),
            "assumed": pa.array([assumed for assumed, _ in vintages.values()], pa.bool_()),
            "transform": pa.array([code for _, code in vintages.values()], pa.int8()),
        }
    )


def replay(facts: pa.Table, vintages: pa.Table, since: int) -> Iterator[Snapshot]:
    """The held snapshots from a day on, after one that gives the state on the day before."""
    if not len(facts):
        raise InputError("There are no facts to replay.")
    series, entity = (facts[name].combine_chunks() for name in ("series", "entity"))
    period, released = (facts[name].cast(pa.int32()).to_numpy() for name in ("period", "released"))
    # Stored facts are ordered by series and entity, and within a period by release.
    is_next_key = pc.or_(pc.not_equal(series[1:], series[:-1]), pc.not_equal(entity[1:], entity[:-1]))
    is_first = np.append(True, is_next_key.to_numpy(zero_copy_only=False))
    keys = list(zip(series.filter(is_first).to_pylist(), entity.filter(is_first).to_pylist(), strict=True))
    key_rows = np.cumsum(is_first) - 1
    periods = np.unique(period)
    values = facts["value"].to_numpy()
    with_facts = {name for name, _ in keys}
    keys += [(name, "") for name in pc.unique(vintages["series"]).to_pylist() if name not in with_facts]
    board = np.full((len(keys), len(periods)), np.nan)
    columns = np.searchsorted(periods, period)

    def snapshot(day: int, applied: np.ndarray, codes: dict, assumed: bool) -> Snapshot:
        board[key_rows[applied], columns[applied]] = values[applied]
        rows = [row for row, (name, _) in enumerate(keys) if name in codes]
        return Snapshot(HELD, day, assumed, [keys[row] for row in rows], periods, board[rows], codes)

    yield snapshot(since - 1, released < since, dict.fromkeys(with_facts), True)
    later = vintages.filter(pc.field("released") >= to_date(since)).sort_by("released").to_pylist()
    for when, group in groupby(later, key=lambda vintage: vintage["released"]):
        listed = list(group)
        day = to_day(when)
        codes = {vintage["series"]: vintage["transform"] for vintage in listed}
        yield snapshot(day, released == day, codes, all(vintage["assumed"] for vintage in listed))
