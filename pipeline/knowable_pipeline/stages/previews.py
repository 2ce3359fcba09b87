"""Run some stages to answer a question, such as a validation or an explanation, and store no result."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd

from knowable_pipeline.audit.hindsight import price_of_hindsight
from knowable_pipeline.backtest.selection import selected_rows
from knowable_pipeline.diagnostics.diagnosis import Diagnosis, OptionKeywords
from knowable_pipeline.diagnostics.study import diagnose_as_of
from knowable_pipeline.results.documents import LOOKS, Look
from knowable_pipeline.results.stored import drop_lone_entity
from knowable_pipeline.results.tries import record_try
from knowable_pipeline.scoring.comparisons import benchmark_scores
from knowable_pipeline.scoring.other_leagues import fold_league
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.selection import Selection
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Step, day_text
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.forget import forget
from knowable_vintages.store.manifest import Receipt


@contextmanager
def preview(workspace: Workspace, draft: bool = False, through: str | None = None) -> Iterator[Run]:
    """Yield a run that stores nothing. A `draft` follows the study file, and not the frozen procedure."""
    with workspace.working():
        results = workspace.results(draft)
        last = results.study.calendar.cadence.parse(through) if through else None
        yield Run(RunContext(results, workspace.workers, last), preview=True)


@dataclass(frozen=True)
class Validation:
    """What `knowable validate` found."""

    predictions: pd.DataFrame
    # The best candidates beside each benchmark.
    benchmarks: pd.DataFrame
    league: pd.DataFrame
    # Says what it saw of a test period, if anything.
    test_period_warning: str | None


def validate_draft(workspace: Workspace) -> Validation:
    """Validate the study file as it stands. Only the fits are kept, and the fact of any look at a test period."""
    workspace.study_file.require_candidates()
    calendar = workspace.study_file.calendar
    kind = kind_of(workspace.study_file)
    with preview(workspace, draft=True, through=calendar.freeze) as run:
        predictions = run.output(graph.VALIDATION)
        run.context.save_fits()
        record_try(workspace.store, workspace.study_file, run.results.procedure.sources, predictions)
        benchmarks = benchmark_scores(run.output(graph.BENCHMARK_FORECASTS), selected_rows(predictions, kind), kind)
        warning = _describe_look(calendar.cadence, Step(run.context.origins[-1]), run.results.selections)
        look = Look(freeze=calendar.freeze, procedure=run.results.procedure.fingerprint)
        looks = LOOKS.read(workspace.store)
        if warning and look not in looks:
            LOOKS.write(workspace.store, [*looks, look])
        league = fold_league(predictions, run.output(graph.BENCHMARK_FORECASTS), kind)
        return Validation(predictions, benchmarks, league, warning)


def _describe_look(cadence: Cadence, last_origin: Step, selections: list[Selection]) -> str | None:
    """Say which selection's test period a validation up to this origin reaches into, if any."""
    for selection in selections:
        frozen = selection.frozen_study.calendar
        if cadence.last_day(last_origin) > frozen.cadence.last_day(frozen.cadence.parse(frozen.freeze)):
            return (
                f"This used what was known on {day_text(cadence.as_of_day(last_origin))}, which reaches into the test "
                f"period of selection {selection.number} (from {frozen.freeze}). The report counts this look."
            )
    return None


def diagnose_draft(
    workspace: Workspace,
    as_of: str | None,
    horizon: int | None,
    only: str | Sequence[str] | None,
    options: OptionKeywords,
) -> list[Diagnosis]:
    """Diagnose the study file's features as they were known at an origin, by default the freeze."""
    workspace.study_file.require_candidates()
    calendar = workspace.study_file.calendar
    origin = calendar.cadence.parse(as_of or calendar.freeze)
    if origin > calendar.cadence.parse(calendar.freeze) and not workspace.results().selection:
        raise InputError(f"--as-of {as_of} is in the test period, which stays unseen until a selection is frozen.")
    with preview(workspace, draft=True, through=as_of or calendar.freeze) as run:
        return diagnose_as_of(run.output(graph.INPUTS), origin, horizon, only, options)


def hindsight(workspace: Workspace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the scores with and without hindsight, and the forecasts that it would move most."""
    with preview(workspace) as run:
        selection = run.results.require_selection()
        scores, largest = price_of_hindsight(
            run.output(graph.INPUTS),
            run.output(graph.OUTCOMES),
            selection,
            run.results.forecasts(selection),
            run.context.fitter,
        )
        return scores, drop_lone_entity(largest)


def consequences_of_forgetting(workspace: Workspace, copy: list[Receipt], may_backdate: bool) -> list[str]:
    """Say which facts and forecasts `forget` would change, by a dry run."""
    with workspace.store.trial() as manifest:
        changes = len(manifest.changes)
        forget(workspace.results().archive, copy, may_backdate)
        since = [change.since for change in manifest.changes[changes:]]
        facts = "No fact changes: other copies hold the same."
        if since:
            facts = f"Facts released from {since[0]} on change."
        if not workspace.results().selection:
            return [facts]
        try:
            with preview(workspace) as run:
                cadence = run.results.procedure.cadence
                restated = [
                    cadence.parse(origin) for origin, cause in run.output(graph.PENDING_ORIGINS).items() if cause
                ]
        except InputError as error:
            return [facts, f"The study cannot run until a right copy is ingested. {error}"]
        return [
            facts,
            f"Forecasts to be restated: {cadence.spans(restated) or 'none'}. The record keeps the earlier ones.",
        ]
