"""The commands that help to write a study file: `init` and `schema`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from knowable.commands.arguments import Home
from knowable.output import say
from knowable_vintages.errors import InputError


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write study.yaml.")],
    more: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", hidden=True)] = None,
    files: Annotated[
        list[Path] | None, typer.Option("--from", metavar="FILE...", help="Your files or folders.")
    ] = None,
    like: Annotated[str | None, typer.Option(metavar="NAME", help="Copy this bundled study.")] = None,
    home: Home = None,
) -> None:
    """Start a study, from your own files or from a bundled one."""
    from knowable_pipeline.study.scaffold import init_from, init_like

    if bool(files) == bool(like) or (more and like):
        raise InputError("Give either --from FILE... or --like NAME.")
    if files:
        path, drafts = init_from(folder, [*files, *(more or [])])
    else:
        path = init_like(folder, str(like))
        drafts = []
    lines = [f"Wrote {path}."]
    for draft in drafts:
        series = ", ".join(f"{name} ({frequency})" for name, frequency in draft.series.items())
        lines += [f"\n{draft.name} ({draft.format}): {series or 'not read yet'}"]
        lines += [f"  Left to declare: {problem}" for problem in draft.left_to_declare]
    then = "Declare those in the study file. Then" if any(draft.left_to_declare for draft in drafts) else "Next"
    say("\n".join([*lines, f"\n{then}: knowable validate {shlex.quote(str(path))}"]))


def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from knowable_pipeline.study.scaffold import study_schema

    print(study_schema(), end="")
