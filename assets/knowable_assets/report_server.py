"""Serve each study's report on loopback, since a browser will not follow a link from the UI to a file."""

import os
import re
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from knowable_pipeline.results.documents import VERDICT
from knowable_vintages.store.folder import Store

ADDRESS_VARIABLE = "KNOWABLE_REPORTS"


def report_url(study: str) -> str | None:
    """Return the address of a study's report, or None if no server is running."""
    address = os.getenv(ADDRESS_VARIABLE)
    return address and f"{address}/{study}/report.html"


def serve_reports(home: Path, host: str) -> ThreadingHTTPServer:
    """Start serving the reports under `home`, on a free port."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Another site could point its own name at this machine, and must not get to read the page.
            is_ours = self.headers["Host"] == f"{host}:{server.server_port}"
            path = home / self.path[1:]
            is_page = re.fullmatch(r"/[\w-]+/(report|revisions/[\w-]+)\.html", self.path, re.ASCII)
            if not (is_ours and is_page and (path if "/revisions/" in self.path else path.parent).exists()):
                self.send_error(HTTPStatus.NOT_FOUND)
            elif path.is_file():
                self.answer(HTTPStatus.OK, "text/html", path.read_bytes())
            else:
                self.answer(HTTPStatus.SERVICE_UNAVAILABLE, "text/plain", _why_absent(Store(path.parent)).encode())

        def answer(self, status: HTTPStatus, media_type: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", f"{media_type}; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer((host, 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def _why_absent(store: Store) -> str:
    verdict = VERDICT.read(store)
    if verdict is None or verdict.passed:
        return "There is no report yet."
    return f"The report is withheld until the audit passes.\n\n{verdict}"
