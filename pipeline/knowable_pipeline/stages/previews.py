"""Questions that take some of the stages to answer, and change no result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from knowable_pipeline.audit.hindsight import price_of_hindsight
from knowable_pipeline.backtest.selection import selected_rows
from knowable_pipeline.diagnostics.diagnosis import Diagnosis, OptionKeywords
from knowable_pipeline.diagnostics.study import diagnose_as_of
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.results.stored import without_lone_entity
from knowable_pipeline.scoring.benchmarks import benchmark_scores
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.freeze import Selection
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.forget import forget
from knowable_vintages.store.manifest import Receipt

T = TypeVar("T")
Which = TypeVar("Which")


@contextmanager
def preview(workspace: Workspace, draft: bool = False, through: str | None = None) -> Iterator[Run]:
    with workspace.working():
        results = workspace.results(draft)
        last = results.study.calendar.cadence.parse(through) if through else None
        yield Run(RunContext(results, workspace.workers, last), preview=True)


@dataclass(frozen=True)
class Validation:
    predictions: pd.DataFrame
    # The best candidates beside each benchmark.
    benchmarks: pd.DataFrame
    # Says what it saw of a test period, if anything.
    look: str | None


def validate_draft(workspace: Workspace) -> Validation:
    """Of the study file as it stands. Only the fits are kept, and the fact of any look at a test period."""
    calendar = workspace.study_file.calendar
    kind = kind_of(workspace.study_file)
    with preview(workspace, draft=True, through=calendar.freeze) as run:
        predictions = run.output(graph.VALIDATION)
        run.keep_fits()
        benchmarks = benchmark_scores(run.output(graph.OUTSIDE), selected_rows(predictions, kind), kind)
        last_day = calendar.cadence.as_of_day(run.givens.origins[-1])
        look = None
        for selection in reversed(run.results.selections):
            frozen = selection.frozen_study.calendar
            is_later = calendar.cadence.last_day(run.givens.origins[-1]) > frozen.cadence.last_day(
                frozen.cadence.parse(frozen.freeze)
            )
            if is_later:
                look = (
                    f"This used what was known on {day_text(last_day)}, which reaches into the test period of "
                    f"selection {selection.number} (from {frozen.freeze}). The report counts this look."
                )
        if look:
            workspace.note("looks", {"freeze": calendar.freeze, "procedure": run.results.procedure.fingerprint})
        return Validation(predictions, benchmarks, look)


def diagnose_draft(
    workspace: Workspace,
    as_of: str | None,
    horizon: int | None,
    only: str | Sequence[str] | None,
    options: OptionKeywords,
) -> list[Diagnosis]:
    calendar = workspace.study_file.calendar
    origin, freeze = (calendar.cadence.parse(name) for name in (as_of or calendar.freeze, calendar.freeze))
    if origin > freeze and not workspace.results().selection:
        raise InputError(f"--as-of {as_of} is in the test period, which stays unseen until a selection is frozen.")
    with preview(workspace, draft=True, through=as_of or calendar.freeze) as run:
        return diagnose_as_of(run.output(graph.INPUTS), origin, horizon, only, options)


def of_a_forecast(
    ask: Callable[[Inputs, Selection, Fitter, int, Which], T], workspace: Workspace, origin: str, which: Which
) -> T:
    """`which` is the entity or the horizon that the question is about."""
    with preview(workspace) as run:
        selection = run.results.numbered()
        cadence = run.results.procedure.cadence
        return ask(run.output(graph.INPUTS), selection, run.givens.fitter, cadence.parse(origin), which)


def hindsight(workspace: Workspace) -> tuple[pd.DataFrame, pd.DataFrame]:
    with preview(workspace) as run:
        selection = run.results.numbered()
        scores, largest = price_of_hindsight(
            run.output(graph.INPUTS),
            run.output(graph.OUTCOMES),
            selection,
            run.results.forecasts(selection),
            run.givens.fitter,
        )
        return scores, without_lone_entity(largest)


def consequences_of_forgetting(workspace: Workspace, copy: list[Receipt], may_backdate: bool) -> list[str]:
    """Say which facts and forecasts `forget` would change, by a dry run."""
    with workspace.store.trial() as manifest:
        changes = len(manifest.changes)
        forget(workspace.results().archive, copy, may_backdate)
        since = [change.since for change in manifest.changes[changes:]]
        facts = (
            f"Facts released from {since[0]} on change." if since else "No fact changes: other copies hold the same."
        )
        if not workspace.results().selection:
            return [facts]
        try:
            with preview(workspace) as run:
                cadence = run.results.procedure.cadence
                restated = [cadence.parse(origin) for origin, cause in run.output(graph.OUTSTANDING).items() if cause]
        except InputError as error:
            return [facts, f"The study cannot run until a right copy is ingested. {error}"]
        return [
            facts,
            f"Forecasts to be restated: {cadence.spans(restated) or 'none'}. The record keeps the earlier ones.",
        ]
