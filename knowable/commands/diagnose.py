"""The `diagnose` command, which looks for drift, redundancy and oddities in a table or in a study's features."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import knowable
from knowable.commands.arguments import Data, Format, Home
from knowable.output import print_json, print_table, records, say
from knowable_vintages.errors import InputError

if TYPE_CHECKING:
    from knowable_pipeline.diagnostics.diagnosis import Diagnosis


def diagnose(
    subject: Annotated[str, typer.Argument(metavar="FILE or STUDY", help="Any table, or a study.")],
    target: Annotated[str | None, typer.Option(metavar="COL", help="The table's target column.")] = None,
    time: Annotated[str | None, typer.Option(metavar="COL", help="The column that orders its rows.")] = None,
    entity: Annotated[str | None, typer.Option(metavar="COL", help="The column that names each row's entity.")] = None,
    split: Annotated[str | None, typer.Option(metavar="VALUE", help="Where its test rows begin.")] = None,
    categorical: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Treat this numeric column as categories. Repeatable.")
    ] = None,
    unordered: Annotated[bool, typer.Option("--unordered", help="The rows have no time order.")] = False,
    as_of: Annotated[
        str | None, typer.Option(metavar="ORIGIN", help="A study as of this origin. Default: the freeze.")
    ] = None,
    horizon: Annotated[int | None, typer.Option(help="Whose labels are the target. Default: the shortest.")] = None,
    only: Annotated[str | None, typer.Option(metavar="NAME", help="Run one part, and print its table.")] = None,
    model: Annotated[str, typer.Option(help="For dependence: best, linear, polynomial, stumps or forest.")] = "best",
    one_split: Annotated[bool, typer.Option("--one-split", help="For speed, no cross-validation.")] = False,
    bins: Annotated[str, typer.Option(help="For strata: a number of clusters, or edges such as 0,10,100.")] = "5",
    encoding: Annotated[str, typer.Option(help="The file's encoding.")] = "utf-8-sig",
    decimal: Annotated[str | None, typer.Option(help="The file's decimal mark, where it is unclear.")] = None,
    date_format: Annotated[str | None, typer.Option(help="Such as %d/%m/%Y, where it is unclear.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The workbook's sheet.")] = None,
    data: Data = None,
    home: Home = None,
    format: Format = "table",
) -> None:
    """Learn about a table by solving other prediction tasks on it."""
    from knowable_pipeline.diagnostics.data.files import read_frame
    from knowable_pipeline.diagnostics.registry import diagnose as diagnose_table
    from knowable_pipeline.study.loading import BUNDLED
    from knowable_vintages.files.parse_options import ParseOptions

    try:
        edges = int(bins) if bins.isdigit() else [float(edge) for edge in bins.split(",")]
    except ValueError:
        raise InputError(f"--bins takes a number or a list of edges, not {bins!r}.") from None
    options: dict = {"only": only, "model": model, "one_split": one_split, "bins": edges}
    path = Path(subject)
    if subject in BUNDLED or path.is_dir() or path.suffix.lower() in (".yaml", ".yml"):
        if target or time or entity or split or categorical or unordered:
            raise InputError(
                "--target, --time, --entity, --split, --categorical and --unordered are for a file, not a study."
            )
        results = knowable.open(subject, home=home, data=data).diagnose(as_of=as_of, horizon=horizon, **options)
    elif as_of or horizon is not None:
        raise InputError("--as-of and --horizon are for a study, not a file.")
    else:
        parse_options = ParseOptions(encoding, decimal, date_format, sheet)
        table, (target, time, entity) = read_frame(path, parse_options, target, time, entity)
        options |= {"categorical": categorical or (), "unordered": unordered}
        results = diagnose_table(table, target=target, time=time, entity=entity, split=split, **options)
    _print_diagnoses(results, is_one_part=bool(only), format=format)


def _print_diagnoses(diagnoses: "list[Diagnosis]", is_one_part: bool, format: str) -> None:
    import pandas as pd

    from knowable_pipeline.diagnostics.registry import PARTS

    if is_one_part:
        print_table(diagnoses[0].table, format)
    elif format == "json":
        print_json({part.name: {"findings": part.findings, "table": records(part.table)} for part in diagnoses})
    elif format == "csv":
        findings = [(part.name, text) for part in diagnoses for text in part.findings]
        print_table(pd.DataFrame(findings, columns=["name", "finding"]), format)
    if is_one_part or format == "table":
        for part in diagnoses:
            say("\n  ".join([f"\n{part.name}: {PARTS[part.name].question}", *part.findings]), format)
