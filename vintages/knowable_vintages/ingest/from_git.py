"""Take a repository's new commits into the archive."""

import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.connectors.git import Git, GitFailed, GitTimedOut
from knowable_vintages.connectors.git_address import GitAddress, git_address
from knowable_vintages.connectors.repository import CommitHistory, fetch_contents, fetch_history, newest_contents
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.commit_dates import Look, new_versions
from knowable_vintages.ingest.receipts import add_commit_receipts, inherit_receipts
from knowable_vintages.readers.formats.hubverse import TASKS_FILE, Hubverse, quantile_tasks
from knowable_vintages.store.manifest import Fetch, Receipt
from knowable_vintages.store.originals import note_written, write_original

# What has been fetched, so that the next fetch is small. Nothing else depends on it, and it may be deleted.
CACHE = ".repositories"
# A clone's or bundle's state. Those noted in the store also have its `tip`, its `latest_commit_time`, and the day on
# which it was last `looked` at.
Marks = dict[str, str]


def take_commits(archive: Archive, name: str, data: Path | None, damaged: Collection[str]) -> list[str]:
    """Inside an edit, add the receipts and originals, and return the names of the new copies."""
    source = archive.sources[name]
    manifest = archive.store.manifest()
    address = git_address(source, archive.folder, data)
    try:
        marks = address.marks(source.paths)
        new = []
        if damaged or not _is_unchanged(marks, manifest.repository_marks.get(name, {})):
            new = _through_cache(archive, name, address, marks, damaged)
    except GitFailed as failed:
        mend = "Check `git`"
        if not address.is_local:
            mend += f"{', try again later' if failed.is_transient else ''}, or pass a clone's folder with --data"
        problem = f"cannot read the repository {address.shown}: {failed}. {mend}."
        raise InputError(problem, is_transient=failed.is_transient) from None
    if address.is_local:
        manifest.repository_marks[name]["looked"] = day_text(clock.today(archive.timezone))
    return new


def may_have_new_commits(archive: Archive, name: str, data: Path | None) -> bool:
    source = archive.sources[name]
    with suppress(InputError, GitFailed):
        marks = git_address(source, archive.folder, data).marks(source.paths)
        return not _is_unchanged(marks, archive.store.manifest().repository_marks.get(name, {}))
    return True


def _is_unchanged(marks: Marks, noted: Marks) -> bool:
    return bool(marks) and marks.items() <= noted.items()


def _through_cache(
    archive: Archive, name: str, address: GitAddress, marks: Marks, damaged: Collection[str]
) -> list[str]:
    """A cache that fails may be damaged. It is replaced only once a fresh one has worked."""
    cache = archive.store.root / CACHE / digest(address.shown)
    if cache.exists():
        try:
            return _take(archive, name, address.git(cache), marks, damaged)
        except GitFailed as failed:
            if isinstance(failed, GitTimedOut):  # a fresh one would only wait as long again
                raise
    fresh = archive.store.scratch() / "repository"
    new = _take(archive, name, address.git(fresh), marks, damaged)
    shutil.rmtree(cache, ignore_errors=True)
    cache.parent.mkdir(exist_ok=True)
    fresh.replace(cache)
    return new


def _take(archive: Archive, name: str, git: Git, marks: Marks, damaged: Collection[str]) -> list[str]:
    source = archive.sources[name]
    store = archive.store
    manifest = archive.store.manifest()
    history = fetch_history(git, source.paths)
    if isinstance(source, Hubverse):
        manifest.documents.setdefault("hub_tasks", {})[name] = json.dumps(
            quantile_tasks(newest_contents(git, history, TASKS_FILE))
        )
    inherit_receipts(manifest, name, {version.file for version in history.versions}, archive.sources)
    kept = [receipt for receipt in manifest.receipts if receipt.source == name]
    if not history.versions and not _was_rewritten(history.positions, kept):
        raise InputError(
            f"no commit holds a table at {', '.join(source.paths)}. Correct `path`, which starts at the top of the "
            "repository."
        )
    look = _last_look(manifest.repository_marks.get(name, {}), marks, history, kept, archive.timezone)
    new = new_versions(history, kept, manifest.fetches.get(name), look, archive.timezone)
    lost = {receipt.blob for receipt in kept if receipt.sha256 in damaged}
    wanted = new + [version for version in history.versions if version.blob in lost]
    hashes = {v: write_original(store, data) for v, data in zip(wanted, fetch_contents(git, wanted), strict=True)}
    forgotten = {(receipt.file, receipt.sha256) for receipt in manifest.forgotten(name)}
    taken = {version: hashes[version] for version in new if (version.file, hashes[version]) not in forgotten}
    if taken:
        add_commit_receipts(manifest, name, taken, archive.timezone)
    note_written(store, hashes.values())
    if git.is_local:
        held = {"tip": history.tip, "latest_commit_time": str(history.latest_time(history.tip))}
        manifest.repository_marks[name] = marks | held
    else:
        manifest.repository_marks[name] = {}
        _note_fetch(archive, name, history.tip)
    return [version.file for version in taken]


def _last_look(noted: Marks, marks: Marks, history: CommitHistory, kept: list[Receipt], timezone: str) -> Look | None:
    """Return the last look at a clone that has a say about this history. Failing a note, the receipts tell of one."""
    if not kept:
        return None
    tip = noted.get("tip") or kept[-1].commit or ""
    if tip in history.positions:
        latest_commit_time = history.latest_time(tip)
    elif "latest_commit_time" in noted and noted["place"] == marks.get("place"):  # the same clone, rewritten
        latest_commit_time = int(noted["latest_commit_time"])
    else:
        return None
    looks = [kept[-1].seen, *([clock.midnight(noted["looked"], timezone)] if "looked" in noted else [])]
    # A clock that was wrong may have put the look ahead.
    when = min(max(map(datetime.fromisoformat, looks)), clock.now(timezone))
    return Look(int(when.timestamp()), tip, latest_commit_time)


def _was_rewritten(commits: Collection[str], kept: list[Receipt]) -> bool:
    return any(receipt.commit and receipt.commit not in commits for receipt in kept[-1:])


def _note_fetch(archive: Archive, name: str, tip: str) -> None:
    """Only the day matters, so asking again on the same day leaves the store as it is."""
    fetches = archive.store.manifest().fetches
    now = clock.timestamp(archive.timezone)
    if name not in fetches or (fetches[name].tip, fetches[name].at[:10]) != (tip, now[:10]):
        fetches[name] = Fetch(tip=tip, at=now)
