"""Add receipts to the manifest, and decide when each copy counts as seen."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.connectors.git.history import FileVersion
from knowable_vintages.errors import InputError
from knowable_vintages.progress import tell
from knowable_vintages.store.manifest import Manifest, Receipt

CLOCK_SLACK = timedelta(days=1)


def add_receipts(
    manifest: Manifest, name: str, new: Mapping[str, str], present: Collection[str], timezone: str
) -> None:
    """Add a receipt for each new copy, and mark the files that have gone.

    `new` has the hash of each new copy, and `present` names all the files that the source has now.
    """
    seen = _time_seen(manifest, timezone)
    ingest = len(manifest.receipts) + 1
    for receipt in manifest.active_receipts(name):
        if receipt.file not in present and receipt.gone_by is None:
            receipt.gone_by = ingest
    manifest.receipts += [
        Receipt(number=number, source=name, file=file, sha256=sha256, seen=seen, ingest=ingest)
        for number, (file, sha256) in enumerate(new.items(), ingest)
    ]


def add_commit_receipts(manifest: Manifest, name: str, new: Mapping[FileVersion, str], timezone: str) -> None:
    """Add a receipt for each version, given with its hash. The files of one commit count as one ingest."""
    seen = _time_seen(manifest, timezone)
    ingests: dict[str, int] = {}
    for number, (version, sha256) in enumerate(new.items(), len(manifest.receipts) + 1):
        receipt = Receipt(
            number=number,
            source=name,
            file=version.file,
            sha256=sha256,
            seen=seen,
            ingest=ingests.setdefault(version.commit, number),
            commit=version.commit,
            blob=version.blob,
            committed=clock.timestamp_of(version.time),
        )
        manifest.receipts.append(receipt)


def _time_seen(manifest: Manifest, timezone: str) -> str:
    """Return the time at which new copies count as seen: now, but never before an earlier check of a source."""
    now = clock.timestamp(timezone)
    checks = [receipt.seen for receipt in manifest.kept_receipts()]
    checks += [
        clock.midnight(day, timezone) for receipt in manifest.active_receipts() for day in receipt.seen_again[-1:]
    ]
    newest = max(checks, key=datetime.fromisoformat, default=now)
    if datetime.fromisoformat(newest) - datetime.fromisoformat(now) > CLOCK_SLACK:
        raise InputError(
            f"this machine's clock says {now}, but the store saw a copy at {newest}, so no new one is taken. If the "
            "clock is wrong now, set it. If it was wrong then, run `knowable ingest STUDY --clock-is-right`."
        )
    return max(now, newest, key=datetime.fromisoformat)


def record_nothing_newer(manifest: Manifest, name: str, timezone: str) -> None:
    """Record that a source was checked today, and had no new copy."""
    today = day_text(clock.today(timezone))
    for receipt in manifest.active_receipts(name)[-1:]:
        if today > max([receipt.seen[:10], *receipt.seen_again]):
            receipt.seen_again.append(today)


def redate_receipts(manifest: Manifest, timezone: str) -> None:
    """Move back to now every time that a wrong clock put in the future."""
    now = clock.timestamp(timezone)
    for fetch in manifest.fetches.values():
        fetch.at = min(fetch.at, now, key=datetime.fromisoformat)
    for receipt in manifest.receipts:
        receipt.seen_again = [day for day in receipt.seen_again if day <= now[:10]]
        if datetime.fromisoformat(receipt.seen) > datetime.fromisoformat(now):
            tell(f"{receipt.file} now counts as seen at {now}, not {receipt.seen}.")
            receipt.seen = now
            if receipt.committed:
                receipt.committed = min(receipt.committed, now, key=datetime.fromisoformat)
            if build := manifest.builds.get(receipt.source):
                build.outdated_by = "a mended clock"


def inherit_receipts(manifest: Manifest, name: str, files: Collection[str], in_study: Collection[str]) -> None:
    """Give a renamed source the receipts of its former name.

    A source counts as renamed if it has the files of one that has left the study. `files` are names or hashes. A name
    that is used again takes over what was kept under other names meanwhile.
    """
    own_ingests = {receipt.ingest for receipt in manifest.receipts if receipt.source == name}
    others = [receipt for receipt in manifest.receipts if receipt.source not in in_study]
    if own_ingests:
        former_names = [receipt.source for receipt in others if receipt.ingest in own_ingests]
    else:
        former_names = [receipt.source for receipt in others if receipt.file in files or receipt.sha256 in files]
    if not former_names:
        return
    former = former_names[-1]
    last_own = max(own_ingests, default=0)
    inherited = [receipt for receipt in others if receipt.source == former and receipt.ingest > last_own]
    if not inherited:
        return
    for receipt in inherited:
        renamed = {"source": name, "number": len(manifest.receipts) + 1}
        manifest.receipts.append(receipt.model_copy(update=renamed, deep=True))
    if former in manifest.fetches:
        manifest.fetches[name] = manifest.fetches[former].model_copy()
    tell(f"Source {name!r} takes over the copies kept for {former!r}.")
