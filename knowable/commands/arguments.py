"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

StudyName = Annotated[str, Argument(metavar="STUDY", help="A study file, or a bundled name.")]
Origin = Annotated[
    str, Argument(metavar="ORIGIN", help="A month such as 2008-09, or a day. A week is named by its last.")
]
Entity = Annotated[str | None, Option(metavar="E", help="One of the study's entities.")]
Home = Annotated[Path | None, Option(help="Where studies are stored. Default: KNOWABLE_HOME, else ./.knowable.")]
Data = Annotated[
    Path | None, Option(metavar="DIR", help="Take each url's file and git repository from DIR. Download nothing.")
]
Format = Annotated[Literal["table", "csv", "json"], Option(help="How tables print.")]
WorkerCount = Annotated[
    int | None, Option("--workers", metavar="N", help="Processes for fits. Default: one for each core.")
]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run fits on this Dask scheduler's workers.")]
Full = Annotated[bool, Option("--full", help="Print every row, and not only what fits on a screen.")]
