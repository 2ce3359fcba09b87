"""Run a source's reader on files held in memory, for tests in which the store is not the point."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import day_text, parse_day
from knowable_vintages.errors import naming_source
from knowable_vintages.files.unpack import File
from knowable_vintages.readers import READERS
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.parts import Changes, Compacted, Snapshot
from knowable_vintages.store.manifest import Receipt
from tests.support import tuples

COLUMNS = ["series", "entity", "period", "released", "value", "assumed"]
NEEDS_A_STORE = "the archive settles this, not the reader: use the fixture `project`"


class InMemoryProject:
    """Stands in for both a `Project` and its open study, with one source that has all the files written.

    It only replays what the reader yields. Where the archive would have to merge copies or ask a question, it fails.
    """

    def __init__(self):
        self.timezone = "UTC"
        self._source = None
        self._written = {}
        self._copies = []
        self._facts = None

    def write(self, name, contents):
        if isinstance(contents, pd.DataFrame):
            contents = contents.to_csv(index=False)
        self._written[name] = contents if isinstance(contents, bytes) else contents.encode()

    def archive(self, **source):
        self._source = READERS[source["format"]].model_validate(source)
        self._facts = None
        return self

    def edit(self, timezone):
        self.timezone = timezone
        self._facts = None
        return self

    def open(self):
        return self

    def read(self, contents, format="releases", name="file.csv", **settings):
        """Read one file, and return its facts as tuples."""
        self.write(name, contents)
        return tuples(self.archive(format=format, **settings).facts(), "series", "period", "released", "value")

    def ingest(self):
        """Read all the copies, with a new one of each file that has changed. A refused copy is not kept."""
        copies = [*self._copies, *self._new_copies()]
        with naming_source("s"):
            parts, context = _run_reader(self._source, copies, self.timezone)
        assert context.doubts() is None, NEEDS_A_STORE
        assert len(copies) == 1 or not self._source.files_stand_alone, NEEDS_A_STORE
        self._copies = copies
        self._facts = _change_log(parts, context)

    def facts(self):
        if self._facts is None:
            self.ingest()
        return self._facts

    def as_of(self, day):
        facts = self.facts()
        known = facts[facts["released"] <= day_text(parse_day(str(day)))]
        return known.drop_duplicates(["series", "entity", "period"], keep="last").dropna(subset="value")

    def _new_copies(self):
        seen = datetime.now(UTC).isoformat()
        newest = {file.name: file.data for _, file in self._copies}
        changed = [name for name, data in sorted(self._written.items()) if newest.get(name) != data]
        assert changed or self._copies[-1][0].seen[:10] == seen[:10] or self._facts is None, NEEDS_A_STORE
        first = len(self._copies) + 1
        for number, name in enumerate(changed, first):
            receipt = Receipt(number=number, source="s", file=name, sha256="", seen=seen, ingest=first)
            yield receipt, File(name, self._written[name], number)


def _run_reader(source, copies, timezone):
    receipts, files = zip(*copies, strict=True)
    context = ReadContext("s", source, timezone, receipts)
    parts = list(source.read_all(files, context))
    while context.calendars.overturned:
        context.reset()
        parts = list(source.read_all(files, context))
    if context.deferred_error:
        raise context.deferred_error
    return parts, context


def _change_log(parts, context):
    """The rows that change a value, in order, with days as text."""
    if isinstance(parts[0], Compacted):
        return parts[0].facts.to_pandas().astype({"series": str, "period": str, "released": str})
    if isinstance(parts[0], Changes):
        rows = [row for part in parts for row in part.rows[COLUMNS].itertuples(index=False, name=None)]
    else:
        rows = list(_snapshot_rows(parts, context.source))
    assert len({row[:4] for row in rows}) == len(rows), NEEDS_A_STORE
    facts = []
    newest = {}
    for series, entity, period, released, value, assumed in sorted(rows, key=lambda row: row[:4]):
        if not np.array_equal(value, newest.get((series, entity, period), np.nan), equal_nan=True):
            newest[series, entity, period] = value
            period_text = None if context.frequencies[series] == "timeless" else day_text(period)
            facts.append((series, entity, period_text, day_text(released), value, assumed))
    return pd.DataFrame(facts, columns=COLUMNS)


def _snapshot_rows(snapshots: list[Snapshot], source):
    """Each snapshot's values, with NaN for the earlier ones that it speaks for and lacks."""
    earlier = set()
    for snapshot in sorted(snapshots, key=lambda snapshot: snapshot.released):
        assert not (earlier and (source.snapshots_are_whole or source.entities_stand_alone)), NEEDS_A_STORE
        named = {series for series, _ in snapshot.keys}
        values = {key: np.nan for key in earlier if key[0] in named}
        for key, row in zip(snapshot.keys, snapshot.values, strict=True):
            values |= {(*key, period): value for period, value in zip(snapshot.periods, row, strict=True)}
        earlier.update(values)
        yield from ((*key, snapshot.released, value, snapshot.assumed) for key, value in values.items())
