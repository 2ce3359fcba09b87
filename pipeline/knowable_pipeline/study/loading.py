"""Find and load a study file. Errors name the line and never quote it: it may hold a token."""

import copy
import io
import re
from collections.abc import Mapping
from pathlib import Path

import yaml
from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from typing_extensions import override

from knowable_pipeline.study.study_file import AnySource, StudyFile
from knowable_pipeline.study.user_code import normalise_source, python_file_in, read_code
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.readers import READERS
from knowable_vintages.readers.source import Source
from knowable_vintages.settings import UnknownKey

BUNDLED_FOLDER = Path(__file__).resolve().parent / "bundled"
BUNDLED = ("lab", "recession", "flu", "flu-surge")


class _Loader(yaml.SafeLoader):
    """A reader of YAML in which `01`, `no` and dates stay text, `1e-3` is a number, and a repeated key is an error."""

    yaml_implicit_resolvers: dict = {}

    @override
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in keys[:place]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?[0-9]+[eE][-+]?[0-9]+",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^({_pattern})$"), None)


def _keep_decimals_as_typed(node: yaml.Node | None, seen: set[int]) -> None:
    """Mark decimals as text, since `1.10` may be a name. A key that takes a number reads it from the text.

    A step's settings and a grid are left alone: nothing says which of their values are numbers.
    """
    if id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode) and node.tag.endswith(":float"):
        node.tag = "tag:yaml.org,2002:str"
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _keep_decimals_as_typed(item, seen)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            _keep_decimals_as_typed(key, seen)
            holds_settings = isinstance(value, yaml.MappingNode) and re.search("^grid$|[.:]", str(key.value))
            if not holds_settings:
                _keep_decimals_as_typed(value, seen)


def find_study(study: str | Path) -> Path:
    """Return the path of a study file, given that path, a folder that holds `study.yaml`, or a bundled name."""
    path = Path(study).expanduser()
    options = [path, path / "study.yaml"]
    if study in BUNDLED:
        options.append(BUNDLED_FOLDER / f"{study}.yaml")
    for option in options:
        if option.is_file():
            return option.resolve()
    raise InputError(f"There is no study file {study}. Give a path, or a bundled name: {', '.join(BUNDLED)}.")


def read_yaml(path: Path) -> tuple[dict[str, object], yaml.Node]:
    """Return a study file's keys, unchecked, and its YAML tree, which knows their lines."""
    try:
        tree = yaml.compose(path.read_text(encoding="utf-8-sig"), _Loader)
        _keep_decimals_as_typed(tree, set())
        keys = _Loader("").construct_document(tree) if tree else None
    except UnicodeError:
        problem = "it is not UTF-8 text. Save it as UTF-8."
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        problem = f"line {line}: {error.problem}. Check the indentation, and put text with marks in quotes."
    except (yaml.YAMLError, RecursionError):
        problem = "it is not YAML. Check it for stray characters."
    else:
        if isinstance(keys, dict) and tree:
            return keys, tree
        problem = "a study file is a mapping with at least `name` and `sources`."
    raise InputError(f"{path}: {problem}")


def parse_value(text: str) -> object:
    """Read one value as a study file would."""
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError:
        raise InputError(f"{text!r} is not YAML. Put text with marks in quotes.") from None


def load_study(path: Path, more_sources: Mapping[str, object] | None = None) -> StudyFile:
    """Read and check a study file, with the Python files that it names. Its own sources outrank `more_sources`."""
    keys, tree = read_yaml(path)
    return _check_study(keys, tree, str(path), path.parent, more_sources)


def load_study_keys(keys: dict[str, object], more_sources: Mapping[str, object] | None = None) -> StudyFile:
    """Check a study that is given as plain data. Its paths start from the working directory."""
    try:
        tree = yaml.SafeDumper(io.StringIO()).represent_data(keys)
    except yaml.YAMLError as error:
        raise InputError(f"A study can hold only text, numbers, lists and dicts: {error.args[-1]!r}.") from None
    return _check_study(copy.deepcopy(keys), tree, "The study", Path.cwd(), more_sources)


def _check_study(
    keys: dict[str, object], tree: yaml.Node, place: str, folder: Path, more_sources: Mapping[str, object] | None
) -> StudyFile:
    keys = {key: value for key, value in keys.items() if value is not None}
    if more_sources and isinstance(declared := keys.setdefault("sources", {}), dict):
        declared |= {name: source for name, source in more_sources.items() if name not in declared}
    try:
        study = StudyFile.model_validate({**keys, "folder": folder})
    except ValidationError as error:
        problems = [_describe(place, tree, problem) for problem in error.errors() if not _is_about_other_form(problem)]
    else:
        files = read_code(folder, study.named_python_files()).files
        challenger_files = read_code(folder, study.named_challenger_files()).files
        sources = {name: _attach_prepare_code(source, folder) for name, source in study.sources.items()}
        return study.model_copy(
            update={"python_files": files, "challenger_files": challenger_files, "sources": sources}
        )
    # Raised out here, so that it does not carry pydantic's error, which quotes the file.
    raise InputError(
        "\n".join(problems) or f"{place}: target.expression: write an expression, or one for each horizon."
    )


def validate_source(keys: Mapping[str, object]) -> Source:
    """Check the keys of one source."""
    try:
        return TypeAdapter(AnySource).validate_python(keys)
    except ValidationError as error:
        problem = error.errors()[0]
    key = "".join(f"`{name}`: " for name in problem["loc"][1:2])
    raise InputError(key + problem["msg"].removeprefix("Value error, "))


def _attach_prepare_code(source: Source, folder: Path) -> Source:
    """Put the files of a source's `prepare` into it, so that they are frozen with it and an edit rereads its copies."""
    file = python_file_in(source.prepare or "")
    if not file:
        return source
    files = read_code(folder, [file]).files
    code = digest({name: normalise_source(text) for name, text in files.items()})
    return source.model_copy(update={"prepare_files": files, "prepare_code": code})


def _is_about_other_form(problem: ErrorDetails) -> bool:
    """Tell whether a problem only says that the target's expression is not in the other of its two forms."""
    return problem["type"] in ("string_type", "dict_type") and problem["loc"][:2] == ("target", "expression")


def _describe(place: str, tree: yaml.Node, problem: ErrorDetails) -> str:
    """Write one of pydantic's problems as `FILE, line N: KEY.KEY: message`."""
    keys = [str(key) for key in problem["loc"]]
    if keys[:1] == ["sources"] and len(keys) > 2 and keys[2] in READERS:
        del keys[2]  # pydantic adds the source's format
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        message = f"`{keys[-1]}` is missing. Add it."
    elif problem["type"] == "string_pattern_mismatch" and keys == ["name"]:
        message = "a name is up to 64 letters, digits, `_` and `-`."

    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKey):
        line, located = _locate(tree, [*keys, cause.key])
        located = located[:-1]
    else:
        line, located = _locate(tree, keys)
    parts = [f"{place}, line {line}" if line else place, ".".join(located), message]
    return ": ".join(filter(None, parts))


def _locate(node: yaml.Node, keys: list[str]) -> tuple[int | None, list[str]]:
    """Follow nested keys through the file, skipping those that it lacks. Return the last line, and the keys found."""
    line = None
    located = []
    for key in keys:
        if not isinstance(node, yaml.MappingNode):
            break
        for key_node, value_node in node.value:
            if key_node.value == key:
                line = key_node.start_mark and key_node.start_mark.line + 1
                node = value_node
                located.append(key)
                break
    return line, located
