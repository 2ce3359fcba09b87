"""Copy the stored facts that were released by a day to an archive of their own.

The copy goes through none of the loading, overlay or calendar code of the run that is checked.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from knowable_pipeline.study.calendar import Calendar
from knowable_vintages.calendar.periods import SETTLING_PERIODS, Frequency, frequency_from_spacing
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.store.engine import cursor
from knowable_vintages.store.folder import Store, describe_file
from knowable_vintages.store.manifest import Build

_ROWS_AT_ONCE = 2**19


def independent_as_of_day(calendar: Calendar, position: int) -> date:
    """Return the as-of day of the origin that comes `position` origins after the first.

    It is worked out from the study file's text with pandas' periods, so that a fault in `Cadence` cannot hide itself.
    """
    # A month or a day, as `start` is written. The time between origins is counted in the same unit.
    first = pd.Period(calendar.start)
    interval = first.asfreq(calendar.every[0].upper())
    length = interval.asfreq(first.freqstr, "end").ordinal - interval.asfreq(first.freqstr, "start").ordinal + 1
    last_day = (first + position * length).asfreq("D", "end")
    lag = timedelta(days=int(calendar.decision_lag.split()[0]))
    return date(last_day.year, last_day.month, last_day.day) + lag


@contextmanager
def archive_until(archive: Archive, series: list[str], day: date) -> Iterator[Archive]:
    """Yield a temporary archive with these series, as they stood on the day."""
    sources = archive.sources_of(series)
    builds = archive.builds()
    is_kept = (pc.field("released") <= day) & pc.field("series").isin(series)
    with TemporaryDirectory() as folder:
        store = Store(Path(folder) / "store")
        with store.edit() as manifest:
            for source in sources:
                manifest.builds[source] = _copy_build(builds[source], source, is_kept, archive.store, store)
        yield replace(archive, store=store, sources={source: archive.sources[source] for source in sources})


def _copy_build(original: Build, source: str, is_kept: pc.Expression, old_store: Store, new_store: Store) -> Build:
    """Copy the kept rows of a source's files to the new store, and return the build that lists them there."""
    build = original.model_copy(update={"receipts": []}, deep=True)
    for part in ("repeats", "vintages", "facts"):
        file = getattr(build, part)
        if not file:
            continue
        path = new_store.scratch() / part
        with (
            pq.ParquetFile(old_store.checked_path(file)) as whole,
            pq.ParquetWriter(path, whole.schema_arrow, write_statistics=False) as writer,
        ):
            for batch in whole.iter_batches(_ROWS_AT_ONCE):
                writer.write_table(pa.table(batch).filter(is_kept))
        if part == "facts" and build.inferred:
            build.frequencies |= _infer_frequencies(path, build.inferred)
        setattr(build, part, new_store.adopt(describe_file(path), part, source))
    return build


def _infer_frequencies(facts: Path, series: list[str]) -> dict[str, Frequency]:
    """Return the frequency that the spacing of these facts shows, for each of these series where it settles one."""
    with cursor(facts=facts) as connection:
        periods = connection.sql("SELECT DISTINCT series, period FROM facts WHERE value IS NOT NULL").df()
    frequencies = {}
    for name, dates in periods[periods["series"].isin(series)].groupby("series", observed=True)["period"]:
        days = np.sort(dates.to_numpy("M8[D]").astype("int64"))
        if len(days) >= SETTLING_PERIODS and (frequency := frequency_from_spacing(days)):
            frequencies[name] = frequency
    return frequencies
