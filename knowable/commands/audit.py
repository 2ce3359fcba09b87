"""The `audit` command: audit a study or a function on its facts, or show the price of hindsight."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import knowable
from knowable.commands.arguments import Cluster, Data, Format, Home, StudyName, WorkerCount
from knowable.output import print_json, print_sections, print_table, records, say
from knowable_vintages.errors import InputError
from knowable_vintages.progress import stdout_to_stderr

if TYPE_CHECKING:
    from knowable_pipeline.results.stored import Results

# Spelled out here, so that the command starts without pandas.
OriginMeaning = Literal["instant", "day", "week", "month", "quarter"]


def audit(
    study: StudyName,
    cutoff: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="Only this cutoff. May be repeated.")
    ] = None,
    refit_all: Annotated[
        bool, typer.Option("--refit-all", help="Refit, and check in a separate archive, at every cutoff.")
    ] = False,
    function: Annotated[
        str | None, typer.Option(metavar="FILE:NAME", help="Audit this function on the study's facts.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="An outcome column of the function.")
    ] = None,
    origins_mean: Annotated[
        OriginMeaning | None, typer.Option(help="The function's rows are made when this much of their date is over.")
    ] = None,
    hindsight: Annotated[bool, typer.Option("--hindsight", help="Show what hindsight would do to the scores.")] = False,
    data: Data = None,
    workers: WorkerCount = None,
    cluster: Cluster = None,
    home: Home = None,
    format: Format = "table",
) -> None:
    """Check that the future cannot change the past."""
    from knowable_pipeline.stages.workspace import RunOptions, open_workspace

    is_hindsight_mixed = hindsight and (function or cutoff or refit_all)
    if is_hindsight_mixed or (function and refit_all) or (ignore and not function):
        raise InputError("--hindsight goes alone, --ignore goes with --function, and --refit-all without it.")
    if origins_mean and not function:
        raise InputError("--origins-mean goes with --function.")
    opened = knowable.open(study, home=home, data=data, workers=workers, cluster=cluster)
    workspace = open_workspace(study, RunOptions.resolve(home, data))
    workspace.ingest_untouched_sources()
    if hindsight:
        _show_hindsight(opened, format)
    elif function:
        _audit_function(workspace.results(), function, ignore or [], cutoff, origins_mean, format)
    else:
        _audit_study(opened, workspace.results(), cutoff or [], refit_all, format)


def _audit_study(study: "knowable.Study", results: "Results", cutoffs: list[str], refit_all: bool, format: str) -> None:
    """Print what is assumed about each series, and then audit the study if it makes forecasts."""
    from knowable_pipeline.audit.sources import audit_sources

    sources = audit_sources(results.archive, results.procedure.series if results.study.forecasts else None)
    verdict = study.audit(*cutoffs, refit_all=refit_all) if results.study.forecasts else None
    if format == "json":
        fields = {} if verdict is None else verdict.model_dump()
        print_json(fields | {"sources": records(sources)})
    elif format == "csv":
        print_table(sources, format)
    else:
        lines = [f"{row['series']} ({row['verdict']}): {row['statement']}" for row in records(sources)]
        say("\n  ".join(["What perturbation cannot see, for each series:", *lines]) + "\n", format)
    if verdict is not None:
        say(
            f"{verdict}\nAt {verdict.separately} of the cutoffs the study was also run on a separate archive, and its "
            "forecasts compared.",
            format,
        )
        raise typer.Exit(0 if verdict.passed else 1)


def _audit_function(
    results: "Results",
    name: str,
    ignore: list[str],
    cutoffs: list[str] | None,
    origins_mean: OriginMeaning | None,
    format: str,
) -> None:
    """Audit the function that `name` gives as FILE.py:NAME on the study's facts, and print the result."""

    from knowable_pipeline.study.user_code import python_file_in, read_code
    from knowable_vintages.queries.stored import stored_facts

    file = python_file_in(name)
    if not file:
        raise InputError(f"--function takes FILE.py:NAME, not {name!r}.")
    folder = Path.cwd() if Path(file).exists() else results.study.folder
    code = read_code(folder, [file])
    facts = stored_facts(results.archive).drop(columns="assumed")
    lag = results.study.calendar.cadence.lag if results.study.forecasts else 0
    try:
        with stdout_to_stderr():
            result = knowable.audit(
                code.find(name),
                facts,
                ignore=ignore,
                cutoffs=cutoffs or None,
                origins_mean=origins_mean,
                decision_lag=lag,
            )
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} fails on the study's facts: {code.describe(error)}") from None
    if format == "json":
        print_json(asdict(result))
    say(repr(result), "table" if format == "csv" else format)
    raise typer.Exit(0 if result else 1)


def _show_hindsight(study: "knowable.Study", format: str) -> None:
    """Print the scores with and without hindsight, and the largest differences."""

    scores, largest = study.hindsight()
    sections = {"The frozen selection, scored on the same rows": scores, "The largest differences": largest}
    print_sections(sections, format)
    say(
        "\nA negative change in the score is what hindsight would have gained. Those runs could not have been made\n"
        "at the time, and are not recorded.",
        format,
    )
