"""Look into a study's rows and models. Before it is frozen, that uses nothing of its test period."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from knowable_pipeline.backtest.selection import fold_scores, freeze
from knowable_pipeline.inputs.labels import label_table
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.results.stored import drop_lone_entity
from knowable_pipeline.results.tables import feature_table, validation_table
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.previews import preview, validate_draft
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.selection import Selection
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar.periods import Step
from knowable_vintages.errors import InputError

T = TypeVar("T")
Which = TypeVar("Which")
DRAFT_TABLES = ("features", "labels", "validation", "validation_forecasts")


def draft_table(workspace: Workspace, name: str) -> pd.DataFrame:
    """Return one of the `DRAFT_TABLES` for the study file as it stands, with only the origins before its freeze."""
    study = workspace.study_file
    study.require_candidates()
    if name == "validation":
        return fold_scores(validate_draft(workspace).predictions, kind_of(study))
    if name == "validation_forecasts":
        predictions = validate_draft(workspace).predictions
        return drop_lone_entity(validation_table(predictions, study, workspace.results(draft=True).archive))
    with preview(workspace, draft=True, through=study.calendar.freeze) as run:
        procedure = run.results.procedure
        if name == "labels":
            origins = run.context.origins[run.context.origins < procedure.freeze]
            day = min(procedure.cadence.as_of_day(procedure.freeze), run.context.label_day)
            return drop_lone_entity(label_table(run.output(graph.OUTCOMES), origins, day))
        panel = run.output(graph.FEATURES).during(procedure.start, Step(procedure.freeze - 1))
        return feature_table(
            panel.table(panel.values, procedure.cadence, run.output(graph.AS_OF).entities), run.results
        )


def inspect_forecast(
    ask: Callable[[Inputs, Selection, Fitter, Step, Which], T], workspace: Workspace, origin: str, which: Which
) -> T:
    """Put a question about one origin's forecast. `which` is the entity or the horizon that it is about.

    Before the freeze it is the forecast of the best candidate in a fold.
    """
    if workspace.results().selection:
        with preview(workspace) as run:
            step = run.results.procedure.cadence.parse(origin)
            return ask(run.output(graph.INPUTS), run.results.require_selection(), run.context.fitter, step, which)
    study = workspace.study_file
    study.require_candidates()
    step = study.calendar.cadence.parse(origin)
    if step >= study.calendar.cadence.parse(study.calendar.freeze):
        raise InputError(
            f"{origin} is in the test period, which stays unseen while there is no selection yet. Name an origin in a "
            f"fold, from {study.calendar.folds[0]} on, or freeze the study with `knowable run`."
        )
    predictions = validate_draft(workspace).predictions
    with preview(workspace, draft=True, through=study.calendar.freeze) as run:
        inputs = run.output(graph.INPUTS)
        fitter = run.context.fitter
        selection = freeze(predictions, inputs, fitter, study, number=0, reason="a draft").selection
        in_fold = _with_fold_as_test_period(inputs, step)
        return ask(in_fold, selection, Fitter(in_fold.procedure, workspace.workers, fitter.cache), step, which)


def _with_fold_as_test_period(inputs: Inputs, origin: Step) -> Inputs:
    """Return the inputs as if the study had been frozen where the origin's fold begins, and fitted as in that fold."""
    procedure = inputs.procedure
    fold = next((fold for fold in procedure.folds if origin <= fold[-1]), procedure.folds[-1])
    first = Step(int(fold[0]))
    changes = {"freeze": procedure.cadence.name(first), "refit_every": procedure.calendar.refit_every or len(fold)}
    procedure = replace(procedure, freeze=first, calendar=procedure.calendar.model_copy(update=changes))
    return Inputs(procedure, inputs.facts, inputs.origins[inputs.origins <= fold[-1]], inputs.features)
