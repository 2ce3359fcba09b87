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
import pyarrow.compute as pc
import pyarrow.parquet as pq

from knowable_pipeline.study.calendar import Calendar
from knowable_vintages.calendar.periods import SETTLING_PERIODS, frequency_from_spacing
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.store.folder import Store, describe_file


def as_of_day(calendar: Calendar, origin: int) -> date:
    """Work an origin's as-of day out from the study file's text, on purpose without `Cadence`."""
    if calendar.every == "week":
        first = date.fromisoformat(calendar.start)
        weeks = origin - (first - date(1970, 1, 1)).days // 7
        last_day = first + timedelta(weeks=weeks)
    else:
        years, month = divmod(origin + 1, 12)
        last_day = date(1970 + years, month + 1, 1) - timedelta(days=1)
    return last_day + timedelta(days=int(calendar.decision_lag.split()[0]))


@contextmanager
def archive_until(archive: Archive, series: list[str], day: date) -> Iterator[Archive]:
    """Yield a temporary archive with these series, as they stood on the day."""
    sources = archive.sources_of(series)
    with TemporaryDirectory() as folder:
        builds = archive.builds()
        store = Store(Path(folder) / "store")
        with store.edit() as manifest:
            for source in sources:
                build = builds[source].model_copy(update={"receipts": []}, deep=True)
                for part in (part for part in ("repeats", "vintages", "facts") if getattr(build, part)):
                    table = pq.ParquetFile(archive.store.checked(getattr(build, part))).read()
                    table = table.filter((pc.field("released") <= day) & pc.field("series").isin(series))
                    pq.write_table(table, path := store.scratch() / part)
                    setattr(build, part, store.adopt(describe_file(path), part, source))
                periods = table.filter(pc.field("value").is_valid()).group_by(["series", "period"]).aggregate([])
                build.frequencies |= _frequencies(periods.to_pandas(date_as_object=False), build.inferred)
                manifest.builds[source] = build
        del table
        yield replace(archive, store=store, sources={source: archive.sources[source] for source in sources})


def _frequencies(periods: pd.DataFrame, inferred: list[str]) -> dict:
    """Return the frequencies that the spacing of the dates showed then."""
    found = {}
    for name, dates in periods[periods["series"].isin(inferred)].groupby("series")["period"]:
        days = np.sort(dates.to_numpy("M8[D]").astype("int64"))
        if len(days) >= SETTLING_PERIODS and (frequency := frequency_from_spacing(days)):
            found[name] = frequency
    return found
