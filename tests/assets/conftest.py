import os

import pytest

from knowable_assets import file_changes


@pytest.fixture(autouse=True)
def _a_fresh_code_server(monkeypatch):
    monkeypatch.setattr(file_changes, "QUIET_SECONDS", 0)
    yield
    for name in [name for name in os.environ if name.startswith("KNOWABLE_LOADED")]:
        del os.environ[name]
