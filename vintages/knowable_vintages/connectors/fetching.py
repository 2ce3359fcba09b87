"""Fetch a source's files as they are now, from disk, a URL, a query or a DataFrame."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from knowable_vintages.connectors.addresses import public_url
from knowable_vintages.connectors.download import download
from knowable_vintages.connectors.local import file_fingerprint, local_files
from knowable_vintages.connectors.sql.database import run_query
from knowable_vintages.files.parquet import as_parquet
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import Sql
from knowable_vintages.store.manifest import QUERY_NAME, FileStamp, Fingerprint

# The name under which a DataFrame is kept.
FRAME_NAME = "DataFrame.parquet"


@dataclass(frozen=True)
class FetchedFile:
    """One of a source's files, under the name that the archive knows it by."""

    file: str
    # Where its contents are, or None if they have not changed since it was last read.
    path: Path | None
    fingerprint: Fingerprint


def fetch_local_files(
    source: Source, folder: Path, data: Path | None, stamps: Mapping[str, FileStamp]
) -> list[FetchedFile]:
    """List a source's files on this machine, with a path for each that has changed since its stamp."""
    found = []
    for file, path in local_files(source, folder, data).items():
        fingerprint = file_fingerprint(path)
        is_unchanged = file in stamps and stamps[file].fingerprint == fingerprint
        found.append(FetchedFile(file, None if is_unchanged else path, fingerprint))
    return found


def fetch_url(url: str, stamps: Mapping[str, FileStamp], scratch: Path) -> FetchedFile:
    """Download a file into the scratch folder, unless the server says that it has not changed since its stamp."""
    file = public_url(url)
    path = scratch / "download"
    fingerprint = download(url, path, stamps[file].fingerprint if file in stamps else {})
    if fingerprint is None:
        return FetchedFile(file, None, {})
    return FetchedFile(file, path, fingerprint)


def save_frame(frame: pd.DataFrame, scratch: Path) -> FetchedFile:
    """Write a DataFrame into the scratch folder, as the file that the archive will keep."""
    (scratch / "frame").write_bytes(as_parquet(frame))
    return FetchedFile(FRAME_NAME, scratch / "frame", {})


def fetch_query_result(sql: Sql, folder: Path, scratch: Path) -> list[FetchedFile]:
    """Run a query, and write its result into the scratch folder.

    An empty result gives no file, because a table that is being reloaded is empty too.
    """
    result = run_query(sql, folder)
    if not len(result):
        return []
    pq.write_table(result, scratch / "result")
    return [FetchedFile(QUERY_NAME, scratch / "result", {})]
