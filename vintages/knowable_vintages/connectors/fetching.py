"""Fetch a source's files as they are now, from disk, a URL or a query."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from knowable_vintages.connectors.addresses import public_url
from knowable_vintages.connectors.download import download
from knowable_vintages.connectors.local import file_fingerprint, local_files
from knowable_vintages.connectors.sql.database import run_query
from knowable_vintages.readers.source import Source
from knowable_vintages.store.manifest import QUERY_NAME, FileStamp, Fingerprint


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


def fetch_files(
    source: Source, folder: Path, data: Path | None, stamps: Mapping[str, FileStamp], scratch: Path
) -> list[FetchedFile]:
    """Fetch a source's files from wherever it says that they are. What is not on disk goes into `scratch`."""
    path = scratch / "fetched"
    if source.sql:
        result = run_query(source.sql, folder)
        if not len(result):  # a table that is being reloaded is empty too
            return []
        pq.write_table(result, path)
        return [FetchedFile(QUERY_NAME, path, {})]
    if source.url and not data:
        file = public_url(source.url)
        fingerprint = download(source.url, source.headers, path, stamps[file].fingerprint if file in stamps else {})
        return [FetchedFile(file, None if fingerprint is None else path, fingerprint or {})]
    return fetch_local_files(source, folder, data, stamps)
