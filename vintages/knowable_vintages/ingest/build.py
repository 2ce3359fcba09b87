"""Work out a source's facts from its kept originals."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Frequency, day_text, to_date
from knowable_vintages.errors import InputError
from knowable_vintages.files.unpack import File
from knowable_vintages.ingest.absent import ask_about_gaps, fill_with_zeros
from knowable_vintages.ingest.altered_vintages import without_moved
from knowable_vintages.ingest.copies import copies_cut_short, kept_file
from knowable_vintages.ingest.entity_checks import ask_about_shared_values, entities_in, spellings_to_follow
from knowable_vintages.ingest.frequencies import (
    ask_about_mixed_frequencies,
    hold_for_all_facts,
    refuse_overlaps,
    refuse_overturned,
)
from knowable_vintages.ingest.merge_changes import Claims
from knowable_vintages.ingest.merge_snapshots import HELD, merge_snapshots, replay
from knowable_vintages.ingest.prepare_function import UserCode, prepared
from knowable_vintages.progress import track
from knowable_vintages.readers.context import Changes, Compacted, ReadContext, Snapshot
from knowable_vintages.readers.entities import EntityNames, totals_among
from knowable_vintages.readers.source import Source
from knowable_vintages.store.engine import spilling_connection
from knowable_vintages.store.folder import Store, describe_file
from knowable_vintages.store.manifest import Blob, Build, Receipt

_FACTS_IN_ORDER = "FROM facts ORDER BY series, entity, period, released"
_DATES_OF_FACTS = """
CREATE TEMP VIEW dates AS
SELECT series, released, bool_and(assumed) AS assumed, NULL::TINYINT AS transform FROM facts GROUP BY ALL"""
_VINTAGES = """
SELECT series, released, dates.assumed, transform,
       coalesce(facts, 0) AS facts, coalesce(withdrawn, 0) AS withdrawn, coalesce(checksum, 0) AS checksum
FROM dates LEFT JOIN (
    SELECT series, released, count(*) AS facts, count(*) - count(value) AS withdrawn,
           bit_xor(hash(entity, period, value)) AS checksum
    FROM facts GROUP BY ALL
) USING (series, released)
ORDER BY series, released"""
_DOUBTFUL_WITHDRAWALS = """
WITH gone AS (
    SELECT series, entity, period - DATE '1970-01-01' AS period, released - DATE '1970-01-01' AS released
    FROM facts WHERE value IS NULL)
SELECT question, asks FROM (
    FROM doubts SEMI JOIN gone USING (series, entity, period, released)
    UNION ALL FROM doubts SEMI JOIN gone USING (released) WHERE series = ''
) ORDER BY released, question LIMIT 1"""


class _ReadEverything(Exception):
    """The new files cannot be judged without the older ones."""


class Builder:
    """Only reads the store: the Parquet files go into `folder`. `earliest` gets each copy's first release day."""

    def __init__(
        self, store: Store, name: str, source: Source, timezone: str, folder: Path, code: UserCode | None = None
    ) -> None:
        self.store = store
        self.name = name
        self.source = source
        self.timezone = timezone
        self.folder = folder
        self.code = code
        self.earliest: dict[int, int] = {}

    def build(self, receipts: list[Receipt], held: Build | None = None) -> Build:
        """Where the held facts only lack some new files, merge those in. Any doubt means reading everything."""
        if held and self._can_extend(held, receipts):
            with suppress(InputError, _ReadEverything):
                return self._build(receipts, held)
        try:
            return self._build(receipts, None)
        except InputError as error:
            self._add_skip_hint(error, receipts)
            raise

    def _add_skip_hint(self, error: InputError, receipts: list[Receipt]) -> None:
        """Say how to do without a copy that can no longer be mended."""
        bad = next((receipt for receipt in receipts if receipt.number == error.receipt), None)
        if bad and bad.commit:
            day = day_text(clock.day_of(bad.public, self.timezone))
            skipped = json.dumps([*self.source.skip_commits, bad.commit[:12]])
            error.problem += (
                f" This is about commit {bad.commit[:12]}, of {day}. To do without it, set `skip_commits: {skipped}` "
                "on the source."
            )
            error.asks["skip_commits"] = None
            error.is_transient = False
        elif bad and any(receipt.file == bad.file and receipt.number > bad.number for receipt in receipts):
            error.problem += (
                f" This is about an older copy, seen {bad.seen[:10]}. To do without it, run "
                f"`knowable forget STUDY {self.name} {bad.sha256[:12]}`."
            )
            error.is_transient = False

    def _can_extend(self, held: Build, receipts: list[Receipt]) -> bool:
        old, new = receipts[: len(held.receipts)], receipts[len(held.receipts) :]
        read_before, read_now = (self.source.copies_read(some, self.timezone) for some in (old, receipts))
        return (
            self.source.files_stand_alone
            and (held.settings, held.timezone) == (self.source.how_read(), self.timezone)
            and not (self._says("absent", "zero") or self._says("cells", "increments") or self._says("ids", "same"))
            and not (held.outdated_by or held.has_doubts)
            and 0 < len(read_before) < len(read_now)
            and read_before == read_now[: len(read_before)]
            and held.receipts == [receipt.number for receipt in old]
            and not any(receipt.gone_by == new[0].ingest for receipt in old)
        )

    def _says(self, key: str, value: str | None) -> bool:
        """Whether the source's format has this key, and it is set so."""
        return key in type(self.source).model_fields and getattr(self.source, key) == value

    def _build(self, receipts: list[Receipt], held: Build | None) -> Build:
        counted = self.source.copies_read(receipts, self.timezone)
        known = spellings_to_follow(self.store, self.name) if self.source.ids == "same" else ()
        reading = ReadContext(self.name, self.source, self.timezone, counted, EntityNames(self.source.ids, known))
        new = [receipt for receipt in counted if not held or receipt.number > held.receipts[-1]]
        cut, reading.may_revise = copies_cut_short(self.store, self.source, counted, new)
        if held and cut:
            raise _ReadEverything
        accept = self.source.corrections == "accept" and not held
        with spilling_connection(self.folder) as connection:
            claims, snapshots, compacted = self._read(new, cut, reading, connection, held)
            doubts = reading.doubts()
            if held:
                _refuse_other_kind(held, reading, bool(snapshots))
            if compacted:
                connection.register("facts", compacted.facts)
                connection.execute(_DATES_OF_FACTS)
            elif snapshots:
                facts, dates = self._merge_snapshots(snapshots, reading, accept, held)
                connection.register("facts", facts)
                connection.register("dates", dates)
            else:
                has_cells = self.source.format == "releases"  # `delays` adds its own up
                claims.merge(reading, accept, adds_up=has_cells and self._says("cells", "increments"))
                if has_cells and self._says("cells", None):
                    claims.refuse_increments()
            if held and not hold_for_all_facts(connection, reading.inferred):
                raise _ReadEverything
            refuse_overturned(connection, reading.inferred)
            if not compacted:
                refuse_overlaps(connection, reading.frequencies)
            if doubts is not None:
                _ask_about_withdrawals(connection, doubts)
            frequencies = dict(sorted(((held.frequencies if held else {}) | reading.frequencies).items()))
            entities = entities_in(connection)
            if len(entities) and not compacted:
                reading.entities.ask_about_spellings(entities)
                self._check_or_fill_gaps(connection, reading, frequencies)

            def write(name: str, query: str) -> Blob:
                connection.sql(query).write_parquet(str(self.folder / name), compression="zstd")
                return describe_file(self.folder / name)

            return Build(
                settings=self.source.how_read(),
                timezone=self.timezone,
                receipts=[receipt.number for receipt in receipts],
                facts=write("facts", "FROM facts" if compacted else _FACTS_IN_ORDER),
                vintages=write("vintages", _VINTAGES),
                repeats=None if snapshots or compacted else write("repeats", "FROM repeats ORDER BY ALL"),
                frequencies=frequencies,
                notes=(held.notes if held else []) + reading.notes,
                revised_tables=sorted(reading.revised_tables),
                late_days=reading.late_days,
                announcements=reading.announcements,
                rewrites=sorted(reading.rewrites),
                totals=totals_among(entities, reading.spelling.wanted_in(self.source.entity_headings)),
                first_copy=reading.first_copy,
                inferred=sorted({*(held.inferred if held else ()), *reading.inferred}),
                categories={series: sorted(texts.values()) for series, texts in reading.categories.items()},
                has_doubts=doubts is not None,
            )

    def _check_or_fill_gaps(
        self, connection: DuckDBPyConnection, reading: ReadContext, frequencies: dict[str, Frequency]
    ) -> None:
        """Ask what the panel's blanks and gaps mean, or go by the source's answer."""
        weekly = [series for series, frequency in frequencies.items() if frequency == "weekly"]
        if self.source.no_entity != "shared":
            ask_about_shared_values(connection)
        if self._says("absent", None):
            ask_about_mixed_frequencies(connection, frequencies, is_declared=bool(self.source.frequency))
            ask_about_gaps(connection, reading.blanks(), weekly)
        elif self._says("absent", "zero"):
            fill_with_zeros(connection, list(frequencies), reading.blanks(), weekly)

    def _read(
        self,
        new: list[Receipt],
        cut: set[int],
        reading: ReadContext,
        connection: DuckDBPyConnection,
        held: Build | None,
    ) -> tuple[Claims, list[Snapshot], Compacted | None]:
        while True:
            claims = Claims(connection)
            snapshots = []
            compacted = None
            if held and held.repeats:
                claims.add_held(HELD, [self.store.checked(held.facts), self.store.checked(held.repeats)])
            for part in self.source.read_all(self._copies(new, cut, reading), reading):
                if isinstance(part, Snapshot):
                    snapshots.append(part)
                    self._note_earliest(part.copy.receipt, [part.released])
                elif isinstance(part, Changes):
                    claims.add(part)
                    self._note_earliest(part.copy.receipt, [part.rows["released"].min()] if len(part.rows) else [])
                else:
                    compacted = part
            if not reading.overturned:
                break
            reading.start_again()
        if reading.complaint:
            raise reading.complaint
        if snapshots and claims.newest:
            raise InputError(
                f"{snapshots[0].copy.file} holds whole vintages, but {next(iter(claims.newest)).file} holds only "
                "changes. One source takes one kind."
            )
        return claims, snapshots, compacted

    def _copies(self, receipts: list[Receipt], cut: set[int], reading: ReadContext) -> Iterator[File]:
        for receipt in track(receipts, f"Reading {self.name}", len(receipts)):
            for file in kept_file(self.store, receipt, receipt.number in cut, self.source.is_dated_by_sight):
                with reading.in_copy(receipt.number):
                    yield prepared(file, self.source.prepare, self.code) if self.source.prepare and self.code else file

    def _note_earliest(self, receipt: int, days: Iterable[int]) -> None:
        for day in days:
            self.earliest[receipt] = min(int(day), self.earliest.get(receipt, int(day)))

    def _merge_snapshots(
        self, snapshots: list[Snapshot], reading: ReadContext, accept: bool, held: Build | None
    ) -> tuple[pa.Table, pa.Table]:
        if not held:
            return merge_snapshots(without_moved(snapshots, reading, accept), reading, accept)
        old = [pq.ParquetFile(self.store.checked(blob)).read() for blob in (held.facts, held.vintages)]
        days = {snapshot.released for snapshot in snapshots}
        held_days = old[1]["released"].cast("int32").to_pylist()
        since = min(days)
        is_overwritten = len({receipt.file for receipt in reading.receipts.values()}) < len(reading.receipts)
        if is_overwritten and any(day >= since and day not in days for day in held_days):
            raise _ReadEverything  # it may have moved that vintage
        if self.source.entities_stand_alone and any(
            day < max(held_days, default=day) for day in days.difference(held_days)
        ):
            raise _ReadEverything  # the facts do not show which entities each held vintage spoke for
        new = merge_snapshots([*replay(old[0], old[1], since), *snapshots], reading, accept)
        is_new = pc.field("released") >= to_date(since)
        facts, dates = (
            pa.concat_tables(
                [before.filter(~is_new).select(after.column_names).cast(after.schema), after.filter(is_new)]
            )
            for before, after in zip(old, new, strict=True)
        )
        return facts, dates


def _refuse_other_kind(held: Build, reading: ReadContext, is_snapshots: bool) -> None:
    same_frequencies = all(held.frequencies.get(name, ours) == ours for name, ours in reading.frequencies.items())
    is_same_kind = is_snapshots == (held.repeats is None)
    if not same_frequencies or not is_same_kind or reading.rests_on_few_dates or reading.doubts() is not None:
        raise _ReadEverything


def _ask_about_withdrawals(connection: DuckDBPyConnection, doubts: pd.DataFrame) -> None:
    connection.register("doubts", doubts)
    for question, key in connection.sql(_DOUBTFUL_WITHDRAWALS).fetchall():
        raise InputError(question, asks={key: "unchanged"} if key else None)
