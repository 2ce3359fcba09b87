"""The `Store`, through which a study's folder is read and written.

Readers need no lock. Writers take one, and change everything or nothing.
"""

import hashlib
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from knowable_vintages.errors import InputError
from knowable_vintages.progress import tell
from knowable_vintages.store import commits
from knowable_vintages.store.commits import DRAFT, LOCK, DamagedFile
from knowable_vintages.store.manifest import Manifest, StoredFile, StoredTable

# A larger file is hashed again only if its size or time has changed.
ALWAYS_HASHED_BYTES = 2**24
# A reader skips the groups of rows that its filter rules out.
_ROWS_IN_GROUP = 2**17


class _Drafts(threading.local):
    """The uncommitted manifests of each store in this thread, innermost last."""

    def __init__(self) -> None:
        self.by_root: dict[Path, list[Manifest]] = {}


_DRAFTS = _Drafts()


def file_sha256(path: Path) -> str:
    """Return the SHA-256 of a file's contents."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def describe_file(path: Path) -> StoredFile:
    """Return the manifest's entry for a file."""
    status = path.stat()
    modified = status.st_mtime_ns if status.st_size > ALWAYS_HASHED_BYTES else None
    return StoredFile(path=str(path), sha256=file_sha256(path), size=status.st_size, modified=modified)


class Store:
    """One study's folder: its manifest, its kept copies, its facts and its tables."""

    def __init__(self, root: Path) -> None:
        self.root = root
        # A command asks for the manifest hundreds of times, and it is parsed again only if it has changed.
        self._parse_manifest = lru_cache(maxsize=1)(commits.parse_manifest)

    @property
    def _drafts(self) -> list[Manifest]:
        return _DRAFTS.by_root.setdefault(self.root, [])

    def manifest(self) -> Manifest:
        """Return the manifest of the newest commit or, inside `edit` or `trial`, the draft."""
        return self._drafts[-1] if self._drafts else commits.read_manifest(self.root, self._parse_manifest)

    @property
    def is_read_only(self) -> bool:
        """Whether this process may not write to the store."""
        return any(path.exists() and not os.access(path, os.W_OK) for path in (self.root, self.root / LOCK))

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other writers out. A store that is read-only to us can only be read, which needs no lock."""
        if self.is_read_only:
            yield
            return
        if not (self.root / LOCK).exists():
            self.manifest()  # so that someone else's folder does not gain even a lock
            self.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / LOCK, is_singleton=True)
        try:
            lock.acquire(timeout=2)
        except Timeout:
            tell(f"Waiting for another writer of {self.root} to finish.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def is_busy(self) -> bool:
        """Tell whether a writer holds the lock."""
        try:
            with FileLock(self.root / LOCK, is_singleton=True).acquire(timeout=0):
                return False
        except Timeout:
            return True

    @contextmanager
    def trial(self) -> Iterator[Manifest]:
        """Yield a draft of the manifest whose changes are thrown away at the end."""
        if self.is_read_only:
            raise InputError(f"{self.root} is read-only, so nothing can be stored. To change it, work on a copy.")
        with self.lock():
            is_outermost = not self._drafts
            self._drafts.append(commits.begin(self.root) if is_outermost else self.manifest().model_copy(deep=True))
            try:
                yield self._drafts[-1]
            finally:
                self._drafts.pop()
                if is_outermost:
                    commits.finish(self.root)

    @contextmanager
    def edit(self) -> Iterator[Manifest]:
        """Change the manifest and commit it, or on an error change nothing. Nested edits commit as one."""
        if self._drafts:
            yield self._drafts[-1]
            return
        with self.trial() as draft:
            files_before = draft.files()
            yield draft
            commits.commit(self.root, files_before, draft)

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Undo this block's changes to the manifest if it raises an `InputError`. Use it inside an edit."""
        manifest = self.manifest()
        before = manifest.model_copy(deep=True)
        try:
            yield
        except InputError:
            vars(manifest).update(vars(before))
            raise

    def scratch(self) -> Path:
        """Create a temporary folder that lasts until the edit ends."""
        (self.root / DRAFT).mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.root / DRAFT))

    def stage(self, path: Path, name: str) -> None:
        """Stage a scratch file under this name. It enters the store if the committed manifest lists it."""
        (self.root / DRAFT / name).parent.mkdir(exist_ok=True)
        path.replace(self.root / DRAFT / name)

    def adopt(self, scratch_file: StoredFile, folder: str, label: str) -> StoredFile:
        """Stage a Parquet file under a name made from its hash, and return its entry for the manifest."""
        safe_label = re.sub(r"[^A-Za-z0-9_]+", "_", label)[:40]
        name = f"{folder}/{safe_label}-{scratch_file.sha256[:16]}.parquet"
        self.stage(Path(scratch_file.path), name)
        return scratch_file.model_copy(update={"path": name})

    def path(self, name: str) -> Path:
        """Return where a stored file is. Inside an edit, that may be among the staged files."""
        staged = self.root / DRAFT / name
        return staged if self._drafts and staged.exists() else self.root / name

    def checked_path(self, file: StoredFile) -> Path:
        """Return the path of a stored file, after checking it against its hash."""
        path = self.path(file.path)
        with suppress(FileNotFoundError):
            status = path.stat()
            if (status.st_size, status.st_mtime_ns) == (file.size, file.modified) or file_sha256(path) == file.sha256:
                return path
        raise DamagedFile(path)

    def is_sound(self, file: StoredFile) -> bool:
        """Tell whether a stored file exists and matches its hash."""
        try:
            self.checked_path(file)
        except DamagedFile:
            return False
        return True

    def save(self, name: str, rows: pd.DataFrame | Iterable[pd.DataFrame], irreplaceable: bool = False) -> None:
        """Store a table under a name, whole or a part at a time. One that is `irreplaceable` gets a spare copy."""
        with self.edit() as manifest:
            paths = {"tables": self.scratch() / "table"}
            _write_parquet(paths["tables"], [rows] if isinstance(rows, pd.DataFrame) else rows)
            if irreplaceable:
                paths["spare"] = Path(shutil.copyfile(paths["tables"], self.scratch() / "spare"))
            copies = [self.adopt(describe_file(path), folder, name) for folder, path in paths.items()]
            manifest.tables[name] = StoredTable(copies=copies)

    def peek(self, name: str) -> tuple[int, pd.DataFrame]:
        """Return the number of rows in a stored table and its last ones, without reading the others."""
        with pq.ParquetFile(self.checked_path(self.manifest().tables[name].copies[0])) as file:
            return file.metadata.num_rows, file.read_row_group(file.num_row_groups - 1).to_pandas()

    def load(
        self,
        name: str,
        columns: list[str] | None = None,
        rows: pc.Expression | None = None,
        categories: list[str] | None = None,
    ) -> pd.DataFrame | None:
        """Read a stored table, or return None if there is none. `categories` are long texts that mostly repeat."""
        read = partial(pq.read_table, columns=columns, filters=rows, read_dictionary=categories, partitioning=None)
        try:
            return self._load(name, read)
        except DamagedFile:
            with self.lock():  # a writer may just have replaced the file
                return self._load(name, read)

    def require(self, name: str, columns: list[str] | None = None, rows: pc.Expression | None = None) -> pd.DataFrame:
        """Read a stored table that must exist."""
        table = self.load(name, columns, rows)
        if table is None:
            raise InputError(f"{self.root} holds no {name} table yet. Make it with `knowable run`.")
        return table

    def _load(self, name: str, read: Callable[[Path], pa.Table]) -> pd.DataFrame | None:
        stored = self.manifest().tables.get(name)
        if stored is None:
            return None
        for file in stored.copies:
            with suppress(DamagedFile, FileNotFoundError):
                return read(self.checked_path(file)).to_pandas()
        path = self.root / stored.copies[0].path
        if len(stored.copies) > 1:
            raise DamagedFile(path, "So is its spare copy, and it cannot be rebuilt. Restore it from a backup.")
        raise DamagedFile(path)

    def repair_tables(self) -> None:
        """Restore damaged tables from their spare copies, and drop those that a run will rebuild."""
        with self.edit() as manifest:
            for name, stored in list(manifest.tables.items()):
                damaged = [self.root / file.path for file in stored.copies if not self.is_sound(file)]
                if damaged and len(stored.copies) > 1:
                    self.save(name, self.require(name), irreplaceable=True)
                    tell(f"{damaged[0]} was damaged or missing. Restored it from its other copy.")
                elif damaged:
                    del manifest.tables[name]
                    tell(f"{damaged[0]} is damaged or missing. Rebuilding it.")


def _write_parquet(path: Path, parts: Iterable[pd.DataFrame]) -> None:
    """Write like tables as one file. Empty ones are left out, since their columns may have no type."""
    tables = (pa.Table.from_pandas(part, preserve_index=False).replace_schema_metadata() for part in parts)
    first = next(tables)
    if not len(first):
        first = next(filter(len, tables), first)
    repeating = [field.name for field in first.schema if not pa.types.is_float64(field.type)]
    with pq.ParquetWriter(path, first.schema, compression="zstd", use_dictionary=repeating) as writer:
        for table in chain([first], filter(len, tables)):
            writer.write_table(table, _ROWS_IN_GROUP)
