"""Fetch a repository's history without the files' contents, and then only the contents that are wanted."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import NamedTuple

from knowable_vintages.calendar import clock
from knowable_vintages.connectors.git.command import Git, GitFailed
from knowable_vintages.connectors.local import MAX_FILE_BYTES
from knowable_vintages.errors import InputError
from knowable_vintages.files.unpack import DATA_SUFFIXES, is_data_file

_TIP = "refs/heads/tip"
# Its progress shows that the server is still there. Tidying up shows none, and so is done apart.
_FETCH = (
    "fetch",
    "--progress",
    "--no-auto-gc",
    "--no-tags",
    "--no-write-fetch-head",
    "--recurse-submodules=no",
    "--filter=blob:none",
)
_COMMIT_OR_CHANGE = re.compile(
    r"(?P<commit>\w+)\0|:\d+ (?P<mode>\d+) (?P<old>\w+) (?P<new>\w+) \w+\0(?P<file>[^\0]+)\0"
)
_SHA256_DIGITS = 64
_YEAR_SECONDS = 366 * 86400


@dataclass(frozen=True)
class FileVersion:
    """A file as one commit left it. `time` is in seconds since 1970."""

    commit: str
    time: int
    file: str
    blob: str


class Change(NamedTuple):
    """A commit's change to a file, from one blob to another. A blob is "" where there is no file."""

    commit: str
    file: str
    old: str
    new: str


@dataclass(frozen=True)
class CommitHistory:
    """A branch's commits, and the versions of a source's files in them, oldest first.

    `positions` numbers every commit of the first-parent line.
    """

    positions: dict[str, int]
    versions: list[FileVersion]
    # Each commit's own time, which may be before its parent's.
    stated_times: dict[str, int]
    # Every change to those files, with their deletions.
    changes: list[Change]

    @property
    def tip(self) -> str:
        """The newest commit."""
        return next(reversed(self.positions))

    def latest_time(self, commit: str) -> int:
        """Return the latest time that this commit or one before it states."""
        return max(list(self.stated_times.values())[: self.positions[commit] + 1])


def default_branch(git: Git) -> tuple[str, str]:
    """Return the default branch's name and commit.

    In a clone it is the remote's, because what is checked out may never be public.
    """
    lines = git.run("ls-remote", *git.origin, "HEAD", "refs/heads/*", "refs/remotes/*").splitlines()
    commits = {name: commit for commit, name in (line.split("\t") for line in lines)}
    remotes = sorted({name.split("/")[2] for name in commits if name.startswith("refs/remotes/")})
    if git.is_local and remotes:
        remote = "origin" if "origin" in remotes else remotes[0]
        prefix = f"refs/remotes/{remote}/"
        head = f"{prefix}HEAD"
        problem = f"it does not know its remote's default branch, which `git remote set-head {remote} --auto` finds"
    else:
        prefix = "refs/heads/"
        head = "HEAD"
        problem = "it has no default branch" if commits else "it has no commits"
    # A bundle, a new bare repository or a remote that was added by hand may have branches but no HEAD.
    branches = [name for name in commits if name.startswith(prefix)]
    candidates = [head, f"{prefix}main", f"{prefix}master"]
    if len(branches) == 1:
        candidates += branches
    for name in candidates:
        if name in commits:
            return name, commits[name]
    raise GitFailed(problem)


def fetch_history(git: Git, paths: Sequence[str]) -> CommitHistory:
    """Fetch the default branch, and list every version of the tables at these paths."""
    branch, tip = default_branch(git)
    if not git.folder.exists():
        object_format = "sha256" if len(tip) == _SHA256_DIGITS else "sha1"
        git.run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
    git.run(*_FETCH, "--update-shallow", *git.origin, f"+{branch}:{_TIP}")
    with suppress(GitFailed):
        git.run("gc", "--auto", "--quiet")
    lines = git.run("rev-list", "--first-parent", "--reverse", "--timestamp", _TIP, "--").splitlines()
    stated = {commit: int(seconds) for seconds, commit in map(str.split, lines)}
    positions = {commit: position for position, commit in enumerate(stated)}
    with_parents = [f"{commit} {parent}".strip() for parent, commit in pairwise(["", *stated])]
    changes = list_changes(git, with_parents, paths)
    times = _monotonic_times(stated)
    versions = [FileVersion(commit, times[commit], file, new) for commit, file, _, new in changes if new]
    return CommitHistory(positions, versions, stated, changes)


def _monotonic_times(stated: dict[str, int]) -> dict[str, int]:
    """Return each commit's time, raised where it is earlier than its parent's.

    One that is dated over a year ahead counts as now, or it would hide all that follow it.
    """
    now = int(clock.now("UTC").timestamp())
    latest = 0
    times = {}
    for commit, seconds in stated.items():
        latest = max(latest, now if seconds > now + _YEAR_SECONDS else seconds)
        times[commit] = latest
    return times


def list_changes(git: Git, commits: Sequence[str], paths: Sequence[str]) -> list[Change]:
    """List what these commits did to the tables at these paths. Each may be followed by the parent to compare with."""
    patterns = [PurePosixPath(path.lstrip("/")) for path in paths]
    compare = ("diff-tree", "--stdin", "-r", "-z", "--root", "--no-renames", "--")
    lines = "".join(f"{commit}\n" for commit in commits)
    output = git.run(*compare, *(f":(glob){pattern}" for pattern in patterns), input_text=lines)
    changes = []
    commit = ""
    for entry in _COMMIT_OR_CHANGE.finditer(output):
        if entry["commit"]:
            commit = entry["commit"]
        elif entry["old"] != entry["new"] and _is_table(entry["file"], patterns):
            old = entry["old"] if entry["old"].strip("0") else ""
            new = entry["new"] if entry["mode"].startswith("100") else ""  # other modes are links and submodules
            changes.append(Change(commit, entry["file"], old, new))
    return changes


def _is_table(file: str, patterns: list[PurePosixPath]) -> bool:
    """Tell whether a file is one to read. As on disk, a path that names it or its ending allows any ending."""
    endings = tuple(pattern.suffix.lower() for pattern in patterns if pattern.suffix[1:].isalnum())
    return PurePosixPath(file) in patterns or is_data_file(file, (*DATA_SUFFIXES, *endings))


def newest_contents(git: Git, history: CommitHistory, file: str) -> bytes:
    """Return a file as the last commit has it, or no bytes if it has none."""
    listed = git.run("ls-tree", history.tip, "--", file).split()
    if listed[1:2] != ["blob"]:
        return b""
    (contents,) = fetch_contents(git, [FileVersion(history.tip, 0, file, listed[2])])
    return contents


def fetch_contents(git: Git, versions: Sequence[FileVersion]) -> Iterator[bytes]:
    """Yield each version's bytes, fetched in one request. Left to itself, git would ask for them one by one."""
    if not versions:
        return
    blobs = "".join(f"{version.blob}\n" for version in versions)
    git.run(*_FETCH, "--stdin", *git.origin, input_text=blobs, settings=["fetch.negotiationAlgorithm=noop"])
    with TemporaryFile() as stream:
        git.run("cat-file", "--batch", input_text=blobs, into=stream)
        stream.seek(0)
        for version in versions:
            size = stream.readline().split()[-1]
            if not size.isdigit():
                raise GitFailed(f"it lacks the contents of {version.file}")
            if int(size) > MAX_FILE_BYTES:
                raise InputError(f"{version.file} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.")
            yield stream.read(int(size))
            stream.readline()
