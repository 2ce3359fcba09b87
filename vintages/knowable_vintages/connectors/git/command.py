"""Run git on a bare repository of our own. Nothing is checked out, and no message repeats what git says."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from knowable_vintages.connectors import DEADLINE_SECONDS, SILENCE_SECONDS
from knowable_vintages.errors import InputError

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "gc.autoDetach=false",
    "protocol.version=2",  # the older ones cannot ask for single files
    "fetch.unpackLimit=1",  # otherwise a small fetch reports no progress
)
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_NO_LAZY_FETCH": "1",  # from a shallow repository, git would start such fetches without end
    "LC_ALL": "C",
}
# Of git's own variables only these pass. The others, as set inside a hook, would point it at another repository.
_INHERITED_VARIABLES = ("GIT_CONFIG_", "GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_EXEC_PATH")
# What git says may hold a token, so it is only searched for these words. None of these problems passes by itself.
_PROBLEMS = {
    "could not read Username": "it needs a login, or does not exist",
    "Authentication failed": "the login was refused",
    "Permission denied": "access was denied",
    "Host key verification failed": "ssh does not know the host",
    "not found": "the server has no such repository",
    "does not appear to be a git repository": "it is not a git repository",
    "invalid gitfile format": "it is not a git repository or bundle",
    "lacks these prerequisite commits": "the bundle holds only part of a history",
    "dubious ownership": "it belongs to another user, and git's safe.directory does not list it",
    "not allowed": "its address is not http, https, ssh or git",
    "certificate": "the server's certificate is not trusted",
    "returned error: 403": "access was denied",
    "repository not exported": "the server has no such repository",
    "unknown option": "git is older than 2.31",
}
_CONNECTION_PROBLEMS = (b"unable to access", b"unable to connect", b"Could not read from remote")
_SECONDS_BETWEEN_CHECKS = 0.5


class GitFailed(InputError):
    """A git command failed. The message says why, in words that are safe to show."""


class GitTimedOut(GitFailed):
    """Git was stopped, because it went silent or took too long."""


@dataclass(frozen=True)
class Git:
    """A bare repository in `folder`, whose remote `origin` is the source's repository.

    The address is passed in the environment of each command, so that no file holds it.
    """

    folder: Path
    address: str = field(repr=False)
    is_local: bool

    def run(
        self, *arguments: str, input_text: str = "", into: IO[bytes] | None = None, settings: Sequence[str] = ()
    ) -> str:
        """Run a git command and return its output, or write that `into` a file."""
        asks_a_server = not self.is_local and arguments[0] in ("ls-remote", "fetch")
        with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
            stdin.write(input_text.encode())
            stdin.seek(0)
            process = self._start([*self._options(settings), *arguments], stdin, into or stdout, stderr)
            _wait(process, stderr, SILENCE_SECONDS if asks_a_server else DEADLINE_SECONDS)
            if process.returncode:
                stderr.seek(0)
                raise _explain_failure(arguments[0], stderr.read())
            stdout.seek(0)
            return stdout.read().decode(errors="replace")

    def _start(self, arguments: list[str], stdin: IO[bytes], stdout: IO[bytes], stderr: IO[bytes]) -> subprocess.Popen:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_INHERITED_VARIABLES)
        }
        try:
            return subprocess.Popen(
                ["git", *arguments],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=inherited | _ENVIRONMENT | {"ORIGIN_ADDRESS": self.address},
                start_new_session=True,  # with no terminal, ssh cannot ask for a password
            )
        except FileNotFoundError:
            raise InputError("`git` needs the program git, which is not on the PATH. Install it.") from None

    @property
    def origin(self) -> list[str]:
        """The arguments that name the other repository. One on disk must be told that it may leave contents out."""
        if self.is_local:
            return ["--upload-pack=git -c uploadpack.allowFilter=true upload-pack", "origin"]
        return ["origin"]

    def _options(self, added: Sequence[str]) -> list[str]:
        settings = [*_SETTINGS, *added]
        if self.is_local:
            settings.append("remote.origin.uploadpack=false")  # stops lazy fetches in an older git too
        if self.address.startswith("http") and "@" in self.address:
            settings.append("credential.helper=")  # a helper would save the login
        options = [f"--git-dir={self.folder}", "--config-env=remote.origin.url=ORIGIN_ADDRESS"]
        for setting in settings:
            options += ["-c", setting]
        return options


def _wait(process: subprocess.Popen, stderr: IO[bytes], silence_seconds: float) -> None:
    """Wait for git while it reports progress. It has no timeout of its own for git:// and ssh."""
    started = last_heard = time.monotonic()
    size = 0
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_CHECKS)
                return
            now = time.monotonic()
            if (new_size := os.fstat(stderr.fileno()).st_size) > size:
                size = new_size
                last_heard = now
            if now - started > DEADLINE_SECONDS:
                raise GitTimedOut(f"it took more than {DEADLINE_SECONDS} seconds", is_transient=True)
            if now - last_heard > silence_seconds:
                raise GitTimedOut(f"the server said nothing for {silence_seconds} seconds", is_transient=True)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # with ssh, and whatever else it started
            process.wait()


def _explain_failure(command: str, stderr: bytes) -> GitFailed:
    """Return an error that names the problem without repeating git's own words."""
    for words, problem in _PROBLEMS.items():
        if words.encode() in stderr:
            return GitFailed(problem)
    is_unreachable = any(words in stderr for words in _CONNECTION_PROBLEMS)
    return GitFailed("the connection failed" if is_unreachable else f"git {command} failed", is_transient=True)
