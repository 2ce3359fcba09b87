"""Which versions in a repository are new to the archive, and from when each counts as public."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from knowable_vintages.calendar import clock
from knowable_vintages.connectors.repository import CommitHistory, Version
from knowable_vintages.store.manifest import Fetch, Receipt


@dataclass(frozen=True)
class Look:
    """What a clone or bundle held when it was last read. Times are in seconds since 1970."""

    time: int
    tip: str
    latest_commit_time: int


def new_versions(
    history: CommitHistory, kept: list[Receipt], fetch: Fetch | None, look: Look | None, timezone: str
) -> list[Version]:
    """Return the versions to take, dated. `kept` are the source's receipts, forgotten or not.

    `fetch` is its last from a server, and `look` its last at a clone.
    """
    versions_of: dict[str, list[Version]] = {}
    for version in history.versions:
        versions_of.setdefault(version.file, []).append(version)
    kept_of: dict[str, list[Receipt]] = {file: [] for file in versions_of}
    for receipt in sorted((r for r in kept if r.commit and r.file in versions_of), key=lambda r: _seconds(r.public)):
        kept_of[receipt.file].append(receipt)
    dating = _Dating(history.positions, fetch, timezone)
    new = [version for file, versions in versions_of.items() for version in dating.of_file(versions, kept_of[file])]
    if look:
        new = _after_last_look(new, history, look)
    return sorted(new, key=lambda version: (version.time, history.positions[version.commit]))


def _after_last_look(new: list[Version], history: CommitHistory, look: Look) -> list[Version]:
    """Date to the last look a commit that is older than one the clone held then, and so those that follow it.

    A clone that was only behind gains newer commits, and they keep their dates.
    """
    held = history.positions.get(look.tip, -1)
    backdated = [
        history.positions[version.commit]
        for version in new
        if history.positions[version.commit] > held and history.stated_times[version.commit] < look.latest_commit_time
    ]
    first = min(backdated, default=len(history.positions))
    return [
        replace(version, time=max(version.time, look.time)) if history.positions[version.commit] >= first else version
        for version in new
    ]


def _seconds(timestamp: str) -> int:
    return int(datetime.fromisoformat(timestamp).timestamp())


class _Dating:
    def __init__(self, positions: dict[str, int], fetch: Fetch | None, timezone: str) -> None:
        self.positions = positions
        self.fetch = fetch
        self.timezone = timezone

    def of_file(self, versions: list[Version], kept: list[Receipt]) -> Iterator[Version]:
        if not kept:
            yield from map(self._after_last_fetch, versions)
            return
        oldest, newest = (self.positions.get(receipt.commit or "") for receipt in (kept[0], kept[-1]))
        if oldest is not None:  # the kept copies may have come from a shallow clone
            yield from (version for version in versions if self.positions[version.commit] < oldest)
        if newest is None:
            yield from self._of_other_history(versions, kept)
            return
        for version in versions:
            if self.positions[version.commit] > newest:
                yield self._after_last_fetch(replace(version, time=max(version.time, _seconds(kept[-1].public))))

    def _of_other_history(self, versions: list[Version], kept: list[Receipt]) -> list[Version]:
        """A rewritten history, or an old clone, has no say about the days up to the newest copy kept."""
        last_day = clock.day_of(kept[-1].public, self.timezone)
        if later := [version for version in versions if self._day(version) > last_day]:
            return list(map(self._after_last_fetch, later))
        if any(receipt.blob == versions[-1].blob for receipt in kept):
            return []
        current = self._after_last_fetch(versions[-1])
        if self._day(current) > last_day:
            return [current]
        return [replace(current, time=max(_seconds(clock.timestamp(self.timezone)), _seconds(kept[-1].public)))]

    def _after_last_fetch(self, version: Version) -> Version:
        """A commit may be pushed long after it was made."""
        if self.fetch is None or self.positions[version.commit] <= self.positions.get(self.fetch.tip, -1):
            return version
        return replace(version, time=max(version.time, _seconds(self.fetch.at)))

    def _day(self, version: Version) -> int:
        return clock.day_of(clock.timestamp_of(version.time), self.timezone)
