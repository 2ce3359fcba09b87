"""Find and load a study file. Errors name the line and never quote it: it may hold a token."""

import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.study.user_code import file_of, plain_source, read_code
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.readers import READERS
from knowable_vintages.readers.source import Source

BUNDLED_FOLDER = Path(__file__).resolve().parent / "bundled"
BUNDLED = ("lab", "recession", "flu", "flu-surge")


class _Loader(yaml.SafeLoader):
    """YAML as people mean it: `01`, `no` and dates stay text, `1e-3` is a number, and keys are not repeated."""

    yaml_implicit_resolvers: dict = {}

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
    """`1.10` may be a name. A key that takes a number reads it from the text; only a step's settings cannot."""
    if id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode) and node.tag.endswith(":float"):
        node.tag = "tag:yaml.org,2002:str"
    for item in node.value if isinstance(node, yaml.SequenceNode) else ():
        _keep_decimals_as_typed(item, seen)
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        _keep_decimals_as_typed(key, seen)
        if not (isinstance(value, yaml.MappingNode) and re.search("^grid$|[.:]", str(key.value))):
            _keep_decimals_as_typed(value, seen)


def find_study(study: str | Path) -> Path:
    """A path, a folder that holds `study.yaml`, or a bundled name."""
    path = Path(study).expanduser()
    options = [path, path / "study.yaml"]
    if study in BUNDLED:
        options.append(BUNDLED_FOLDER / f"{study}.yaml")
    for option in options:
        if option.is_file():
            return option.resolve()
    raise InputError(f"There is no study file {study}. Give a path, or a bundled name: {', '.join(BUNDLED)}.")


def read_yaml(path: Path) -> tuple[dict[str, Any], yaml.Node]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        tree = yaml.compose(text, _Loader)
        _keep_decimals_as_typed(tree, set())
        given = tree and _Loader("").construct_document(tree)
    except UnicodeError:
        problem = "it is not UTF-8 text. Save it as UTF-8."
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        problem = f"line {line}: {error.problem}. Check the indentation, and put text with marks in quotes."
    except (yaml.YAMLError, RecursionError):
        problem = "it is not YAML. Check it for stray characters."
    else:
        if isinstance(given, dict) and tree:
            return given, tree
        problem = "a study file is a mapping with at least `name` and `sources`."
    raise InputError(f"{path}: {problem}")


def load_study(path: Path, more_sources: dict[str, Any] | None = None) -> StudyFile:
    given, tree = read_yaml(path)
    given = {key: value for key, value in given.items() if value is not None}
    if more_sources and isinstance(declared := given.setdefault("sources", {}), dict):
        declared |= {name: source for name, source in more_sources.items() if name not in declared}
    try:
        study = StudyFile.model_validate({**given, "folder": path.parent})
    except ValidationError as error:
        problems = [_describe(path, tree, dict(problem)) for problem in error.errors()]
    else:
        files = read_code(path.parent, study.named_python_files()).files
        sources = {name: _with_its_code(source, path.parent) for name, source in study.sources.items()}
        return study.model_copy(update={"python_files": files, "sources": sources})
    raise InputError(
        "\n".join(filter(None, problems)) or f"{path}: target.expression: write an expression, or one for each horizon."
    )


def _with_its_code(source: Source, folder: Path) -> Source:
    """A source carries the files of its `prepare`, so they are frozen with it, and an edit rereads its copies."""
    if not (file := file_of(source.prepare or "")):
        return source
    files = read_code(folder, [file]).files
    code = digest({name: plain_source(text) for name, text in files.items()})
    return source.model_copy(update={"prepare_files": files, "prepare_code": code})


def _describe(path: Path, node: yaml.Node, problem: dict[str, Any]) -> str:
    keys = [str(key) for key in problem["loc"]]
    if problem["type"] in ("string_type", "dict_type") and keys[:2] == ["target", "expression"]:
        return ""  # it is the other of its two forms
    if keys[:1] == ["sources"] and len(keys) > 2 and keys[2] in READERS:
        del keys[2]
    message = problem["msg"].removeprefix("Value error, ")
    unknown = re.match(r"unknown key '(.*?)'", message)
    line = None
    found = []
    for key in [*keys, *([unknown[1]] if unknown else [])]:
        if isinstance(node, yaml.MappingNode) and (pair := next((p for p in node.value if p[0].value == key), None)):
            line = pair[0].start_mark.line + 1
            node = pair[1]
            found.append(key)
    if problem["type"] == "missing":
        message = f"`{keys[-1]}` is missing. Add it."
    elif problem["type"] == "string_pattern_mismatch" and keys == ["name"]:
        message = "a name is up to 64 letters, digits, `_` and `-`."
    where = ".".join(found[:-1] if unknown else found)
    return f"{path}{f', line {line}' if line else ''}: {f'{where}: ' if where else ''}{message}"
