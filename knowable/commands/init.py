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
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="Write a whole study, to forecast this.")] = None,
    horizon: Annotated[str | None, typer.Option(metavar="N", help="For 1 to N. Or a list, as 0,1,4.")] = None,
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="The periods. Default: found.")] = None,
    entity: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Whom a row is about. May be repeated. Default: found.")
    ] = None,
    known_ahead: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A plan. May be repeated.")] = None,
    released: Annotated[str | None, typer.Option(metavar="COLUMN", help="The release days.")] = None,
    release_lag: Annotated[str | None, typer.Option(metavar="LAG", help="Months, or as '3 days'. Default: 0.")] = None,
    release: Annotated[str | None, typer.Option(metavar="first|newest|N", help="What judges a period.")] = None,
    absent: Annotated[str | None, typer.Option(metavar="zero|missing", help="What no row means.")] = None,
    within: Annotated[
        bool, typer.Option("--within", help="Forecast the sum, or any event, up to each horizon.")
    ] = False,
    quantiles: Annotated[str | None, typer.Option(metavar="LEVELS", help="As 0.1,0.5,0.9.")] = None,
    holidays: Annotated[str | None, typer.Option(metavar="PLACE", help="As US, or ES-MD.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any other option, in YAML. May be repeated.")
    ] = None,
    home: Home = None,
) -> None:
    """Start a study, from your own files or from a bundled one."""
    from knowable_pipeline.study.scaffold import init_from, init_like

    if bool(files) == bool(like) or (more and like):
        raise InputError("Give either --from FILE... or --like NAME.")
    options = {"time": time, "entity": _split(entity), "known_ahead": _split(known_ahead), "released": released}
    options |= {"release_lag": release_lag, "release": release, "absent": absent, "holidays": holidays}
    if target or horizon or within or quantiles or settings or any(options.values()):
        from knowable_pipeline.proposal.proposing import write_proposal

        if not (target and horizon and files) or more or files[1:]:
            raise InputError("To write a whole study, give one --from FILE, --target COLUMN and --horizon N.")
        levels = {"quantiles": _listed(quantiles) if quantiles else None, "within": within or None}
        path = write_proposal(folder, files[0], target, _listed(horizon), options | levels, _parse(settings or []))
        say(f"Wrote {path}. Read it, and then: knowable run {shlex.quote(str(path))}")
        return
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


def _split(names: list[str] | None) -> list[str] | None:
    return names and [name.strip() for text in names for name in text.split(",")]


def _listed(text: str) -> object:
    """Read `0,1,4` as a list, and anything else as it stands."""
    from knowable_pipeline.study.loading import parse_value

    return parse_value(f"[{text}]" if "," in text else text)


def _parse(settings: list[str]) -> dict[str, object]:
    from knowable_pipeline.study.loading import parse_value

    pairs = [text.partition("=") for text in settings]
    if not all(key and equals for key, equals, _ in pairs):
        raise InputError("--set takes KEY=VALUE, as in --set weeks=ending.")
    return {key.strip().replace("-", "_"): parse_value(value) for key, _, value in pairs}


def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from knowable_pipeline.study.scaffold import study_schema

    print(study_schema(), end="")
