"""A study's sources, and the facts that its store holds for them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Frequency, day_text
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError, naming_source, suggest
from knowable_vintages.ingest.build import Builder
from knowable_vintages.ingest.prepare_function import LoadCode
from knowable_vintages.progress import tell
from knowable_vintages.readers.categories import category_code
from knowable_vintages.readers.source import Source
from knowable_vintages.store.engine import cursor, read_parquet
from knowable_vintages.store.folder import Store
from knowable_vintages.store.manifest import Build, Change, Manifest, Receipt

# Facts that a reader worked out for itself, because it may not write to the store. They last as long as the process.
_PREVIEWS: dict[str, tuple[Build, TemporaryDirectory]] = {}
_FREQUENCY_SET = "a change in its `frequency`"


class SeriesInfo(NamedTuple):
    source: str
    frequency: Frequency


@dataclass(frozen=True)
class Archive:
    store: Store
    sources: dict[str, Source]
    folder: Path
    timezone: str = "UTC"
    load_code: LoadCode | None = None
    # Whether the study has candidates and has never been frozen.
    is_draft: bool = False
    # The entities that the study leaves out of all that there are, or None if it names those that it takes.
    left_out: tuple[str, ...] | None = ()

    def builder(self, name: str, folder: Path) -> Builder:
        source = self.sources[name]
        assert self.load_code or not source.prepare
        code = self.load_code(source.prepare_files, self.folder) if self.load_code else None
        return Builder(self.store, name, source, self.timezone, folder, code)

    def of(self, source: str) -> "Archive":
        return replace(self, sources={source: self.sources[source]})

    def _is_read_alike(self, name: str, build: Build) -> bool:
        return build.settings == self.sources[name].how_read() and build.timezone in (self.timezone, "")

    def _edit_since(self, name: str, build: Build) -> str | None:
        if build.settings.get("frequency") != self.sources[name].frequency:
            return _FREQUENCY_SET
        return None if self._is_read_alike(name, build) else "a change in how it is read"

    def _serves(self, name: str, manifest: Manifest) -> bool:
        build = manifest.builds.get(name)
        receipts = [receipt.number for receipt in manifest.held(name)]
        return build is not None and self._is_read_alike(name, build) and build.receipts == receipts

    def is_current(self, name: str, manifest: Manifest) -> bool:
        return self._serves(name, manifest) and not manifest.builds[name].outdated_by

    def _is_sound(self, build: Build, remedy: str) -> bool:
        for blob in build.blobs():
            if not self.store.is_sound(blob):
                tell(f"{self.store.root / blob.path} is damaged or missing. {remedy}")
                return False
        return True

    def rebuild(self, name: str, cause: str | None = None) -> Build:
        """Bring a source's stored facts into line with its receipts and settings."""
        with naming_source(name), self.store.edit() as manifest:
            held = manifest.builds.get(name)
            receipts = manifest.held(name)
            is_sound = held is None or self._is_sound(held, "Rebuilding it from the kept originals.")
            if held and is_sound and self.is_current(name, manifest):
                return held
            if held and held.outdated_by and len(receipts) > len(held.receipts):
                with suppress(InputError):  # first without the new files, so that each change gets its own cause
                    self._store_build(name, [r for r in receipts if r.number in held.receipts], cause)
            build = self._store_build(name, receipts, cause)
            self._respell_others(name)
            return build

    def _respell_others(self, name: str) -> None:
        """A source with `ids: same` takes its spellings from the others, so it follows their changes."""
        manifest = self.store.manifest()
        for other, source in self.sources.items():
            if other != name and source.ids == "same" and other in manifest.builds:
                manifest.builds[other].outdated_by = manifest.builds[other].outdated_by or f"the ids of source {name}"
                with suppress(InputError):  # its own ingest says what is wrong
                    self._store_build(other, manifest.held(other), None)

    def _store_build(self, name: str, receipts: list[Receipt], cause: str | None) -> Build:
        manifest = self.store.manifest()
        held = manifest.builds.get(name)
        builder = self.builder(name, self.store.scratch())
        build = builder.build(receipts, held)
        others = {n: b for n, b in manifest.builds.items() if n in self.sources and self._serves(n, manifest)}
        catalog_of(others | {name: build})
        comparable = held if held and self.store.is_sound(held.vintages) else None
        respaced = _first_release_respaced(self.store, held, build)
        if since := min(filter(None, [earliest_change(self.store, comparable, build), respaced]), default=None):
            new = [receipt for receipt in receipts if not held or receipt.number not in held.receipts]
            causes = dict.fromkeys(sorted(r.file for r in new), since) | _first_releases(new, builder.earliest)
            edit = self._edit_since(name, held) if held else None
            if respaced and edit != _FREQUENCY_SET:
                causes = {file: min(first, respaced) for file, first in causes.items()}
            reasons = [held and held.outdated_by, cause, edit]
            causes |= {f"{reason} (source {name})": since for reason in reasons if reason}
            at = clock.timestamp(self.timezone)
            manifest.changes.append(Change(source=name, at=at, since=since, causes=causes))
        for folder in ("facts", "vintages", "repeats"):
            if blob := getattr(build, folder):
                setattr(build, folder, self.store.adopt(blob, folder, name))
        manifest.builds[name] = build
        return build

    def builds(self, checked: bool = False) -> dict[str, Build]:
        """The facts of every source that has been ingested. This writes nothing to the store.

        Where the settings have changed or, if `checked`, a file is damaged, the kept copies are read again.
        """
        manifest = self.store.manifest()
        found = {}
        for name in (name for name in self.sources if name in manifest.builds):
            build = manifest.builds[name]
            remedy = "`knowable ingest` rebuilds it. Reading the kept originals."
            is_usable = self._serves(name, manifest) and (not checked or self._is_sound(build, remedy))
            found[name] = build if is_usable else self._preview(name, manifest.held(name))
        return found

    def _preview(self, name: str, receipts: list[Receipt]) -> Build:
        key = digest(self.store.root, name, self.sources[name].how_read(), self.timezone, receipts)
        if key not in _PREVIEWS:
            folder = TemporaryDirectory()
            with naming_source(name):
                build = self.builder(name, Path(folder.name)).build(receipts)
            _PREVIEWS[key] = build, folder
        return _PREVIEWS[key][0]

    def catalog(self) -> dict[str, SeriesInfo]:
        return catalog_of(self.builds())

    def categories(self) -> dict[str, dict[float, str]]:
        """For each series of text, the text that each of its values stands for."""
        listed = (pair for build in self.builds().values() for pair in build.categories.items())
        return {series: {category_code(text): text for text in texts} for series, texts in listed}

    def sources_of(self, series: Iterable[str]) -> list[str]:
        catalog = self.catalog()
        for name in series:
            if name not in catalog:
                waiting = [source for source in self.sources if source not in self.store.manifest().builds]
                hint = f" Not ingested yet: {', '.join(waiting)}." if waiting else ""
                raise InputError(f"The archive has no series {name!r}. {suggest(name, catalog)}{hint}")
        wanted = {catalog[name].source for name in series}
        return [name for name in self.sources if name in wanted]


def catalog_of(builds: dict[str, Build]) -> dict[str, SeriesInfo]:
    catalog: dict[str, SeriesInfo] = {}
    for source, build in builds.items():
        for series, frequency in build.frequencies.items():
            if series in catalog:
                raise InputError(
                    f"Sources {catalog[series].source!r} and {source!r} both give the series {series!r}. "
                    "Rename one with `series`, or read both files in one source."
                )
            catalog[series] = SeriesInfo(source, frequency)
    return catalog


def earliest_change(store: Store, old: Build | None, new: Build) -> str | None:
    """The first release day on which two builds differ."""
    columns = ["series", "released", "checksum", "transform"]
    vintages = pq.ParquetFile(store.path(new.vintages.path)).read(columns)
    if old:
        before = pq.ParquetFile(store.path(old.vintages.path)).read(columns).cast(vintages.schema)
        counted = pa.concat_tables([vintages, before]).group_by(columns).aggregate([([], "count_all")])
        vintages = counted.filter(pc.field("count_all") == 1)
    first = pc.min(vintages["released"]).as_py()
    return first and first.isoformat()


def _first_release_respaced(store: Store, old: Build | None, new: Build) -> str | None:
    """The first release of any series whose frequency differs. Its facts may look the same, but mean other periods."""
    before = old.frequencies if old else {}
    changed = [series for series, frequency in new.frequencies.items() if before.get(series, frequency) != frequency]
    if not changed:
        return None
    with cursor() as connection:
        connection.register("builds", read_parquet(connection, [store.path(new.vintages.path)]))
        query = "SELECT min(released) FROM builds WHERE list_contains($series, series)"
        ((first,),) = connection.execute(query, {"series": changed}).fetchall()
    return first and first.isoformat()


def _first_releases(receipts: list[Receipt], earliest: dict[int, int]) -> dict[str, str]:
    """For each file, the first release day in these copies of it."""
    days = [(earliest[receipt.number], receipt.file) for receipt in receipts if receipt.number in earliest]
    return {file: day_text(day) for day, file in sorted(days, reverse=True)}
