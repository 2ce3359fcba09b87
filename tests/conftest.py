import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import time_machine
from hypothesis import settings

from knowable_vintages.connectors import download
from tests.support import HEADER, Project

os.environ |= {"DAGSTER_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}
for name in [name for name in os.environ if name.startswith("KNOWABLE_")]:
    del os.environ[name]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=10, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=3, help="how many runs to kill at seeded moments")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def _finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished")).small()
    with time_machine.travel("2013-02-02"):  # so that tests can go on from any later day
        done = project.cli("run")
    assert done.status == 0, done.err
    return project


@pytest.fixture
def ran(_finished, tmp_path):
    """The small study after one `knowable run`."""
    shutil.copytree(_finished.folder, tmp_path / "copy")
    return Project(tmp_path / "copy")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A browser page. It notes console errors, and notes and refuses requests that would leave this machine."""
    page = browser.new_page(viewport={"width": 1500, "height": 950})
    page.errors, page.outside = [], []

    def refuse(route):
        page.outside.append(route.request.url)
        route.abort()

    page.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), refuse)
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    yield page
    page.close()


@pytest.fixture
def server(monkeypatch):
    """An HTTP server on loopback. It gives the answers in `answers` in turn, and repeats the last."""
    monkeypatch.setattr(download, "RETRY_WAITS", (0, 0))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.headers)
            server.paths.append(self.path)
            status, headers, body = server.answers.pop(0) if len(server.answers) > 1 else server.answers[0]
            if status is None:
                ended.wait(10)
                return
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.post_status)
            self.end_headers()

        def log_message(self, *_):
            pass

    ended = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.requests = [(200, {"ETag": '"one"'}, (HEADER + "x,2020-01,2020-02-03,1\n").encode())], []
        server.paths, server.posts, server.post_status = [], [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/facts.csv"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        ended.set()
        server.shutdown()
