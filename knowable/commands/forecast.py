"""The commands that say how a study stands today: `forecast` and `status`."""

from typing import Annotated

import typer

import knowable
from knowable.commands.arguments import Data, Entity, Format, Full, Home, StudyName
from knowable_vintages.errors import InputError


def forecast(
    study: StudyName,
    as_of: Annotated[str | None, typer.Option(metavar="DAY", help="Default: today.")] = None,
    suppose: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SERIES=VALUE",
            help="For its next period, or as in x@2024-03=9. A plan's may lie ahead. May be repeated.",
        ),
    ] = None,
    entity: Entity = None,
    top: Annotated[int | None, typer.Option(metavar="N", help="Only each horizon's N highest.")] = None,
    full: Full = False,
    data: Data = None,
    home: Home = None,
    format: Format = "table",
) -> None:
    """Show what the selection says on a day, and what it would say. Nothing is recorded.

    The day must lie between the freeze's period and today. With --as-of, a study that reads from a server uses what the
    archive already holds.
    """
    from knowable.printing import print_provisional

    pairs = [text.rpartition("=") for text in suppose or ()]
    if not all(name.strip() for name, _, _ in pairs) or len({name for name, _, _ in pairs}) < len(pairs):
        raise InputError("--suppose takes SERIES=VALUE or SERIES@PERIOD=VALUE, and each only once.")
    supposed = {name.strip(): value.strip() for name, _, value in pairs}
    table = knowable.open(study, home=home, data=data).forecast(as_of, suppose=supposed, entity=entity, top=top)
    print_provisional(table, supposed, full, format)


def status(study: StudyName, home: Home = None, format: Format = "table") -> None:
    """Show the newest forecast, late series, the audit's verdict and the next run."""
    from knowable.printing import print_status
    from knowable_pipeline.results.status import study_status
    from knowable_pipeline.stages.update import warn_if_behind
    from knowable_pipeline.stages.workspace import RunOptions, open_despite_edits
    from knowable_pipeline.study.loading import find_study

    workspace = open_despite_edits(find_study(study), RunOptions.resolve(home))
    print_status(study_status(workspace.results(), workspace.file_problem()), format)
    warn_if_behind(workspace)
