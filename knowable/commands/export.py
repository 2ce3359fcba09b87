"""The `export` command, which writes results as files for other programs."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from knowable.commands.arguments import Entity, Home, StudyName
from knowable.output import say
from knowable_vintages.errors import InputError

FileFormat = Literal["csv", "parquet", "xlsx", "hubverse"]


def export(
    study: StudyName,
    to: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")] = Path(),
    layout: Annotated[FileFormat, typer.Option("--as", help="The tables' format, or a hub's file alone.")] = "csv",
    entity: Entity = None,
    charts: Annotated[bool, typer.Option(help="Draw the charts too, which takes some seconds.")] = True,
    origin: Annotated[str | None, typer.Option(metavar="DAY", help="For a hub. Default: the newest.")] = None,
    model: Annotated[str | None, typer.Option(metavar="TEAM-MODEL", help="The model's name at the hub.")] = None,
    target: Annotated[str | None, typer.Option(help="The hub's. Default: that of the hubverse source.")] = None,
    home: Home = None,
) -> None:
    """Write the tables and charts, or the file that a forecasting hub accepts."""
    from knowable.exporting import exported_files, exported_hub_file
    from knowable_pipeline.stages.workspace import RunOptions, open_workspace
    from knowable_vintages.store.commits import write_atomically

    workspace = open_workspace(study, RunOptions.resolve(home))
    if layout == "hubverse":
        if entity is not None:
            raise InputError("A hub's file holds every entity. Leave out --entity.")
        files = exported_hub_file(workspace, origin, model, target)
    elif origin or model or target:
        raise InputError("--origin, --model and --target go with --as hubverse.")
    else:
        files = exported_files(workspace, layout, entity, charts)
    for name, data in files.items():
        write_atomically(to / name, data)
        say(f"Wrote {to / name}")
