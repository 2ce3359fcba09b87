"""Merge snapshots, which each give a whole vintage, into a change log.

Successive snapshots repeat nearly all their values, so they are compared as matrices in NumPy. As rows in DuckDB,
the way that change logs are merged, they would take several times the time and memory.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.calendar.periods import Day, to_date, to_day
from knowable_vintages.errors import InputError
from knowable_vintages.readers.conflicts import Claim, settle
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.parts import Copy, Snapshot, blank_grid, unequal

# Stands for the facts that are already stored, when new copies are merged into them.
STORED_COPY = Copy("the archive", 0)


class FactTables(NamedTuple):
    """A change log, and the vintage dates of each of its series."""

    facts: pa.Table
    vintages: pa.Table
    # The values that snapshots gave again unchanged, if the source `keeps_snapshot_repeats`.
    repeats: pa.Table | None = None


class _Cells(NamedTuple):
    """Some values of one snapshot, with their positions in the matrix."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    released: Day
    assumed: bool


def merge_snapshots(snapshots: list[Snapshot], context: ReadContext) -> FactTables:
    """Return the change log that these snapshots give, in whatever order they came."""
    merger = _SnapshotMerger(snapshots, context)
    by_priority = sorted(snapshots, key=merger.priority, reverse=True)
    by_day = sorted(by_priority, key=lambda snapshot: snapshot.released)
    for released, same_day in groupby(by_day, key=lambda snapshot: snapshot.released):
        merger.add_day(released, list(same_day))
    context.notes += merger.notes.values()
    repeats = merger.as_facts(merger.repeats) if merger.repeats else None
    return FactTables(merger.as_facts(merger.changes), merger.vintage_table(), repeats)


class _SnapshotMerger:
    """A matrix of the newest values, by (series, entity) and period, and the changes that led to it."""

    def __init__(self, snapshots: list[Snapshot], context: ReadContext) -> None:
        self._are_whole = context.source.snapshots_are_whole
        self._entities_stand_alone = context.source.entities_stand_alone
        self._keeps_repeats = context.source.keeps_snapshot_repeats
        self._accept_corrections = context.accepts_corrections
        self._keys = sorted({key for snapshot in snapshots for key in snapshot.keys})
        self._periods = np.unique(np.concatenate([snapshot.periods for snapshot in snapshots]))
        self._values = blank_grid(len(self._keys), len(self._periods))
        self._row_of_key = {key: row for row, key in enumerate(self._keys)}
        # A snapshot speaks for the whole group of each series that it names. Unless it is whole, each is its own.
        names = {series for series, _ in self._keys}
        self._group_of = {name: context.source.snapshot_group(name) if self._are_whole else name for name in names}
        self._is_one_group = self._are_whole and not any(self._group_of.values())
        self._rows_of_group: dict[str, list[int]] = {}
        for row, (series, _) in enumerate(self._keys):
            self._rows_of_group.setdefault(self._group_of[series], []).append(row)
        oldest_first = sorted(snapshots, key=lambda snapshot: snapshot.released)
        self._newest_release = {snapshot.copy: snapshot.released for snapshot in oldest_first}

        self.changes: list[_Cells] = []
        self.repeats: list[_Cells] = []
        # By series and release day: whether the day is assumed, and FRED-MD's transformation code.
        self._vintages: dict[tuple[str, Day], tuple[bool, int | None]] = {}
        # A note on the first correction that each copy makes to each other one.
        self.notes: dict[tuple[Copy, Copy], str] = {}

    def priority(self, snapshot: Snapshot) -> tuple[tuple[int, bool, int], str]:
        """Return a key that is highest for the snapshot that wins among those of one day."""
        return self._claim(snapshot, 0).precedence, snapshot.copy.file

    def add_day(self, released: Day, snapshots: list[Snapshot]) -> None:
        """Apply one day's snapshots, given by falling priority. The first to cover a row decides it."""
        assumed = all(snapshot.assumed for snapshot in snapshots)
        decided_by = np.full(len(self._keys), -1)
        for position, snapshot in enumerate(snapshots):
            rows, new = self._align(snapshot)
            old = self._values[rows]
            differs = unequal(new, old)
            had_values = ~np.isnan(old).all(axis=1)
            has_values = ~np.isnan(new).all(axis=1)
            is_decided = decided_by[rows] >= 0

            if is_decided.any():
                conflicts = np.argwhere(differs & is_decided[:, None])
                if len(conflicts):
                    row, column = conflicts[0]
                    winner = self._claim(snapshots[decided_by[rows[row]]], old[row, column])
                    self._settle(rows[row], column, released, winner, self._claim(snapshot, new[row, column]))
                differs[is_decided] = False
            elif self._is_one_group and had_values.any() and has_values.any():
                _refuse_unrelated(snapshot, self._series_in(rows[had_values]))

            changed, columns = np.nonzero(differs)
            values = new[changed, columns]
            self._values[rows[changed], columns] = values
            self.changes.append(_Cells(rows[changed], columns, values, released, assumed))
            if self._keeps_repeats:
                same, columns = np.nonzero((new == old) & ~is_decided[:, None])
                self.repeats.append(_Cells(rows[same], columns, new[same, columns], released, assumed))
            decided_by[rows[~is_decided]] = position

            is_in_vintage = ~is_decided
            if self._are_whole:
                is_in_vintage &= had_values | has_values
            for series in self._series_in(rows[is_in_vintage]):
                self._vintages[series, released] = assumed, snapshot.transforms.get(series)

    def _align(self, snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the matrix that a snapshot covers, and its values for them. What it lacks is NaN."""
        own_rows = [self._row_of_key[key] for key in snapshot.keys]
        if self._entities_stand_alone:
            covered = own_rows
        elif self._is_one_group:
            covered = list(range(len(self._keys)))
        else:
            groups = {self._group_of[series] for series, _ in snapshot.keys}
            covered = [row for group in groups for row in self._rows_of_group[group]]
        rows = np.sort(covered).astype(int)
        values = np.full((len(rows), len(self._periods)), np.nan)
        own_cells = np.ix_(np.searchsorted(rows, own_rows), np.searchsorted(self._periods, snapshot.periods))
        values[own_cells] = snapshot.values
        return rows, values

    def _series_in(self, rows: np.ndarray) -> set[str]:
        return {self._keys[row][0] for row in rows}

    def _claim(self, snapshot: Snapshot, value: float) -> Claim:
        return Claim(snapshot.copy, self._newest_release[snapshot.copy], value)

    def _settle(self, row: int, column: int, released: Day, winner: Claim, loser: Claim) -> None:
        """Refuse two values for one cell on one day, or note that one corrects the other."""
        note = settle(self._keys[row], self._periods[column], released, [winner, loser], self._accept_corrections)
        self.notes.setdefault((winner.copy, loser.copy), note)

    def as_facts(self, cells: list[_Cells]) -> pa.Table:
        """Return these cells as rows of a change log."""
        counts = [len(part.rows) for part in cells]
        rows = np.concatenate([part.rows for part in cells])
        columns = np.concatenate([part.columns for part in cells])
        return pa.table(
            {
                "series": pa.array([series for series, _ in self._keys], pa.string()).take(rows),
                "entity": pa.array([entity for _, entity in self._keys], pa.string()).take(rows),
                "period": self._periods[columns].astype("M8[D]"),
                "released": np.repeat([part.released for part in cells], counts).astype("M8[D]"),
                "value": pa.array(np.concatenate([part.values for part in cells]), from_pandas=True),
                "assumed": np.repeat([part.assumed for part in cells], counts),
            }
        )

    def vintage_table(self) -> pa.Table:
        """Return a row for each series and each day on which a snapshot covered it."""
        return pa.table(
            {
                "series": pa.array([series for series, _ in self._vintages], pa.string()),
                "released": np.array([released for _, released in self._vintages], "M8[D]"),
                "assumed": pa.array([assumed for assumed, _ in self._vintages.values()], pa.bool_()),
                "transform": pa.array([code for _, code in self._vintages.values()], pa.int8()),
            }
        )


def _refuse_unrelated(snapshot: Snapshot, series_before: set[str]) -> None:
    """Check that a whole snapshot shares a series with the one before it."""
    if series_before.isdisjoint(series for series, _ in snapshot.keys):
        raise InputError(
            f"{snapshot.copy.file} shares no series with the snapshot before it, so it would withdraw them all. "
            "Give each set of files its own source, with a glob as its `path`.",
            receipt=snapshot.copy.receipt,
        )


def can_add_snapshots(stored: FactTables, snapshots: list[Snapshot], context: ReadContext) -> bool:
    """Tell whether new snapshots can be merged into the stored facts without reading the older files again."""
    if not len(stored.facts) or context.source.keeps_snapshot_repeats:
        return False
    new_days = {snapshot.released for snapshot in snapshots}
    stored_days = set(pc.unique(stored.vintages["released"]).cast("int32").to_pylist())
    # A file's new copy may have moved a stored vintage that it does not give.
    is_overwritten = len({receipt.file for receipt in context.receipts.values()}) < len(context.receipts)
    if is_overwritten and any(day >= min(new_days) for day in stored_days - new_days):
        return False
    # The facts do not show which entities each stored vintage covered.
    has_late_vintage = any(day < max(stored_days, default=day) for day in new_days - stored_days)
    return not (context.source.entities_stand_alone and has_late_vintage)


def add_snapshots(stored: FactTables, snapshots: list[Snapshot], context: ReadContext) -> FactTables:
    """Merge new snapshots into the stored facts. Only the vintages from the first new one on are worked out again."""
    since = min(snapshot.released for snapshot in snapshots)
    merged = merge_snapshots([*_replay(stored, since), *snapshots], context)
    is_new = pc.field("released") >= to_date(since)

    def splice(old: pa.Table, new: pa.Table) -> pa.Table:
        earlier = old.filter(~is_new).select(new.column_names).cast(new.schema)
        return pa.concat_tables([earlier, new.filter(is_new)])

    return FactTables(splice(stored.facts, merged.facts), splice(stored.vintages, merged.vintages))


def _replay(stored: FactTables, since: Day) -> Iterator[Snapshot]:
    """Turn stored facts back into snapshots: one of the day before `since`, and one for each vintage from then on."""
    series = stored.facts["series"].combine_chunks()
    entity = stored.facts["entity"].combine_chunks()
    period = stored.facts["period"].cast(pa.int32()).to_numpy()
    released = stored.facts["released"].cast(pa.int32()).to_numpy()
    values = stored.facts["value"].to_numpy()

    # Stored facts are ordered by series and entity, and within a period by release.
    is_next_key = pc.or_(pc.not_equal(series[1:], series[:-1]), pc.not_equal(entity[1:], entity[:-1]))
    starts_key = np.append(True, is_next_key.to_numpy(zero_copy_only=False))
    keys = list(zip(series.filter(starts_key).to_pylist(), entity.filter(starts_key).to_pylist(), strict=True))
    series_with_facts = {name for name, _ in keys}
    keys += [(name, "") for name in pc.unique(stored.vintages["series"]).to_pylist() if name not in series_with_facts]
    periods = np.unique(period)
    rows = np.cumsum(starts_key) - 1
    columns = np.searchsorted(periods, period)
    matrix = np.full((len(keys), len(periods)), np.nan)

    def advance(day: Day, is_applied: np.ndarray, transforms: dict, assumed: bool) -> Snapshot:
        matrix[rows[is_applied], columns[is_applied]] = values[is_applied]
        covered = [row for row, (name, _) in enumerate(keys) if name in transforms]
        return Snapshot(STORED_COPY, day, assumed, [keys[row] for row in covered], periods, matrix[covered], transforms)

    yield advance(Day(since - 1), released < since, dict.fromkeys(series_with_facts), assumed=True)
    later = stored.vintages.filter(pc.field("released") >= to_date(since)).sort_by("released").to_pylist()
    for date, group in groupby(later, key=lambda vintage: vintage["released"]):
        vintages = list(group)
        day = to_day(date)
        transforms = {vintage["series"]: vintage["transform"] for vintage in vintages}
        yield advance(day, released == day, transforms, all(vintage["assumed"] for vintage in vintages))
