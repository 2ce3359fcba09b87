"""Challengers, which forecast beside the selected candidate and never give the official number.

Each is treated as a selection of itself at every horizon, with a record of its own. So it is planned, restated and
audited by the code that does that for the official forecasts.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import pandas as pd

from knowable_pipeline.backtest.forecasts import Plan, plan_forecasts
from knowable_pipeline.backtest.pending_forecasts import Causes, PendingForecasts
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.selection import Selection, challenger_definitions
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.digest import digest
from knowable_vintages.queries.facts import Facts


@dataclass(frozen=True)
class Challenger:
    """One challenger, with the forecasts that are planned for it."""

    name: str
    # A hash of what it is.
    definition: str
    # Whether it was added or edited after the freeze, when the test period could have been seen.
    added_later: bool
    inputs: Inputs
    selection: Selection
    fitter: Fitter
    plans: list[Plan]

    def compare_with(self, record: pd.DataFrame, causes: Causes) -> PendingForecasts:
        """Compare its plans with its own rows of the challengers' record."""
        own = record[record["challenger"] == self.name]
        return PendingForecasts(self.plans, self.inputs, self.selection, self.fitter, own, causes)


def challenger_inputs(official: Inputs, procedure: Procedure, load_facts: Callable[[Procedure], Facts]) -> Inputs:
    """Return the challengers' inputs. They are the official ones, unless a challenger reads anything more."""
    reads_more = not set(procedure.series) <= set(official.procedure.series)
    if not reads_more and list(procedure.columns) == list(official.procedure.columns):
        return Inputs(procedure, official.facts, official.origins, official.features, official.labels)
    return Inputs.from_facts(load_facts(procedure) if reads_more else official.facts, procedure, official.origins)


def plan_challengers(
    inputs: Inputs | None, study: StudyFile, selection: Selection | None, fitter: Fitter
) -> list[Challenger]:
    """Plan each challenger's forecasts, but for one that is itself the selected candidate at every horizon."""
    if inputs is None or selection is None:
        return []
    at_freeze = challenger_definitions(selection.frozen_study)
    own_fitter = Fitter(inputs.procedure, fitter.workers, fitter.cache)
    challengers = []
    for name, definition in challenger_definitions(study).items():
        if set(selection.candidates.values()) == {name}:
            continue
        of_itself = selection.model_copy(update={"candidates": dict.fromkeys(selection.candidates, name)})
        # An edit of a challenger restates its forecasts, as a change in its data would.
        plans = [
            replace(plan, details=plan.details | {"inputs": digest(plan.details["inputs"], definition)})
            for plan in plan_forecasts(inputs, of_itself, own_fitter)
        ]
        challengers.append(
            Challenger(name, definition, at_freeze.get(name) != definition, inputs, of_itself, own_fitter, plans)
        )
    return challengers


def compare_challengers(challengers: list[Challenger], record: pd.DataFrame, causes: Causes) -> list[PendingForecasts]:
    """Compare each challenger's plans with the record."""
    return [challenger.compare_with(record, causes) for challenger in challengers]


def new_challenger_rows(
    challengers: list[Challenger], record: pd.DataFrame, causes: Causes, origins: Collection[str] | None
) -> list[pd.DataFrame]:
    """Return the rows to add to the record for each challenger that has any, at these origins or with None at all."""
    tables = []
    for challenger in challengers:
        rows = challenger.compare_with(record, causes).new_rows(origins)
        recipe = challenger.inputs.procedure.recipes[challenger.name]
        # No validation has tried it, so this is where a fault in it shows.
        if recipe.has_model and rows["origin"].nunique() > 1 and rows["fallback"].all():
            raise challenger.fitter.total_failure(recipe)
        if len(rows):
            tables.append(
                rows.assign(
                    challenger=challenger.name, definition=challenger.definition, added_later=challenger.added_later
                )
            )
    return tables
