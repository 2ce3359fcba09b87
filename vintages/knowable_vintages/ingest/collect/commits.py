"""Keep a copy and a receipt of each new version of a source's files in a git repository."""

import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.connectors.git.address import GitAddress, git_address
from knowable_vintages.connectors.git.command import Git, GitFailed, GitTimedOut
from knowable_vintages.connectors.git.history import CommitHistory, fetch_contents, fetch_history, newest_contents
from knowable_vintages.connectors.git.missed_versions import describe_missed_versions
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.collect.commit_dates import CloneCheck, new_versions
from knowable_vintages.ingest.collect.receipts import add_commit_receipts, inherit_receipts
from knowable_vintages.progress import tell
from knowable_vintages.readers.formats.hubverse import TASKS_FILE, Hubverse, quantile_tasks
from knowable_vintages.store.manifest import CloneState, Fetch, Manifest, Receipt
from knowable_vintages.store.originals import record_as_sound, write_original

# What has been fetched, so that the next fetch is small. Nothing else depends on it, and it may be deleted.
CACHE = ".repositories"


def take_commits(archive: Archive, name: str, data: Path | None, damaged: Collection[str]) -> list[str]:
    """Add the receipts and originals of new commits, and return the files' names. Call it inside an edit."""
    source = archive.sources[name]
    manifest = archive.store.manifest()
    address = git_address(source, archive.folder, data)
    try:
        state = address.clone_state(source.paths)
        new = []
        if damaged or not _is_unchanged(state, manifest.repository_marks.get(name)):
            new = _take_through_cache(archive, name, address, state, damaged)
    except GitFailed as failed:
        if address.is_partial_clone:
            raise InputError(
                f"cannot read the repository {address.shown}: it is a partial clone, made with --filter, and lacks the "
                "contents of old versions. Clone it again without --filter, or set `git` to the server's address."
            ) from None
        remedy = "Check `git`"
        if not address.is_local:
            if failed.is_transient:
                remedy += ", try again later"
            remedy += ", or pass a clone's folder with --data"
        problem = f"cannot read the repository {address.shown}: {failed}. {remedy}."
        raise InputError(problem, is_transient=failed.is_transient) from None
    if address.is_local:
        manifest.repository_marks[name].looked = day_text(clock.today(archive.timezone))
    return new


def may_have_new_commits(archive: Archive, name: str, data: Path | None) -> bool:
    """Tell whether a repository may have changed since it was last read, without asking a server."""
    source = archive.sources[name]
    with suppress(InputError):
        state = git_address(source, archive.folder, data).clone_state(source.paths)
        return not _is_unchanged(state, archive.store.manifest().repository_marks.get(name))
    return True


def _is_unchanged(state: CloneState | None, stored: CloneState | None) -> bool:
    """Tell whether a clone or bundle is as it was when last read. A server has no state, and may always differ."""
    if state is None or stored is None or state.place != stored.place:
        return False
    return state.stat == stored.stat if state.stat else state.tip == stored.tip


def _take_through_cache(
    archive: Archive, name: str, address: GitAddress, state: CloneState | None, damaged: Collection[str]
) -> list[str]:
    """Take the new commits by way of the cached repository.

    A cache that fails may be damaged. It is replaced only once a fresh one has worked.
    """
    cache = archive.store.root / CACHE / digest(address.shown)
    if cache.exists():
        try:
            return _take(archive, name, address.git(cache), state, damaged)
        except GitFailed as failed:
            if isinstance(failed, GitTimedOut):  # a fresh one would only wait as long again
                raise
    fresh = archive.store.scratch() / "repository"
    new = _take(archive, name, address.git(fresh), state, damaged)
    shutil.rmtree(cache, ignore_errors=True)
    cache.parent.mkdir(exist_ok=True)
    fresh.replace(cache)
    return new


def _take(archive: Archive, name: str, git: Git, state: CloneState | None, damaged: Collection[str]) -> list[str]:
    """Fetch into this repository, and take the new versions and those whose originals are damaged."""
    source = archive.sources[name]
    store = archive.store
    manifest = store.manifest()
    history = fetch_history(git, source.paths)
    if isinstance(source, Hubverse):
        _record_hub_tasks(manifest, name, newest_contents(git, history, TASKS_FILE))
    inherit_receipts(manifest, name, {version.file for version in history.versions}, archive.sources)
    kept = [receipt for receipt in manifest.receipts if receipt.source == name]
    was_rewritten = kept and kept[-1].commit and kept[-1].commit not in history.positions
    if not history.versions and not was_rewritten:
        raise InputError(
            f"no commit holds a table at {', '.join(source.paths)}. Correct `path`, which starts at the top of the "
            "repository."
        )
    check = _last_check(manifest.repository_marks.get(name, CloneState()), state, history, kept, archive.timezone)
    new = new_versions(history, kept, manifest.fetches.get(name), check, archive.timezone)
    lost = {receipt.blob for receipt in kept if receipt.sha256 in damaged}
    wanted = new + [version for version in history.versions if version.blob in lost]
    contents = fetch_contents(git, wanted)
    hashes = {version: write_original(store, data) for version, data in zip(wanted, contents, strict=True)}
    forgotten = {(receipt.file, receipt.sha256) for receipt in manifest.forgotten_receipts(name)}
    taken = {version: hashes[version] for version in new if (version.file, hashes[version]) not in forgotten}
    if taken:
        add_commit_receipts(manifest, name, taken, archive.timezone)
    record_as_sound(store, hashes.values())
    last_fetch = manifest.fetches.get(name)
    read_to = manifest.repository_marks.get(name, CloneState()).tip or (last_fetch.tip if last_fetch else None)
    for note in describe_missed_versions(git, history, source.paths, read_to):
        tell(f"Source {name!r}: {note}")
    if state:
        newest = {"tip": history.tip, "latest_commit_time": str(history.latest_time(history.tip))}
        manifest.repository_marks[name] = state.model_copy(update=newest)
    else:
        manifest.repository_marks[name] = CloneState()
        _record_fetch(archive, name, history.tip)
    return [version.file for version in taken]


def _record_hub_tasks(manifest: Manifest, name: str, tasks_file: bytes) -> None:
    """Keep a forecast hub's list of tasks, which its submission files must follow."""
    by_source = manifest.documents.setdefault("hub_tasks", {})
    assert isinstance(by_source, dict)
    by_source[name] = json.dumps(quantile_tasks(tasks_file))


def _last_check(
    stored: CloneState, state: CloneState | None, history: CommitHistory, kept: list[Receipt], timezone: str
) -> CloneCheck | None:
    """Return the last check of a clone that has a say about this history. If none is stored, the receipts show one."""
    if not kept:
        return None
    tip = stored.tip or kept[-1].commit or ""
    if tip in history.positions:
        latest_commit_time = history.latest_time(tip)
    elif stored.latest_commit_time and state and stored.place == state.place:  # the same clone, rewritten
        latest_commit_time = int(stored.latest_commit_time)
    else:
        return None
    checks = [kept[-1].seen]
    if stored.looked:
        checks.append(clock.midnight(stored.looked, timezone))
    # A clock that was wrong may have put the check in the future.
    when = min(max(map(datetime.fromisoformat, checks)), clock.now(timezone))
    return CloneCheck(int(when.timestamp()), tip, latest_commit_time)


def _record_fetch(archive: Archive, name: str, tip: str) -> None:
    """Record a fetch from a server. Only the day matters, so a second one that day changes nothing."""
    fetches = archive.store.manifest().fetches
    now = clock.timestamp(archive.timezone)
    if name not in fetches or (fetches[name].tip, fetches[name].at[:10]) != (tip, now[:10]):
        fetches[name] = Fetch(tip=tip, at=now)
