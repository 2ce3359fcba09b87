"""Download a file, with timeouts and bounded retries. A URL may hold a token, so no message or log repeats it."""

import logging
import re
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import TYPE_CHECKING

from knowable_vintages.connectors import DEADLINE_SECONDS, SILENCE_SECONDS
from knowable_vintages.connectors.addresses import expand_header, expand_variables, public_url
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.store.manifest import Fingerprint

if TYPE_CHECKING:
    import httpx

MAX_DOWNLOAD_BYTES = 2**30
RETRY_WAITS = (0.5, 2.0)
LONGEST_WAIT_SECONDS = 60
_CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
_NEXT_PAGE = re.compile(r';\s*rel\s*=\s*"?(?:[^";,]*\s)?next(?![\w-])', re.IGNORECASE)
_RANGE = re.compile(r"(?P<first>\d+)-(?P<last>\d+)/(?P<total>\d+)")
_LOGGERS = ("httpx", *(f"httpcore.{part}" for part in ("connection", "http11", "http2", "proxy", "socks")))


class _DownloadFailed(Exception):
    """One failed try. `wait` is the number of seconds that the server asks for before the next."""

    def __init__(self, problem: str, is_transient: bool = False, wait: float = 0) -> None:
        self.problem = problem
        self.is_transient = is_transient
        self.wait = wait


def download(url: str, headers: Mapping[str, str], target: Path, previous: Fingerprint) -> Fingerprint | None:
    """Download a file and return its fingerprint, or return None if it still has the `previous` one."""
    address = expand_variables(url)
    expanded = {name: expand_header(name, value) for name, value in headers.items()}
    for usual_wait in (*RETRY_WAITS, None):
        try:
            return _fetch(address, expanded, target, previous)
        except _DownloadFailed as failed:
            failure = failed
            if usual_wait is None or not failed.is_transient or failed.wait > LONGEST_WAIT_SECONDS:
                break
            time.sleep(max(usual_wait, failed.wait))
    # Raised out here, so that no exception that knows the whole URL is chained to it.
    remedy = "Check the address, try again later," if failure.is_transient else "Check the address,"
    raise InputError(
        f"cannot download {public_url(url)}: {failure.problem}. {remedy} or fetch the whole file yourself and pass its "
        "folder with --data.",
        is_transient=failure.is_transient,
    )


def _fetch(address: str, own_headers: Mapping[str, str], target: Path, previous: Fingerprint) -> Fingerprint | None:
    """Try the download once."""
    import httpx

    address_hash = digest(address)[:8]
    known = previous if previous.get("url") == address_hash else {}
    conditions = {header: known[name] for name, header in _CONDITIONS.items() if name in known}
    headers = {"Accept-Encoding": "gzip, deflate", **conditions}
    try:
        with (
            _without_logging(),
            _client(httpx.URL(address), own_headers) as client,
            client.stream("GET", address, headers=headers) as response,
        ):
            if response.status_code == 304 and conditions:
                return None
            _refuse_status(response)
            _refuse_one_page(response)
            _save(response, target)
            validators = {name: response.headers[name] for name in _CONDITIONS if name in response.headers}
            return {"url": address_hash} | validators
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
        raise _DownloadFailed("it is not an http or https address") from None
    except httpx.HTTPError as error:
        raise _DownloadFailed(
            f"the connection failed or broke off ({type(error).__name__})", is_transient=True
        ) from None


def _client(home: "httpx.URL", own_headers: Mapping[str, str]) -> "httpx.Client":
    """Return a client that follows redirects, and sends the source's headers to its own server alone."""
    import httpx

    def set_headers(request: httpx.Request) -> None:
        origin = (request.url.scheme, request.url.host, request.url.port)
        is_upgraded = home.port is None and origin == ("https", home.host, None)
        for name, value in own_headers.items():
            if is_upgraded or origin == (home.scheme, home.host, home.port):
                request.headers[name] = value
            else:
                request.headers.pop(name, None)

    try:
        return httpx.Client(timeout=SILENCE_SECONDS, follow_redirects=True, event_hooks={"request": [set_headers]})
    except (ImportError, ValueError, httpx.InvalidURL):
        raise _DownloadFailed(
            "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. Unset it or, for a SOCKS proxy, write "
            'it as socks5://HOST:PORT and run `pip install "httpx[socks]"`'
        ) from None


@contextmanager
def _without_logging() -> Iterator[None]:
    """Stop httpx from logging addresses in this thread. Requests in other threads are logged as before."""
    ours = threading.get_ident()

    def is_from_another_thread(_: logging.LogRecord) -> bool:
        return threading.get_ident() != ours

    for name in _LOGGERS:
        logging.getLogger(name).addFilter(is_from_another_thread)
    try:
        yield
    finally:
        for name in _LOGGERS:
            logging.getLogger(name).removeFilter(is_from_another_thread)


def _refuse_status(response: "httpx.Response") -> None:
    if response.status_code == 200:
        return
    problem = f"the server answered {response.status_code}"
    if response.status_code in (401, 403):
        problem += (
            ". It may want a token, or a contact address as the user agent. Give them in the source's `headers`, as "
            '`headers: {Authorization: "Bearer ${TOKEN}"}` or `headers: {User-Agent: me@example.org}`'
        )
        if response.history:
            problem += ". They are not sent on to another host, so name the last address in `url`"
    wait = _seconds_to_wait(response.headers.get("retry-after", ""))
    if wait > LONGEST_WAIT_SECONDS:
        raise _DownloadFailed(f"{problem}, and asks to wait {wait:,.0f} seconds", is_transient=True, wait=wait)
    raise _DownloadFailed(
        problem, is_transient=response.status_code in (408, 429) or response.status_code >= 500, wait=wait
    )


def _refuse_one_page(response: "httpx.Response") -> None:
    """Refuse a reply that is one page of several, since the rows on the others would count as absent."""
    relations = re.sub("<[^>]*>", "", response.headers.get("link", ""))
    span = _RANGE.search(response.headers.get("content-range", ""))
    if _NEXT_PAGE.search(relations) or (span and int(span["last"]) - int(span["first"]) + 1 < int(span["total"])):
        raise _DownloadFailed(
            "the server sent only one page of several, and the address must give all the rows at once"
        )


def _seconds_to_wait(retry_after: str) -> float:
    """Parse a `Retry-After` header, which is a number of seconds or a time."""
    with suppress(ValueError):
        return float(retry_after)
    when = parsedate_tz(retry_after)
    return mktime_tz(when) - time.time() if when else 0


def _save(response: "httpx.Response", target: Path) -> None:
    """Write a response's body to a file, within the limits on size and time."""
    too_large = _DownloadFailed(f"it is larger than the limit of {MAX_DOWNLOAD_BYTES // 2**20} MiB")
    if int(response.headers.get("content-length", 0)) > MAX_DOWNLOAD_BYTES:
        raise too_large
    chunks = _within_deadline(response.iter_raw())
    for coding in reversed(response.headers.get_list("content-encoding", split_commas=True)):
        if coding.lower() in ("gzip", "x-gzip", "deflate"):
            chunks = _decompress(chunks)
        elif coding.lower() in ("br", "zstd", "compress"):
            raise _DownloadFailed(f"the server compressed it as {coding}, which was not asked for")
    with target.open("wb") as stream:
        for chunk in chunks:
            stream.write(chunk)
            if stream.tell() > MAX_DOWNLOAD_BYTES:
                raise too_large


def _within_deadline(chunks: Iterator[bytes]) -> Iterator[bytes]:
    deadline = time.monotonic() + DEADLINE_SECONDS
    for chunk in chunks:
        if time.monotonic() > deadline:
            raise _DownloadFailed(f"it took more than {DEADLINE_SECONDS} seconds", is_transient=True)
        yield chunk


def _decompress(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Unpack gzip or deflate. httpx would accept a stream that is cut short, and drop all parts but the first."""
    decoder = None
    for chunk in chunks:
        while chunk:
            if decoder is None or decoder.eof:
                decoder = zlib.decompressobj(_window_bits(chunk[0]))
            try:
                yield decoder.decompress(chunk)
            except zlib.error:
                raise _DownloadFailed("its compressed contents are damaged", is_transient=True) from None
            chunk = decoder.unused_data
    if decoder is None or not decoder.eof:
        raise _DownloadFailed("its compressed contents broke off", is_transient=True)


def _window_bits(first_byte: int) -> int:
    """Tell zlib whether a stream has a header, gzip's or its own. Some servers send deflate with none."""
    has_header = first_byte == 0x1F or first_byte % 16 == zlib.DEFLATED
    return zlib.MAX_WBITS + 32 if has_header else -zlib.MAX_WBITS
