"""Downloads, with timeouts and bounded retries. A URL may hold a token, so no message or log repeats it."""

import logging
import re
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import TYPE_CHECKING

from knowable_vintages.connectors.addresses import expanded, public_url
from knowable_vintages.connectors.limits import DEADLINE_SECONDS, SILENCE_SECONDS
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError

if TYPE_CHECKING:
    import httpx

MAX_DOWNLOAD_BYTES = 2**30
RETRY_WAITS = (0.5, 2.0)
LONGEST_WAIT_SECONDS = 60
_CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
_NEXT_PAGE = re.compile(r';\s*rel\s*=\s*"?(?:[^";,]*\s)?next(?![\w-])', re.IGNORECASE)
_RANGE = re.compile(r"(?P<first>\d+)-(?P<last>\d+)/(?P<total>\d+)")
_LOGGERS = ("httpx", *(f"httpcore.{part}" for part in ("connection", "http11", "http2", "proxy", "socks")))


class _Failed(Exception):
    def __init__(self, problem: str, is_transient: bool = False, wait: float = 0) -> None:
        self.problem = problem
        self.is_transient = is_transient
        self.wait = wait


def download(url: str, target: Path, marks: dict[str, str]) -> dict[str, str] | None:
    """Write the file and return its marks, or return None if it still has the marks given."""
    address = expanded(url)
    for usual_wait in (*RETRY_WAITS, None):
        try:
            return _fetch(address, target, marks)
        except _Failed as failed:
            failure = failed
            if usual_wait is None or not failed.is_transient or failed.wait > LONGEST_WAIT_SECONDS:
                break
            time.sleep(max(usual_wait, failed.wait))
    # Raised out here, so that no exception that knows the whole URL is chained to it.
    mend = "Check the address, try again later," if failure.is_transient else "Check the address,"
    raise InputError(
        f"cannot download {public_url(url)}: {failure.problem}. {mend} or fetch the whole file yourself and pass its "
        "folder with --data.",
        is_transient=failure.is_transient,
    )


def _fetch(address: str, target: Path, marks: dict[str, str]) -> dict[str, str] | None:
    import httpx

    this_address = digest(address)[:8]
    known = marks if marks.get("url") == this_address else {}
    conditions = {header: known[mark] for mark, header in _CONDITIONS.items() if mark in known}
    headers = {"Accept-Encoding": "gzip, deflate", **conditions}
    request = httpx.stream("GET", address, headers=headers, timeout=SILENCE_SECONDS, follow_redirects=True)
    try:
        with _unlogged(), request as answer:
            if answer.status_code == 304 and conditions:
                return None
            _refuse_status(answer)
            _refuse_one_page(answer)
            _save(answer, target)
            return {"url": this_address} | {
                mark: answer.headers[mark] for mark in _CONDITIONS if mark in answer.headers
            }
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
        raise _Failed("it is not an http or https address") from None
    except httpx.HTTPError as error:
        raise _Failed(f"the connection failed or broke off ({type(error).__name__})", is_transient=True) from None


@contextmanager
def _unlogged() -> Iterator[None]:
    """httpx logs each address in full. The caller's own requests, in other threads, are logged as before."""
    ours = threading.get_ident()

    def is_anothers(_: logging.LogRecord) -> bool:
        return threading.get_ident() != ours

    for name in _LOGGERS:
        logging.getLogger(name).addFilter(is_anothers)
    try:
        yield
    finally:
        for name in _LOGGERS:
            logging.getLogger(name).removeFilter(is_anothers)


def _refuse_status(answer: "httpx.Response") -> None:
    if answer.status_code == 200:
        return
    problem = f"the server answered {answer.status_code}"
    wait = _seconds_asked(answer.headers.get("retry-after", ""))
    if wait > LONGEST_WAIT_SECONDS:
        raise _Failed(f"{problem}, and asks to wait {wait:,.0f} seconds", is_transient=True, wait=wait)
    raise _Failed(problem, is_transient=answer.status_code in (408, 429) or answer.status_code >= 500, wait=wait)


def _refuse_one_page(answer: "httpx.Response") -> None:
    """Refuse a reply that is one page of several, since the rows on the others would count as absent."""
    relations = re.sub("<[^>]*>", "", answer.headers.get("link", ""))
    span = _RANGE.search(answer.headers.get("content-range", ""))
    if _NEXT_PAGE.search(relations) or (span and int(span["last"]) - int(span["first"]) + 1 < int(span["total"])):
        raise _Failed("the server sent only one page of several, and the address must give all the rows at once")


def _seconds_asked(retry_after: str) -> float:
    """`Retry-After` is a number of seconds, or a time."""
    with suppress(ValueError):
        return float(retry_after)
    when = parsedate_tz(retry_after)
    return mktime_tz(when) - time.time() if when else 0


def _save(answer: "httpx.Response", target: Path) -> None:
    too_large = _Failed(f"it is larger than the limit of {MAX_DOWNLOAD_BYTES // 2**20} MiB")
    if int(answer.headers.get("content-length", 0)) > MAX_DOWNLOAD_BYTES:
        raise too_large
    chunks = _within_deadline(answer.iter_raw())
    for coding in reversed(answer.headers.get_list("content-encoding", split_commas=True)):
        if coding.lower() in ("gzip", "x-gzip", "deflate"):
            chunks = _decompressed(chunks)
        elif coding.lower() in ("br", "zstd", "compress"):
            raise _Failed(f"the server compressed it as {coding}, which was not asked for")
    with target.open("wb") as stream:
        for chunk in chunks:
            stream.write(chunk)
            if stream.tell() > MAX_DOWNLOAD_BYTES:
                raise too_large


def _within_deadline(chunks: Iterator[bytes]) -> Iterator[bytes]:
    deadline = time.monotonic() + DEADLINE_SECONDS
    for chunk in chunks:
        if time.monotonic() > deadline:
            raise _Failed(f"it took more than {DEADLINE_SECONDS} seconds", is_transient=True)
        yield chunk


def _decompressed(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Unpack gzip or deflate. httpx would accept a stream that is cut short, and drop all parts but the first."""
    decoder = None
    for chunk in chunks:
        while chunk:
            if decoder is None or decoder.eof:
                decoder = zlib.decompressobj(_window_bits(chunk[0]))
            try:
                yield decoder.decompress(chunk)
            except zlib.error:
                raise _Failed("its compressed contents are damaged", is_transient=True) from None
            chunk = decoder.unused_data
    if decoder is None or not decoder.eof:
        raise _Failed("its compressed contents broke off", is_transient=True)


def _window_bits(first_byte: int) -> int:
    """Tell zlib whether a stream has a header, gzip's or its own. Some servers send deflate with none."""
    has_header = first_byte == 0x1F or first_byte % 16 == zlib.DEFLATED
    return zlib.MAX_WBITS + 32 if has_header else -zlib.MAX_WBITS
