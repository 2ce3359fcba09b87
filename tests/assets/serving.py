"""Start the real webserver and daemon, and read the UI as a person does."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.support import KNOWABLE, free_port, wait_for

MOVED_CLOCK = """
import time, types
import grpc._channel, grpc._server, grpc._utilities, time_machine

time_machine.travel(time.time() + {}).start()
# gRPC hands its deadlines to C, whose clock has not moved.
for module in (grpc._channel, grpc._common, grpc._server, grpc._utilities, grpc._cython.cygrpc):
    module.time = types.SimpleNamespace(**vars(time) | dict(time=time_machine.escape_hatch.time.time))
"""
COLOURS = """boxes => boxes.map(
    box => [box.textContent, box.style.getPropertyValue("--minimal-bg").match(/background-(\\w+)/)[1]]
)"""
# The plot is drawn on a canvas, so its points are read from the chart's own data.
PLOTTED = """canvas => {
    let node = canvas[Object.keys(canvas).find(key => key.startsWith("__reactFiber"))];
    while (!node.memoizedProps?.data?.datasets) node = node.return;
    const {labels, datasets} = node.memoizedProps.data;
    return labels.map((label, place) => [label, datasets[0].data[place].y]);
}"""


@contextmanager
def serving(project, page, now=None):
    """Run `knowable ui`, with its clock at `now`, and end it with Ctrl-C.

    It starts as a background job would, with SIGINT ignored, beside files that could shadow ours.
    """
    for name in ("pipeline.py", "assets.py"):
        project.write(name, "raise SystemExit('shadowed')")
    environment = dict(os.environ)
    if now:
        clock = project.write("clock/sitecustomize.py", MOVED_CLOCK.format(now.timestamp() - time.time()))
        environment["PYTHONPATH"] = str(clock.parent)
    port = free_port()
    arguments = ["ui", "study.yaml", "--home", "home", "--workers", "1", "--port", str(port)]
    command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", KNOWABLE, *arguments]
    with subprocess.Popen(command, cwd=project.folder, env=environment, start_new_session=True) as ui:

        def answers():
            assert ui.poll() is None
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/server_info").is_success

        try:
            wait_for(answers)
            yield Screen(page, f"http://127.0.0.1:{port}")
        finally:
            started = psutil.Process(ui.pid).children(recursive=True)
            os.killpg(ui.pid, signal.SIGINT)
    assert ui.returncode == 0
    wait_for(lambda: not any(map(is_alive, started)), 30)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


class Screen:
    """The small study's pages in a browser."""

    def __init__(self, page, address):
        self.page = page
        self.address = address
        page.set_default_timeout(120_000)

    def open(self, path):
        self.page.goto(self.address + path)
        return self.page

    def asset(self, name):
        """Open an asset's overview, and wait for its metadata."""
        self.open(f"/assets/small/{name}").get_by_placeholder("Filter metadata keys").wait_for()
        return self.page

    def graph(self):
        return self.open("/locations/knowable/asset-groups/small")

    def wait_for_colours(self, **not_green):
        """Wait until the graph's assets have these colours, and all others are green."""
        seen = {}

        def has_them():
            boxes = self.graph().locator("[class*=minimalAssetNodeBox]")
            boxes.first.wait_for()
            self.page.locator("[style*='--minimal-bg: var(--color-background-light']").last.wait_for(state="detached")
            seen.clear()
            seen.update({name: colour for name, colour in boxes.evaluate_all(COLOURS) if colour != "green"})
            return seen == not_green

        try:
            wait_for(has_them, 150)
        except AssertionError:
            raise AssertionError(f"the graph shows {seen}") from None

    def plotted(self, name):
        """Return the points of an asset's last plot, by partition."""
        self.asset(name).get_by_role("button", name="Plots").click()
        return dict(self.page.locator("canvas").last.evaluate(PLOTTED))

    def follow_report_link(self):
        link = self.asset("report").get_by_role("link", name="report.html")
        return httpx.get(link.get_attribute("href"))
