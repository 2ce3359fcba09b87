"""Fetch a source's files, and keep a copy and a receipt of each that is new."""

import shlex
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from knowable_vintages.connectors.fetching import FetchedFile, fetch_files
from knowable_vintages.connectors.local import read_file
from knowable_vintages.errors import InputError
from knowable_vintages.files.parquet import as_parquet
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.collect.commits import take_commits
from knowable_vintages.ingest.collect.receipts import add_receipts, inherit_receipts, record_nothing_newer
from knowable_vintages.progress import tell
from knowable_vintages.readers.source import Source
from knowable_vintages.store.folder import Store
from knowable_vintages.store.manifest import QUERY_NAME, FileStamp, Manifest
from knowable_vintages.store.originals import check_originals, record_as_sound, write_original

# The name under which a DataFrame is kept.
FRAME_NAME = "DataFrame.parquet"


def collect_copies(archive: Archive, name: str, data: Path | None, frame: pd.DataFrame | None) -> list[str]:
    """Get all of a source's copies ready to be read, and return the names of the new ones.

    Call it inside an edit. `data` stands in for downloads, and `frame` for the source's files.
    """
    source = archive.sources[name]
    store = archive.store
    manifest = store.manifest()
    for receipt in manifest.kept_receipts(name):
        receipt.is_waiting = False
    damaged = check_originals(store, name)
    new = take_copies(archive, name, data, frame, damaged)
    _report_damage(store, name, damaged)
    if source.needs_files and not any(receipt.source == name for receipt in manifest.receipts):
        if source.sql:
            raise InputError("its query gives no rows, and the archive holds no copy. Check the query.")
        where = f"no table matches {source.path}" if source.path else "it has no `path` or `url`"
        raise InputError(f"{where}, and the archive holds no copy. Point it at a file.")
    return new


def take_copies(
    archive: Archive, name: str, data: Path | None, frame: pd.DataFrame | None, damaged: Mapping[str, str]
) -> list[str]:
    """Keep a source's new copies, restore the `damaged` originals that it still has, and return the new names."""
    source = archive.sources[name]
    if source.git and frame is None:
        return take_commits(archive, name, data, damaged)
    store = archive.store
    manifest = store.manifest()
    stamps = manifest.stamps.setdefault(name, {})
    scratch = store.scratch()
    if frame is None:
        # The files at hand may replace a damaged original, so then all of them are read.
        fetched = fetch_files(source, archive.folder, data, {} if damaged else stamps, scratch)
    else:
        (scratch / FRAME_NAME).write_bytes(as_parquet(frame))
        fetched = [FetchedFile(FRAME_NAME, scratch / FRAME_NAME, {})]
    if source.sql and not fetched:
        tell(f"Source {name!r}: its query gives no rows, so nothing is taken and nothing is withdrawn.")
    stamps |= _write_originals(store, fetched)
    hashes = {found.file: stamps[found.file].sha256 for found in fetched}
    inherit_receipts(manifest, name, {*hashes, *hashes.values()} - {FRAME_NAME, QUERY_NAME}, archive.sources)
    if new := _new_copies(manifest, name, source, hashes):
        add_receipts(manifest, name, new, hashes, archive.timezone)
    elif hashes:
        record_nothing_newer(manifest, name, archive.timezone)
    record_as_sound(store, {stamps[found.file].sha256 for found in fetched if found.path})
    return list(new)


def _write_originals(store: Store, fetched: list[FetchedFile]) -> dict[str, FileStamp]:
    """Stage an original of each file that has changed, and return their new stamps."""
    changed = {found.file: found.path for found in fetched if found.path}
    with ThreadPoolExecutor(4) as threads:
        written = threads.map(lambda path: write_original(store, read_file(path)), changed.values())
        hashes = dict(zip(changed, written, strict=True))
    return {
        found.file: FileStamp(fingerprint=found.fingerprint, sha256=hashes[found.file])
        for found in fetched
        if found.path
    }


def _new_copies(manifest: Manifest, name: str, source: Source, hashes: Mapping[str, str]) -> dict[str, str]:
    """Return the hash of each file that differs from its last copy, unless the user has had it forgotten."""
    latest = {receipt.file: receipt.sha256 for receipt in manifest.kept_receipts(name)}
    new = {}
    for file, sha256 in hashes.items():
        if latest.get(file) == sha256:
            continue
        forgotten = [
            receipt
            for receipt in manifest.forgotten_receipts(name)
            if receipt.sha256 == sha256 and source.date_in_name(receipt.file) == source.date_in_name(file)
        ]
        if forgotten:
            copy = shlex.join([name, f"{forgotten[-1].file}@{sha256[:12]}"])
            tell(
                f"Source {name!r}: skipping {file}, because this copy was forgotten. To take it back, run "
                f"`knowable forget STUDY {copy} --undo`."
            )
        else:
            new[file] = sha256
    return new


def _report_damage(store: Store, name: str, damaged_before: Mapping[str, str]) -> None:
    """Tell the user which of the damaged originals have been restored, and which have not."""
    still_damaged = check_originals(store, name)
    by_hash = {
        receipt.sha256: receipt
        for receipt in store.manifest().active_receipts(name)
        if receipt.sha256 in damaged_before
    }
    for receipt in by_hash.values():
        restored = f"{store.root / receipt.original} was damaged or missing. Restored it from {receipt.file}."
        tell(f"Source {name!r}: {still_damaged.get(receipt.sha256, restored)}")
