"""Remove a wrong copy from the archive, or undo that."""

import re
from pathlib import Path

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import to_day
from knowable_vintages.errors import InputError, naming_source, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.collect.copies import take_copies
from knowable_vintages.readers.conflicts import name_fact
from knowable_vintages.readers.first_seen.rules import FirstSeenSource
from knowable_vintages.readers.formats.attributes import Attributes
from knowable_vintages.readers.source import Source
from knowable_vintages.store.engine import cursor
from knowable_vintages.store.folder import Store
from knowable_vintages.store.manifest import Build, Receipt
from knowable_vintages.store.originals import check_originals

SHORTEST_HASH = 6
_BACKDATED = """
SELECT series, entity, period, min(before.released) AS was, after.released AS now
FROM after JOIN before USING (series, entity, period, value) GROUP BY ALL HAVING now < was ORDER BY ALL LIMIT 1"""


def choose_copy(source: Source, receipts: list[Receipt], wanted: str) -> list[Receipt]:
    """Return the receipts of the one copy that a file's name, the start of a hash or commit, or `FILE@HASH` names.

    Hashes with commas between them name several.
    """
    if re.fullmatch(r"[0-9a-f]+(,[0-9a-f]+)+", wanted):
        return [receipt for one in wanted.split(",") for receipt in choose_copy(source, receipts, one)]
    matches = _with_name(receipts, wanted)
    if not matches and len(wanted) >= SHORTEST_HASH:
        matches = _with_hash(receipts, wanted)
    file, _, start = wanted.rpartition("@")
    if not matches and start:
        matches = _with_hash(_with_name(receipts, file), start)
    if not matches:
        raise InputError(f"No receipt has the file or hash {wanted!r}. {suggest(wanted, (r.file for r in receipts))}")
    if len({(receipt.sha256, source.date_in_name(receipt.file)) for receipt in matches}) > 1:
        copies = ", ".join(f"{receipt.file}@{receipt.sha256[:12]} (seen {receipt.public_since})" for receipt in matches)
        raise InputError(f"The archive holds several copies that fit {wanted}. Name one: {copies}.")
    return matches


def _with_hash(receipts: list[Receipt], start: str) -> list[Receipt]:
    return [r for r in receipts if r.sha256.startswith(start) or (r.commit or "").startswith(start)]


def _with_name(receipts: list[Receipt], file: str) -> list[Receipt]:
    """Return the receipts of this file or, failing those, of files of this name in any folder."""
    exact = [receipt for receipt in receipts if receipt.file == file]
    return exact or [receipt for receipt in receipts if receipt.file.endswith(f"/{file}")]


def forget(archive: Archive, copy: list[Receipt], may_backdate: bool = False) -> None:
    """Rebuild the facts without the copy. Its original goes too, unless another receipt shares it."""
    name = copy[0].source
    numbers = {receipt.number for receipt in copy}
    with archive.store.edit() as manifest:
        for receipt in manifest.receipts:
            if receipt.number in numbers:
                receipt.forgotten_at = clock.timestamp(archive.timezone)
            if receipt.replaced_by in numbers:
                receipt.replaced_by = None
        if lost := check_originals(archive.store, name):
            together = ",".join(dict.fromkeys(sha256[:12] for sha256 in [copy[0].sha256, *lost]))
            raise InputError(
                f"The facts cannot be rebuilt without {copy[0].file}, because other kept copies are damaged or "
                f"missing. Restore those, or drop them too with `knowable forget STUDY {name} {together}`."
            )
        before = manifest.builds.get(name)
        after = archive.rebuild(name, cause=f"forgetting {copy[0].file}")
        if before and isinstance(archive.sources[name], FirstSeenSource | Attributes) and not may_backdate:
            _refuse_backdating(archive.store, before, after, copy[0].file)


def _refuse_backdating(store: Store, before: Build, after: Build, file: str) -> None:
    """Refuse if any fact would be dated earlier. A copy is also evidence of what was not known in its day."""
    if not store.is_sound(before.facts):
        return
    with cursor(before=store.path(before.facts.path), after=store.path(after.facts.path)) as connection:
        for series, entity, period, was, now in connection.sql(_BACKDATED).fetchall():
            raise InputError(
                f"Without {file}, a value of {name_fact((series, entity), to_day(period))} that was first seen on "
                f"{was} would count from {now}, since only that copy shows that it was not known then. Backtests would "
                "see the future. If that copy was wrong and the later values were known all along, add --backdate."
            )


def undo_forget(archive: Archive, copy: list[Receipt], data: Path | None) -> None:
    """Undo the forgetting of a copy, which then counts as seen when it first was.

    The source must have the file again, since its original was deleted.
    """
    name = copy[0].source
    numbers = {receipt.number for receipt in copy}
    with naming_source(name), archive.store.edit() as manifest:
        for receipt in manifest.receipts:
            if receipt.number in numbers:
                receipt.forgotten_at = None
        take_copies(archive, name, data, None, check_originals(archive.store, name))
        lost = check_originals(archive.store, name)
        for receipt in copy:
            if receipt.sha256 in lost:
                raise InputError(f"it no longer has this copy of {receipt.file}. To take it back, put that file back.")
        archive.rebuild(name)
