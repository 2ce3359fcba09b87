"""The graph of stages, each declared once with its inputs.

The command, the notebook and Dagster all take their edges and their order of work from it.
"""

from collections.abc import Collection
from functools import partial

import numpy as np
import pandas as pd

from knowable_pipeline.audit.plan import overlay_keys
from knowable_pipeline.audit.study_audit import audit_study
from knowable_pipeline.audit.verdict import AuditIncomplete, StudyAudit
from knowable_pipeline.backtest.challengers import (
    ChallengerRows,
    PlannedChallengers,
    compare_challengers,
    new_challenger_rows,
    plan_challengers,
)
from knowable_pipeline.backtest.forecasts import Plan, plan_forecasts
from knowable_pipeline.backtest.pending_forecasts import Causes, PendingForecasts
from knowable_pipeline.backtest.selection import make_selection, validation_data_has_changed, validation_forecasts
from knowable_pipeline.diagnostics.study import study_diagnostics
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.labels import Labels, build_logged_labels, label_tables_by_horizon
from knowable_pipeline.inputs.loading import load_study_facts
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.rescaling import Rescaling, find_rescalings, report_rescalings, withhold_rescaled
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.report.study_page import render_report
from knowable_pipeline.results import documents
from knowable_pipeline.results.summary import VALIDATION_RESTATED
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts, read_benchmarks
from knowable_pipeline.scoring.scorecard import Scorecard, labels_to_score, score_forecasts
from knowable_pipeline.scoring.standings import RecordedForecasts, Standings, standings
from knowable_pipeline.stages import context_values as given
from knowable_pipeline.stages import ledgers, storage
from knowable_pipeline.stages.stage import DerivedStage, LastOutput, PersistentStage, Stage, call
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.selection import Selection, challenger_definitions
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar.periods import Day, Step
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import Facts


def _lazy_labels(outcomes: Labels, origins: np.ndarray, day: Day) -> storage.LazyTable:
    return partial(label_tables_by_horizon, outcomes, origins, day)


def _join_inputs(
    procedure: Procedure, facts: Facts, origins: np.ndarray, features: Panel, checked_labels: storage.LazyTable
) -> Inputs:
    """Join features and labels. The labels are an input only so that their stage, with its checks, runs first."""
    return Inputs(procedure, facts, origins, features)


def _required(selection: Selection | None) -> Selection:
    assert selection, "a stage with `needs_selection` is refused until there is one"
    return selection


def _pending_forecasts(
    plans: list[Plan], inputs: Inputs, selection: Selection | None, fitter: Fitter, record: pd.DataFrame, causes: Causes
) -> PendingForecasts | None:
    return PendingForecasts(plans, inputs, selection, fitter, record, causes) if selection else None


def _new_forecasts(
    pending: PendingForecasts, requested: Collection[Step] | None, rescaled: list[Rescaling], live_origin: Step
) -> pd.DataFrame:
    """Return the rows to add to the record, and warn if values in other units keep a live forecast back."""
    inputs = pending.inputs
    cadence = inputs.procedure.cadence
    is_requested = requested is None or live_origin in requested
    if is_requested and live_origin in inputs.origins:
        report_rescalings(
            rescaled, cadence.as_of_day(live_origin), has_forecasts=len(inputs.features.at(live_origin)) > 0
        )
    return pending.new_rows(None if requested is None else set(map(cadence.name, requested)))


def _plan_challengers(
    inputs: Inputs,
    procedures: dict[str, Procedure | InputError],
    archive: Archive,
    rescaled: list[Rescaling],
    study: StudyFile,
    selection: Selection | None,
    fitter: Fitter,
) -> PlannedChallengers:
    def load_facts(procedure: Procedure) -> Facts:
        return withhold_rescaled(load_study_facts(archive, procedure), rescaled)

    return plan_challengers(inputs, procedures, load_facts, study, selection, fitter)


def _new_challenger_rows(
    planned: PlannedChallengers,
    record: pd.DataFrame,
    causes: Causes,
    requested: Collection[Step] | None,
    procedure: Procedure,
) -> ChallengerRows:
    origins = None if requested is None else set(map(procedure.cadence.name, requested))
    return new_challenger_rows(planned, record, causes, origins)


def _pending_origins(
    official: PendingForecasts | None, challengers: list[PendingForecasts], planned: PlannedChallengers
) -> dict[str, str]:
    """Return the origins still to be forecast, each with the cause of its restatement."""
    if official is None:
        return {}
    # A challenger that cannot even be planned lacks them all. The step that makes the newest will say why.
    pending = {origin: "" for origin, _ in list(official.plans)[-1:] if planned.faults}
    for record in [*challengers, official]:
        pending |= {origin: cause for (origin, _), cause in record.outstanding().items()}
    return pending


def _recorded_forecasts(
    record: pd.DataFrame,
    challenger_record: pd.DataFrame,
    study: StudyFile,
    benchmarks: list[BenchmarkForecasts],
    selection: Selection,
    comparable: dict[int, Selection],
    procedure: Procedure,
) -> RecordedForecasts:
    definitions = challenger_definitions(study)
    return RecordedForecasts(
        record, challenger_record, definitions, benchmarks, selection, comparable, kind_of(procedure)
    )


def _audited_standings(scorecard: Scorecard, recorded: RecordedForecasts, labels: pd.DataFrame) -> Standings:
    """Rank the forecasters. The scorecard is an input only because there is none until the audit has passed."""
    return standings(recorded, labels)


def _audited_record(
    audit: StudyAudit, record: pd.DataFrame, pending_origins: dict[str, str], procedure: Procedure
) -> pd.DataFrame:
    """Pass the record on only if every origin has its forecasts, and has passed the audit."""
    audit.verdict.raise_unless_passed()
    if pending_origins:
        spans = procedure.forecast_cadence.spans(procedure.cadence.steps_named(pending_origins))
        raise InputError(f"The forecasts for {spans} are missing or out of date. Materialise those partitions first.")
    if audit.verdict.unaudited:
        raise AuditIncomplete(audit.verdict.unaudited)
    return record


def _report_warnings(source_warnings: list[str], rescaled: list[Rescaling], validation_changed: bool) -> list[str]:
    warnings = [*source_warnings, *(rescaling.message for rescaling in rescaled)]
    if validation_changed:
        warnings.append(VALIDATION_RESTATED)
    return warnings


FACTS = DerivedStage("facts", call(load_study_facts, given.ARCHIVE.output, given.PROCEDURE.output))
RESCALED = DerivedStage(
    "rescaled",
    call(find_rescalings, FACTS.output, given.ARCHIVE.output, given.PROCEDURE.output, given.ACCEPTED_COPIES.output),
)
AS_OF = DerivedStage(
    "as_of",
    call(withhold_rescaled, FACTS.output, RESCALED.output),
    description="The series in use, as they were knowable at each origin.",
)
FEATURES = DerivedStage(
    "features",
    call(build_features, AS_OF.output, given.PROCEDURE.output, given.ORIGINS.output),
    storage.FeatureStorage(AS_OF),
    description="A row for each origin and entity, from the archive as of that origin.",
)
OUTCOMES = DerivedStage("outcomes", call(build_logged_labels, AS_OF.output, given.PROCEDURE.output))
LABELS = DerivedStage(
    "labels",
    call(_lazy_labels, OUTCOMES.output, given.ORIGINS.output, given.LABEL_DAY.output),
    storage.LabelStorage(),
    description="The outcome of each origin and horizon, and when it was released.",
)
INPUTS = DerivedStage(
    "inputs",
    call(_join_inputs, given.PROCEDURE.output, AS_OF.output, given.ORIGINS.output, FEATURES.output, LABELS.output),
)
DIAGNOSTICS = DerivedStage(
    "diagnostics",
    call(study_diagnostics, INPUTS.output, LastOutput(storage.DiagnosticsStorage()).output),
    storage.DiagnosticsStorage(),
    description="What substituted prediction tasks reveal about the features.",
)

VALIDATION = DerivedStage(
    "validation_scores",
    call(
        validation_forecasts,
        INPUTS.output,
        given.FITTER.output,
        given.REQUESTED_HORIZONS.output,
        given.FROZEN_VALIDATION.output,
    ),
    description="Each candidate's score in each fold, on labels known at the freeze.",
    partitions="horizon",
)
SELECTION = PersistentStage(
    "selection",
    call(
        make_selection,
        VALIDATION.output,
        given.PARTIAL_SELECTION.output,
        INPUTS.output,
        given.FITTER.output,
        given.STUDY.output,
        given.SELECTION_NUMBER.output,
        given.SELECTION_REASON.output,
    ),
    ledgers.SelectionLedger(),
    description="Each horizon's candidate and alert threshold. Once all are chosen, the study is frozen until "
    "`knowable run --refreeze`.",
    partitions="horizon",
)
REQUIRED_SELECTION = DerivedStage("required_selection", call(_required, SELECTION.output), needs_selection=True)
VALIDATION_CHANGED = DerivedStage(
    "validation_changed",
    call(validation_data_has_changed, INPUTS.output, REQUIRED_SELECTION.output, given.FITTER.output),
    needs_selection=True,
)

PLANS = DerivedStage("plans", call(plan_forecasts, INPUTS.output, SELECTION.output, given.FITTER.output))
PENDING_BEFORE_FORECASTS = DerivedStage(
    "pending_before_forecasts",
    call(
        PendingForecasts,
        PLANS.output,
        INPUTS.output,
        REQUIRED_SELECTION.output,
        given.FITTER.output,
        given.RECORD_SO_FAR.output,
        given.RESTATEMENT_CAUSES.output,
    ),
    # It reads the record, which changes between one range of origins and the next.
    free_after_use=True,
)
FORECASTS = PersistentStage(
    "forecasts",
    call(
        _new_forecasts,
        PENDING_BEFORE_FORECASTS.output,
        given.REQUESTED_ORIGINS.output,
        RESCALED.output,
        given.LIVE_ORIGIN.output,
    ),
    ledgers.ForecastLedger(RESCALED, given.OFFICIAL_ORIGIN),
    description="Each origin's forecasts, from a fit on what was known then. They are added to the record.",
    partitions="origin",
    free_after_use=True,
    needs_selection=True,
)
PENDING_AFTER_FORECASTS = DerivedStage(
    "pending_after_forecasts",
    call(
        _pending_forecasts,
        PLANS.output,
        INPUTS.output,
        SELECTION.output,
        given.FITTER.output,
        FORECASTS.output,
        given.RESTATEMENT_CAUSES.output,
    ),
)
CHALLENGER_PLANS = DerivedStage(
    "challenger_plans",
    call(
        _plan_challengers,
        INPUTS.output,
        given.CHALLENGER_PROCEDURES.output,
        given.ARCHIVE.output,
        RESCALED.output,
        given.STUDY.output,
        SELECTION.output,
        given.FITTER.output,
    ),
)
# It is no asset of its own: it is added to straight after `forecasts`, so that its faults cannot hold those up.
CHALLENGERS = PersistentStage(
    "challengers",
    call(
        _new_challenger_rows,
        CHALLENGER_PLANS.output,
        given.CHALLENGER_RECORD_SO_FAR.output,
        given.RESTATEMENT_CAUSES.output,
        given.REQUESTED_ORIGINS.output,
        given.PROCEDURE.output,
    ),
    ledgers.ChallengerLedger(RESCALED, given.OFFICIAL_ORIGIN),
    free_after_use=True,
)
PENDING_CHALLENGERS = DerivedStage(
    "pending_challengers",
    call(compare_challengers, CHALLENGER_PLANS.output, CHALLENGERS.output, given.RESTATEMENT_CAUSES.output),
)
PENDING_ORIGINS = DerivedStage(
    "pending_origins",
    call(_pending_origins, PENDING_AFTER_FORECASTS.output, PENDING_CHALLENGERS.output, CHALLENGER_PLANS.output),
    storage.DocumentStorage(documents.PENDING_ORIGINS),
    needs_selection=True,
)

BENCHMARK_FORECASTS = DerivedStage(
    "benchmark_forecasts",
    call(read_benchmarks, given.BENCHMARKS.output, given.ARCHIVE.output, OUTCOMES.output, given.ORIGINS.output),
)
CUTOFF_KEYS = DerivedStage(
    "cutoff_keys", call(overlay_keys, INPUTS.output, given.ARCHIVE.output), storage.CutoffKeyStorage()
)
AUDIT = DerivedStage(
    "audit",
    call(
        audit_study,
        INPUTS.output,
        OUTCOMES.output,
        PENDING_AFTER_FORECASTS.output,
        PENDING_CHALLENGERS.output,
        given.ARCHIVE.output,
        given.BENCHMARKS.output,
        BENCHMARK_FORECASTS.output,
        given.MAY_EQUAL_TARGET.output,
        given.FITTER.output,
        CUTOFF_KEYS.output,
        given.REQUESTED_ORIGINS.output,
        given.AUDIT_SCOPE.output,
        LastOutput(storage.AuditStorage()).output,
    ),
    storage.AuditStorage(),
    description="Proof that later releases change nothing earlier. The freeze's partition audits earlier origins too.",
    partitions="origin",
)
AUDITED_RECORD = DerivedStage(
    "audited_record",
    call(_audited_record, AUDIT.output, FORECASTS.output, PENDING_ORIGINS.output, given.PROCEDURE.output),
    free_after_use=True,
    needs_selection=True,
)

SCORED_LABELS = DerivedStage(
    "scored_labels", call(labels_to_score, OUTCOMES.output, given.ORIGINS.output, given.LABEL_DAY.output)
)
SCORES = DerivedStage(
    "scores",
    call(
        score_forecasts,
        AUDITED_RECORD.output,
        SCORED_LABELS.output,
        REQUIRED_SELECTION.output,
        given.COMPARABLE_SELECTIONS.output,
        OUTCOMES.output,
        BENCHMARK_FORECASTS.output,
        given.ORIGINS.output,
        given.ARCHIVE.output,
        AS_OF.output,
    ),
    storage.ScoreStorage(),
    description="How the audited forecasts fared against the newest labels.",
    needs_selection=True,
)
RECORDED_FORECASTS = DerivedStage(
    "recorded_forecasts",
    call(
        _recorded_forecasts,
        FORECASTS.output,
        CHALLENGERS.output,
        given.STUDY.output,
        BENCHMARK_FORECASTS.output,
        REQUIRED_SELECTION.output,
        given.COMPARABLE_SELECTIONS.output,
        given.PROCEDURE.output,
    ),
    free_after_use=True,
)
LEAGUE = DerivedStage(
    "league",
    call(_audited_standings, SCORES.output, RECORDED_FORECASTS.output, SCORED_LABELS.output),
    storage.LeagueStorage(),
    needs_selection=True,
)
WARNINGS = DerivedStage(
    "warnings",
    call(
        _report_warnings,
        given.SOURCE_WARNINGS.output,
        RESCALED.output,
        VALIDATION_CHANGED.output,
    ),
    needs_selection=True,
)
REPORT = DerivedStage(
    "report",
    call(
        render_report,
        given.RESULTS.output,
        INPUTS.output,
        SCORES.output,
        LEAGUE.output,
        RECORDED_FORECASTS.output,
        SCORED_LABELS.output,
        AUDIT.output,
        DIAGNOSTICS.output,
        BENCHMARK_FORECASTS.output,
        WARNINGS.output,
    ),
    storage.ReportStorage(),
    description="One self-contained HTML page.",
    needs_selection=True,
)


def in_order_of_work(last: Stage) -> list[Stage]:
    """Return a stage and all that it rests on, each after its own inputs."""
    ordered: dict[Stage, None] = {}

    def visit(stage: Stage) -> None:
        if stage not in ordered:
            for upstream in stage.upstream:
                visit(upstream)
            ordered[stage] = None

    visit(last)
    return list(ordered)


STAGES = in_order_of_work(REPORT)
ASSETS = [stage for stage in STAGES if stage.description]


def nearest_assets(stage: Stage) -> list[Stage]:
    """Return the assets that a stage is drawn as following: those that it takes, less any that others imply.

    Assets by horizon are left out of the other assets' job, so they imply nothing for those.
    """
    taken = _upstream_assets(stage)
    in_same_job = [asset for asset in taken if asset.partitions != "horizon" or stage.partitions == "horizon"]
    implied = {earlier for asset in in_same_job for earlier in in_order_of_work(asset)[:-1]}
    return [asset for asset in ASSETS if asset in taken - implied]


def _upstream_assets(stage: Stage) -> set[Stage]:
    """Return the assets that a stage takes, directly or through stages that are not assets."""
    found: set[Stage] = set()
    for upstream in stage.upstream:
        found |= {upstream} if upstream in ASSETS else _upstream_assets(upstream)
    return found
