"""Check a whole store: every file against its hash, and the facts against the originals."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.build import Builder
from knowable_vintages.progress import tell, track
from knowable_vintages.readers import READERS
from knowable_vintages.store.commits import MANIFESTS, DamagedFile, describe_unlisted, parse_manifest, unlisted_files
from knowable_vintages.store.engine import read_parquet, spilling_connection
from knowable_vintages.store.folder import Store, file_sha256
from knowable_vintages.store.manifest import Build, Manifest, StoredFile
from knowable_vintages.store.originals import read_original

_REBUILD = "Delete it, and `knowable ingest` rebuilds it from the originals."


def store_problems(store: Store, timezone: str, archives: Callable[[], list[Archive]] = list) -> list[str]:
    """List what is wrong with a store, each with its remedy. Nothing is changed.

    `archives` gives the study's archives, which are needed to run a source's `prepare` function.
    """
    try:
        if not store.manifest().builds:
            raise InputError(f"There is no archive at {store.root}. Check --home, or fill it with `knowable ingest`.")
    except DamagedFile as damage:
        return [str(damage)]
    with store.lock():
        manifest = store.manifest()
        problems = [*_manifest_problems(store.root, manifest), *_table_problems(store, manifest)]
        for name, build in manifest.builds.items():
            problems += _file_problems(store, name, build) or _rebuild_problems(store, name, build, timezone, archives)
    return list(dict.fromkeys(problems))


def _matches_hash(store: Store, file: StoredFile) -> bool:
    return store.path(file.path).is_file() and file_sha256(store.path(file.path)) == file.sha256


def _manifest_problems(root: Path, manifest: Manifest) -> Iterator[str]:
    for path in (root / name for name in MANIFESTS):
        if not path.exists() or parse_manifest(root, path.read_bytes()) != manifest:
            yield f"{path} is damaged, missing or out of date. `knowable ingest` restores it from its other copy."
    if unlisted := unlisted_files(root, manifest):
        yield describe_unlisted(root, unlisted)


def _table_problems(store: Store, manifest: Manifest) -> Iterator[str]:
    for table in manifest.tables.values():
        damaged = [file for file in table.copies if not _matches_hash(store, file)]
        if len(table.copies) == 1:
            remedy = "Delete it, and `knowable run` rebuilds it."
        elif len(damaged) == 1:
            remedy = "Delete it, and `knowable run` restores it from its other copy."
        else:
            remedy = "So is its other copy, and it cannot be rebuilt. Restore it from a backup."
        yield from (str(DamagedFile(store.root / file.path, remedy)) for file in damaged)


def _file_problems(store: Store, name: str, build: Build) -> list[str]:
    """List a source's fact files and originals that do not match their hashes."""
    damaged = [file for file in build.files() if not _matches_hash(store, file)]
    problems = [str(DamagedFile(store.root / file.path, _REBUILD)) for file in damaged]
    kept = store.manifest().kept_receipts(name)
    for receipt in track(kept, f"Checking {name}", len(kept)):
        try:
            read_original(store, receipt)
        except DamagedFile as damage:
            problems.append(str(damage))
    return problems


def _rebuild_problems(
    store: Store, name: str, build: Build, timezone: str, archives: Callable[[], list[Archive]]
) -> list[str]:
    """Build a source's facts afresh in a temporary folder, and list the stored files that differ."""
    source = READERS[str(build.settings["format"])].model_validate(build.settings | {"sql": None})
    with TemporaryDirectory() as folder:
        if source.prepare:
            archive = next((archive for archive in archives() if _has_same_settings(archive, name, build)), None)
            if archive is None:
                return [
                    f"Source {name!r} was read with other `prepare` code or keys, so it cannot be checked. Ingest it "
                    "first."
                ]
            builder = archive.builder(name, Path(folder))
        else:
            builder = Builder(store, name, source, build.timezone or timezone, Path(folder))
        try:
            rebuilt = builder.build(store.manifest().active_receipts(name))
        except InputError as error:
            if build.outdated_by and error.asks:
                tell(f"Source {name!r}: its files are sound. Since {build.outdated_by} they raise a question: {error}")
                return []
            return [f"The facts of source {name!r} cannot be rebuilt from its originals: {error}"]
        remedy = _REBUILD
        if build.outdated_by:
            remedy = f"That follows from {build.outdated_by}. `knowable ingest` reads them again."
        return [
            f"{store.root / stored.path} is not what the originals of source {name!r} give. {remedy}"
            for stored, fresh in ((build.facts, rebuilt.facts), (build.vintages, rebuilt.vintages))
            if stored.sha256 != fresh.sha256 and _rows_differ(store.path(stored.path), Path(fresh.path), Path(folder))
        ]


def _has_same_settings(archive: Archive, name: str, build: Build) -> bool:
    return name in archive.sources and archive.sources[name].how_read() == build.settings


def _rows_differ(ours: Path, theirs: Path, scratch: Path) -> bool:
    """Tell whether two Parquet files hold different rows. Another version of DuckDB may write other bytes."""
    with spilling_connection(scratch) as connection:
        left = read_parquet(connection, [ours])
        right = read_parquet(connection, [theirs])
        return bool(left.except_(right).union(right.except_(left)).limit(1).fetchall())
