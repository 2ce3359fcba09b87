import os
import shutil
from urllib.parse import urlsplit

import pytest
from hypothesis import settings

from tests.support import Project

os.environ |= {"DAGSTER_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}
for name in [name for name in os.environ if name.startswith("KNOWABLE_")]:
    del os.environ[name]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=3, help="how many runs to kill at seeded moments")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def _finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished")).small()
    done = project.cli("run")
    assert done.status == 0, done.err
    return project


@pytest.fixture
def ran(_finished, tmp_path):
    """The small study after one `knowable run`."""
    shutil.copytree(_finished.folder, tmp_path / "copy")
    return Project(tmp_path / "copy")


@pytest.fixture
def page():
    """A browser page. It notes console errors, and notes and refuses requests that would leave this machine."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1500, "height": 950})
        page.errors, page.outside = [], []

        def refuse(route):
            page.outside.append(route.request.url)
            route.abort()

        page.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), refuse)
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page
        browser.close()
