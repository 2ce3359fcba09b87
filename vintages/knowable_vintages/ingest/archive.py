"""The `Archive`: a study's sources, and the facts that its store holds for them."""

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
from knowable_vintages.calendar.periods import Day, Frequency, day_text, to_day
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError, naming_source, suggest
from knowable_vintages.ingest.build import Builder
from knowable_vintages.ingest.kept_files import LoadCode
from knowable_vintages.progress import tell
from knowable_vintages.readers.categories import category_code
from knowable_vintages.readers.source import Source
from knowable_vintages.store.folder import Store
from knowable_vintages.store.manifest import Build, Change, Manifest, Receipt

# Builds made by a command that may not write to the store. They last as long as the process.
_TEMPORARY_BUILDS: dict[str, tuple[Build, TemporaryDirectory[str]]] = {}
# Two builds agree on a vintage if they agree in these columns.
_VINTAGE_COLUMNS = ["series", "released", "checksum", "transform"]


class SeriesInfo(NamedTuple):
    """A series' entry in the catalog."""

    source: str
    frequency: Frequency


@dataclass(frozen=True)
class Archive:
    """A store, together with the sources that say how its kept copies are read."""

    store: Store
    sources: dict[str, Source]
    # The study file's folder, from which relative paths start.
    folder: Path
    timezone: str = "UTC"
    load_code: LoadCode | None = None
    # Whether the study has candidates and has never been frozen.
    is_draft: bool = False
    # The entities that the study leaves out of all that there are, or None if it names those that it takes.
    left_out: tuple[str, ...] | None = ()

    def only_source(self, source: str) -> "Archive":
        """Return the archive with only this source."""
        return replace(self, sources={source: self.sources[source]})

    def builds(self, checked: bool = False) -> dict[str, Build]:
        """Return the build of every source that has been ingested. This writes nothing to the store.

        Where the settings have changed or, if `checked`, a file is damaged, the kept copies are read again.
        """
        manifest = self.store.manifest()
        remedy = "`knowable ingest` rebuilds it. Reading the kept originals."
        builds = {}
        for name in self.sources:
            if name not in manifest.builds:
                continue
            build = manifest.builds[name]
            is_usable = self._build_matches(name, manifest) and (not checked or self._is_sound(build, remedy))
            builds[name] = build if is_usable else self._temporary_build(name, manifest.active_receipts(name))
        return builds

    def catalog(self) -> dict[str, SeriesInfo]:
        """Return the source and frequency of every series."""
        return _make_catalog(self.builds())

    def categories(self) -> dict[str, dict[float, str]]:
        """Return, for each series of text, the text that each of its values stands for."""
        return {
            series: {category_code(text): text for text in texts}
            for build in self.builds().values()
            for series, texts in build.categories.items()
        }

    def sources_of(self, series: Iterable[str]) -> list[str]:
        """Return the sources that give these series, in the study's order."""
        catalog = self.catalog()
        wanted = set()
        for name in series:
            if name not in catalog:
                waiting = [source for source in self.sources if source not in self.store.manifest().builds]
                hint = f" Not ingested yet: {', '.join(waiting)}." if waiting else ""
                raise InputError(f"The archive has no series {name!r}. {suggest(name, catalog)}{hint}")
            wanted.add(catalog[name].source)
        return [source for source in self.sources if source in wanted]

    def is_current(self, name: str, manifest: Manifest) -> bool:
        """Tell whether a source's stored facts need no rebuilding."""
        return self._build_matches(name, manifest) and not manifest.builds[name].outdated_by

    def builder(self, name: str, folder: Path) -> Builder:
        """Return a builder of a source's facts, which writes them into this folder."""
        source = self.sources[name]
        assert self.load_code or not source.prepare
        code = self.load_code(source.prepare_files, self.folder) if self.load_code else None
        return Builder(self.store, name, source, self.timezone, folder, code)

    def rebuild(self, name: str, cause: str | None = None) -> Build:
        """Bring a source's stored facts into line with its receipts and settings, and return its build."""
        with naming_source(name), self.store.edit() as manifest:
            previous = manifest.builds.get(name)
            receipts = manifest.active_receipts(name)
            if previous:
                is_sound = self._is_sound(previous, "Rebuilding it from the kept originals.")
                if is_sound and self.is_current(name, manifest):
                    return previous
                if previous.outdated_by and len(receipts) > len(previous.receipts):
                    # First without the new copies, so that each change gets its own cause.
                    old = [receipt for receipt in receipts if receipt.number in previous.receipts]
                    with suppress(InputError):
                        self._build_and_store(name, old, cause)
            build = self._build_and_store(name, receipts, cause)
            self._rebuild_followers(name)
            return build

    def _has_same_settings(self, name: str, build: Build) -> bool:
        # Format version 1 kept no time zone.
        return build.settings == self.sources[name].how_read() and build.timezone in (self.timezone, "")

    def _build_matches(self, name: str, manifest: Manifest) -> bool:
        """Tell whether a source has a build that was made from its present settings and receipts."""
        build = manifest.builds.get(name)
        receipts = [receipt.number for receipt in manifest.active_receipts(name)]
        return build is not None and self._has_same_settings(name, build) and build.receipts == receipts

    def _is_sound(self, build: Build, remedy: str) -> bool:
        """Tell whether a build's files match their hashes, and print a notice if one does not."""
        for file in build.files():
            if not self.store.is_sound(file):
                tell(f"{self.store.root / file.path} is damaged or missing. {remedy}")
                return False
        return True

    def _temporary_build(self, name: str, receipts: list[Receipt]) -> Build:
        key = digest(self.store.root, name, self.sources[name].how_read(), self.timezone, receipts)
        if key not in _TEMPORARY_BUILDS:
            folder = TemporaryDirectory()
            with naming_source(name):
                build = self.builder(name, Path(folder.name)).build(receipts)
            _TEMPORARY_BUILDS[key] = build, folder
        return _TEMPORARY_BUILDS[key][0]

    def _rebuild_followers(self, name: str) -> None:
        """Rebuild the other sources that have `ids: same`, since they may take their entities' names from this one."""
        manifest = self.store.manifest()
        for other, source in self.sources.items():
            if other != name and source.ids == "same" and other in manifest.builds:
                build = manifest.builds[other]
                build.outdated_by = build.outdated_by or f"the ids of source {name}"
                with suppress(InputError):  # its own ingest says what is wrong
                    self._build_and_store(other, manifest.active_receipts(other), None)

    def _build_and_store(self, name: str, receipts: list[Receipt], cause: str | None) -> Build:
        """Build a source's facts from these copies, and put them in the manifest with a record of what changed."""
        manifest = self.store.manifest()
        previous = manifest.builds.get(name)
        builder = self.builder(name, self.store.scratch())
        build = builder.build(receipts, previous)

        usable = {
            source: other
            for source, other in manifest.builds.items()
            if source in self.sources and self._build_matches(source, manifest)
        }
        _make_catalog(usable | {name: build})  # refuses a series that two sources give
        new = [receipt for receipt in receipts if not previous or receipt.number not in previous.receipts]
        if change := self._describe_change(name, previous, build, new, builder.first_releases, cause):
            manifest.changes.append(change)

        build.facts = self.store.adopt(build.facts, "facts", name)
        build.vintages = self.store.adopt(build.vintages, "vintages", name)
        if build.repeats:
            build.repeats = self.store.adopt(build.repeats, "repeats", name)
        manifest.builds[name] = build
        return build

    def _describe_change(
        self,
        name: str,
        previous: Build | None,
        build: Build,
        new: list[Receipt],
        first_releases: dict[int, Day],
        cause: str | None,
    ) -> Change | None:
        """Return why and from which release day a build differs from the previous one, or None if it does not."""
        vintages = self._read_vintages(build)
        differing = vintages
        if previous and self.store.is_sound(previous.vintages):
            differing = _unmatched_rows(vintages, self._read_vintages(previous))
        # The facts of a series whose frequency has changed may look the same, but they are about other periods.
        respaced = vintages.filter(pc.is_in(vintages["series"], _series_with_new_frequency(previous, build)))
        respaced_since = _first_release(respaced)
        days = [day for day in (_first_release(differing), respaced_since) if day is not None]
        if not days:
            return None
        since = min(days)

        causes = _first_release_by_file(new, first_releases, since)
        reasons = [cause]
        is_frequency_edited = False
        if previous:
            is_frequency_edited = previous.settings.get("frequency") != self.sources[name].frequency
            reasons = [previous.outdated_by, cause]
            if is_frequency_edited:
                reasons.append("a change in its `frequency`")
            elif not self._has_same_settings(name, previous):
                reasons.append("a change in how it is read")
        if respaced_since is not None and not is_frequency_edited:
            causes = {file: min(first, respaced_since) for file, first in causes.items()}
        causes |= {f"{reason} (source {name})": since for reason in reasons if reason}
        return Change(
            source=name,
            at=clock.timestamp(self.timezone),
            since=day_text(since),
            causes={reason: day_text(day) for reason, day in causes.items()},
        )

    def _read_vintages(self, build: Build) -> pa.Table:
        return pq.ParquetFile(self.store.path(build.vintages.path)).read(_VINTAGE_COLUMNS)


def _make_catalog(builds: dict[str, Build]) -> dict[str, SeriesInfo]:
    """Return the source and frequency of each series in these builds. No two may give the same series."""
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


def _unmatched_rows(left: pa.Table, right: pa.Table) -> pa.Table:
    """Return the rows that only one of two tables has."""
    both = pa.concat_tables([left, right.cast(left.schema)])
    counted = both.group_by(both.column_names).aggregate([([], "count_all")])
    return counted.filter(pc.field("count_all") == 1)


def _series_with_new_frequency(previous: Build | None, build: Build) -> pa.Array:
    before = previous.frequencies if previous else {}
    changed = [series for series, frequency in build.frequencies.items() if before.get(series, frequency) != frequency]
    return pa.array(changed, pa.string())


def _first_release(vintages: pa.Table) -> Day | None:
    return to_day(pc.min(vintages["released"]).as_py()) if len(vintages) else None


def _first_release_by_file(receipts: list[Receipt], first_releases: dict[int, Day], default: Day) -> dict[str, Day]:
    """Return, for each file in order of name, the first release day in these copies of it."""
    days: dict[str, list[Day]] = {file: [] for file in sorted(receipt.file for receipt in receipts)}
    for receipt in receipts:
        if receipt.number in first_releases:
            days[receipt.file].append(first_releases[receipt.number])
    return {file: min(its_days, default=default) for file, its_days in days.items()}
