"""The kept copies as files to read. One that was caught half written gives way to the next."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from knowable_vintages.files.unpack import File
from knowable_vintages.readers.source import Source
from knowable_vintages.store.folder import Store
from knowable_vintages.store.manifest import Receipt
from knowable_vintages.store.originals import read_original

# Workbooks, Parquet and gzip have no lines.
_BINARY = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")
_LINE_ENDS = (b"\n", b"\r")


def is_cut_short(data: bytes, following: bytes, may_be_revised: bool) -> bool:
    """Whether a copy ends inside a line that the next one completes. Unless revised, it is otherwise part of it."""
    if data.endswith(_LINE_ENDS) or data.startswith(_BINARY):
        return False
    if following.startswith(data):
        return following[len(data) : len(data) + 1] not in (b"", *_LINE_ENDS)
    *whole_lines, last = data.splitlines() or [b""]
    later_lines = set(following.splitlines())
    completions = later_lines.difference(whole_lines)
    return (
        last not in later_lines
        and later_lines.issuperset(whole_lines[:1] if may_be_revised else whole_lines)
        and any(line.startswith(last) for line in completions)
    )


def _successions(source: Source, receipts: Sequence[Receipt]) -> Iterator[tuple[Receipt, Receipt]]:
    """Each copy after the one before it: of the same file or, under a new name, of the same source and vintage."""
    latest: dict[str, Receipt] = {}
    for previous, receipt in pairwise(receipts):
        latest[previous.file] = previous
        is_same_vintage = source.date_in_name(previous.file) == source.date_in_name(receipt.file)
        if receipt.file in latest:
            yield latest[receipt.file], receipt
        elif is_same_vintage and previous.ingest < receipt.ingest:
            yield previous, receipt


def copies_cut_short(
    store: Store, source: Source, receipts: Sequence[Receipt], new: Sequence[Receipt]
) -> tuple[set[int], set[int]]:
    """The receipts whose copy one of the `new` ones completes, and those new ones that may revise it instead."""
    cut = set()
    may_revise = set()
    wanted = {receipt.number for receipt in new if not receipt.commit}  # a commit is never half written
    for before, receipt in _successions(source, receipts):
        if receipt.number not in wanted:
            continue
        data = read_original(store, before)
        following = read_original(store, receipt)
        if is_cut_short(data, following, source.is_dated_by_sight):
            cut.add(before.number)
            # Where whole files end without a newline too, 12 may have been whole, and 12.5 its revision.
            if not following.endswith(_LINE_ENDS) and receipt.seen[:10] > before.seen[:10]:
                may_revise.add(receipt.number)
    return cut, may_revise


def kept_file(store: Store, receipt: Receipt, is_cut: bool, is_dated_by_sight: bool) -> Iterator[File]:
    """The next copy holds all that a cut one does, so that one matters only where the day seen dates its rows."""
    data = read_original(store, receipt)
    if not is_cut:
        yield File(receipt.file, data, receipt.number)
        return
    whole_lines = data.splitlines(keepends=True)[:-1]
    has_rows = any(re.search(rb"\d", line) for line in whole_lines[1:])
    if is_dated_by_sight and has_rows:
        yield File(receipt.file, b"".join(whole_lines), receipt.number)
