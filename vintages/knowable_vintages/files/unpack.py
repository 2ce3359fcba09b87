"""Unpack zip, tar and gzip containers, in memory and within limits."""

import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from knowable_vintages.errors import InputError

MIB = 2**20
MAX_MEMBER_BYTES = 512 * MIB
MAX_UNPACKED_BYTES = 4096 * MIB
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ods", ".parquet")
TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
DATA_SUFFIXES = (*TABLE_SUFFIXES, *TAR_SUFFIXES, ".zip", ".gz")


@dataclass(frozen=True)
class File:
    """A file's name and bytes, the number of its copy's receipt, and the README of the zip that it came in."""

    name: str
    data: bytes
    receipt: int = 0
    readme: bytes = b""

    @property
    def basename(self) -> str:
        """The name without its folders."""
        return PurePosixPath(self.name).name


def is_data_file(path: str, suffixes: tuple[str, ...] = DATA_SUFFIXES) -> bool:
    """Tell whether a file may hold data, unlike a README, a hidden file or Excel's lock file."""
    name = PurePosixPath(path).name.lower()
    return name.endswith(suffixes) and not name.startswith((".", "~$", "readme"))


def unpack(file: File) -> Iterator[File]:
    """Yield the tables in a container, or else the file itself."""
    try:
        if file.name.lower().endswith(TAR_SUFFIXES) and not file.data.endswith(b"PAR1"):
            members = _untar(file)
        elif file.data.startswith(b"PK\x03\x04"):
            members = _unzip(file)
        elif file.data.startswith(b"\x1f\x8b"):
            members = _gunzip(file)
        else:
            members = iter([file])
        first = next(members, None)
        if first is None:
            raise InputError(f"{file.name} holds no table. Tables end in {', '.join(TABLE_SUFFIXES)}.")
        yield first
        yield from members
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        gzip.BadGzipFile,
        lzma.LZMAError,
        zlib.error,
        EOFError,
        RuntimeError,
    ) as error:
        raise InputError(f"{file.name} cannot be unpacked ({error}). Fetch or save it again.") from None


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{name} unpacks to more than the limit of {limit // MIB} MiB. Split it up.")


def _untar(file: File) -> Iterator[File]:
    total = 0
    with tarfile.open(fileobj=io.BytesIO(file.data)) as tar:
        for member in tar:
            total += member.size + tarfile.BLOCKSIZE
            _check_size(file.name, total, MAX_UNPACKED_BYTES)
            _check_size(f"{file.name}/{member.name}", member.size, MAX_MEMBER_BYTES)
            wanted = member.isfile() and is_data_file(member.name, TABLE_SUFFIXES)
            if wanted and (stream := tar.extractfile(member)):
                yield replace(file, name=f"{file.name}/{member.name}", data=stream.read())


def _unzip(file: File) -> Iterator[File]:
    with zipfile.ZipFile(io.BytesIO(file.data)) as zipped:
        names = zipped.namelist()
        if "[Content_Types].xml" in names or "mimetype" in names:  # a workbook is a zip too
            yield file
            return
        _check_size(file.name, sum(member.file_size for member in zipped.infolist()), MAX_UNPACKED_BYTES)
        for member in zipped.infolist():
            _check_size(f"{file.name}/{member.filename}", member.file_size, MAX_MEMBER_BYTES)
        readme = next((zipped.read(name) for name in names if "readme" in name.lower()), b"")
        for name in names:
            if is_data_file(name, TABLE_SUFFIXES):
                yield replace(file, name=f"{file.name}/{name}", data=zipped.read(name), readme=readme)


def _gunzip(file: File) -> Iterator[File]:
    with gzip.open(io.BytesIO(file.data)) as stream:
        # Seeking measures the size without holding the contents.
        _check_size(file.name, stream.seek(MAX_MEMBER_BYTES + 1), MAX_MEMBER_BYTES)
    yield replace(file, data=gzip.decompress(file.data))
