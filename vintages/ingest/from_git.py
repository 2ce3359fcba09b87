"""Take a repository's new commits into the archive."""

import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from vintages.calendar import clock
from vintages.digest import digest
from vintages.errors import InputError
from vintages.ingest.archive import Archive
from vintages.ingest.commit_dates import new_versions
from vintages.ingest.receipts import add_commit_receipts, inherit_receipts
from vintages.places.git import Git, GitFailed
from vintages.places.git_address import GitAddress, git_address
from vintages.places.repository import fetch_contents, fetch_history
from vintages.store.manifest import Fetch, Receipt
from vintages.store.originals import note_written, write_original

# What has been fetched, so that the next fetch is small. Nothing else depends on it, and it may be deleted.
CACHE = ".repositories"


def take_commits(archive: Archive, name: str, data: Path | None, damaged: Collection[str]) -> list[str]:
    """Inside an edit, add the receipts and originals, and return the names of the new copies."""
    source, manifest = archive.sources[name], archive.store.manifest()
    address = git_address(source, archive.folder, data)
    try:
        marks = address.marks(source.paths)
        if marks and marks == manifest.repository_marks.get(name) and not damaged:
            return []
        new = _through_cache(archive, name, address, damaged)
    except GitFailed as failed:
        mend = (
            "Check `git`" if address.is_local else "Check `git`, try again later, or pass a clone's folder with --data"
        )
        raise InputError(f"cannot read the repository {address.shown}: {failed}. {mend}.", is_transient=True) from None
    manifest.repository_marks[name] = marks
    return new


def may_have_new_commits(archive: Archive, name: str, data: Path | None) -> bool:
    source = archive.sources[name]
    with suppress(InputError, GitFailed):
        marks = git_address(source, archive.folder, data).marks(source.paths)
        return not marks or marks != archive.store.manifest().repository_marks.get(name)
    return True


def _through_cache(archive: Archive, name: str, address: GitAddress, damaged: Collection[str]) -> list[str]:
    """A cache that fails may be damaged. It is replaced only once a fresh one has worked."""
    cache = archive.store.root / CACHE / digest(address.shown)
    if cache.exists():
        with suppress(GitFailed):
            return _take(archive, name, address.git(cache), damaged)
    fresh = archive.store.scratch() / "repository"
    new = _take(archive, name, address.git(fresh), damaged)
    shutil.rmtree(cache, ignore_errors=True)
    cache.parent.mkdir(exist_ok=True)
    fresh.replace(cache)
    return new


def _take(archive: Archive, name: str, git: Git, damaged: Collection[str]) -> list[str]:
    source, store, manifest = archive.sources[name], archive.store, archive.store.manifest()
    history = fetch_history(git, source.paths)
    inherit_receipts(manifest, name, {version.file for version in history.versions}, archive.sources)
    kept = [receipt for receipt in manifest.receipts if receipt.source == name]
    if not history.versions and not _was_rewritten(history.positions, kept):
        raise InputError(
            f"no commit holds a table at {', '.join(source.paths)}. Correct `path`, which starts at the top of the "
            "repository."
        )
    new = new_versions(history, kept, manifest.fetches.get(name), archive.timezone)
    lost = {receipt.blob for receipt in kept if receipt.sha256 in damaged}
    wanted = new + [version for version in history.versions if version.blob in lost]
    hashes = {v: write_original(store, data) for v, data in zip(wanted, fetch_contents(git, wanted), strict=True)}
    forgotten = {(receipt.file, receipt.sha256) for receipt in manifest.forgotten(name)}
    taken = {version: hashes[version] for version in new if (version.file, hashes[version]) not in forgotten}
    if taken:
        add_commit_receipts(manifest, name, taken, archive.timezone)
    note_written(store, hashes.values())
    if not git.is_local:
        _note_fetch(archive, name, history.tip)
    return [version.file for version in taken]


def _was_rewritten(commits: Collection[str], kept: list[Receipt]) -> bool:
    return any(receipt.commit and receipt.commit not in commits for receipt in kept[-1:])


def _note_fetch(archive: Archive, name: str, tip: str) -> None:
    """Only the day matters, so asking again on the same day leaves the store as it is."""
    fetches, now = archive.store.manifest().fetches, clock.timestamp(archive.timezone)
    if name not in fetches or (fetches[name].tip, fetches[name].at[:10]) != (tip, now[:10]):
        fetches[name] = Fetch(tip=tip, at=now)
