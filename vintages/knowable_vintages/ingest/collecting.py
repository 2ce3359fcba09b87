"""Fetch a source's files, and keep a copy and a receipt of each that is new."""

import shlex
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from knowable_vintages.connectors.fetching import FRAME_NAME, Arrival, downloaded, local_arrivals, queried, saved_frame
from knowable_vintages.connectors.local import read_file
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.from_git import take_commits
from knowable_vintages.ingest.receipts import add_receipts, inherit_receipts, note_nothing_newer, same_copy
from knowable_vintages.progress import tell
from knowable_vintages.readers.source import Source
from knowable_vintages.store.folder import Store
from knowable_vintages.store.manifest import QUERY_NAME, Manifest, Stamp
from knowable_vintages.store.originals import check_originals, note_written, write_original


def collect_copies(archive: Archive, name: str, data: Path | None, frame: pd.DataFrame | None) -> list[str]:
    """Inside an edit, make ready all the copies that are to be read, and return the names of the new ones."""
    source = archive.sources[name]
    store = archive.store
    manifest = archive.store.manifest()
    for receipt in manifest.kept(name):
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
    """Inside an edit, keep the source's new copies, and restore the damaged originals that it still has."""
    if archive.sources[name].git and frame is None:
        return take_commits(archive, name, data, damaged)
    return _take_files(archive, name, data, frame, bool(damaged))


def _take_files(
    archive: Archive, name: str, data: Path | None, frame: pd.DataFrame | None, is_damaged: bool
) -> list[str]:
    source = archive.sources[name]
    store = archive.store
    manifest = archive.store.manifest()
    stamps = manifest.stamps.setdefault(name, {})
    # The files at hand may replace a damaged original, so then all of them are read.
    arrivals = _arrivals(archive, name, {} if is_damaged else stamps, data, frame)
    stamps |= _write_originals(store, arrivals)
    hashes = {arrival.file: stamps[arrival.file].sha256 for arrival in arrivals}
    inherit_receipts(manifest, name, {*hashes, *hashes.values()} - {FRAME_NAME, QUERY_NAME}, archive.sources)
    if new := _new_copies(manifest, name, source, hashes):
        add_receipts(manifest, name, new, hashes, archive.timezone)
    elif hashes:
        note_nothing_newer(manifest, name, archive.timezone)
    note_written(store, {stamps[arrival.file].sha256 for arrival in arrivals if arrival.path})
    return list(new)


def _arrivals(
    archive: Archive, name: str, stamps: Mapping[str, Stamp], data: Path | None, frame: pd.DataFrame | None
) -> list[Arrival]:
    source = archive.sources[name]
    if frame is not None:
        return [saved_frame(frame, archive.store.scratch())]
    if source.sql:
        if not (found := queried(source.sql, archive.folder, archive.store.scratch())):
            tell(f"Source {name!r}: its query gives no rows, so nothing is taken and nothing is withdrawn.")
        return found
    if source.url and not data:
        return [downloaded(source.url, stamps, archive.store.scratch())]
    return local_arrivals(source, archive.folder, data, stamps)


def _write_originals(store: Store, arrivals: list[Arrival]) -> dict[str, Stamp]:
    changed = {arrival.file: arrival.path for arrival in arrivals if arrival.path}
    with ThreadPoolExecutor(4) as threads:
        written = threads.map(lambda path: write_original(store, read_file(path)), changed.values())
        hashes = dict(zip(changed, written, strict=True))
    return {found.file: Stamp(marks=found.marks, sha256=hashes[found.file]) for found in arrivals if found.path}


def _new_copies(manifest: Manifest, name: str, source: Source, hashes: Mapping[str, str]) -> dict[str, str]:
    latest = {receipt.file: receipt.sha256 for receipt in manifest.kept(name)}
    new = {}
    for file, sha256 in hashes.items():
        if latest.get(file) == sha256:
            continue
        if gone := [receipt for receipt in manifest.forgotten(name) if same_copy(source, receipt, file, sha256)]:
            copy = shlex.join([name, f"{gone[-1].file}@{sha256[:12]}"])
            tell(
                f"Source {name!r}: skipping {file}, because this copy was forgotten. To take it back, run "
                f"`knowable forget STUDY {copy} --undo`."
            )
        else:
            new[file] = sha256
    return new


def _report_damage(store: Store, name: str, damaged_before: Mapping[str, str]) -> None:
    still_damaged = check_originals(store, name)
    for receipt in {r.sha256: r for r in store.manifest().held(name) if r.sha256 in damaged_before}.values():
        restored = f"{store.root / receipt.original} was damaged or missing. Restored it from {receipt.file}."
        tell(f"Source {name!r}: {still_damaged.get(receipt.sha256, restored)}")
