"""Check a whole store: every file against its hash, and the facts against the originals."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.build import Builder
from knowable_vintages.progress import tell, track
from knowable_vintages.readers import READERS
from knowable_vintages.store.commits import MANIFESTS, Damaged, parse_manifest, unlisted_files, unlisted_problem
from knowable_vintages.store.engine import read_parquet, spilling_connection
from knowable_vintages.store.folder import Store, file_sha256
from knowable_vintages.store.manifest import Blob, Build, Manifest
from knowable_vintages.store.originals import read_original


def store_problems(store: Store, timezone: str, archives: Callable[[], list[Archive]] = list) -> list[str]:
    """List what is wrong, each with its mend. Nothing is changed. The study's `archives` can run a `prepare`."""
    try:
        if not store.manifest().builds:
            raise InputError(f"There is no archive at {store.root}. Check --home, or fill it with `knowable ingest`.")
    except Damaged as damage:
        return [str(damage)]
    with store.lock():
        manifest = store.manifest()
        problems = [*_manifest_problems(store.root, manifest), *_table_problems(store, manifest)]
        for name, build in manifest.builds.items():
            problems += _source_problems(store, name, build, timezone, archives)
    return list(dict.fromkeys(problems))


def _matches_hash(store: Store, blob: Blob) -> bool:
    return store.path(blob.path).is_file() and file_sha256(store.path(blob.path)) == blob.sha256


def _manifest_problems(root: Path, manifest: Manifest) -> Iterator[str]:
    for path in (root / name for name in MANIFESTS):
        if not path.exists() or parse_manifest(root, path.read_bytes()) != manifest:
            yield f"{path} is damaged, missing or out of date. `knowable ingest` restores it from its other copy."
    if unlisted := unlisted_files(root, manifest):
        yield unlisted_problem(root, unlisted)


def _table_problems(store: Store, manifest: Manifest) -> Iterator[str]:
    for table in manifest.tables.values():
        damaged = [blob for blob in table.copies if not _matches_hash(store, blob)]
        if len(table.copies) == 1:
            mend = "Delete it, and `knowable run` rebuilds it."
        elif len(damaged) == 1:
            mend = "Delete it, and `knowable run` restores it from its other copy."
        else:
            mend = "So is its other copy, and it cannot be rebuilt. Restore it from a backup."
        yield from (str(Damaged(store.root / blob.path, mend)) for blob in damaged)


def _source_problems(
    store: Store, name: str, build: Build, timezone: str, archives: Callable[[], list[Archive]]
) -> list[str]:
    rebuild = "Delete it, and `knowable ingest` rebuilds it from the originals."
    problems = [str(Damaged(store.root / b.path, rebuild)) for b in build.blobs() if not _matches_hash(store, b)]
    kept = store.manifest().kept(name)
    for receipt in track(kept, f"Checking {name}", len(kept)):
        try:
            read_original(store, receipt)
        except Damaged as damage:
            problems.append(str(damage))
    if problems:
        return problems
    if build.outdated_by:
        rebuild = f"That follows from {build.outdated_by}. `knowable ingest` reads them again."
    source = READERS[build.settings["format"]].model_validate(build.settings | {"sql": None})
    with TemporaryDirectory() as folder:
        if not source.prepare:
            builder = Builder(store, name, source, build.timezone or timezone, Path(folder))
        elif archive := next((one for one in archives() if _reads_alike(one, name, build)), None):
            builder = archive.builder(name, Path(folder))
        else:
            return [
                f"Source {name!r} was read with other `prepare` code or keys, so it cannot be checked. Ingest it first."
            ]
        try:
            rebuilt = builder.build(store.manifest().held(name))
        except InputError as error:
            if build.outdated_by and error.asks:
                tell(f"Source {name!r}: its files are sound. Since {build.outdated_by} they raise a question: {error}")
                return []
            return [f"The facts of source {name!r} cannot be rebuilt from its originals: {error}"]
        return [
            f"{store.root / held.path} is not what the originals of source {name!r} give. {rebuild}"
            for held, fresh in ((build.facts, rebuilt.facts), (build.vintages, rebuilt.vintages))
            if held.sha256 != fresh.sha256 and _rows_differ(store.path(held.path), Path(fresh.path), Path(folder))
        ]


def _reads_alike(archive: Archive, name: str, build: Build) -> bool:
    return name in archive.sources and archive.sources[name].how_read() == build.settings


def _rows_differ(ours: Path, theirs: Path, scratch: Path) -> bool:
    """Another version of DuckDB may write the same rows as other bytes."""
    with spilling_connection(scratch) as connection:
        left, right = (read_parquet(connection, [path]) for path in (ours, theirs))
        return bool(left.except_(right).union(right.except_(left)).limit(1).fetchall())
