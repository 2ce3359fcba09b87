"""Work out a source's facts from its kept copies: read them, merge them, check the result and write it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Day, Frequency, day_text
from knowable_vintages.errors import InputError
from knowable_vintages.files.unpack import File
from knowable_vintages.ingest.checks.altered_vintages import drop_moved_snapshots
from knowable_vintages.ingest.checks.entities import ask_about_shared_values, entities_in, spellings_to_follow
from knowable_vintages.ingest.checks.frequencies import (
    ask_about_mixed_frequencies,
    frequencies_fit_all_facts,
    refuse_changed_frequency,
    refuse_overlaps,
)
from knowable_vintages.ingest.checks.gaps import ask_about_gaps, ask_about_withdrawals, fill_with_zeros
from knowable_vintages.ingest.kept_files import UserCode, apply_prepare, find_truncated_copies, open_copy
from knowable_vintages.ingest.merge.change_logs import ChangeLogMerger
from knowable_vintages.ingest.merge.snapshots import (
    STORED_COPY,
    FactTables,
    add_snapshots,
    can_add_snapshots,
    merge_snapshots,
)
from knowable_vintages.progress import track
from knowable_vintages.readers.checks.repeats import offers_to_tell_apart
from knowable_vintages.readers.conflicts import RepeatedFact
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.entities import totals_among
from knowable_vintages.readers.parts import Changes, Compacted, Snapshot
from knowable_vintages.readers.source import Source
from knowable_vintages.store.engine import spilling_connection
from knowable_vintages.store.folder import Store, describe_file
from knowable_vintages.store.manifest import Build, Receipt, StoredFile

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


class _NeedsAllCopies(Exception):
    """The new copies cannot be judged without reading the older ones again."""


@dataclass
class _ReaderOutput:
    """What a source's reader gave. Only one of the three kinds is filled."""

    change_logs: ChangeLogMerger
    snapshots: list[Snapshot] = field(default_factory=list)
    compacted: Compacted | None = None


class Builder:
    """A builder of one source's facts. It only reads the store, and writes its Parquet files into `folder`."""

    def __init__(
        self, store: Store, name: str, source: Source, timezone: str, folder: Path, code: UserCode | None = None
    ) -> None:
        self.store = store
        self.name = name
        self.source = source
        self.timezone = timezone
        self.folder = folder
        self.code = code
        # The first release day in each copy that has been read, by its receipt's number.
        self.first_releases: dict[int, Day] = {}

    def build(self, receipts: list[Receipt], previous: Build | None = None) -> Build:
        """Build the facts that these copies give.

        If the `previous` build only lacks some new copies, just those are read. In any doubt, all of them are.
        """
        if previous and self._can_extend(previous, receipts):
            with suppress(InputError, _NeedsAllCopies):
                return self._build(receipts, previous)
        try:
            return self._build(receipts, None)
        except InputError as error:
            self._add_skip_hint(error, receipts)
            raise

    def _can_extend(self, previous: Build, receipts: list[Receipt]) -> bool:
        """Tell whether a build can be brought up to date by reading only the copies that it lacks."""
        if not self.source.files_stand_alone or previous.outdated_by or previous.has_doubts:
            return False
        if previous.has_snapshot_repeats:
            return False
        if self._is_set("absent", "zero") or self._is_set("cells", "increments") or self._is_set("ids", "same"):
            return False
        if previous.settings != self.source.how_read() or previous.timezone != self.timezone:
            return False
        old = receipts[: len(previous.receipts)]
        new = receipts[len(previous.receipts) :]
        read_before = self.source.copies_read(old, self.timezone)
        read_now = self.source.copies_read(receipts, self.timezone)
        return (
            0 < len(read_before) < len(read_now)
            and read_before == read_now[: len(read_before)]
            and previous.receipts == [receipt.number for receipt in old]
            and not any(receipt.gone_by == new[0].ingest for receipt in old)
        )

    def _is_set(self, key: str, value: str | None) -> bool:
        """Tell whether the source's format has this key, and it has this value."""
        return key in type(self.source).model_fields and getattr(self.source, key) == value

    def _build(self, receipts: list[Receipt], previous: Build | None) -> Build:
        """Read the copies that `previous` lacks, or all of them, and write the merged facts."""
        counted = self.source.copies_read(receipts, self.timezone)
        known_names = spellings_to_follow(self.store, self.name) if self.source.ids == "same" else ()
        context = ReadContext(self.name, self.source, self.timezone, counted, known_names)
        if previous:  # a correction can only be judged beside the older copies
            context.accepts_corrections = False
        new = [receipt for receipt in counted if not previous or receipt.number > previous.receipts[-1]]
        truncated, context.may_revise = find_truncated_copies(self.store, self.source, counted, new)
        if previous and truncated:
            raise _NeedsAllCopies

        with spilling_connection(self.folder) as connection, _offering_columns(context):
            output = self._read(connection, new, truncated, context, previous)
            doubts = context.doubts()
            if previous and (doubts is not None or not _is_same_kind(previous, output, context)):
                raise _NeedsAllCopies
            self._merge(connection, output, context, previous)

            if previous and not frequencies_fit_all_facts(connection, context.calendars.inferred):
                raise _NeedsAllCopies
            refuse_changed_frequency(connection, context.calendars.inferred)
            if not output.compacted:
                refuse_overlaps(connection, context.frequencies)
            if doubts is not None:
                ask_about_withdrawals(connection, doubts)
            frequencies = context.frequencies
            notes = context.notes
            inferred = set(context.calendars.inferred)
            if previous:
                frequencies = previous.frequencies | frequencies
                notes = previous.notes + notes
                inferred.update(previous.inferred)
            frequencies = dict(sorted(frequencies.items()))
            entities = entities_in(connection)
            if len(entities) and not output.compacted:
                self._check_panel(connection, entities, context, frequencies)

            has_snapshot_repeats = bool(output.snapshots) and self.source.keeps_snapshot_repeats
            has_repeats = has_snapshot_repeats or not (output.snapshots or output.compacted)
            return Build(
                settings=self.source.how_read(),
                timezone=self.timezone,
                receipts=[receipt.number for receipt in receipts],
                facts=self._write(connection, "facts", "FROM facts" if output.compacted else _FACTS_IN_ORDER),
                vintages=self._write(connection, "vintages", _VINTAGES),
                repeats=self._write(connection, "repeats", "FROM repeats ORDER BY ALL") if has_repeats else None,
                has_snapshot_repeats=has_snapshot_repeats,
                frequencies=frequencies,
                notes=notes,
                revised_tables=sorted(context.revised_tables),
                late_days=context.late_days,
                announcements=context.announcements,
                rewrites=sorted(context.rewrites),
                totals=totals_among(entities, context.options.wanted_in(self.source.entity_headings)),
                first_copy=context.first_copy,
                inferred=sorted(inferred),
                categories={series: sorted(texts.values()) for series, texts in context.categories.items()},
                has_doubts=doubts is not None,
            )

    def _read(
        self,
        connection: DuckDBPyConnection,
        receipts: list[Receipt],
        truncated: set[int],
        context: ReadContext,
        previous: Build | None,
    ) -> _ReaderOutput:
        """Run the source's reader over these copies, and again if a later one overturns a series' frequency."""
        while True:
            output = _ReaderOutput(ChangeLogMerger(connection))
            if previous and previous.repeats:
                paths = [self.store.checked_path(previous.facts), self.store.checked_path(previous.repeats)]
                output.change_logs.add_stored(STORED_COPY, paths)
            for part in self.source.read_all(self._files(receipts, truncated, context), context):
                self._collect(part, output)
            if not context.calendars.overturned:
                break
            context.reset()
        if context.deferred_error:
            raise context.deferred_error
        if output.snapshots and output.change_logs.copies:
            raise InputError(
                f"{output.snapshots[0].copy.file} holds whole vintages, but {output.change_logs.copies[0].file} holds "
                "only changes. One source takes one kind."
            )
        return output

    def _files(self, receipts: list[Receipt], truncated: set[int], context: ReadContext) -> Iterator[File]:
        """Yield each copy as the file that the reader should see."""
        for receipt in track(receipts, f"Reading {self.name}", len(receipts)):
            file = open_copy(self.store, receipt, receipt.number in truncated, self.source.is_dated_by_day_seen)
            if file is None:
                continue
            with context.in_copy(receipt.number):
                if self.source.prepare and self.code:
                    file = apply_prepare(file, self.source.prepare, self.code)
                yield file

    def _collect(self, part: Changes | Snapshot | Compacted, output: _ReaderOutput) -> None:
        if isinstance(part, Compacted):
            output.compacted = part
        elif isinstance(part, Snapshot):
            output.snapshots.append(part)
            self._note_release(part.copy.receipt, part.released)
        elif len(part.rows):
            output.change_logs.add(part)
            self._note_release(part.copy.receipt, Day(int(part.rows["released"].min())))

    def _note_release(self, receipt: int, day: Day) -> None:
        self.first_releases[receipt] = min(day, self.first_releases.get(receipt, day))

    def _merge(
        self, connection: DuckDBPyConnection, output: _ReaderOutput, context: ReadContext, previous: Build | None
    ) -> None:
        """Leave the merged change log on the connection as `facts`, and each series' vintages as `dates`."""
        if output.compacted:
            connection.register("facts", output.compacted.facts)
            connection.execute(_DATES_OF_FACTS)
        elif output.snapshots:
            if previous:
                merged = self._add_snapshots(previous, output.snapshots, context)
            else:
                merged = merge_snapshots(drop_moved_snapshots(output.snapshots, context), context)
            connection.register("facts", merged.facts)
            connection.register("dates", merged.vintages)
            if merged.repeats is not None:
                connection.register("repeats", merged.repeats)
        else:
            is_releases = self.source.format == "releases"  # `delays` adds up its own increments
            are_increments = is_releases and self._is_set("cells", "increments")
            output.change_logs.merge(context, are_increments)
            if is_releases and self._is_set("cells", None):
                output.change_logs.refuse_increments()

    def _add_snapshots(self, previous: Build, snapshots: list[Snapshot], context: ReadContext) -> FactTables:
        stored = FactTables(
            facts=pq.ParquetFile(self.store.checked_path(previous.facts)).read(),
            vintages=pq.ParquetFile(self.store.checked_path(previous.vintages)).read(),
        )
        if not can_add_snapshots(stored, snapshots, context):
            raise _NeedsAllCopies
        return add_snapshots(stored, snapshots, context)

    def _check_panel(
        self,
        connection: DuckDBPyConnection,
        entities: pa.Array,
        context: ReadContext,
        frequencies: dict[str, Frequency],
    ) -> None:
        """Check the facts of a source that has entities, and fill its gaps with zeros if it says to."""
        context.entities.ask_about_spellings(entities)
        if self.source.no_entity != "shared":
            ask_about_shared_values(connection)
        weekly = [series for series, frequency in frequencies.items() if frequency == "weekly"]
        if self._is_set("absent", None):
            ask_about_mixed_frequencies(connection, frequencies, is_declared=bool(self.source.frequency))
            ask_about_gaps(connection, context.blanks(), weekly)
        elif self._is_set("absent", "zero"):
            fill_with_zeros(connection, list(frequencies), context.blanks(), weekly)

    def _write(self, connection: DuckDBPyConnection, name: str, query: str) -> StoredFile:
        connection.sql(query).write_parquet(str(self.folder / name), compression="zstd")
        return describe_file(self.folder / name)

    def _add_skip_hint(self, error: InputError, receipts: list[Receipt]) -> None:
        """Add to an error how to do without a copy that can no longer be corrected."""
        bad = next((receipt for receipt in receipts if receipt.number == error.receipt), None)
        if bad is None:
            return
        if bad.commit:
            day = day_text(clock.day_of(bad.public_since, self.timezone))
            skipped = json.dumps([*self.source.skip_commits, bad.commit[:12]])
            error.otherwise += (
                f" This is about commit {bad.commit[:12]}, of {day}. To do without it, set `skip_commits: {skipped}` "
                "on the source."
            )
            error.sure_keys["skip_commits"] = None
            error.is_transient = False
        elif any(receipt.file == bad.file and receipt.number > bad.number for receipt in receipts):
            error.otherwise += (
                f" This is about an older copy, seen {bad.seen[:10]}. To do without it, run "
                f"`knowable forget STUDY {self.name} {bad.sha256[:12]}`."
            )
            error.is_transient = False


@contextmanager
def _offering_columns(context: ReadContext) -> Iterator[None]:
    """Add to an error about two rows for one fact the keys that may tell them apart."""
    try:
        yield
    except RepeatedFact as error:
        if context.first_table and not error.offers:
            error.offers = offers_to_tell_apart(context.first_table, context.source)
        raise


def _is_same_kind(previous: Build, output: _ReaderOutput, context: ReadContext) -> bool:
    """Tell whether new copies are of the same kind as a build's, and clearly show the same frequencies."""
    was_snapshots = previous.repeats is None
    if bool(output.snapshots) != was_snapshots or context.calendars.rests_on_few_dates:
        return False
    return all(previous.frequencies.get(series, new) == new for series, new in context.frequencies.items())
