"""The persistent Dagster instance that the command and the UI share."""

import os
import shutil
from pathlib import Path

from dagster import DagsterInstance
from filelock import FileLock

from knowable_vintages.store.commits import write_atomically

CONFIG = """\
# Knowable writes this file once. It is yours to edit, for instance to store runs in PostgreSQL.
telemetry:
  enabled: false
nux:
  enabled: false
# Steps report through events. Capturing their output too would hide the progress bars.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
# Every event is in the UI, so the terminal need not repeat them.
python_logs:
  python_log_level: INFO
# The store's lock keeps runs in order. A queue's daemon would also take the runs of others who share the database.
run_coordinator:
  module: dagster._core.run_coordinator
  class: DefaultRunCoordinator
retention:
  sensor:
    purge_after_days:
      skipped: 2
"""
_DATABASES = ("history", "schedules")


def instance_folder(home: Path) -> Path:
    """Return where Dagster keeps its runs and events."""
    return home / ".dagster"


def open_instance(home: Path) -> DagsterInstance:
    """Open the instance under `home`, and make it first if there is none."""
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    folder = instance_folder(home)
    folder.mkdir(parents=True, exist_ok=True)
    # Dagster makes its databases in several steps. Nobody may see, or keep, a half-made one.
    with FileLock(folder / "lock"):
        if not (folder / "dagster.yaml").exists():
            write_atomically(folder / "dagster.yaml", CONFIG.encode())
        if (folder / "unfinished").exists():
            for name in set((folder / "unfinished").read_text().split()) & set(_DATABASES):
                shutil.rmtree(folder / name, ignore_errors=True)
        if absent := [name for name in _DATABASES if not (folder / name).exists()]:
            write_atomically(folder / "unfinished", " ".join(absent).encode())
        instance = DagsterInstance.from_config(str(folder))
        _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
        (folder / "unfinished").unlink(missing_ok=True)
    return instance
