"""Where a `git` source's repository is now."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from knowable_vintages.connectors.addresses import expanded, public_url
from knowable_vintages.connectors.git import Git
from knowable_vintages.connectors.local import file_marks
from knowable_vintages.connectors.repository import default_branch
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.readers.source import Source


@dataclass(frozen=True)
class GitAddress:
    shown: str
    whole: str = field(repr=False)
    is_local: bool

    def git(self, folder: Path) -> Git:
        return Git(folder, self.whole, self.is_local)

    def marks(self, paths: list[str]) -> dict[str, str]:
        """These differ whenever a clone or bundle may hold something new. A server has none."""
        if not self.is_local:
            return {}
        local = Path(self.whole)
        state = file_marks(local) if local.is_file() else {"tip": default_branch(self.git(Path(os.devnull)))[1]}
        return state | {"place": digest(self.shown, paths)}


def git_address(source: Source, folder: Path, data: Path | None) -> GitAddress:
    """`folder` is the study file's, and `data` stands in for servers."""
    written = source.git or ""
    shown = public_url(written)
    if not source.is_remote:
        whole = expanded(written)
        path = Path(unquote(whole.removeprefix("file://")) if whole.startswith("file://") else whole)
        if not (local := folder / path.expanduser()).exists():
            raise InputError(f"there is no repository at {shown}. Put it back or correct `git`.")
        return GitAddress(shown, str(local.resolve()), is_local=True)
    if data is None:
        return GitAddress(shown, expanded(written), is_local=False)
    name = _name(public_url(expanded(shown)) if "${" in _name(shown) else shown)
    for local in (data / name, data / f"{name}.bundle", data / f"{name}.git"):
        if local.exists():
            return GitAddress(f"{shown} in {data}", str(local.resolve()), is_local=True)
    raise InputError(
        f"{data / _name(shown)} is missing. Put a clone of {shown} there, or a bundle as {_name(shown)}.bundle."
    )


def _name(address: str) -> str:
    return unquote(re.split("[/:]", address.rstrip("/"))[-1]).removesuffix(".git")
