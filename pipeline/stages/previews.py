"""Questions that take some of the stages to answer, and change no result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from pipeline.audit.hindsight import price_of_hindsight
from pipeline.backtest.selection import selected_rows
from pipeline.diagnostics.diagnosis import Diagnosis, OptionKeywords
from pipeline.diagnostics.of_study import diagnose_as_of
from pipeline.inputs.training import Inputs
from pipeline.models.fitting import Fitter
from pipeline.results.stored import without_lone_entity
from pipeline.scoring.benchmarks import benchmark_scores
from pipeline.stages import flow
from pipeline.stages.givens import Givens
from pipeline.stages.runner import Run
from pipeline.stages.workspace import Workspace
from pipeline.study.freeze import Selection
from pipeline.targets import kind_of
from vintages.calendar.periods import day_text
from vintages.errors import InputError
from vintages.ingest.forget import forget
from vintages.store.manifest import Receipt

T = TypeVar("T")
Which = TypeVar("Which")


@contextmanager
def preview(workspace: Workspace, draft: bool = False, through: str | None = None) -> Iterator[Run]:
    with workspace.working():
        results = workspace.results(draft)
        last = results.study.dates.cadence.parse(through) if through else None
        yield Run(Givens(results, workspace.workers, last), preview=True)


@dataclass(frozen=True)
class Validation:
    predictions: pd.DataFrame
    # The best candidates beside each benchmark.
    benchmarks: pd.DataFrame
    # Says what it saw of a test period, if anything.
    look: str | None


def validate_draft(workspace: Workspace) -> Validation:
    """Of the study file as it stands. Only the fits are kept, and the fact of any look at a test period."""
    calendar, kind = workspace.study_file.dates, kind_of(workspace.study_file)
    with preview(workspace, draft=True, through=calendar.freeze) as run:
        predictions = run.output(flow.VALIDATION)
        run.keep_fits()
        benchmarks = benchmark_scores(run.output(flow.OUTSIDE), selected_rows(predictions, kind), kind)
        last_day, look = calendar.cadence.as_of_day(run.givens.origins[-1]), None
        for selection in reversed(run.results.selections):
            frozen = selection.frozen_study.dates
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
    calendar = workspace.study_file.dates
    origin, freeze = (calendar.cadence.parse(name) for name in (as_of or calendar.freeze, calendar.freeze))
    if origin > freeze and not workspace.results().selection:
        raise InputError(f"--as-of {as_of} is in the test period, which stays unseen until a selection is frozen.")
    with preview(workspace, draft=True, through=as_of or calendar.freeze) as run:
        return diagnose_as_of(run.output(flow.INPUTS), origin, horizon, only, options)


def of_a_forecast(
    ask: Callable[[Inputs, Selection, Fitter, int, Which], T], workspace: Workspace, origin: str, which: Which
) -> T:
    """`which` is the entity or the horizon that the question is about."""
    with preview(workspace) as run:
        selection, cadence = run.results.numbered(), run.results.procedure.cadence
        return ask(run.output(flow.INPUTS), selection, run.givens.fitter, cadence.parse(origin), which)


def hindsight(workspace: Workspace) -> tuple[pd.DataFrame, pd.DataFrame]:
    with preview(workspace) as run:
        selection = run.results.numbered()
        scores, largest = price_of_hindsight(
            run.output(flow.INPUTS),
            run.output(flow.OUTCOMES),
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
                restated = [cadence.parse(origin) for origin, cause in run.output(flow.OUTSTANDING).items() if cause]
        except InputError as error:
            return [facts, f"The study cannot run until a right copy is ingested. {error}"]
        return [
            facts,
            f"Forecasts to be restated: {cadence.spans(restated) or 'none'}. The record keeps the earlier ones.",
        ]
