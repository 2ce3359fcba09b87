"""Find a `git` source's repository: a server, a clone or a bundle."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from knowable_vintages.connectors.addresses import expand_variables, public_url
from knowable_vintages.connectors.git.command import Git
from knowable_vintages.connectors.git.history import default_branch
from knowable_vintages.connectors.local import file_fingerprint
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.readers.source import Source
from knowable_vintages.store.manifest import CloneState


@dataclass(frozen=True)
class GitAddress:
    """A repository's address. `shown` is safe to print, and `whole` may hold a secret."""

    shown: str
    whole: str = field(repr=False)
    is_local: bool

    def git(self, folder: Path) -> Git:
        """Return the bare repository in this folder, set to fetch from the address."""
        return Git(folder, self.whole, self.is_local)

    @property
    def is_partial_clone(self) -> bool:
        """Whether it is a clone that has left some contents on its server."""
        packs = (Path(self.whole, inner, "objects", "pack") for inner in ("", ".git"))
        return self.is_local and any(any(folder.glob("*.promisor")) for folder in packs)

    def clone_state(self, paths: list[str]) -> CloneState | None:
        """Return a state that changes whenever a clone or bundle may hold something new, or None for a server."""
        if not self.is_local:
            return None
        place = digest(self.shown, paths)
        if Path(self.whole).is_file():
            return CloneState(stat=file_fingerprint(Path(self.whole))["stat"], place=place)
        _, tip = default_branch(self.git(Path(os.devnull)))
        return CloneState(tip=tip, place=place)


def git_address(source: Source, folder: Path, data: Path | None) -> GitAddress:
    """Return the address of a source's repository. `folder` is the study file's, and `data` stands in for servers."""
    written = source.git or ""
    shown = public_url(written)
    if not source.is_remote:
        whole = expand_variables(written)
        path = Path(unquote(whole.removeprefix("file://")) if whole.startswith("file://") else whole)
        local = folder / path.expanduser()
        if not local.exists():
            raise InputError(f"there is no repository at {shown}. Put it back or correct `git`.")
        return GitAddress(shown, str(local.resolve()), is_local=True)
    if data is None:
        return GitAddress(shown, expand_variables(written), is_local=False)
    shown_name = _repository_name(shown)
    name = _repository_name(public_url(expand_variables(shown))) if "${" in shown_name else shown_name
    for local in (data / name, data / f"{name}.bundle", data / f"{name}.git"):
        if local.exists():
            return GitAddress(f"{shown} in {data}", str(local.resolve()), is_local=True)
    raise InputError(
        f"{data / shown_name} is missing. Put a clone of {shown} there, or a bundle as {shown_name}.bundle."
    )


def _repository_name(address: str) -> str:
    return unquote(re.split("[/:]", address.rstrip("/"))[-1]).removesuffix(".git")
