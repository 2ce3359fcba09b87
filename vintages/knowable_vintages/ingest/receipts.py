"""The ledger: which copies an ingest adds to it, and when they count as seen."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.connectors.repository import Version
from knowable_vintages.errors import InputError
from knowable_vintages.progress import tell
from knowable_vintages.readers.source import Source
from knowable_vintages.store.manifest import Manifest, Receipt

CLOCK_SLACK = timedelta(days=1)


def same_copy(source: Source, receipt: Receipt, file: str, sha256: str) -> bool:
    return receipt.sha256 == sha256 and source.date_in_name(receipt.file) == source.date_in_name(file)


def add_receipts(
    manifest: Manifest, name: str, new: Mapping[str, str], present: Collection[str], timezone: str
) -> None:
    """`new` has the hash of each new copy, and `present` names all the files that the source has now."""
    seen = _time_seen(manifest, timezone)
    ingest = len(manifest.receipts) + 1
    for receipt in manifest.held(name):
        if receipt.file not in present and receipt.gone_by is None:
            receipt.gone_by = ingest
    manifest.receipts += [
        Receipt(number=number, source=name, file=file, sha256=sha256, seen=seen, ingest=ingest)
        for number, (file, sha256) in enumerate(new.items(), ingest)
    ]


def add_commit_receipts(manifest: Manifest, name: str, new: Mapping[Version, str], timezone: str) -> None:
    """`new` has the hash of each version. The files of one commit count as having come together."""
    seen = _time_seen(manifest, timezone)
    ingests = dict[str, int]()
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
    """No copy is dated before an earlier look at a source."""
    now = clock.timestamp(timezone)
    looks = [receipt.seen for receipt in manifest.kept()]
    looks += [clock.midnight(day, timezone) for receipt in manifest.held() for day in receipt.seen_again[-1:]]
    newest = max(looks, key=datetime.fromisoformat, default=now)
    if datetime.fromisoformat(newest) - datetime.fromisoformat(now) > CLOCK_SLACK:
        raise InputError(
            f"this machine's clock says {now}, but the store saw a copy at {newest}, so no new one is taken. If the "
            "clock is wrong now, set it. If it was wrong then, run `knowable ingest STUDY --clock-is-right`."
        )
    return max(now, newest, key=datetime.fromisoformat)


def note_nothing_newer(manifest: Manifest, name: str, timezone: str) -> None:
    today = day_text(clock.today(timezone))
    for receipt in manifest.held(name)[-1:]:
        if today > max([receipt.seen[:10], *receipt.seen_again]):
            receipt.seen_again.append(today)


def redate_receipts(manifest: Manifest, timezone: str) -> None:
    """Whatever a wrong clock put in the future has been seen by now."""
    now = clock.timestamp(timezone)
    for fetch in manifest.fetches.values():
        fetch.at = min(fetch.at, now, key=datetime.fromisoformat)
    for receipt in manifest.receipts:
        receipt.seen_again = [day for day in receipt.seen_again if day <= now[:10]]
        if datetime.fromisoformat(receipt.seen) > datetime.fromisoformat(now):
            tell(f"{receipt.file} now counts as seen at {now}, not {receipt.seen}.")
            receipt.seen = now
            receipt.committed = receipt.committed and min(receipt.committed, now, key=datetime.fromisoformat)
            if build := manifest.builds.get(receipt.source):
                build.outdated_by = "a mended clock"


def inherit_receipts(manifest: Manifest, name: str, files: Collection[str], in_study: Collection[str]) -> None:
    """A source with the files of one that has left the study is that one renamed, and keeps its past.

    `files` are names or hashes. A name that is used again takes over what was kept under other names meanwhile.
    """
    own = {receipt.ingest for receipt in manifest.receipts if receipt.source == name}
    others = [receipt for receipt in manifest.receipts if receipt.source not in in_study]
    if own:
        left = [receipt.source for receipt in others if receipt.ingest in own]
    else:
        left = [receipt.source for receipt in others if receipt.file in files or receipt.sha256 in files]
    last_own = max(own, default=0)
    inherited = [receipt for receipt in others if receipt.source in left[-1:] and receipt.ingest > last_own]
    if not inherited:
        return
    for receipt in inherited:
        renamed = {"source": name, "number": len(manifest.receipts) + 1}
        manifest.receipts.append(receipt.model_copy(update=renamed, deep=True))
    if left[-1] in manifest.fetches:
        manifest.fetches[name] = manifest.fetches[left[-1]].model_copy()
    tell(f"Source {name!r} takes over the copies kept for {left[-1]!r}.")
