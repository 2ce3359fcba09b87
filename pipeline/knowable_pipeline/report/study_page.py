"""The study's report: gather the answer, the evidence and the details, and fill the page with them."""

from collections.abc import Hashable
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from knowable_pipeline.audit.verdict import StudyAudit
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.report.charts import (
    build_charts,
    diagnostic_charts,
    horizon_title,
    revised_series,
    revision_tables,
)
from knowable_pipeline.report.featured_entities import FeaturedEntities, choose_featured, naming_warnings
from knowable_pipeline.report.forecast_rows import csv_columns, forecast_rows, pack_columns
from knowable_pipeline.report.release_rules import release_rules
from knowable_pipeline.report.rendering import render
from knowable_pipeline.report.replay import replay_chart, replay_data
from knowable_pipeline.report.trust import trust_points
from knowable_pipeline.results import summary, tables
from knowable_pipeline.results.documents import LOOKS, TRIES
from knowable_pipeline.results.stored import Results
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts
from knowable_pipeline.scoring.margins import margin_sentences
from knowable_pipeline.scoring.metrics import metrics_by_horizon, split_by_horizon
from knowable_pipeline.scoring.scorecard import Scorecard
from knowable_pipeline.scoring.sentences import ScoreSentences
from knowable_pipeline.scoring.skipped import skipped_totals
from knowable_pipeline.scoring.standings import Standings
from knowable_pipeline.study.versions import library_versions
from knowable_pipeline.targets.kind import LEAST_ORIGINS
from knowable_pipeline.targets.scores import Score
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Day, Step, day_text
from knowable_vintages.queries.revisions import revision_summary


def render_report(
    results: Results,
    inputs: Inputs,
    scorecard: Scorecard,
    standings: Standings,
    audit: StudyAudit,
    diagnostics: pd.DataFrame,
    benchmarks: list[BenchmarkForecasts],
    warnings: list[str],
) -> str:
    """Return the report as one self-contained HTML page."""
    study = results.study
    featured = choose_featured(results, inputs)
    heading: dict[str, Any] = {
        "title": study.title or study.name,
        "study": study,
        "warnings": [*warnings, *audit.verdict.notes, *naming_warnings(results)],
    }
    if not featured.entities:
        return render("no_forecasts.html", **heading)
    rows = forecast_rows(results, inputs, featured, benchmarks)
    revised = revised_series(featured)
    revisions = revision_tables(featured, revised)
    return render(
        "report.html",
        folders=[inputs.kind.template_folder],
        **heading,
        **_answer_values(results, inputs, featured, rows, scorecard),
        **_detail_values(results, inputs, featured),
        procedure=inputs.procedure,
        kind=inputs.kind,
        period=study.calendar.every,
        sentences=ScoreSentences.for_study(study),
        featured=featured,
        scorecard=scorecard,
        league=standings.league.to_dict("records"),
        skipped=skipped_totals(scorecard.skipped).to_dict("records"),
        verdict=audit.verdict,
        charts=build_charts(results, inputs, featured, rows, revisions) | diagnostic_charts(diagnostics),
        replay_chart=replay_chart(inputs, rows),
        revisions={name: revision_summary(table) for name, table in revisions.items()},
        revisions_left_out=len(revised) - len(revisions),
        diagnostics=diagnostics.to_dict("records"),
        sources=release_rules(results.archive, audit.sources),
        data=_script_data(results, inputs, featured, rows, benchmarks),
    )


def _answer_values(
    results: Results, inputs: Inputs, featured: FeaturedEntities, rows: pd.DataFrame, scorecard: Scorecard
) -> dict[str, Any]:
    """Return what the top of the page shows: the newest forecasts, their alerts, and how far to trust them."""
    procedure = inputs.procedure
    cadence = procedure.cadence
    scores = metrics_by_horizon(scorecard.scores)
    origin = featured.newest["origin"].iloc[0]
    newest = rows[rows["origin"] == origin]
    step = cadence.parse(origin)
    next_step = Step(step + procedure.forecast_cadence.stride)
    compared = scorecard.benchmarks
    benchmarks = {horizon: compared[compared["horizon"] == horizon].to_dict("records") for horizon in scores}
    alerting = featured.newest[featured.newest["alert"]]
    end = results.study.calendar.end
    return {
        "origin": origin,
        "as_of": day_text(cadence.as_of_day(step)),
        "has_ended": end is not None and next_step > cadence.parse(end),
        "next_due": day_text(Day(cadence.as_of_day(next_step) + 1)),
        "made": set(newest["made"]),
        "horizons": {horizon: horizon_title(procedure, horizon) for horizon in scores},
        "about": dict(zip(newest["horizon"], newest["about"], strict=True)),
        "newest": {(row["entity"], row["horizon"]): row for row in newest.to_dict("records")},
        "newest_count": featured.newest["entity"].nunique(),
        "alerts": alerting.groupby("horizon").size().to_dict(),
        "alerting_count": alerting["entity"].nunique(),
        "scores": scores,
        "benchmarks": benchmarks,
        "trust": {horizon: list(trust_points(scores[horizon], benchmarks[horizon], inputs.kind)) for horizon in scores},
        "simulated": summary.SIMULATED if summary.is_simulated(results) else "",
        "selections": results.selections,
        "looks": LOOKS.read(results.store),
        "tries": TRIES.read(results.store),
    }


def _detail_values(results: Results, inputs: Inputs, featured: FeaturedEntities) -> dict[str, Any]:
    """Return what the folded sections show of validation, training and the labels."""
    study = results.study
    selection = results.require_selection()
    procedure = inputs.procedure
    # Only the freeze's labels are wanted, and not the later origins' with them.
    at_freeze = Inputs(procedure, inputs.facts, inputs.origins, inputs.features, inputs.labels, prefetch_labels=False)
    return {
        "selection": selection,
        "validation": _rank_candidates(results, inputs.kind.main_score),
        "margins": margin_sentences(results.validation_forecasts(selection), inputs.kind),
        "spans": {
            horizon: _describe_periods(at_freeze, horizon, name, featured)
            for horizon, name in selection.candidates.items()
        },
        "restatements": len(results.record(pc.field("reason") == "restated")),
        "label_source": study.sources[results.archive.sources_of(procedure.target_series)[0]],
        "least_origins": LEAST_ORIGINS,
        "written": f"{clock.timestamp(study.timezone)[:10]} with {library_versions()}",
    }


def _rank_candidates(results: Results, score: Score) -> dict[int, list[dict[Hashable, object]]]:
    """Return each horizon's candidates from best to worst, each with its score in every fold."""
    selection = results.require_selection()
    folds = tables.validation(results, selection).groupby(["horizon", "candidate"])[score.name]
    overall = tables.candidate_scores(results, selection)
    ranked = overall.assign(cost=score.as_cost(overall[score.name])).sort_values(
        ["selected", "cost"], ascending=[False, True]
    )
    candidates = {}
    for horizon, rows in split_by_horizon(ranked).items():
        candidates[horizon] = rows.to_dict("records")
        for row in candidates[horizon]:
            row["folds"] = folds.get_group((horizon, row["candidate"])).tolist()
    return candidates


def _describe_periods(inputs: Inputs, horizon: int, candidate: str, featured: FeaturedEntities) -> dict[str, str]:
    """Describe one horizon's training set at the freeze, and its test period."""
    procedure = inputs.procedure
    origin = min(procedure.freeze, Step(int(inputs.origins[-1])))
    training = inputs.training_set(origin, horizon, procedure.recipes[candidate])
    trained = training.rows.origins
    size = f"{len(training):,} rows"
    if inputs.kind.has_events:
        size += f", {inputs.kind.happened(training.outcomes).sum():,} with the event"
    tested = featured.tested.get(horizon, featured.newest[:0])["origin"]
    return {
        "training": " to ".join(procedure.cadence.names(trained[[0, -1]])) if len(trained) else "none",
        "size": size,
        "test": f"{tested.min()} to {tested.max()}" if len(tested) else "none",
    }


def _script_data(
    results: Results,
    inputs: Inputs,
    featured: FeaturedEntities,
    rows: pd.DataFrame,
    benchmarks: list[BenchmarkForecasts],
) -> dict[str, object]:
    """Return what the page's scripts read as `data`."""
    kind = inputs.kind
    return {
        "name": results.study.name,
        "is_panel": inputs.facts.is_panel,
        "has_alerts": kind.has_events,
        "point": kind.point,
        "unit": kind.target.unit,
        "range": next(iter(kind.drawn_ranges.values()), None),
        "entities": [{"id": entity, "name": featured.name(entity)} for entity in featured.entities],
        "rows": pack_columns(rows),
        "saved": csv_columns(kind, benchmarks),
        "replay": replay_data(inputs, featured),
    }
