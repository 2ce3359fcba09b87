"""The commands that look into stored results: `show`, `explain` and `reproduce`."""

from typing import Annotated, Literal

import typer

import knowable
from knowable.commands.arguments import Entity, Format, Full, Home, Origin, StudyName
from knowable.output import print_table, say
from knowable_vintages.errors import CheckFailed

_TABLES = (
    "features, labels, validation, validation_forecasts, tries, selection, selections, forecasts, history, "
    "challengers, scores, league, benchmarks, episodes, false_alarms, skipped, audit, sources, diagnostics, "
    "series, receipts or facts."
)


def show(
    study: StudyName,
    table: Annotated[str, typer.Argument(metavar="TABLE", help=_TABLES)],
    selection: Annotated[int | None, typer.Option(metavar="N", help="An earlier selection's table.")] = None,
    entity: Entity = None,
    by: Annotated[
        Literal["horizon", "entity", "origin"] | None, typer.Option(help="Split the scores or the league.")
    ] = None,
    release: Annotated[
        str | None, typer.Option(metavar="first|newest|N", help="Judge the league by this release.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Keep only live forecasts in the league.")] = False,
    home: Home = None,
    format: Format = "table",
) -> None:
    """Print a stored table."""
    from knowable.printing import print_league

    opened = knowable.open(study, home=home)
    rows = opened.table(table, selection=selection, entity=entity, by=by, release=release, live=live)
    if table == "league":
        print_league(rows, format)
    else:
        print_table(rows, format, absent="undefined" if table == "scores" else "")


def explain(
    study: StudyName,
    origin: Origin,
    entity: Entity = None,
    horizon: Annotated[int | None, typer.Option(metavar="H", help="Only this horizon.")] = None,
    full: Full = False,
    home: Home = None,
    format: Format = "table",
) -> None:
    """Show what is behind a forecast, and why it moved."""
    from knowable.printing import print_explanation

    print_explanation(knowable.open(study, home=home).explain(origin, entity=entity, horizon=horizon), full, format)


def reproduce(
    study: StudyName, origin: Origin, entity: Entity = None, home: Home = None, format: Format = "table"
) -> None:
    """Rebuild an origin's first forecast from the files held then."""

    table = knowable.open(study, home=home).reproduce(origin, entity=entity)
    print_table(table, format)
    if not table["same"].all():
        raise CheckFailed("The rebuilt forecast differs from the recorded one.")
    say("The rebuilt forecast is the same as the recorded one.", format)
