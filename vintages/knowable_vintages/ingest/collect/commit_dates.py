"""Decide which versions in a repository are new to the archive, and from when each counts as public."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Day
from knowable_vintages.connectors.git.history import CommitHistory, FileVersion
from knowable_vintages.store.manifest import Fetch, Receipt


@dataclass(frozen=True)
class CloneCheck:
    """What a clone or bundle held when it was last read. Times are in seconds since 1970."""

    time: int
    tip: str
    latest_commit_time: int


def new_versions(
    history: CommitHistory, kept: list[Receipt], fetch: Fetch | None, check: CloneCheck | None, timezone: str
) -> list[FileVersion]:
    """Return the versions to take, each with the time from which it counts.

    `kept` are the source's receipts, forgotten or not. `fetch` is its last fetch from a server, and `check` its last
    check of a clone.
    """
    versions_of: dict[str, list[FileVersion]] = {}
    for version in history.versions:
        versions_of.setdefault(version.file, []).append(version)
    kept_of: dict[str, list[Receipt]] = {file: [] for file in versions_of}
    for receipt in sorted(kept, key=lambda receipt: _seconds(receipt.public_since)):
        if receipt.commit and receipt.file in kept_of:
            kept_of[receipt.file].append(receipt)
    dater = _VersionDater(history.positions, fetch, timezone)
    new = [
        version
        for file, versions in versions_of.items()
        for version in dater.new_versions_of_file(versions, kept_of[file])
    ]
    if check:
        new = _after_last_check(new, history, check)
    return sorted(new, key=lambda version: (version.time, history.positions[version.commit]))


def _after_last_check(new: list[FileVersion], history: CommitHistory, check: CloneCheck) -> list[FileVersion]:
    """Date to the last check any commit that is older than one the clone held then, and all that follow it.

    A clone that was only behind gains newer commits, and they keep their dates.
    """
    last_tip = history.positions.get(check.tip, -1)
    backdated = [
        history.positions[version.commit]
        for version in new
        if history.positions[version.commit] > last_tip
        and history.stated_times[version.commit] < check.latest_commit_time
    ]
    first = min(backdated, default=len(history.positions))
    return [
        replace(version, time=max(version.time, check.time)) if history.positions[version.commit] >= first else version
        for version in new
    ]


def _seconds(timestamp: str) -> int:
    return int(datetime.fromisoformat(timestamp).timestamp())


class _VersionDater:
    """The rules that date a file's versions, given the order of the commits and the last fetch."""

    def __init__(self, positions: dict[str, int], fetch: Fetch | None, timezone: str) -> None:
        self.positions = positions
        self.fetch = fetch
        self.timezone = timezone

    def new_versions_of_file(self, versions: list[FileVersion], kept: list[Receipt]) -> Iterator[FileVersion]:
        """Yield the versions of one file that its receipts lack. Both are given oldest first."""
        if not kept:
            yield from map(self._after_last_fetch, versions)
            return
        oldest = self.positions.get(kept[0].commit or "")
        newest = self.positions.get(kept[-1].commit or "")
        if oldest is not None:  # the kept copies may have come from a shallow clone
            yield from (version for version in versions if self.positions[version.commit] < oldest)
        if newest is None:
            yield from self._from_other_history(versions, kept)
            return
        for version in versions:
            if self.positions[version.commit] > newest:
                yield self._after_last_fetch(replace(version, time=max(version.time, _seconds(kept[-1].public_since))))

    def _from_other_history(self, versions: list[FileVersion], kept: list[Receipt]) -> list[FileVersion]:
        """Return the versions to take from a history that lacks the newest kept commit.

        A rewritten history, or an old clone, has no say about the days up to that commit.
        """
        last_day = clock.day_of(kept[-1].public_since, self.timezone)
        later = [version for version in versions if self._day(version) > last_day]
        if later:
            return list(map(self._after_last_fetch, later))
        if any(receipt.blob == versions[-1].blob for receipt in kept):
            return []
        current = self._after_last_fetch(versions[-1])
        if self._day(current) > last_day:
            return [current]
        return [replace(current, time=max(_seconds(clock.timestamp(self.timezone)), _seconds(kept[-1].public_since)))]

    def _after_last_fetch(self, version: FileVersion) -> FileVersion:
        """Date a version no earlier than the last fetch that lacked it, since a commit may be pushed late."""
        if self.fetch is None or self.positions[version.commit] <= self.positions.get(self.fetch.tip, -1):
            return version
        return replace(version, time=max(version.time, _seconds(self.fetch.at)))

    def _day(self, version: FileVersion) -> Day:
        return clock.day_of(clock.timestamp_of(version.time), self.timezone)
