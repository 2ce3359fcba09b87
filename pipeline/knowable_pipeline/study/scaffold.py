"""Write a new study file for `knowable init`, from a user's own files or from a bundled study."""

import itertools
import json
import os
import re
import shutil
import tempfile
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from knowable_pipeline.study.loading import BUNDLED, BUNDLED_FOLDER, load_study
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.connectors.local import tables_in
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.table import fold
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.column_detection import detect_columns
from knowable_vintages.ingest.format_detection import detect_format, open_first_table
from knowable_vintages.ingest.ingesting import ingest
from knowable_vintages.readers import READERS
from knowable_vintages.readers.column_roles import USUAL_NAMES, find_usual_column, holds_values
from knowable_vintages.readers.formats.snapshots import dates_in_name
from knowable_vintages.readers.layouts.period_column import find_periods
from knowable_vintages.store.folder import Store

MAX_SERIES_LISTED = 8
STUDY_FILE = "study.yaml"
SCHEMA_FILE = "study.schema.json"


class _RequiredKey(NamedTuple):
    """A key of a source that no file can give, so that the user has to."""

    name: str
    # A value that lets the files be read on trial.
    stand_in: object
    example: str
    question: str


# By format.
_REQUIRED_KEYS = {
    "table": [
        _RequiredKey(
            "release_lag", 0, "1", "How long after a period's last day is its value public? Months, or `3 days`."
        )
    ],
    "chronology": [
        _RequiredKey(
            "quiet_months", 12, "12", "After how many months without an announced peak does a month count as 0?"
        ),
        _RequiredKey(
            "complete_through", "2000-01-01", "2020-12-31", "Up to which day does the list hold every announcement?"
        ),
    ],
}
# In these formats each file is one vintage.
_ONE_VINTAGE_A_FILE = ("fred-md", "snapshots")
_LONG_FORMATS = ("table", "releases", "snapshots")
_YAML_WORDS = ("true", "false", "null")
_OTHER_SHAPES = (
    "If each row is one thing that happened, such as an order, the `format` is `events`, with `time`, `series` "
    "and any `entity`. If each row describes one entity and has no period, it is `attributes`."
)
_FORECAST_TEMPLATE = """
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
class DraftSource:
    """A source for the new study file, as far as its files can tell."""

    name: str
    format: str
    paths: list[Path]
    # The `period` and `entity` that its first file seems to have, where its reader would not find them.
    columns: dict[str, str | list[str]] = field(default_factory=dict)
    # The frequency of each series that a trial read found.
    series: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def required_keys(self) -> list[_RequiredKey]:
        """The keys that its format needs and no file can give."""
        return _REQUIRED_KEYS.get(self.format, [])

    @property
    def left_to_declare(self) -> list[str]:
        """What the user still has to say about it, in sentences."""
        return [f"Set `{key.name}`. {key.question}" for key in self.required_keys] + self.problems


def study_schema() -> str:
    """Return the JSON Schema of a study file, for editors."""
    return json.dumps(StudyFile.model_json_schema(), indent=1) + "\n"


def init_like(folder: Path, bundled: str) -> Path:
    """Copy a bundled study and its data files into a folder. Return the new study file's path."""
    if bundled not in BUNDLED:
        raise InputError(f"There is no bundled study {bundled!r}. {suggest(bundled, BUNDLED)}")
    original = BUNDLED_FOLDER / f"{bundled}.yaml"
    files = [str(source.path) for source in load_study(original).sources.values() if source.path and not source.git]
    refuse_overwriting(folder, [STUDY_FILE, *files])
    name = study_name(folder.resolve().name)
    text = original.read_text(encoding="utf-8").replace(f"name: {bundled}\n", f"name: {name}\n")
    path = write_study(folder, text)
    for file in files:
        shutil.copyfile(BUNDLED_FOLDER / file, folder / file)
    return path


def init_from(folder: Path, paths: list[Path]) -> tuple[Path, list[DraftSource]]:
    """Write a study file whose sources are these files and folders. Return its path, and a draft of each source."""
    refuse_overwriting(folder, [STUDY_FILE])
    drafts = _draft_sources([path.resolve() for path in paths])
    lines = [f"name: {study_name(folder.resolve().name)}", "", "sources:"]
    for draft in drafts:
        lines += _source_lines(draft, folder)
    series = next((name for draft in drafts for name in draft.series if name.isprintable()), "x")
    change = f"change({series}, 3)" if series.isidentifier() else f"change(`{series}`, 3)"
    if any("entity" in draft.columns for draft in drafts):
        lines += ["", "entities: all"]
    rest = _FORECAST_TEMPLATE.format(feature=_quoted(change), target=_quoted(f"{change} < 0"))
    return write_study(folder, "\n".join(lines) + "\n" + rest), drafts


def _source_lines(draft: DraftSource, folder: Path) -> list[str]:
    lines = [f"  {draft.name}:"]
    listed = [f"{name} ({frequency})" for name, frequency in draft.series.items()]
    if len(listed) > MAX_SERIES_LISTED:
        listed = [*listed[:MAX_SERIES_LISTED], "..."]
    if listed:
        lines += _comment(f"Series: {', '.join(listed)}")
    paths = [Path(os.path.relpath(path, folder.resolve())).as_posix() for path in draft.paths]
    lines += [f"    format: {draft.format}", f"    path: {_quoted(paths[0] if len(paths) == 1 else paths)}"]
    lines += [f"    {role}: {_quoted(headings)}" for role, headings in draft.columns.items()]
    for key in draft.required_keys:
        lines += _comment(f"LEFT TO DECLARE. {key.question}")
        lines.append(f"    # {key.name}: {key.example}")
    for problem in draft.problems:
        lines += _comment(f"LEFT TO DECLARE. {problem}")
    return lines


def _draft_sources(paths: list[Path]) -> list[DraftSource]:
    """Work out which sources these files and folders make, and what is left to declare about each."""
    drafts: list[DraftSource] = []
    for path in paths:
        for location, (format, problems) in _detect_formats(path, paths).items():
            _add_or_merge(drafts, DraftSource(_source_name(location, drafts), format, [location], problems=problems))
    for draft in drafts:
        if draft.format in _ONE_VINTAGE_A_FILE or len(draft.paths) > 1:
            _try_reading(draft)
        if draft.format == "table" and not draft.series:
            draft.problems.append(_OTHER_SHAPES)
    return drafts


def _detect_formats(path: Path, all_paths: list[Path]) -> dict[Path, tuple[str, list[str]]]:
    """Return the format, and any problem, of each file at a path, or of the whole folder if it makes one source."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    files = tables_in(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} holds no table.")
    by_file = {file: _detect_file_format(file, [*files, *all_paths]) for file in files}
    formats = {format for format, _ in by_file.values()}
    is_one_source = len(formats) == 1 and not formats & {"table", "triangle"}
    return {path: by_file[files[0]]} if is_one_source else by_file


def _detect_file_format(file: Path, others: list[Path]) -> tuple[str, list[str]]:
    stem = _without_digits(file.name)
    has_dated_sibling = any(
        other != file and _without_digits(other.name) == stem and dates_in_name(other.name) for other in others
    )
    try:
        return detect_format(file, has_dated_sibling), []
    except InputError as error:
        return "releases", [f"Check the `format`: {error}"]


def _without_digits(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _add_or_merge(drafts: list[DraftSource], new: DraftSource) -> None:
    """Add a draft to the list, or its files to the draft that holds other vintages of the same series."""
    is_one_vintage = new.format in _ONE_VINTAGE_A_FILE
    if not is_one_vintage and not new.problems:
        _try_reading(new)
    for draft in drafts:
        is_named_alike = _without_digits(str(draft.paths[0])) == _without_digits(str(new.paths[0]))
        shares_series = not draft.series.keys().isdisjoint(new.series)
        belongs_together = new.format == "fred-md" or (is_named_alike if is_one_vintage else shares_series)
        if draft.format == new.format and belongs_together:
            draft.paths += new.paths
            return
    if shared := sorted({name for draft in drafts for name in draft.series} & set(new.series)):
        new.problems.append(
            f"Another source also gives {shared[0]!r}. Rename it here with `series: {{other_name: {shared[0]}}}`."
        )
    drafts.append(new)


def _try_reading(draft: DraftSource) -> None:
    """Fill in the draft's series and problems by reading its files. A refusal may name a better format to try."""
    tried = {draft.format}
    while error := _ingest_on_trial(draft):
        better = error.asks.get("format")
        if not isinstance(better, str) or better in tried:
            draft.problems = [question.problem for question in (error, *error.further)]
            return
        draft.format = better
        tried.add(better)
    draft.problems = []


def _ingest_on_trial(draft: DraftSource) -> InputError | None:
    """Read the files into a temporary archive, and note their series in the draft. Return the refusal, if any."""
    keys = {key.name: key.stand_in for key in draft.required_keys}
    draft.columns = _detect_columns(draft.paths[0]) if draft.format in _LONG_FORMATS else {}
    keys |= draft.columns
    keys |= {"format": draft.format, "path": [str(path) for path in draft.paths]}
    source = READERS[draft.format].model_validate(keys)
    with tempfile.TemporaryDirectory() as home:
        archive = Archive(Store(Path(home)), {draft.name: source}, Path(home))
        try:
            ingest(archive, draft.name)
        except InputError as error:
            return error
        draft.series = {series: info.frequency for series, info in archive.catalog().items()}
    return None


def _detect_columns(path: Path) -> dict[str, str | list[str]]:
    """Return a long table's `period` and `entity`, unless they have the usual names."""
    try:
        cells = open_first_table(tables_in(path)[0] if path.is_dir() else path, ParseOptions())
        series_column = find_usual_column(cells, "series_column")
        named = [] if series_column is None or holds_values(cells, series_column) else [cells.header[series_column]]
        table = detect_columns(cells, [name for name in cells.header if fold(name) in USUAL_NAMES["value"]])
    except InputError:  # the trial read says what is wrong
        return {}
    columns: dict[str, str | list[str]] = {}
    reshaped, usual = find_periods(cells, None, ())
    if usual is None or reshaped.header[usual] != table.period:
        columns["period"] = table.period
    entity = [name for name in table.entity if name not in named and name in cells.header]
    if len(entity) > 1 or (entity and fold(entity[0]) not in USUAL_NAMES["entity"]):
        columns["entity"] = entity if len(entity) > 1 else entity[0]
    return columns


def _source_name(path: Path, drafts: list[DraftSource]) -> str:
    """Make a name from a file's that YAML reads as text, and that no other draft has."""
    stem = re.sub(r"[^a-z0-9]+", "_", path.name.split(".")[0].lower()).strip("_")[:40]
    if not stem[:1].isalpha() or stem in _YAML_WORDS:
        stem = f"data_{stem}".rstrip("_")
    taken = {draft.name for draft in drafts}
    numbered = (f"{stem}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([stem], numbered) if name not in taken)


def study_name(text: str) -> str:
    """Make a name that YAML reads as text, and that no bundled study has."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:50] or "study"
    if name in BUNDLED or not name[0].isalpha() or name.lower() in _YAML_WORDS:
        return f"my_{name}"
    return name


def _quoted(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _comment(text: str) -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return [f"    # {line}" for line in textwrap.wrap(printable, 100, break_long_words=False, break_on_hyphens=False)]


def refuse_overwriting(folder: Path, names: list[str]) -> None:
    """Refuse a folder that already has any of these files."""
    for name in names:
        if (folder / name).exists():
            raise InputError(f"{folder / name} already exists. Choose another folder.")


def write_study(folder: Path, text: str) -> Path:
    """Write the study file, and beside it the schema that it points editors to."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / SCHEMA_FILE).exists():
        (folder / SCHEMA_FILE).write_text(study_schema(), encoding="utf-8")
    (folder / STUDY_FILE).write_text(f"# yaml-language-server: $schema={SCHEMA_FILE}\n{text}", encoding="utf-8")
    return folder / STUDY_FILE
