"""Write, read and check originals: the kept bytes of every ingested file, compressed and named by their hash."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa

from knowable_vintages.store.commits import DamagedFile
from knowable_vintages.store.folder import Store
from knowable_vintages.store.manifest import Receipt, original_name


def write_original(store: Store, data: bytes) -> str:
    """Stage an original, and return its hash. It is kept only if a receipt comes to name it."""
    sha256 = hashlib.sha256(data).hexdigest()
    path = store.scratch() / "original"
    path.write_bytes(pa.compress(data, "zstd", asbytes=True))
    store.stage(path, original_name(sha256))
    return sha256


def read_original(store: Store, receipt: Receipt) -> bytes:
    """Return the bytes of a receipt's copy, checked against their hash."""
    path = store.path(receipt.original)
    with suppress(OSError, pa.ArrowException), pa.input_stream(path, compression="zstd") as stream:
        data = stream.read()
        if hashlib.sha256(data).hexdigest() == receipt.sha256:
            return data
    raise DamagedFile(
        path,
        f"It is the kept copy of {receipt.file}, seen {receipt.seen[:10]}. Restore it from a backup, put that "
        f"file back and ingest it, or drop it with `knowable forget STUDY {receipt.source} {receipt.sha256[:12]}`.",
    )


def _size_and_time(store: Store, sha256: str) -> str:
    with suppress(FileNotFoundError):
        status = store.path(original_name(sha256)).stat()
        return f"{status.st_size}:{status.st_mtime_ns}"
    return "missing"


def record_as_sound(store: Store, hashes: Iterable[str]) -> None:
    """Record the size and time of these originals, so that they are hashed again only if those change."""
    store.manifest().sound_originals |= {sha256: _size_and_time(store, sha256) for sha256 in sorted(hashes)}


def touched_originals(store: Store, source: str | None = None) -> list[Receipt]:
    """Return the receipts whose original has changed in size or time since it was last found sound."""
    manifest = store.manifest()
    return [
        r
        for r in manifest.active_receipts(source)
        if manifest.sound_originals.get(r.sha256) != _size_and_time(store, r.sha256)
    ]


def check_originals(store: Store, source: str) -> dict[str, str]:
    """Hash a source's touched originals, and return what is wrong with each, by its hash. Call it inside an edit."""
    problems = {}
    for receipt in touched_originals(store, source):
        try:
            read_original(store, receipt)
            record_as_sound(store, [receipt.sha256])
        except DamagedFile as damage:
            problems[receipt.sha256] = str(damage)
    return problems
