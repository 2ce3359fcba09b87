import os

import pytest

from knowable_assets import job as update_job


@pytest.fixture(autouse=True)
def _a_fresh_code_server(monkeypatch):
    monkeypatch.setattr(update_job, "QUIET_SECONDS", 0)
    yield
    for name in [name for name in os.environ if name.startswith("KNOWABLE_LOADED")]:
        del os.environ[name]
