"""Ingest a source: take its new files into the archive, or leave its facts exactly as they were."""

import io
from collections.abc import Mapping
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from knowable_vintages.connectors.fetching import fetch_local_files
from knowable_vintages.errors import InputError, combine_errors, naming_source
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.checks.entities import ask_about_other_sources, ask_about_totals
from knowable_vintages.ingest.collect.commits import may_have_new_commits
from knowable_vintages.ingest.collect.copies import collect_copies
from knowable_vintages.ingest.corrected_copies import replace_corrected_copies
from knowable_vintages.ingest.forget import choose_copy
from knowable_vintages.ingest.questions import try_answers
from knowable_vintages.progress import tell
from knowable_vintages.readers.formats.events import Events
from knowable_vintages.readers.source import Source
from knowable_vintages.store.manifest import Manifest, Receipt


def ingest(
    archive: Archive, name: str, data: Path | None = None, frame: pd.DataFrame | None = None, replaces: bool = False
) -> list[str]:
    """Refresh one source from where its files are or from a DataFrame, and return the names of the new copies.

    With `replaces`, a copy that changes old values is read in place of those that it changes.
    """
    source = archive.sources[name]
    cannot_be_had_again = frame is None and (source.sql or (source.url and not data))
    with naming_source(name):
        with archive.store.edit() as manifest:
            notes_before = manifest.builds[name].notes if name in manifest.builds else []
            waiting = {receipt.number for receipt in manifest.kept_receipts(name) if receipt.is_waiting}
            new = collect_copies(archive, name, data, frame)
            error = _read_or_skip_waiting(archive, name, waiting, replaces)
            if error is None:
                for note in manifest.builds[name].notes:
                    if note not in notes_before:
                        tell(f"Source {name!r}: {note}")
                return new
            # A question about late files rests on the days that they were seen, which would be lost too.
            is_worth_keeping = (error.asks and cannot_be_had_again) or "posted_within" in error.asks
            try_answers(source, error, partial(try_ingest, archive, name, data, fetches=False, replaces=replaces))
            if not (is_worth_keeping and _unread_receipts(manifest, name)):
                raise error
            for receipt in _unread_receipts(manifest, name):
                receipt.is_waiting = True
            tell(f"Source {name!r}: its new copy is kept, and will be read once the question is answered.")
        raise error  # out here, so that the copy is committed


def ingest_all(archive: Archive, data: Path | None, frames: Mapping[str, pd.DataFrame], replaces: bool = False) -> None:
    """Refresh every source. One that fails does not hold up the others."""
    problems = []
    for name in archive.sources:
        try:
            if new := ingest(archive, name, data, frames.get(name), replaces):
                files = "file" if len(new) == 1 else "files"
                tell(f"Source {name!r}: kept {len(new)} new {files}.")
        except InputError as error:
            problems.append(error)
    if problems:
        raise combine_errors(problems)


def may_have_changed(archive: Archive, name: str, data: Path | None) -> bool:
    """Tell whether ingesting a source could change anything. It reads no file and asks no server."""
    source = archive.sources[name]
    manifest = archive.store.manifest()
    if source.sql or (source.is_remote and not data) or not archive.is_current(name, manifest):
        return True
    if any(receipt.is_waiting for receipt in manifest.kept_receipts(name)[-1:]):
        return True
    if source.git:
        return may_have_new_commits(archive, name, data)
    with suppress(InputError):
        files = fetch_local_files(source, archive.folder, data, manifest.stamps.get(name, {}))
        return any(file.path for file in files)
    return True


def accept_copy(archive: Archive, name: str, data: Path | None, frame: pd.DataFrame | None, wanted: str) -> str:
    """Mark a copy as right, and return its file's name. One that was refused for the events it removes is taken in."""
    source = archive.sources[name]
    with naming_source(name), archive.store.edit() as manifest:
        if isinstance(source, Events):
            collect_copies(archive, name, data, frame)
        copy = []
        with suppress(InputError):  # a file's name means its new copy, if it has one
            copy = choose_copy(source, _unread_receipts(manifest, name), wanted)
        copy = copy or choose_copy(source, manifest.active_receipts(name), wanted)
        for receipt in copy:
            receipt.accepted = True
        if _unread_receipts(manifest, name):
            _read_copies(archive, name)
    return copy[0].file


def try_ingest(
    archive: Archive, name: str, data: Path | None, source: Source, fetches: bool = True, replaces: bool = False
) -> InputError | None:
    """Ingest a source silently under other settings, keep nothing, and return the error if there is one.

    Unless it `fetches`, only the copies that are already kept are read.
    """
    archive = replace(archive, sources=archive.sources | {name: source})
    try:
        with archive.store.trial(), redirect_stderr(io.StringIO()):
            if fetches:
                collect_copies(archive, name, data, None)
            _read_copies(archive, name, replaces)
    except InputError as error:
        return error
    return None


def _unread_receipts(manifest: Manifest, name: str) -> list[Receipt]:
    """Return the receipts of the copies that the source's facts do not rest on yet."""
    read = set(manifest.builds[name].receipts if name in manifest.builds else ())
    return [receipt for receipt in manifest.active_receipts(name) if receipt.number not in read]


def _read_or_skip_waiting(archive: Archive, name: str, waiting: set[int], replaces: bool) -> InputError | None:
    """Read the copies, or return the first error. A copy that was `waiting` does not hold up a sound later one."""
    manifest = archive.store.manifest()
    older = waiting - {receipt.number for receipt in manifest.kept_receipts(name)[-1:]}
    first = error = _try_reading(archive, name, replaces)
    while error and older:
        skipped = {error.receipt} if error.receipt in older else set(older)
        older -= skipped
        for receipt in manifest.kept_receipts(name):
            receipt.is_waiting |= receipt.number in skipped
        error = _try_reading(archive, name, replaces)
    if first and not error:
        tell(f"Source {name!r}: an earlier copy is kept but still unread. {first.cause}")
    return first if error else None


def _try_reading(archive: Archive, name: str, replaces: bool) -> InputError | None:
    """Read the copies, or else undo the attempt and return its error."""
    try:
        with archive.store.undone_on_error():
            _read_copies(archive, name, replaces)
    except InputError as error:
        return error
    return None


def _read_copies(archive: Archive, name: str, replaces: bool = False) -> None:
    """Bring the source's facts into line with its copies, and ask the questions that rest on the whole study."""
    manifest = archive.store.manifest()
    source = archive.sources[name]
    before = manifest.builds.get(name)
    if archive.rebuild(name) is not before:
        replace_corrected_copies(archive, name, before.receipts if before else [], replaces)
        if source.ids is None:
            undecided = [other for other in archive.sources if archive.sources[other].ids is None]
            builds = {other: build for other, build in manifest.builds.items() if other in undecided}
            ask_about_other_sources(archive.store, name, builds)
    if source.no_entity is None and archive.left_out is not None:
        ask_about_totals(manifest.builds[name].totals, archive.left_out)
