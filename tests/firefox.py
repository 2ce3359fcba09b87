"""Drive an ordinary Firefox over WebDriver BiDi. Playwright needs a build of its own."""

import base64
import itertools
import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest
from websockets.sync.client import connect


class Firefox:
    def __init__(self, socket):
        self.socket = socket
        self.numbers = itertools.count()
        self.tab = {}
        self.send("session.new", capabilities={})
        self.tab = {"context": self.send("browsingContext.create", type="tab")["context"]}

    def send(self, method, **params):
        number = next(self.numbers)
        self.socket.send(json.dumps({"id": number, "method": method, "params": self.tab | params}))
        while (answer := json.loads(self.socket.recv(120))).get("id") != number:
            pass
        assert answer["type"] == "success", answer
        return answer["result"]

    def goto(self, address):
        self.send("browsingContext.navigate", url=address, wait="complete")

    def evaluate(self, expression):
        code = f"JSON.stringify(({expression}) ?? null)"
        answer = self.send("script.evaluate", expression=code, target=self.tab, awaitPromise=False)
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def wait_until_drawn(self):
        deadline = time.monotonic() + 120
        while not self.evaluate("document.body?.dataset.drawn"):
            assert time.monotonic() < deadline
            time.sleep(0.1)

    def pdf(self):
        return base64.b64decode(self.send("browsingContext.print")["data"])


@contextmanager
def open_firefox(profile):
    if not (program := shutil.which("firefox") or shutil.which("firefox-esr")):
        pytest.skip("firefox is not on the PATH")
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.kill()  # asked to end just after printing, it may never do so
