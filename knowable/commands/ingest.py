"""The commands about the archive: `ingest`, `as-of`, `revisions`, `forget`, `accept` and `verify`."""

import sys
from typing import Annotated

import typer

import knowable
from knowable.commands.arguments import Data, Format, Home, StudyName
from knowable.output import print_sections, print_table, say
from knowable_vintages.errors import CheckFailed, InputError, suggest
from knowable_vintages.progress import tell


def ingest(
    study: StudyName,
    clock_is_right: Annotated[
        bool, typer.Option("--clock-is-right", help="Date to now the copies that a wrong clock put in the future.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Before the freeze, read a mended copy in place of those that it changes.")
    ] = False,
    data: Data = None,
    home: Home = None,
    format: Format = "table",
) -> None:
    """Take new files into the archive, and list its series."""
    from knowable_pipeline.results.health import source_warnings
    from knowable_pipeline.stages.workspace import RunOptions, open_workspace
    from knowable_vintages.ingest.collect.receipts import redate_receipts

    workspace = open_workspace(study, RunOptions.resolve(home, data))
    with workspace.store.lock():
        if clock_is_right:
            with workspace.store.edit() as manifest:
                redate_receipts(manifest, workspace.study_file.timezone)
        series = knowable.open(study, home=home, data=data).ingest(replace=replace)
        for warning in source_warnings(workspace.results(draft=True)):
            tell(f"Warning: {warning}")
    print_table(series, format)


def as_of(
    study: StudyName,
    day: Annotated[str, typer.Argument(metavar="DAY", help="Such as 2008-09-30.")],
    series: Annotated[list[str] | None, typer.Argument(metavar="[SERIES]...", help="Default: all.")] = None,
    data: Data = None,
    home: Home = None,
    format: Format = "table",
) -> None:
    """Print what was knowable at the end of a day."""

    print_table(knowable.open(study, home=home, data=data).as_of(day, *series or ()), format)


def revisions(
    study: StudyName,
    series: Annotated[str, typer.Argument(metavar="SERIES")],
    entity: Annotated[str | None, typer.Option(help="Default: the study's.")] = None,
    nth: Annotated[int, typer.Option(metavar="N", help="The release shown between first and latest.")] = 3,
    data: Data = None,
    home: Home = None,
    format: Format = "table",
) -> None:
    """Show how a series was published and revised."""
    import pandas as pd

    from knowable_pipeline.report.revisions_page import render_revisions_page
    from knowable_pipeline.stages.workspace import RunOptions, open_workspace
    from knowable_vintages.queries.revisions import revision_summary, revision_table
    from knowable_vintages.store.commits import write_atomically

    workspace = open_workspace(study, RunOptions.resolve(home, data))
    facts = workspace.load_revisions(series, entity)
    table = revision_table(facts, series, nth)
    summary = pd.DataFrame(revision_summary(table).items(), columns=["measure", "value"])
    sections = {f"Each period (nth is release {nth})": table, "Periods whose first release was seen": summary}
    print_sections(sections, format)
    file, page = render_revisions_page(facts, series, table)
    path = workspace.store.root / file
    write_atomically(path, page.encode())
    say(f"\nChart: {path}", format)


def forget(
    study: StudyName,
    source: Annotated[str, typer.Argument(metavar="SOURCE")],
    copy: Annotated[
        str | None, typer.Argument(metavar="[FILE or HASH]", help="Leave out to list the receipts.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back a forgotten copy that the source has again.")] = False,
    backdate: Annotated[
        bool, typer.Option("--backdate", help="Let later copies' values count from earlier than they were seen.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even at a terminal.")] = False,
    data: Data = None,
    home: Home = None,
    format: Format = "table",
) -> None:
    """Take a wrong copy of a file out of the archive.

    Name it by its file, the start of its hash, or FILE@HASH. Later ingests skip the same contents, unless their name
    dates them as another vintage. A copy of a table, events or attributes is also the evidence that later values were
    not known in its day, so forgetting it may need --backdate.
    """
    from knowable_pipeline.results.tables import receipts
    from knowable_pipeline.stages.workspace import RunOptions, open_workspace
    from knowable_vintages.ingest.forget import choose_copy, forget, undo_forget

    workspace = open_workspace(study, RunOptions.resolve(home, data))
    if copy and not dry_run:
        workspace.adopt_answers()
    results = workspace.results()
    if source not in results.study.sources:
        raise InputError(f"The study has no source {source!r}. {suggest(source, results.study.sources)}")
    if undo and (dry_run or copy is None):
        raise InputError("--undo takes a file or a hash, and no --dry-run.")
    manifest = workspace.store.manifest()
    listed = receipts(results)
    print_table(listed[listed["source"] == source], format)
    if copy is None:
        return
    from knowable_assets.executor import DagsterExecutor
    from knowable_assets.instance import open_instance
    from knowable_pipeline.stages.previews import consequences_of_forgetting
    from knowable_pipeline.stages.update import update

    candidates = manifest.forgotten_receipts(source) if undo else manifest.kept_receipts(source)
    chosen = choose_copy(results.study.sources[source], candidates, copy)
    if not undo:
        heading = f"\nWithout {chosen[0].file} ({chosen[0].sha256[:12]}):"
        say("\n  ".join([heading, *consequences_of_forgetting(workspace, chosen, backdate)]), format)
        if dry_run or (sys.stdin.isatty() and not yes and not typer.confirm("Forget it?", err=True)):
            say("Nothing was forgotten.", format)
            return
    with workspace.store.lock():
        if undo:
            undo_forget(results.archive, chosen, workspace.options.data)
            say(f"\nTook {chosen[0].file} back.", format)
        else:
            forget(results.archive, chosen, backdate)
            say("Forgotten. This copy will not be ingested again.", format)
        try:
            if results.selection:
                with open_instance(workspace.options.home) as instance:
                    update(DagsterExecutor(workspace, instance), refresh=False, through=results.procedure.freeze)
        except InputError as error:
            say(f"Forecasts will be restated by the first run that succeeds. {error}", format)


def accept(
    study: StudyName,
    source: Annotated[str, typer.Argument(metavar="SOURCE")],
    copy: Annotated[str, typer.Argument(metavar="FILE or HASH")],
    data: Data = None,
    home: Home = None,
) -> None:
    """Say that a copy is right, although it seems to be in other units or removes many events."""

    file = knowable.open(study, home=home, data=data).accept(source, copy)
    say(f"Accepted {file}. The next run uses it.")


def verify(study: StudyName, home: Home = None) -> None:
    """Check every stored file against its hash, and the facts against the originals."""
    from knowable_pipeline.stages.workspace import RunOptions, verify_store

    store, problems = verify_store(study, RunOptions.resolve(home))
    if problems:
        raise CheckFailed("\n".join(problems))
    files = len(store.manifest().files())
    say(f"All {files} files of {store.root} match their hashes, and the originals give the stored facts.")
