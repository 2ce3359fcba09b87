"""The table of stages, in the order that data flows. It drives both the runner and Dagster."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from knowable_pipeline.audit.study_audit import audit_study
from knowable_pipeline.audit.verdict import Audit
from knowable_pipeline.backtest.forecasts import Plan, plan_forecasts
from knowable_pipeline.backtest.pending_forecasts import Causes, PendingForecasts
from knowable_pipeline.backtest.selection import freeze, validation_forecasts, validation_has_moved
from knowable_pipeline.diagnostics.study import study_diagnostics
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.labels import Labels, build_labels, label_table, logged_labels
from knowable_pipeline.inputs.loading import facts_of
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.rescaling import Rescaling, rescalings, warn_of, without_rescaled
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.report.study_page import render_report
from knowable_pipeline.results.summary import VALIDATION_RESTATED
from knowable_pipeline.scoring.benchmarks import Outside, outside_forecasts
from knowable_pipeline.scoring.scorecard import Scorecard, labels_to_score, score
from knowable_pipeline.stages import storage
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.study.freeze import Selection
from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.queries.facts import Facts


def _inputs(procedure: Procedure, facts: Facts, origins: np.ndarray, features: Panel, labels: pd.DataFrame) -> Inputs:
    """It takes the table of labels only so that they have been checked."""
    return Inputs(procedure, facts, origins, features, build_labels(facts, procedure))


def _backlog(
    plans: list[Plan], inputs: Inputs, selection: Selection | None, fitter: Fitter, record: pd.DataFrame, causes: Causes
) -> PendingForecasts | None:
    return PendingForecasts(plans, inputs, selection, fitter, record, causes) if selection else None


def _new_forecasts(
    plans: list[Plan],
    inputs: Inputs,
    selection: Selection,
    fitter: Fitter,
    record: pd.DataFrame,
    causes: Causes,
    asked: Collection[str] | None,
    rescaled: list[Rescaling],
    live_origin: int,
) -> pd.DataFrame:
    backlog = PendingForecasts(plans, inputs, selection, fitter, record, causes)
    cadence = inputs.procedure.cadence
    live = cadence.name(live_origin)
    if (asked is None or live in asked) and live_origin in inputs.origins:
        warn_of(rescaled, cadence.as_of_day(live_origin), has_forecasts=len(inputs.features.at(live_origin)) > 0)
    return backlog.new_rows(asked)


def _audited(audit: Audit, record: pd.DataFrame) -> pd.DataFrame:
    """Pass the record on only if the audit has passed."""
    audit.verdict.raise_unless_passed()
    return record


def _outstanding(backlog: PendingForecasts) -> dict[str, str]:
    """The origins to forecast, each with the cause of its restatement."""
    return {origin: cause for (origin, _), cause in backlog.outstanding().items()}


def _warnings(
    of_sources: list[str], rescaled: list[Rescaling], outstanding: dict[str, str], has_moved: bool, procedure: Procedure
) -> list[str]:
    warnings = [*of_sources, *(rescaling.message for rescaling in rescaled)]
    cadence = procedure.cadence
    if outstanding:
        warnings.append(f"Forecasts for {cadence.spans(cadence.steps_named(outstanding))} are missing or out of date.")
    if has_moved:
        warnings.append(VALIDATION_RESTATED)
    return warnings


FACTS = Stage[Facts]("facts", facts_of, ("archive", "procedure"))
RESCALED = Stage[list[Rescaling]]("rescaled", rescalings, ("facts", "archive", "procedure", "accepted"))
AS_OF = Stage[Facts](
    "as_of",
    without_rescaled,
    ("facts", "rescaled"),
    description="The series in use, as they were knowable at each origin.",
)
FEATURES = Stage[Panel](
    "features",
    build_features,
    ("as_of", "procedure", "origins"),
    storage.Features(),
    "A row for each origin and entity, from the archive as of that origin.",
)
OUTCOMES = Stage[Labels]("outcomes", logged_labels, ("as_of", "procedure"))
LABELS = Stage[pd.DataFrame](
    "labels",
    label_table,
    ("outcomes", "origins", "label_day"),
    storage.Labels(),
    "The outcome of each origin and horizon, and when it was released.",
    is_let_go=True,
)
INPUTS = Stage[Inputs]("inputs", _inputs, ("procedure", "as_of", "origins", "features", "labels"))
DIAGNOSTICS = Stage[pd.DataFrame](
    "diagnostics",
    study_diagnostics,
    ("inputs", "earlier"),
    storage.Diagnostics(),
    "What substituted prediction tasks reveal about the features.",
)
VALIDATION = Stage[pd.DataFrame](
    "validation_scores",
    validation_forecasts,
    ("inputs", "fitter", "frozen"),
    description="Each candidate's score in each fold, on labels known at the freeze.",
    partitions="horizon",
)
SELECTION = Stage[Selection | None](
    "selection",
    freeze,
    ("validation_scores", "inputs", "fitter", "study", "next_number", "reason"),
    storage.Selections(),
    "The candidate and alert threshold for each horizon. Once made, it stays until `knowable run --refreeze`.",
    partitions="horizon",
    lasts=True,
)
HAS_MOVED = Stage[bool]("has_moved", validation_has_moved, ("inputs", "selection", "fitter"), after_freeze=True)
PLANS = Stage[list[Plan]]("plans", plan_forecasts, ("inputs", "selection", "fitter"))
FORECASTS = Stage[pd.DataFrame](
    "forecasts",
    _new_forecasts,
    ("plans", "inputs", "selection", "fitter", "earlier", "causes", "asked", "rescaled", "live_origin"),
    storage.Record(),
    "Each origin's forecasts, from a fit on what was known then. They are added to the record.",
    partitions="origin",
    lasts=True,
    is_let_go=True,
    after_freeze=True,
)
BACKLOG = Stage[PendingForecasts | None](
    "backlog", _backlog, ("plans", "inputs", "selection", "fitter", "forecasts", "causes")
)
OUTSTANDING = Stage[dict[str, str]](
    "outstanding", _outstanding, ("backlog",), storage.Document("outstanding"), after_freeze=True
)
OUTSIDE = Stage[list[Outside]]("outside", outside_forecasts, ("benchmarks", "archive", "outcomes", "origins"))
AUDIT = Stage[Audit](
    "audit",
    audit_study,
    (
        "inputs",
        "outcomes",
        "backlog",
        "archive",
        "benchmarks",
        "outside",
        "may_equal_target",
        "fitter",
        "scope",
        "earlier",
    ),
    storage.Verdicts(),
    "Proof that later releases change nothing earlier. Every origin from `start` is a cutoff.",
    partitions="origin",
)
AUDITED = Stage[pd.DataFrame]("audited", _audited, ("audit", "forecasts"), is_let_go=True, after_freeze=True)
SCORED_LABELS = Stage[pd.DataFrame]("scored_labels", labels_to_score, ("outcomes", "origins", "label_day"))
SCORES = Stage[Scorecard](
    "scores",
    score,
    ("audited", "scored_labels", "selection", "alike", "outcomes", "outside", "origins", "archive", "as_of"),
    storage.Scores(),
    "How the audited forecasts fared against the newest labels.",
    after_freeze=True,
)
WARNINGS = Stage[list[str]](
    "warnings", _warnings, ("source_warnings", "rescaled", "outstanding", "has_moved", "procedure"), after_freeze=True
)
REPORT = Stage[str](
    "report",
    render_report,
    ("results", "inputs", "scores", "audit", "diagnostics", "outside", "warnings"),
    storage.Page(),
    "One self-contained HTML page.",
    after_freeze=True,
)
STAGES: dict[str, Stage] = {stage.name: stage for stage in list(globals().values()) if isinstance(stage, Stage)}
ASSETS = [stage for stage in STAGES.values() if stage.description]


def needs(stage: Stage) -> set[str]:
    """The assets that a stage takes, directly or through stages that are none. "archive" stands for the sources."""
    found = {"archive"} & set(stage.takes)
    for taken in (STAGES[name] for name in stage.takes if name in STAGES):
        found |= {taken.name} if taken.description else needs(taken)
    return found
