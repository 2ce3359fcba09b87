"""A study file together with its store: what every command and asset starts from."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from knowable_pipeline.models.workers import Workers
from knowable_pipeline.results.stored import Results, last_sound_study, stored_selections
from knowable_pipeline.study.freeze import edits, storable
from knowable_pipeline.study.loading import BUNDLED_FOLDER, find_study, load_study, read_yaml
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.study.user_code import plain_source
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.ingesting import accept, ingest, ingest_all, try_ingest
from knowable_vintages.ingest.questions import answers_in
from knowable_vintages.ingest.verify import store_problems
from knowable_vintages.store.folder import Store

_BUNDLED = "bundled"


@dataclass(frozen=True)
class RunOptions:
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
        """What is not given comes from the environment."""
        home = home or os.getenv("KNOWABLE_HOME") or ".knowable"
        data = data or os.getenv("KNOWABLE_DATA")
        if data and not Path(data).expanduser().is_dir():
            raise InputError(f"--data needs a folder, and {data} is not one.")
        if workers is None and os.getenv("KNOWABLE_WORKERS", "").isdigit():
            workers = int(os.environ["KNOWABLE_WORKERS"])
        folder = Path(data).expanduser().resolve() if data else None
        return cls(Path(home).expanduser().resolve(), folder, workers, cluster or os.getenv("KNOWABLE_CLUSTER") or None)


class Workspace:
    def __init__(self, study_file: StudyFile, path: Path, options: RunOptions, load_error: str | None = None) -> None:
        # With a `load_error`, the study is as it last was, because its file does not load.
        self.load_error = load_error
        self.study_file = study_file
        self.path = path
        self.options = options
        self.store = Store(options.home / study_file.name)
        self.workers = Workers(options.workers, options.cluster)

    def results(self, draft: bool = False) -> Results:
        return Results(self.store, self.study_file, draft)

    @contextmanager
    def working(self) -> Iterator[None]:
        with self.workers, self.store.lock():
            self.workers.connect()
            yield

    def file_problem(self) -> str | None:
        """Why the study file is not what runs, if it is not."""
        selection = self.results().selection
        changes = edits(self.study_file, selection) if selection else []
        if not selection or not (self.load_error or changes):
            return None
        problem = f"does not load. {self.load_error}" if self.load_error else f"has been edited: {'; '.join(changes)}."
        return f"The study file {problem} Selection {selection.number}'s frozen procedure is still in use."

    def check_refreeze(self, reason: str | None) -> None:
        """Without a reason to refreeze, the study file must still give the frozen procedure."""
        if reason is not None and not reason.strip():
            raise InputError("--refreeze needs a reason. It is kept with the new selection.")
        self.adopt_answers()
        selection = self.results().selection
        if selection and not reason and (changes := edits(self.study_file, selection)):
            raise InputError(
                f"{self.path} differs from the procedure frozen as selection {selection.number} on "
                f"{selection.made_at[:10]}:\n" + "".join(f"  {change}\n" for change in changes) + "Try ideas with "
                "`knowable validate`, which shows nothing of the test period. Adopt one with "
                "`knowable run --refreeze REASON`, or undo the edit."
            )

    def adopt_answers(self) -> None:
        """A key that the product has asked for is no edit of the frozen procedure."""
        frozen = self.results()
        if frozen.selection and frozen.selection.lacks_imports:
            self._adopt_imports(frozen.selection.study.get("python_files", {}))
        for name in frozen.selection.sources if frozen.selection else ():
            edited = self.study_file.sources.get(name)
            if edited is None or edited == frozen.study.sources[name]:
                continue
            trial = partial(try_ingest, frozen.archive, name, self.options.data)
            if answers := answers_in(edited, frozen.study.sources[name], trial):
                with self.store.edit() as manifest:
                    manifest.documents["selections"][-1].setdefault("answers", {}).setdefault(name, {}).update(answers)

    def _adopt_imports(self, held: dict[str, str]) -> None:
        files = self.study_file.python_files
        if all(plain_source(files.get(name, "")) == plain_source(text) for name, text in held.items()):
            with self.store.edit() as manifest:
                selection = manifest.documents["selections"][-1]
                selection["study"]["python_files"] = (files | held) if held else {}
                selection["lacks_imports"] = False

    def note(self, name: str, entry: Any) -> None:
        """Add to a list that the store keeps, unless it is there."""
        with self.store.edit() as manifest:
            if entry not in manifest.documents.setdefault(name, []):
                manifest.documents[name].append(entry)

    def accept(self, source: str, copy: str, frame: pd.DataFrame | None = None) -> str:
        """Say that a copy is right, although it rescales a series or removes many events. Returns its file's name."""
        archive = self.results().archive
        if source not in archive.sources:
            raise InputError(f"The study has no source {source!r}. {suggest(source, archive.sources)}")
        return accept(archive, source, self.options.data, frame, copy)

    def ingest(
        self, frames: Mapping[str, pd.DataFrame] | None = None, draft: bool = True, replaces: bool = False
    ) -> None:
        if replaces and self.results().selection:
            raise InputError(
                "--replace is for a study that has never been frozen. Take a wrong copy out with `knowable forget`."
            )
        self.adopt_answers()
        self.claim()
        ingest_all(self.results(draft).archive, self.options.data, frames or {}, replaces)

    def verify(self) -> list[str]:
        """List what is wrong with the store, each with its mend."""
        timezone = self.study_file.timezone
        return store_problems(self.store, timezone, lambda: [self.results(draft).archive for draft in (False, True)])

    def asks_a_server(self) -> bool:
        return not self.options.data and any(source.is_remote for source in self.study_file.sources.values())

    def ingest_untouched_sources(self) -> None:
        """So that a first look needs no `ingest` before it. Nothing is downloaded."""
        archive = self.results(draft=True).archive
        for name, source in archive.sources.items():
            if name not in self.store.manifest().builds and (not source.is_remote or self.options.data):
                self.claim()
                ingest(archive, name, self.options.data)

    def claim(self) -> None:
        """Mend the store's tables, and note which study file it belongs to and what to go by should that break."""
        with self.store.edit() as manifest:
            self.refuse_shared_name()
            self.store.repair_tables()
            manifest.study_file = self._owner
            frozen = self.results()
            if frozen.selection and not edits(self.study_file, frozen.selection):
                manifest.documents["study"] = storable(frozen.study)

    @property
    def _owner(self) -> str:
        # Relative, so that a project still matches its store when both are copied or moved together.
        return _BUNDLED if self.path.parent == BUNDLED_FOLDER else os.path.relpath(self.path, self.store.root)

    def refuse_shared_name(self) -> None:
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


def open_workspace(study: str | Path, options: RunOptions, more_sources: dict[str, Any] | None = None) -> Workspace:
    path = find_study(study)
    workspace = Workspace(load_study(path, more_sources), path, options)
    workspace.refuse_shared_name()
    return workspace


def open_despite_edits(path: Path, options: RunOptions) -> Workspace:
    """For runs that nobody watches: a study file that is half edited gives way to its frozen procedure."""
    try:
        return open_workspace(path, options)
    except InputError as error:
        for store in (Store(manifest.parent) for manifest in sorted(options.home.glob("*/manifest.json"))):
            owner = store.manifest().study_file
            selections = stored_selections(store)
            if selections and owner and (store.root / owner).resolve() == path.resolve():
                return Workspace(last_sound_study(store, selections[-1], path.parent), path, options, str(error))
        raise
