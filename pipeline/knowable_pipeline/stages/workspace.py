"""A study file together with its store: what every command and asset starts from."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from knowable_pipeline.models.workers import Workers
from knowable_pipeline.results import documents
from knowable_pipeline.results.stored import Results, last_valid_study
from knowable_pipeline.study.loading import BUNDLED_FOLDER, find_study, load_study, load_study_keys, read_yaml
from knowable_pipeline.study.selection import Selection, describe_edits, study_as_json
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.study.user_code import normalise_source
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.ingesting import accept_copy, ingest, ingest_all, may_have_changed, try_ingest
from knowable_vintages.ingest.questions import find_answers
from knowable_vintages.ingest.verify import store_problems
from knowable_vintages.queries.facts import Facts
from knowable_vintages.queries.revisions import load_revisions
from knowable_vintages.store.folder import Store

DEFAULT_HOME = ".knowable"
_BUNDLED = "bundled"
_NO_FILE = "(a dict)"
# A study's path, its bundled name, or its keys.
StudyGiven = str | Path | dict[str, Any]


@dataclass(frozen=True)
class RunOptions:
    """Where studies are stored, where their files come from, and where fits run."""

    home: Path
    data: Path | None = None
    workers: int | None = None
    cluster: str | None = None

    @classmethod
    def resolve(
        cls,
        home: str | Path | None = None,
        data: str | Path | None = None,
        workers: int | None = None,
        cluster: str | None = None,
    ) -> "RunOptions":
        """Return these options, with the environment's values for those that are not given."""
        home = home or os.getenv("KNOWABLE_HOME") or DEFAULT_HOME
        data = data or os.getenv("KNOWABLE_DATA")
        if data and not Path(data).expanduser().is_dir():
            raise InputError(f"--data needs a folder, and {data} is not one.")
        if workers is None and os.getenv("KNOWABLE_WORKERS", "").isdigit():
            workers = int(os.environ["KNOWABLE_WORKERS"])
        folder = Path(data).expanduser().resolve() if data else None
        return cls(Path(home).expanduser().resolve(), folder, workers, cluster or os.getenv("KNOWABLE_CLUSTER") or None)


class Workspace:
    """A study file, its store and its workers."""

    def __init__(self, study_file: StudyFile, path: Path, options: RunOptions, load_error: str | None = None) -> None:
        # With a `load_error`, the study is as it last was, because its file does not load.
        self.load_error = load_error
        self.study_file = study_file
        self.path = path
        self.options = options
        self.store = Store(options.home / study_file.name)
        self.workers = Workers(options.workers, options.cluster)

    def results(self, draft: bool = False) -> Results:
        """Return a view of the store: under the frozen procedure, or as a `draft` under the study file."""
        return Results(self.store, self.study_file, draft)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Hold the store's lock, and keep the workers alive."""
        with self.workers, self.store.lock():
            self.workers.connect()
            yield

    def file_problem(self) -> str | None:
        """Say why the study file is not what runs, or return None if it is."""
        selection = self.results().selection
        changes = describe_edits(self.study_file, selection) if selection else []
        if not selection or not (self.load_error or changes):
            return None
        problem = f"does not load. {self.load_error}" if self.load_error else f"has been edited: {'; '.join(changes)}."
        return f"The study file {problem} Selection {selection.number}'s frozen procedure is still in use."

    def check_refreeze(self, reason: str | None) -> None:
        """Refuse a study file that differs from the frozen procedure, unless there is a reason to refreeze."""
        if reason is not None and not reason.strip():
            raise InputError("--refreeze needs a reason. It is kept with the new selection.")
        self.adopt_answers()
        selection = self.results().selection
        if selection and not reason and (changes := describe_edits(self.study_file, selection)):
            raise InputError(
                f"{self.path} differs from the procedure frozen as selection {selection.number} on "
                f"{selection.made_at[:10]}:\n" + "".join(f"  {change}\n" for change in changes) + "Try ideas with "
                "`knowable validate`, which shows nothing of the test period. Adopt one with "
                "`knowable run --refreeze REASON`, or undo the edit."
            )

    def adopt_answers(self) -> None:
        """Add to the frozen procedure the keys that a refusal asked for. An answer is not an edit."""
        frozen = self.results()
        if frozen.selection is None:
            return
        if frozen.selection.lacks_imports:
            self._adopt_imports(frozen.selection)
        for name in frozen.selection.sources:
            edited = self.study_file.sources.get(name)
            if edited is None or edited == frozen.study.sources[name]:
                continue
            trial = partial(try_ingest, frozen.archive, name, self.options.data)
            if answers := find_answers(edited, frozen.study.sources[name], trial):
                earlier = self.results().require_selection().answers
                self._amend_selection(answers=earlier | {name: earlier.get(name, {}) | answers})

    def _adopt_imports(self, selection: Selection) -> None:
        """Complete a selection from an older store, which kept its Python files but not those that they import."""
        kept = selection.frozen_study.python_files
        files = self.study_file.python_files
        if all(normalise_source(files.get(name, "")) == normalise_source(text) for name, text in kept.items()):
            study = selection.study | {"python_files": (files | kept) if kept else {}}
            self._amend_selection(study=study, lacks_imports=False)

    def _amend_selection(self, **changes: object) -> None:
        with self.store.edit():
            *earlier, current = documents.SELECTIONS.read(self.store)
            documents.SELECTIONS.write(self.store, [*earlier, current.model_copy(update=changes)])

    def accept(self, source: str, copy: str, frame: pd.DataFrame | None = None) -> str:
        """Take a copy as right although it rescales a series or removes many events, and return its file's name."""
        archive = self.results().archive
        if source not in archive.sources:
            raise InputError(f"The study has no source {source!r}. {suggest(source, archive.sources)}")
        return accept_copy(archive, source, self.options.data, frame, copy)

    def ingest(
        self, frames: Mapping[str, pd.DataFrame] | None = None, draft: bool = True, replaces: bool = False
    ) -> None:
        """Take every source's new files into the archive. `frames` stand in for the files of some sources."""
        if replaces and self.results().selection:
            raise InputError(
                "--replace is for a study that has never been frozen. Take a wrong copy out with `knowable forget`."
            )
        self.adopt_answers()
        self.claim()
        ingest_all(self.results(draft).archive, self.options.data, frames or {}, replaces)

    def load_revisions(self, series: str, entity: str | None) -> Facts:
        """Return every release of one series, for one entity, which is by default the study's own."""
        self.ingest_untouched_sources()
        return load_revisions(self.results(draft=True).archive, series, entity or self.study_file.entity)

    def asks_a_server(self) -> bool:
        """Tell whether an ingest would reach over the network."""
        return not self.options.data and any(source.is_remote for source in self.study_file.sources.values())

    def ingest_untouched_sources(self) -> None:
        """Ingest the local sources that never have been, so that a first look needs no `ingest` before it."""
        archive = self.results(draft=True).archive
        for name, source in archive.sources.items():
            if name not in self.store.manifest().builds and (not source.is_remote or self.options.data):
                self.claim()
                ingest(archive, name, self.options.data)

    def ingest_local_files(self, but: Collection[str]) -> None:
        """Take in what has changed in the files on this machine, for all sources `but` some."""
        self.ingest_untouched_sources()
        archive = self.results(draft=True).archive
        for name, source in archive.sources.items():
            is_local = source.path and not source.is_remote
            if name not in but and is_local and may_have_changed(archive, name, self.options.data):
                self.claim()
                ingest(archive, name, self.options.data)

    def claim(self) -> None:
        """Make the store ready for writing: repair its tables, and note which study file it belongs to."""
        with self.store.edit() as manifest:
            self.refuse_shared_name()
            self.store.repair_tables()
            manifest.study_file = self._owner
            frozen = self.results()
            if frozen.selection and not describe_edits(self.study_file, frozen.selection):
                documents.LAST_VALID_STUDY.write(self.store, study_as_json(frozen.study))

    @property
    def _owner(self) -> str:
        # Relative, so that a project still matches its store when both are copied or moved together.
        return _BUNDLED if self.path.parent == BUNDLED_FOLDER else os.path.relpath(self.path, self.store.root)

    def refuse_shared_name(self) -> None:
        """Refuse a store that belongs to another study file of the same name."""
        name = self.study_file.name
        owner = self.store.manifest().study_file
        if owner in (None, self._owner):
            return
        other = BUNDLED_FOLDER / f"{name}.yaml" if owner == _BUNDLED else (self.store.root / owner).resolve()
        is_taken = other.is_file() and other != self.path
        with suppress(InputError):
            is_taken = is_taken and str(read_yaml(other)[0].get("name")) == name
        if is_taken:
            raise InputError(
                f"{self.path} and {other} are both named {name!r}, and {self.store.root} belongs to "
                "the second. Change `name`, or use another --home."
            )


def _load_workspace(study: StudyGiven, options: RunOptions, more_sources: dict[str, Any] | None = None) -> Workspace:
    if isinstance(study, dict):
        return Workspace(load_study_keys(study, more_sources), Path.cwd() / _NO_FILE, options)
    path = find_study(study)
    return Workspace(load_study(path, more_sources), path, options)


def open_workspace(study: StudyGiven, options: RunOptions, more_sources: dict[str, Any] | None = None) -> Workspace:
    """Load a study, and open its store."""
    workspace = _load_workspace(study, options, more_sources)
    workspace.refuse_shared_name()
    return workspace


def verify_store(study: StudyGiven, options: RunOptions) -> tuple[Store, list[str]]:
    """Return a study's store and what is wrong with it, each with its mend. Even its manifest may be damaged."""
    workspace = _load_workspace(study, options)

    def archives() -> list[Archive]:
        return [workspace.results().archive, workspace.results(draft=True).archive]

    return workspace.store, store_problems(workspace.store, workspace.study_file.timezone, archives)


def open_despite_edits(path: Path, options: RunOptions) -> Workspace:
    """Open a study for a run that nobody watches. A file that does not load gives way to its frozen procedure."""
    try:
        return open_workspace(path, options)
    except InputError as error:
        for store in (Store(manifest.parent) for manifest in sorted(options.home.glob("*/manifest.json"))):
            owner = store.manifest().study_file
            selections = documents.SELECTIONS.read(store)
            if selections and owner and (store.root / owner).resolve() == path.resolve():
                return Workspace(last_valid_study(store, selections[-1], path.parent), path, options, str(error))
        raise
