"""Find and read a source's files on this machine."""

import os
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from knowable_vintages.connectors.addresses import expand_variables, public_url
from knowable_vintages.errors import InputError
from knowable_vintages.files.unpack import DATA_SUFFIXES, is_data_file
from knowable_vintages.readers.source import Source
from knowable_vintages.store.commits import MANIFESTS
from knowable_vintages.store.manifest import Fingerprint

MAX_FILE_BYTES = 2**31


def local_files(source: Source, folder: Path, data: Path | None) -> dict[str, Path]:
    """Return a source's files, by the names that the archive knows them by.

    `folder` is the study file's, and `data` stands in for downloads.
    """
    if source.url and data:
        return {public_url(source.url): _stand_in_for(source.url, data)}
    found = {}
    for text in source.paths:
        try:
            written = Path(text).expanduser()
            matches = _matches(written, folder)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"`path` {text!r} is not a usable path or glob: {error}") from None
        for path in matches:
            name = path if written.is_absolute() else Path(os.path.relpath(path, folder))
            found[name.as_posix()] = path
    return found


def _stand_in_for(url: str, data: Path) -> Path:
    """Return the file in the `data` folder that stands in for a download."""
    last_part = public_url(url).rstrip("/").rpartition("/")[2]
    address = expand_variables(public_url(url)) if "${" in last_part else url
    path = data / PurePosixPath(unquote(public_url(address))).name
    if not path.is_file():
        raise InputError(f"{data / unquote(last_part)} is missing. Put the download from {public_url(url)} there.")
    return path


def _matches(written: Path, folder: Path) -> list[Path]:
    """Return the files that a path, folder or glob stands for."""
    target = folder / written
    if target.is_file():
        return [target]
    if target.is_dir():
        return tables_in(target)
    fixed = list(takewhile(lambda part: not set(part) & set("*?["), written.parts))
    if len(fixed) == len(written.parts) or not folder.joinpath(*fixed).is_dir():
        raise InputError(
            f"{target} does not exist. Put it back or correct `path`. To carry on from the copies that the "
            "archive has kept, remove `path` from the source.",
            is_transient=True,
        )
    # A glob that spells out its ending, as *.dat does, may have any ending.
    endings = (written.suffix.lower(),) if written.suffix[1:].isalnum() else DATA_SUFFIXES
    start = folder.joinpath(*fixed)
    paths = start.glob(str(Path(*written.parts[len(fixed) :])))
    return _outside_stores([path for path in paths if path.is_file() and is_data_file(path.name, endings)], start)


def tables_in(folder: Path) -> list[Path]:
    """Return the data files in and below a folder, leaving out hidden ones."""
    visible = (p for p in folder.rglob("*") if not any(part[0] == "." for part in p.relative_to(folder).parts))
    return _outside_stores([path for path in visible if path.is_file() and is_data_file(path.name)], folder)


def _outside_stores(paths: list[Path], searched: Path) -> list[Path]:
    """Sort paths, and drop those inside a store, which may lie in the folder that is searched."""
    folders = {parent for path in paths for parent in path.parents} - {searched, *searched.parents}
    stores = {folder for folder in folders if all((folder / name).exists() for name in MANIFESTS)}
    return sorted(path for path in paths if stores.isdisjoint(path.parents))


def file_fingerprint(path: Path) -> Fingerprint:
    """Return a fingerprint that changes whenever the file does. No program can set a file's change time back."""
    status = path.stat()
    return {"stat": f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"}


def read_file(path: Path) -> bytes:
    """Return a file's bytes, unless it is too large."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB. Split it up.")
    return path.read_bytes()
