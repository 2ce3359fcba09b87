"""The `knowable` command. Each command imports the heavy libraries only when it runs, so that help is instant."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from knowable.commands import audit, diagnose, export, forecast, ingest, init, run, show
from knowable_vintages.errors import CheckFailed, InputError
from knowable_vintages.progress import tell

app = typer.Typer(
    help="Forecast from late, revised data, using only what was knowable at the time.\n\n"
    "STUDY is the path of a study file, or a bundled name: lab, recession, flu, flu-surge.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    init.init,
    run.validate,
    run.run,
    forecast.forecast,
    forecast.status,
    run.ui,
    ingest.ingest,
    ingest.as_of,
    show.show,
    ingest.revisions,
    show.explain,
    audit.audit,
    diagnose.diagnose,
    show.reproduce,
    ingest.forget,
    ingest.accept,
    ingest.verify,
    export.export,
    init.schema,
):
    app.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"knowable {version('knowable')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Run the command, and turn the errors that users are meant to see into messages and exit codes."""
    gc.set_threshold(500_000)  # loading the libraries makes millions of objects, and none is garbage
    atexit.register(gc.freeze)  # nor need they be searched for garbage on the way out

    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    try:
        app()
    except (CheckFailed, InputError) as error:
        tell(str(error))
        sys.exit(1 if isinstance(error, CheckFailed) else 2)
    except Exception as error:
        if not (problem := _disk_problem(error)):
            raise
        tell(f"Cannot read or write a file: {problem}. Check the path, its permissions and the free space.")
        sys.exit(2)


def _disk_problem(error: BaseException | None) -> str | None:
    """Return the first line of any file error behind this one. DuckDB and SQLite each have their own class."""
    while error:
        if isinstance(error, OSError) or type(error).__name__ in ("IOException", "OperationalError"):
            return str(error).partition("\n")[0]
        error = error.__cause__ or error.__context__
    return None
