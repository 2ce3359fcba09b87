"""Turn kept copies into the files that readers see.

A copy that was caught half written gives way to the next, and a source's `prepare` function is applied.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

import pandas as pd

from knowable_vintages.errors import InputError
from knowable_vintages.files.parquet import as_parquet
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.source import Source
from knowable_vintages.store.folder import Store
from knowable_vintages.store.manifest import Receipt
from knowable_vintages.store.originals import read_original

# Workbooks, Parquet and gzip have no lines.
_BINARY = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")
_LINE_ENDS = (b"\n", b"\r")


def _is_truncated(data: bytes, following: bytes, may_be_revised: bool) -> bool:
    """Tell whether a copy ends inside a line that the next one completes.

    Unless it may have been revised, its other lines must be in the next one too.
    """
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
    """Pair each copy with the one before it: of the same file or, under a new name, of the same vintage."""
    latest: dict[str, Receipt] = {}
    for previous, receipt in pairwise(receipts):
        latest[previous.file] = previous
        is_same_vintage = source.date_in_name(previous.file) == source.date_in_name(receipt.file)
        if receipt.file in latest:
            yield latest[receipt.file], receipt
        elif is_same_vintage and previous.ingest < receipt.ingest:
            yield previous, receipt


def find_truncated_copies(
    store: Store, source: Source, receipts: Sequence[Receipt], new: Sequence[Receipt]
) -> tuple[set[int], set[int]]:
    """Return the numbers of the truncated copies, and of those `new` ones that may only revise them."""
    truncated = set()
    may_revise = set()
    wanted = {receipt.number for receipt in new if not receipt.commit}  # a commit is never half written
    for before, receipt in _successions(source, receipts):
        if receipt.number not in wanted:
            continue
        data = read_original(store, before)
        following = read_original(store, receipt)
        if _is_truncated(data, following, source.is_dated_by_day_seen):
            truncated.add(before.number)
            # Where whole files end without a newline too, 12 may have been whole, and 12.5 its revision.
            if not following.endswith(_LINE_ENDS) and receipt.seen[:10] > before.seen[:10]:
                may_revise.add(receipt.number)
    return truncated, may_revise


def open_copy(store: Store, receipt: Receipt, is_truncated: bool, is_dated_by_day_seen: bool) -> File | None:
    """Return a kept copy as a file, or None if it adds nothing.

    The next copy holds all that a truncated one does. So its whole lines matter only where the day seen dates them.
    """
    data = read_original(store, receipt)
    if not is_truncated:
        return File(receipt.file, data, receipt.number)
    whole_lines = data.splitlines(keepends=True)[:-1]
    has_rows = any(re.search(rb"\d", line) for line in whole_lines[1:])
    if is_dated_by_day_seen and has_rows:
        return File(receipt.file, b"".join(whole_lines), receipt.number)
    return None


class UserCode(Protocol):
    """The user's Python files, as the study runs them."""

    def find(self, name: str) -> Callable[..., object]:
        """Return the function that a name like `mine.py:tidy` points to."""

    def describe(self, error: Exception) -> str:
        """Describe an error, with its place in the user's files."""


# Loads Python files, given as text by name, as if they lay in a folder.
LoadCode = Callable[[dict[str, str], Path], UserCode]


def apply_prepare(file: File, function: str, code: UserCode) -> File:
    """Pass a file through the user's `prepare` function, and return the resulting table as a file.

    The function gets a temporary copy under the file's own name, so it cannot harm the kept one.
    """
    prepare = code.find(function)
    with TemporaryDirectory() as folder:
        path = Path(folder) / file.basename
        path.write_bytes(file.data)
        try:
            frame = prepare(path)
        except Exception as error:
            raise InputError(f"{function} failed on {file.name}: {code.describe(error)}") from None
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{function} must return a pandas DataFrame, but gave {type(frame).__name__} for {file.name}.")
    return replace(file, data=as_parquet(frame))
