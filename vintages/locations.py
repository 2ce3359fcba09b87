"""Where a source's files lie now, and the names that the archive knows them by."""

import glob
import os
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from vintages.download import public_url
from vintages.errors import InputError
from vintages.files.unpack import is_data_file
from vintages.settings import Source

MAX_FILE_BYTES = 2**31


def local_files(source: Source, folder: Path, data: Path | None) -> dict[str, Path]:
    """The source's files on this machine. `folder` is the study file's, and `data` stands in for downloads."""
    if source.url and data:
        name = PurePosixPath(unquote(urlsplit(source.url).path)).name
        if not (data / name).is_file():
            raise InputError(
                f"{data / name} is missing. Put the download from {public_url(source.url)} there."
            )
        return {public_url(source.url): data / name}
    if not source.path:
        return {}
    written = Path(source.path).expanduser()
    target = folder / written
    if target.is_file():
        paths = [target]
    else:
        if target.is_dir():
            found = [path for path in target.rglob("*") if not _is_hidden(path.relative_to(target))]
        elif any(mark in source.path for mark in "*?[") and _fixed_part(target, folder).is_dir():
            # Unlike Path.glob, this takes absolute patterns too.
            found = [folder / name for name in glob.glob(str(written), root_dir=folder, recursive=True)]  # noqa: PTH207
        else:
            raise InputError(
                f"{target} does not exist. Put it back or correct `path`. To carry on from the copies that "
                "the archive has kept, remove `path` from the source."
            )
        any_ending = not target.is_dir() and bool(written.suffix) and "*" not in written.suffix
        paths = sorted(
            p
            for p in found
            if p.is_file() and (is_data_file(p.name, ("",)) if any_ending else is_data_file(p.name))
        )
    return {
        (path if written.is_absolute() else Path(os.path.relpath(path, folder))).as_posix(): path
        for path in paths
    }


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _fixed_part(pattern: Path, folder: Path) -> Path:
    """The deepest folder of a glob that has no wildcard."""
    return next(
        p
        for p in pattern.parents
        if p == folder or not any(mark in str(p).removeprefix(str(folder)) for mark in "*?[")
    )


def file_marks(path: Path) -> dict[str, str]:
    """These differ whenever the contents do: no program can set a file's change time back."""
    status = path.stat()
    return {"stat": f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"}


def read_file(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB. Split it up.")
    return path.read_bytes()
