"""Say which versions of a source's files are missed: past a shallow end, under another name, or on a branch."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from knowable_vintages.connectors.git.command import Git
from knowable_vintages.connectors.git.history import Change, CommitHistory, list_changes
from knowable_vintages.errors import in_yaml


def _is_shallow(git: Git, history: CommitHistory) -> bool:
    """Tell whether the history is cut off at a commit that already has one of the files."""
    is_cut_off = git.run("rev-parse", "--is-shallow-repository").strip() == "true"
    return is_cut_off and any(history.positions[version.commit] == 0 for version in history.versions)


def describe_missed_versions(
    git: Git, history: CommitHistory, paths: Sequence[str], read_to: str | None
) -> Iterator[str]:
    """Yield a note, with its mend, on each way in which versions are missed. `read_to` is the last commit read."""
    if _is_shallow(git, history):
        yield "its repository is a shallow clone, which lacks the older versions. Run `git fetch --unshallow` in it."
    if not history.changes:
        return
    first, last = history.changes[0], history.changes[-1]
    starts_late = history.positions[first.commit] > 0
    ends_with_deletion = not any(change.new for change in history.changes if change.commit == last.commit)
    if starts_late and not read_to:
        yield from _describe_rename(git, history, first, paths)
    if ends_with_deletion:
        yield from _describe_rename(git, history, last, paths)
    yield from _describe_branches(git, history, paths, read_to)


def _describe_rename(git: Git, history: CommitHistory, change: Change, paths: Sequence[str]) -> Iterator[str]:
    """Yield a note on a file that a commit added or deleted, naming any file that took or gave up its place."""
    parent = list(history.positions)[history.positions[change.commit] - 1]
    suffix = PurePosixPath(change.file).suffix
    others = list_changes(git, [f"{change.commit} {parent}"], [f"**/*{suffix}"])
    opposite = [other for other in others if (other.new if change.new else other.old) == ""]
    name = PurePosixPath(change.file).name
    alike = [other for other in opposite if (other.new, other.old) == (change.old, change.new)]
    alike = alike or [other for other in opposite if len(opposite) == 1 or PurePosixPath(other.file).name == name]
    commit = change.commit[:12]
    if alike:
        old, new = (alike[0].file, change.file) if change.new else (change.file, alike[0].file)
        yield (
            f"commit {commit} seems to have renamed {old} to {new}, and the versions under the other name are not "
            f"read. To read them, set `path: {in_yaml([*paths, alike[0].file])}` on the source."
        )
    elif not change.new:
        yield f"commit {commit} deleted {change.file}. If it goes on under another name, add that to `path`."


def _describe_branches(git: Git, history: CommitHistory, paths: Sequence[str], read_to: str | None) -> Iterator[str]:
    """Yield a note on the versions that only a merged branch has."""
    since = [f"^{read_to}"] if read_to in history.positions else []
    commits = git.run("rev-list", "--no-merges", history.tip, *since, "--").split()
    on_branches = list_changes(git, [commit for commit in commits if commit not in history.positions], paths)
    known = {version.blob for version in history.versions}
    if missed := [change for change in on_branches if change.new and change.new not in known]:
        commit, file = missed[0].commit[:12], missed[0].file
        yield (
            f"{len(missed):,} of its files' versions, such as {file} in commit {commit}, were only on a branch "
            "that was merged later, and are not read. If they were public, save each under a name with its "
            f"date, as with `git show {shlex.quote(f'{commit}:{file}')}`, and read those files."
        )
