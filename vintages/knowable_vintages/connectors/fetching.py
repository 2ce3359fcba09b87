"""A source's files as they are now, wherever they come from."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from knowable_vintages.connectors.addresses import public_url
from knowable_vintages.connectors.database import run_query
from knowable_vintages.connectors.download import download
from knowable_vintages.connectors.local import file_marks, local_files
from knowable_vintages.files.frames import as_parquet
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import Sql
from knowable_vintages.store.manifest import QUERY_NAME, Stamp

FRAME_NAME = "DataFrame.parquet"


@dataclass(frozen=True)
class Arrival:
    file: str
    # None for a file that is as it was when last read.
    path: Path | None
    marks: dict[str, str]


def local_arrivals(source: Source, folder: Path, data: Path | None, stamps: Mapping[str, Stamp]) -> list[Arrival]:
    found = []
    for file, path in local_files(source, folder, data).items():
        marks = file_marks(path)
        is_unchanged = file in stamps and stamps[file].marks == marks
        found.append(Arrival(file, None if is_unchanged else path, marks))
    return found


def downloaded(url: str, stamps: Mapping[str, Stamp], scratch: Path) -> Arrival:
    file = public_url(url)
    marks = download(url, scratch / "download", stamps[file].marks if file in stamps else {})
    return Arrival(file, None, {}) if marks is None else Arrival(file, scratch / "download", marks)


def saved_frame(frame: pd.DataFrame, scratch: Path) -> Arrival:
    (scratch / "frame").write_bytes(as_parquet(frame))
    return Arrival(FRAME_NAME, scratch / "frame", {})


def queried(sql: Sql, folder: Path, scratch: Path) -> list[Arrival]:
    """An empty result is no copy: a table that is being reloaded is empty too."""
    result = run_query(sql, folder)
    if not len(result):
        return []
    pq.write_table(result, scratch / "result")
    return [Arrival(QUERY_NAME, scratch / "result", {})]
