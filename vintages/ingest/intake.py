"""Take a source's new files into the archive, or leave it exactly as it was."""

import io
import shlex
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from vintages.errors import InputError, naming_source
from vintages.ingest.archive import Archive
from vintages.ingest.from_git import may_have_new_commits, take_commits
from vintages.ingest.receipts import add_receipts, inherit_receipts, note_nothing_newer, same_copy
from vintages.places.arrivals import FRAME_NAME, Arrival, downloaded, local_arrivals, queried, saved_frame
from vintages.places.local import read_file
from vintages.progress import tell
from vintages.readers.source import Source
from vintages.store.folder import Store
from vintages.store.manifest import QUERY_NAME, Manifest, Stamp
from vintages.store.originals import check_originals, note_written, write_original


def ingest(archive: Archive, name: str, data: Path | None = None, frame: pd.DataFrame | None = None) -> list[str]:
    """Refresh one source from where its files are or from a DataFrame, and return the names of the new copies."""
    source, store = archive.sources[name], archive.store
    with naming_source(name), store.edit() as manifest:
        notes_before = manifest.builds[name].notes if name in manifest.builds else []
        damaged = check_originals(store, name)
        new = take_copies(archive, name, data, frame, damaged)
        _report_damage(store, name, damaged)
        if source.needs_files and not any(receipt.source == name for receipt in manifest.receipts):
            if source.sql:
                raise InputError("its query gives no rows, and the archive holds no copy. Check the query.")
            where = f"no table matches {source.path}" if source.path else "it has no `path` or `url`"
            raise InputError(f"{where}, and the archive holds no copy. Point it at a file.")
        for note in archive.rebuild(name).notes:
            if note not in notes_before:
                tell(f"Source {name!r}: {note}")
        return new


def try_ingest(archive: Archive, name: str, data: Path | None, source: Source) -> InputError | None:
    """The error, if any, from ingesting a source under other settings. Nothing is kept."""
    try:
        with archive.store.trial(), redirect_stderr(io.StringIO()):
            ingest(replace(archive, sources=archive.sources | {name: source}), name, data)
    except InputError as error:
        return error
    return None


def take_copies(
    archive: Archive, name: str, data: Path | None, frame: pd.DataFrame | None, damaged: Mapping[str, str]
) -> list[str]:
    """Inside an edit, keep the source's new copies, and restore the damaged originals that it still has."""
    if archive.sources[name].git and frame is None:
        return take_commits(archive, name, data, damaged)
    return _take_files(archive, name, data, frame, bool(damaged))


def ingest_all(archive: Archive, data: Path | None, frames: Mapping[str, pd.DataFrame]) -> None:
    """One source that fails does not hold up the others."""
    problems = []
    for name in archive.sources:
        try:
            if new := ingest(archive, name, data, frames.get(name)):
                tell(f"Source {name!r}: kept {len(new)} new file{'s' * (len(new) != 1)}.")
        except InputError as error:
            problems.append(error)
    if len(problems) == 1:
        raise problems[0]
    if problems:
        raise InputError("\n".join(map(str, problems)), is_transient=any(error.is_transient for error in problems))


def has_news(archive: Archive, name: str, data: Path | None) -> bool:
    """Whether ingesting could change anything. It reads no file and asks no server."""
    source, manifest = archive.sources[name], archive.store.manifest()
    if source.sql or (source.is_remote and not data) or not archive.is_current(name, manifest):
        return True
    if source.git:
        return may_have_new_commits(archive, name, data)
    with suppress(InputError):
        return any(found.path for found in local_arrivals(source, archive.folder, data, manifest.stamps.get(name, {})))
    return True


def _take_files(
    archive: Archive, name: str, data: Path | None, frame: pd.DataFrame | None, is_damaged: bool
) -> list[str]:
    source, store, manifest = archive.sources[name], archive.store, archive.store.manifest()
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
    latest, new = {receipt.file: receipt.sha256 for receipt in manifest.held(name)}, {}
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
