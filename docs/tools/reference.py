"""Fill the docs' generated parts from the code. Each lies between `<!-- generated: NAME -->` and `<!-- end -->`."""

import inspect
import re
import typing
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import typer
import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import knowable
from knowable.cli import app
from knowable_pipeline.expressions.functions import FUNCTIONS
from knowable_pipeline.models.adapters.base import Adapter
from knowable_pipeline.study import calendar, candidates, study_file, target

DOCS = Path(__file__).resolve().parents[1]
PART = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
MEANINGS = yaml.safe_load((DOCS / "tools/meanings.yaml").read_text(encoding="utf-8"))
MODELS = [
    *(
        study_file.StudyFile,
        study_file.Feature,
        study_file.Benchmark,
        study_file.Schedule,
        study_file.Notify,
        study_file.AuditSettings,
    ),
    *(target.Target, target.Alerts, calendar.Calendar, candidates.Candidate, candidates.Learns),
]
FILLED_IN_ON_LOADING = {"python_files", "challenger_files", "folder"}
# commands.md explains these once.
SHARED_OPTIONS = {"--home", "--data", "--workers", "--cluster", "--format"}


def table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    head = f"| {' | '.join(header)} |\n{'|---' * len(header)}|\n"
    return head + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def choices(annotation: object) -> list[str]:
    """The values of a type that is a choice among words, or a list of such."""
    arguments = [argument for argument in typing.get_args(annotation) if argument is not type(None)]
    if typing.get_origin(annotation) is typing.Literal:
        return arguments
    return choices(arguments[0]) if len(arguments) == 1 else []


def one_of(annotation: object) -> str:
    values = choices(annotation)
    return f" Values: {', '.join(f'`{value}`' for value in values)}." if values else ""


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    if field.default_factory or field.default in (None, "", [], {}) or isinstance(field.default, BaseModel):
        return ""
    return "All" if isinstance(field.default, list) else f"`{yaml.safe_dump(field.default).splitlines()[0]}`"


def key_table(model: type[BaseModel]) -> str:
    meanings = dict(MEANINGS.get(model.__name__, {}))
    rows = []
    for name, field in model.model_fields.items():
        if name in FILLED_IN_ON_LOADING:
            continue
        key = field.alias or name
        if not (meaning := meanings.pop(key, field.description)):
            raise SystemExit(f"{model.__name__}.{key} needs a description, or a line in docs/tools/meanings.yaml.")
        rows.append((f"`{key}`", default_of(field), meaning + one_of(field.annotation)))
    if meanings:
        raise SystemExit(f"docs/tools/meanings.yaml has keys that {model.__name__} lacks: {', '.join(meanings)}.")
    return table(["Key", "Default", "Meaning"], rows)


def summary(text: str) -> str:
    """The first paragraph of a docstring. The rest is left to `--help` and `help()`."""
    return " ".join(text.partition("\n\n")[0].split())


def command_row(name: str, command: typing.Any) -> tuple[str, str, str]:
    usage = [name]
    options = []
    for parameter in (parameter for parameter in command.params if not parameter.hidden):
        if parameter.param_type_name == "argument":
            usage.append(parameter.metavar or parameter.name.upper())
        elif parameter.opts[0] not in SHARED_OPTIONS:
            options.append(f"`{parameter.opts[0]}`")
    return f"`{' '.join(usage)}`", summary(command.help), ", ".join(options)


def commands() -> str:
    built = typer.main.get_command(app).commands
    return table(["Command", "Does", "Its own options"], (command_row(*entry) for entry in built.items()))


def signature(name: str, function: typing.Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return f"`{name}{inspect.Signature(plain)}`"


def methods() -> str:
    rows = []
    for name, method in vars(knowable.Study).items():
        if not name.startswith("_"):
            meaning = MEANINGS["methods"].get(name) or inspect.getdoc(method)
            if not meaning:
                raise SystemExit(f"Study.{name} needs a docstring, or a line in docs/tools/meanings.yaml.")
            rows.append((signature(name, method), summary(meaning)))
    return table(["Method", "Gives or does"], rows)


def is_adapter(thing: object) -> bool:
    return inspect.isclass(thing) and issubclass(thing, Adapter)


def names() -> str:
    sections = []
    for name in knowable.__all__:
        thing = getattr(knowable, name)
        parts = [f"### {name}", summary(inspect.getdoc(thing))]
        if inspect.isfunction(thing) or hasattr(thing, "fit") or hasattr(thing, "split") or is_adapter(thing):
            parts.insert(1, signature(f"knowable.{name}", thing))
        sections.append("\n\n".join(parts) + "\n")
    return "\n".join(sections)


def expression_functions() -> str:
    """Return the table of the functions in expressions. Neighbours with the same meaning share a row."""
    rows = []
    for meaning, entries in groupby(FUNCTIONS.items(), key=lambda entry: entry[1].meaning):
        calls = []
        for name, function in entries:
            parameters = [f'"{one.name}"' if one.kind == "text" else one.name for one in function.parameters]
            calls.append(f"`{name}({', '.join(parameters)})`")
        rows.append((", ".join(calls), meaning))
    return table(["Function", "Meaning, at each step"], rows)


def regenerated() -> dict[Path, str]:
    """Each page that has generated parts, as it should read."""
    parts = {model.__name__: key_table(model) for model in MODELS}
    parts |= {"commands": commands(), "methods": methods(), "names": names(), "functions": expression_functions()}
    pages = {page: page.read_text(encoding="utf-8") for page in DOCS.glob("*.md")}
    return {
        page: PART.sub(lambda found: f"{found[1]}\n{parts[found[2]]}\n{found[3]}", text)
        for page, text in pages.items()
        if PART.search(text)
    }


if __name__ == "__main__":
    for page, text in regenerated().items():
        page.write_text(text, encoding="utf-8")
