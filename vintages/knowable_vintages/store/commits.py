"""Commit changes to a store's folder atomically. This is the only code that removes a stored file.

New files wait in a draft folder. A commit first writes a journal of what it adds and what that supersedes, so
that after a kill the next writer knows which files are the store's own, and touches no others.
"""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from knowable_vintages.errors import InputError
from knowable_vintages.store.manifest import FORMAT_VERSION, Manifest
from knowable_vintages.store.migration import migrate, set_aside_leftovers

MANIFESTS = ("manifest.json", "manifest.spare.json")
LOCK = "lock"
DRAFT = ".knowable-draft"
_JOURNAL = f"{DRAFT}/journal.json"
_PATTERNS = {"originals": "*.zst"} | dict.fromkeys(("facts", "vintages", "repeats", "tables", "spare"), "*.parquet")


class DamagedFile(InputError):
    """A stored file that is missing, or does not match its hash."""

    def __init__(self, path: Path, remedy: str = "`knowable run` rebuilds it.") -> None:
        super().__init__(f"{path} is damaged or missing. {remedy}")


class _Journal(BaseModel):
    """The files that one commit adds and supersedes."""

    commit: int
    added: set[str]
    superseded: set[str]


def write_atomically(path: Path, data: bytes, partial: Path | None = None) -> None:
    """Write a file atomically: readers see the old contents or the new, whenever the writer dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial or path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        _move_durably(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _move_durably(source: Path, target: Path) -> None:
    with source.open("rb+") as stream:
        os.fsync(stream.fileno())
    target.parent.mkdir(exist_ok=True)
    source.replace(target)


def read_manifest(root: Path, parse: Callable[[Path, bytes], Manifest | None] | None = None) -> Manifest:
    """Read the newer of the manifest's two copies. A folder that is empty or absent is a new store."""
    copies = [root / name for name in MANIFESTS if (root / name).exists()]
    if not copies:
        _refuse_other_contents(root, list(root.iterdir()) if root.is_dir() else [])
        return Manifest()
    distinct_texts = dict.fromkeys(path.read_bytes() for path in copies)
    parsed = [(parse or parse_manifest)(root, text) for text in distinct_texts]
    readable = [manifest for manifest in parsed if manifest]
    if not readable:
        raise DamagedFile(copies[0], "So is its spare copy. Restore one of them from a backup.")
    return max(readable, key=lambda manifest: manifest.commit)


def parse_manifest(root: Path, text: bytes) -> Manifest | None:
    """Parse a manifest of any known format version, or return None if it is damaged."""
    with suppress(ValueError):  # the quick way, which serves for the current format version
        manifest = Manifest.model_validate_json(text)
        if "format_version" in manifest.model_fields_set and manifest.format_version == FORMAT_VERSION:
            return manifest
    with suppress(ValueError, KeyError, TypeError):
        stored = json.loads(text)
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{root} has format version {stored['format_version']}, and this Knowable reads up to version "
                f"{FORMAT_VERSION}. Upgrade Knowable."
            )
        return Manifest.model_validate(migrate(stored))
    return None


def _refuse_other_contents(root: Path, entries: list[Path]) -> None:
    """Check that a folder with no manifest is empty, and so may become a store."""
    others = sorted(path.name for path in entries if path.name != LOCK and not path.name.startswith("."))
    if {"originals", "facts"} & set(others) and root / LOCK in entries:
        raise DamagedFile(
            root / MANIFESTS[0],
            "So is its spare copy, and nothing was changed. Restore one of them from a backup. With no backup, move "
            f"{root} aside and run again: the old folder keeps the originals and the record.",
        )
    if others:
        raise InputError(
            f"{root} is not a Knowable store, and is not empty: it holds {others[0]}. Use another --home, or "
            "change the study's `name`."
        )


def unlisted_files(root: Path, manifest: Manifest) -> list[str]:
    """Return the files in the store that neither the manifest nor an unfinished commit accounts for."""
    found = {f"{folder}/{path.name}" for folder, pattern in _PATTERNS.items() for path in (root / folder).glob(pattern)}
    known = manifest.files() | _left_by_last_commit(root, manifest)
    return sorted(name for name in found - known if "/." not in name)


def describe_unlisted(root: Path, unlisted: list[str]) -> str:
    """Return the message about files that the manifest does not list."""
    more = f" and {len(unlisted) - 1} more" if len(unlisted) > 1 else ""
    return (
        f"{root} holds files that its manifest does not list: {unlisted[0]}{more}. Nothing was changed. If an older "
        "manifest was restored, put back the newest one, or restore the whole folder from one backup. If they are "
        "your own files, move them out."
    )


def begin(root: Path) -> Manifest:
    """Start a write, and return the manifest to change.

    It clears up after a writer that died, and checks that the manifest accounts for every file.
    """
    manifest = read_manifest(root)
    unlisted = unlisted_files(root, manifest)
    if unlisted and not set_aside_leftovers(root, manifest, unlisted):
        raise InputError(describe_unlisted(root, unlisted))
    finish(root)
    return manifest


def commit(root: Path, files_before: set[str], manifest: Manifest) -> None:
    """Move the staged files into the store, and write the manifest that lists them."""
    files = manifest.files()
    staged = [name for name in files if (root / DRAFT / name).exists()]
    if not staged and _is_written(root, manifest):
        return
    if not any((root / name).exists() for name in MANIFESTS):
        _write_manifest(root, Manifest())  # files with no manifest beside them would be refused
    manifest.commit += 1
    journal = _Journal(commit=manifest.commit, added=files - files_before, superseded=files_before - files)
    write_atomically(root / _JOURNAL, journal.model_dump_json().encode())
    for name in staged:
        _move_durably(root / DRAFT / name, root / name)
    _write_manifest(root, manifest)


def finish(root: Path) -> None:
    """End a write. Remove what the last commit superseded or, if it never landed, what it added."""
    if (root / _JOURNAL).exists():
        manifest = read_manifest(root)
        if not _is_written(root, manifest):
            _write_manifest(root, manifest)  # so that neither copy lists a file that is about to go
        for name in _left_by_last_commit(root, manifest):
            (root / name).unlink(missing_ok=True)
    shutil.rmtree(root / DRAFT, ignore_errors=True)


def _left_by_last_commit(root: Path, manifest: Manifest) -> set[str]:
    """Return the files that the journal shows to be no longer needed."""
    if not (root / _JOURNAL).exists():
        return set()
    journal = _Journal.model_validate_json((root / _JOURNAL).read_bytes())
    if manifest.commit == journal.commit:
        return journal.superseded
    if manifest.commit == journal.commit - 1 and all((root / name).exists() for name in journal.superseded):
        return journal.added  # the commit never landed
    return set()


def _is_written(root: Path, manifest: Manifest) -> bool:
    """Tell whether both copies on disk already hold exactly this manifest."""
    text = manifest.model_dump_json(indent=1).encode()
    return all((root / name).exists() and (root / name).read_bytes() == text for name in MANIFESTS)


def _write_manifest(root: Path, manifest: Manifest) -> None:
    (root / DRAFT).mkdir(exist_ok=True)
    text = manifest.model_dump_json(indent=1).encode()
    for name in MANIFESTS:
        write_atomically(root / name, text, root / DRAFT / name)
