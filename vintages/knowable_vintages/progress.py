"""Print notices and progress bars on standard error."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TypeVar

T = TypeVar("T")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Escape control characters, so that a name from a data file cannot steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def tell(message: str) -> None:
    """Print a notice for the user on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send standard output to standard error, so that what other code prints stays out of the results.

    This covers output from C as well as from Python.
    """
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the items under a progress bar, where there is a terminal or a notebook to show it in."""
    if "ipykernel" in sys.modules:
        yield from _track_in_one_line(items, description, total)
        return
    if total < 2 or not sys.stderr.isatty():
        yield from items
        return
    import rich.console
    import rich.markup
    import rich.progress

    console = rich.console.Console(stderr=True)
    label = rich.markup.escape(description)
    yield from rich.progress.track(items, label, total=total, console=console, transient=True)


def _track_in_one_line(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Count the items in a line that is rewritten each second, and wiped at the end. It needs no widgets."""
    shown_at = time.monotonic()
    line = ""
    for done, item in enumerate(items, 1):
        if time.monotonic() - shown_at >= 1:
            line = f"{printable(description)}: {done:,} of {total:,}"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            shown_at = time.monotonic()
        yield item
    if line:
        print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)
