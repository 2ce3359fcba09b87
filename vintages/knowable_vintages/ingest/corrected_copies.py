"""Let a corrected table take the place of its earlier copy.

Before the freeze, a copy that changes old values is more likely the user's correction than the publisher's revision.
"""

from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.progress import tell
from knowable_vintages.readers.first_seen.rules import FirstSeenSource
from knowable_vintages.store.manifest import Build, Receipt


def replace_corrected_copies(archive: Archive, name: str, built_before: list[int], on_request: bool) -> None:
    """Stop reading the copies that a new one corrects: those of the same day, or `on_request` any.

    Call it inside an edit. `built_before` are the receipts that the source's facts rested on before this ingest.
    """
    source = archive.sources[name]
    if not (on_request or archive.is_draft):
        return
    if not isinstance(source, FirstSeenSource) or source.changes or source.is_remote or source.git:
        return
    while pairs := _rewrites(archive, archive.rebuild(name), built_before):
        corrections = [(new, old) for new, old in pairs if on_request or new.seen[:10] == old.seen[:10]]
        if not corrections:
            # A plan is meant to change, and in a list of events late rows are the usual cause.
            if source.format == "table" and not source.is_plan:
                raise _ask_about_changes(*pairs[0])
            return
        for new, old in corrections:
            old.replaced_by = new.number
            tell(f"Source {name!r}: {new.file} replaces the copy of {old.file} seen on {old.seen[:10]}, which is kept.")


def _rewrites(archive: Archive, build: Build, built_before: list[int]) -> list[tuple[Receipt, Receipt]]:
    """Pair each new copy with an earlier one whose values it changes."""
    receipts = {receipt.number: receipt for receipt in archive.store.manifest().receipts}
    return [(receipts[new], receipts[old]) for new, old in build.rewrites if new not in built_before]


def _ask_about_changes(new: Receipt, old: Receipt) -> InputError:
    return InputError(
        f"{new.file} changes values that {old.file} had on {old.seen[:10]}, and the study has not been frozen. If you "
        "mended the table, run `knowable ingest STUDY --replace`. If its publisher revised it, set "
        "`changes: revisions` on the source, and they count from today.",
        asks={"changes": "revisions"},
    )
