"""A new study file, from a user's own files or from a bundled study."""

import json
import os
import re
import shutil
import tempfile
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from knowable_pipeline.study.loading import BUNDLED, BUNDLED_FOLDER, load_study
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.connectors.local import tables_in
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.format_detection import detect_format
from knowable_vintages.ingest.ingesting import ingest
from knowable_vintages.readers import READERS
from knowable_vintages.readers.formats.snapshots import dates_in_name
from knowable_vintages.readers.source import Source
from knowable_vintages.store.folder import Store

MOST_SERIES_LISTED = 8
STUDY_FILE = "study.yaml"
SCHEMA_FILE = "study.schema.json"
# What no file can say: a stand-in value for the trial read, an example, and the question.
_TO_DECLARE: dict[str, dict[str, tuple[Any, str, str]]] = {
    "table": {
        "release_lag": (
            0,
            "1",
            "How long after a period's last day is its value public? Months, or `3 days`.",
        )
    },
    "chronology": {
        "quiet_months": (
            12,
            "12",
            "After how many months without an announced peak does a month count as 0?",
        ),
        "complete_through": (
            "2000-01-01",
            "2020-12-31",
            "Up to which day does the list hold every announcement?",
        ),
    },
}
_OTHER_SHAPES = (
    "If each row is one thing that happened, such as an order, the `format` is `events`, with `entity`, `time` and "
    "`series`. If each row describes one entity and has no period, it is `attributes`."
)
_REST = """
# To forecast, fill in the rest and take out the leading marks.
#
# features:
#   recent_change: {feature}
#
# target:
#   expression: {target}
#   horizons: [1]
#
# candidates:
#   logistic:
#     - sklearn.impute.SimpleImputer
#     - sklearn.preprocessing.StandardScaler
#     - sklearn.linear_model.LogisticRegression
#
# calendar:
#   start: 2000-01             # the first origin
#   folds: [2008-01, 2011-01]  # validation, which chooses a candidate
#   freeze: 2015-01            # the test period begins here
"""


@dataclass
class Draft:
    """A source as far as its files can tell."""

    name: str
    format: str
    paths: list[Path]
    series: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def left_to_declare(self) -> list[str]:
        asked = [f"Set `{key}`. {question}" for key, (_, _, question) in _TO_DECLARE.get(self.format, {}).items()]
        return [*asked, *self.problems]


def study_schema() -> str:
    return json.dumps(StudyFile.model_json_schema(), indent=1) + "\n"


def init_like(folder: Path, bundled: str) -> Path:
    if bundled not in BUNDLED:
        raise InputError(f"There is no bundled study {bundled!r}. {suggest(bundled, BUNDLED)}")
    original = BUNDLED_FOLDER / f"{bundled}.yaml"
    files = [str(source.path) for source in load_study(original).sources.values() if source.path and not source.git]
    _refuse_overwriting(folder, [STUDY_FILE, *files])
    text = original.read_text(encoding="utf-8").replace(f"name: {bundled}\n", f"name: {_study_name(folder)}\n")
    path = _write(folder, text)
    for file in files:
        shutil.copyfile(BUNDLED_FOLDER / file, folder / file)
    return path


def init_from(folder: Path, paths: list[Path]) -> tuple[Path, list[Draft]]:
    _refuse_overwriting(folder, [STUDY_FILE])
    drafts = _drafts([path.resolve() for path in paths])
    lines = [f"name: {_study_name(folder)}", "", "sources:"]
    for draft in drafts:
        lines += _entry(draft, folder)
    series = next((name for draft in drafts for name in draft.series if name.isprintable()), "x")
    change = f"change({series if series.isidentifier() else f'`{series}`'}, 3)"
    rest = _REST.format(feature=_quoted(change), target=_quoted(f"{change} < 0"))
    return _write(folder, "\n".join(lines) + "\n" + rest), drafts


def _entry(draft: Draft, folder: Path) -> list[str]:
    """The source's lines in the study file."""
    lines = [f"  {draft.name}:"]
    listed = [f"{name} ({frequency})" for name, frequency in draft.series.items()]
    if len(listed) > MOST_SERIES_LISTED:
        listed = [*listed[:MOST_SERIES_LISTED], "..."]
    if listed:
        lines += _comment(f"Series: {', '.join(listed)}")
    paths = [Path(os.path.relpath(path, folder.resolve())).as_posix() for path in draft.paths]
    lines += [f"    format: {draft.format}", f"    path: {_quoted(paths[0] if len(paths) == 1 else paths)}"]
    for key, (_, example, question) in _TO_DECLARE.get(draft.format, {}).items():
        lines += [*_comment(f"LEFT TO DECLARE. {question}"), f"    # {key}: {example}"]
    for problem in draft.problems:
        lines += _comment(f"LEFT TO DECLARE. {problem}")
    return lines


def _drafts(paths: list[Path]) -> list[Draft]:
    drafts: list[Draft] = []
    for given in paths:
        files = tables_in(given) if given.is_dir() else [given]
        if not given.exists() or not files:
            raise InputError(f"{given} {'holds no table' if given.exists() else 'does not exist'}.")
        found = {file: _format(file, [*files, *paths]) for file in files}
        formats = {format for format, _ in found.values()}
        together = len(formats) == 1 and not formats & {"table", "triangle"}
        for path, (format, problem) in ({given: found[files[0]]} if together else found).items():
            _add(drafts, Draft(_source_name(path, drafts), format, [path], problems=[problem] if problem else []))
    for draft in drafts:
        if draft.format in ("fred-md", "snapshots") or len(draft.paths) > 1:
            _try_reading(draft)
        if draft.format == "table" and not draft.series:
            draft.problems.append(_OTHER_SHAPES)
    return drafts


def _format(file: Path, others: list[Path]) -> tuple[str, str]:
    stem = _without_digits(file.name)
    is_dated = any(
        other != file and _without_digits(other.name) == stem and dates_in_name(other.name) for other in others
    )
    try:
        return detect_format(file, is_dated), ""
    except InputError as error:
        return "releases", f"Check the `format`: {error}"


def _without_digits(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _add(drafts: list[Draft], new: Draft) -> None:
    """Files that hold vintages of the same series belong to one source."""
    is_set = new.format in ("fred-md", "snapshots")
    if not is_set and not new.problems:
        _try_reading(new)
    for draft in (draft for draft in drafts if draft.format == new.format):
        is_named_alike = _without_digits(str(draft.paths[0])) == _without_digits(str(new.paths[0]))
        shares_series = not draft.series.keys().isdisjoint(new.series)
        if new.format == "fred-md" or (is_named_alike if is_set else shares_series):
            draft.paths += new.paths
            return
    if shared := sorted({name for draft in drafts for name in draft.series} & set(new.series)):
        new.problems.append(
            f"Another source also gives {shared[0]!r}. Rename it here with `series: {{other_name: {shared[0]}}}`."
        )
    drafts.append(new)


def _try_reading(draft: Draft) -> None:
    """Find the draft's series and all its questions. A refusal may name a better format."""
    tried = {draft.format}
    while (error := _trial(draft, _source(draft))) and error.asks.get("format") not in (None, *tried):
        draft.format = error.asks["format"]
        tried.add(draft.format)
    draft.problems = [question.problem for question in (error, *error.further)] if error else []


def _source(draft: Draft) -> Source:
    stand_ins = {key: value for key, (value, _, _) in _TO_DECLARE.get(draft.format, {}).items()}
    given = {"format": draft.format, "path": [str(path) for path in draft.paths]}
    return READERS[draft.format].model_validate(stand_ins | given)


def _trial(draft: Draft, source: Source) -> InputError | None:
    """Read the files into a temporary archive, and note their series in the draft."""
    with tempfile.TemporaryDirectory() as home:
        archive = Archive(Store(Path(home)), {draft.name: source}, Path(home))
        try:
            ingest(archive, draft.name)
        except InputError as error:
            return error
        draft.series = {series: info.frequency for series, info in archive.catalog().items()}
    return None


def _source_name(path: Path, drafts: list[Draft]) -> str:
    stem = re.sub(r"[^a-z0-9]+", "_", path.name.split(".")[0].lower()).strip("_")[:40]
    stem = stem if stem[:1].isalpha() and stem not in ("true", "false", "null") else f"data_{stem}".rstrip("_")
    taken = {draft.name for draft in drafts}
    return next(name for name in (stem, *(f"{stem}_{k}" for k in range(2, len(taken) + 3))) if name not in taken)


def _study_name(folder: Path) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", folder.resolve().name).strip("_-")[:60] or "study"
    return (
        f"my_{name}" if name in BUNDLED or not name[0].isalpha() or name.lower() in ("true", "false", "null") else name
    )


def _quoted(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _comment(text: str) -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return [f"    # {line}" for line in textwrap.wrap(printable, 100, break_long_words=False, break_on_hyphens=False)]


def _refuse_overwriting(folder: Path, names: list[str]) -> None:
    for name in names:
        if (folder / name).exists():
            raise InputError(f"{folder / name} already exists. Choose another folder.")


def _write(folder: Path, text: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / SCHEMA_FILE).exists():
        (folder / SCHEMA_FILE).write_text(study_schema(), encoding="utf-8")
    (folder / STUDY_FILE).write_text(f"# yaml-language-server: $schema={SCHEMA_FILE}\n{text}", encoding="utf-8")
    return folder / STUDY_FILE
