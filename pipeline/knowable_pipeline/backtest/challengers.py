"""Challengers, which forecast beside the selected candidate and never give the official number.

Each is treated as a selection of itself at every horizon, with a record of its own. So it is planned, restated and
audited by the code that does that for the official forecasts.

A fault in one must not hold up anyone else's forecast, which may be a live one. So faults are collected, and are
raised only once the rest has been recorded.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import pandas as pd

from knowable_pipeline.backtest.forecasts import Plan, plan_forecasts
from knowable_pipeline.backtest.pending_forecasts import Causes, PendingForecasts
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.selection import Selection, challenger_definitions
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import Facts

FactLoader = Callable[[Procedure], Facts]


@dataclass(frozen=True)
class Challenger:
    """A model that forecasts beside the selected one, with the inputs and plans that its record is made from."""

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

    def new_rows(self, record: pd.DataFrame, causes: Causes, origins: Collection[str] | None) -> pd.DataFrame:
        """Return its rows to add to the record, for some origins or with None for all."""
        rows = self.compare_with(record, causes).new_rows(origins)
        # No validation has tried it, so this is where a model that never works shows.
        answers = self.fitter.cached
        answered = [plan for plan in self.plans if plan.request_key in answers]
        if len(rows) and answered and all(plan.has_failed(answers(plan.request_key)).all() for plan in answered):
            # One call is forgotten, so that the next run makes it again and can say why it fails.
            for key in answered[-1].request(self.inputs, self.fitter).keys_to_refit():
                self.fitter.cache.pop(key, None)
            raise self.fitter.total_failure(answered[0].recipe)
        return rows.assign(challenger=self.name, definition=self.definition, added_later=self.added_later)


@dataclass(frozen=True)
class PlannedChallengers:
    """The challengers that could be planned, and what is wrong with any others."""

    challengers: list[Challenger] = field(default_factory=list)
    faults: list[InputError] = field(default_factory=list)


@dataclass(frozen=True)
class ChallengerRows:
    """The new rows of each challenger that has any, and the faults of those that gave none."""

    tables: list[pd.DataFrame]
    faults: list[InputError]


def challenger_inputs(official: Inputs, procedure: Procedure, load_facts: FactLoader) -> Inputs:
    """Return the challengers' inputs. They are the official ones, unless a challenger reads anything more."""
    reads_more = not set(procedure.series) <= set(official.procedure.series)
    if not reads_more and list(procedure.columns) == list(official.procedure.columns):
        return Inputs(procedure, official.facts, official.origins, official.features, official.labels)
    return Inputs.from_facts(load_facts(procedure) if reads_more else official.facts, procedure, official.origins)


def plan_challengers(
    official: Inputs,
    procedures: dict[str, Procedure | InputError],
    load_facts: FactLoader,
    study: StudyFile,
    selection: Selection | None,
    fitter: Fitter,
) -> PlannedChallengers:
    """Plan each challenger's forecasts, but for one that is itself the selected candidate at every horizon."""
    planned = PlannedChallengers()
    if selection is None or not procedures:
        return planned
    definitions = challenger_definitions(study)
    at_freeze = challenger_definitions(selection.frozen_study)
    for name, procedure in procedures.items():
        if set(selection.candidates.values()) == {name}:
            continue
        if isinstance(procedure, InputError):
            planned.faults.append(procedure)
            continue
        definition = definitions[name]
        of_itself = selection.model_copy(update={"candidates": dict.fromkeys(selection.candidates, name)})
        own_fitter = Fitter(procedure, fitter.workers, fitter.cache)
        try:
            inputs = challenger_inputs(official, procedure, load_facts)
            plans = plan_forecasts(inputs, of_itself, own_fitter)
        except InputError as error:
            planned.faults.append(InputError(f"Challenger {name!r}: {error}"))
            continue
        # An edit of a challenger restates its forecasts, as a change in its data would.
        plans = [
            replace(plan, details=plan.details | {"inputs": digest(plan.details["inputs"], definition)})
            for plan in plans
        ]
        added_later = at_freeze.get(name) != definition
        planned.challengers.append(Challenger(name, definition, added_later, inputs, of_itself, own_fitter, plans))
    return planned


def compare_challengers(planned: PlannedChallengers, record: pd.DataFrame, causes: Causes) -> list[PendingForecasts]:
    """Compare each challenger's plans with the record."""
    return [challenger.compare_with(record, causes) for challenger in planned.challengers]


def new_challenger_rows(
    planned: PlannedChallengers, record: pd.DataFrame, causes: Causes, origins: Collection[str] | None
) -> ChallengerRows:
    """Return each challenger's new rows for `origins`, or for every origin if it is None."""
    tables = []
    faults = list(planned.faults)
    for challenger in planned.challengers:
        try:
            tables.append(challenger.new_rows(record, causes, origins))
        except InputError as error:
            faults.append(error)
    return ChallengerRows([rows for rows in tables if len(rows)], faults)
