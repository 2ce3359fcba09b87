"""Start Dagster's webserver and daemon on loopback, and stop them cleanly."""

import os
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from knowable_assets.instance import instance_folder, open_instance
from knowable_assets.interruptions import close_runs_of_stopped_ui
from knowable_assets.report_server import ADDRESS_VARIABLE, serve_reports
from knowable_pipeline.stages.workspace import RunOptions
from knowable_vintages.errors import InputError
from knowable_vintages.progress import tell
from knowable_vintages.store.commits import write_atomically

HOST = "127.0.0.1"
STOP_SECONDS = 20
# Not workspace.yaml, which may be the user's own.
WORKSPACE_FILE = "knowable-workspace.yaml"
WORKSPACE = "load_from: [{python_module: {module_name: knowable_assets.definitions, location_name: knowable}}]\n"


def serve(studies: Sequence[Path], options: RunOptions, port: int) -> int:
    """Run the UI until it is stopped, and return its exit code."""
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError):
        raise InputError(f"Port {port} is taken or not allowed. Choose another with --port.") from None
    folder = instance_folder(options.home)
    _close_runs(options.home)
    write_atomically(folder / WORKSPACE_FILE, WORKSPACE.encode())
    reports = serve_reports(options.home, HOST)
    settings = {
        "DAGSTER_HOME": folder,
        "KNOWABLE_HOME": options.home,
        "KNOWABLE_DATA": options.data,
        "KNOWABLE_WORKERS": options.workers,
        "KNOWABLE_CLUSTER": options.cluster,
        "KNOWABLE_STUDIES": os.pathsep.join(map(str, studies)),
        "KNOWABLE_AUTOMATE": "1",
        ADDRESS_VARIABLE: f"http://{HOST}:{reports.server_port}",
    }
    # Handlers, unlike an ignored SIGINT, are not inherited: Dagster starts with the defaults that it needs.
    for stop in (stop for stop in signal.Signals if stop.name in ("SIGINT", "SIGTERM", "SIGHUP")):
        signal.signal(stop, signal.default_int_handler)
    quiet = ["-W", "ignore:Function `dev_command` is superseded"]
    command = ["-m", "dagster", "dev", "-w", WORKSPACE_FILE, "-h", HOST, "-p", str(port), "--log-level", "warning"]
    environment = os.environ | {name: str(value) for name, value in settings.items() if value}
    dagster = psutil.Popen([sys.executable, *quiet, *command], cwd=folder, env=environment, stdout=sys.stderr)
    tell(f"Starting the Dagster UI at http://{HOST}:{port}. Stop it with Ctrl-C.")
    try:
        return dagster.wait()
    except KeyboardInterrupt:
        # Ctrl-C reaches the runs too, perhaps a moment sooner.
        stopped_at = datetime.now(UTC) - timedelta(seconds=2)
        tell("Stopping.")
        _stop(dagster)
        _close_runs(options.home, stopped_at)
        return 0


def _stop(dagster: psutil.Process) -> None:
    started = [dagster]
    with suppress(psutil.Error, KeyboardInterrupt):
        started += dagster.children(recursive=True)
        dagster.terminate()
        dagster.wait(STOP_SECONDS)
    for process in started:
        with suppress(psutil.Error):
            process.kill()


def _close_runs(home: Path, stopped_at: datetime | None = None) -> None:
    with open_instance(home) as instance:
        close_runs_of_stopped_ui(instance, home, stopped_at)
