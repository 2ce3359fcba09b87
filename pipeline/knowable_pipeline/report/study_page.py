"""The report: gather the answer, the evidence and the details, and fill the page."""

from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.audit.verdict import Audit
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.report.charts import ahead, charts_of, diagnostic_charts, revised_series, revision_tables
from knowable_pipeline.report.featured_entities import FeaturedEntities, choose_shown, naming_warnings
from knowable_pipeline.report.forecast_rows import forecast_rows, packed, saved_columns
from knowable_pipeline.report.page import render
from knowable_pipeline.report.release_rules import release_rules
from knowable_pipeline.report.replay import replay, replay_chart
from knowable_pipeline.report.trust import trust_points
from knowable_pipeline.results import summary, tables
from knowable_pipeline.results.stored import Results
from knowable_pipeline.scoring.benchmarks import Outside
from knowable_pipeline.scoring.margins import margin_sentences
from knowable_pipeline.scoring.scorecard import Scorecard
from knowable_pipeline.scoring.sentences import Words, by_horizon
from knowable_pipeline.scoring.skipped import totals
from knowable_pipeline.study.versions import library_versions
from knowable_pipeline.targets.event_scores import LEAST_EPISODES
from knowable_pipeline.targets.kind import LEAST_ORIGINS
from knowable_pipeline.targets.number_charts import ranges
from knowable_pipeline.targets.number_scores import central_ranges
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.queries.revisions import revision_summary


def render_report(
    results: Results,
    inputs: Inputs,
    scorecard: Scorecard,
    audit: Audit,
    diagnostics: pd.DataFrame,
    outside: list[Outside],
    warnings: list[str],
) -> str:
    study = results.study
    shown = choose_shown(results, inputs)
    heading = {
        "title": study.title or study.name,
        "study": study,
        "warnings": [*warnings, *audit.verdict.notes, *naming_warnings(results)],
    }
    if not shown.entities:
        return render("no_forecasts.html", **heading)
    rows = forecast_rows(results, inputs, shown, outside)
    revised = revised_series(shown)
    revisions = revision_tables(shown, revised)
    percents = sorted(central_ranges(np.array(study.target.quantiles)))
    return render(
        "report.html",
        **heading,
        **_answer(results, inputs, shown, rows, scorecard),
        **_details(results, inputs, shown),
        procedure=inputs.procedure,
        kind=inputs.kind,
        words=Words.of(study),
        shown=shown,
        scorecard=scorecard,
        coverages=[(f"coverage_{percent:g}", f"Share inside the {percent:g}% range", 3) for percent in percents],
        skipped=totals(scorecard.skipped).to_dict("records"),
        verdict=audit.verdict,
        charts=charts_of(results, inputs, shown, rows, revisions) | diagnostic_charts(diagnostics),
        replay_chart=replay_chart(inputs, rows),
        revisions={name: revision_summary(table) for name, table in revisions.items()},
        revisions_left_out=len(revised) - len(revisions),
        diagnostics=diagnostics.to_dict("records"),
        sources=release_rules(results.archive, audit.sources),
        data=_for_the_script(results, inputs, shown, rows, outside),
    )


def _answer(
    results: Results, inputs: Inputs, shown: FeaturedEntities, rows: pd.DataFrame, scorecard: Scorecard
) -> dict[str, Any]:
    procedure = inputs.procedure
    cadence = inputs.procedure.cadence
    scores = by_horizon(scorecard.scores)
    origin = shown.newest["origin"].iloc[0]
    newest = rows[rows["origin"] == origin]
    step = cadence.parse(origin)
    benchmarks = {h: scorecard.benchmarks[scorecard.benchmarks["horizon"] == h].to_dict("records") for h in scores}
    alerting = shown.newest[shown.newest["alert"]]
    end = results.study.calendar.end
    return {
        "origin": origin,
        "as_of": day_text(cadence.as_of_day(step)),
        "has_ended": end is not None and step + cadence.stride > cadence.parse(end),
        "next_due": day_text(cadence.as_of_day(step + cadence.stride) + 1),
        "made": set(newest["made"]),
        "horizons": {horizon: ahead(procedure, horizon) for horizon in scores},
        "about": dict(zip(newest["horizon"], newest["about"], strict=True)),
        "newest": {(row["entity"], row["horizon"]): row for row in newest.to_dict("records")},
        "newest_count": shown.newest["entity"].nunique(),
        "alerts": alerting.groupby("horizon").size().to_dict(),
        "alerting_count": alerting["entity"].nunique(),
        "ranges": ranges(inputs.kind),
        "scores": scores,
        "benchmarks": benchmarks,
        "trust": {h: list(trust_points(scores[h], benchmarks[h], inputs.kind)) for h in scores},
        "simulated": summary.SIMULATED if summary.is_simulated(results) else "",
        "selections": results.selections,
        "looks": results.notes("looks"),
    }


def _details(results: Results, inputs: Inputs, shown: FeaturedEntities) -> dict[str, Any]:
    study = results.study
    selection = results.numbered()
    procedure = inputs.procedure
    # Only the freeze's labels are wanted, and not the later origins' with them.
    at_freeze = Inputs(procedure, inputs.facts, inputs.origins, inputs.features, inputs.labels, looks_ahead=False)
    return {
        "selection": selection,
        "validation": _ranked(results, inputs.kind.score_name),
        "margins": margin_sentences(results.predictions(selection), inputs.kind),
        "spans": {h: _spans(at_freeze, h, name, shown) for h, name in selection.candidates.items()},
        "restatements": int((results.record()["reason"] == "restated").sum()),
        "label_source": study.sources[results.archive.sources_of(procedure.target_series)[0]],
        "least_episodes": LEAST_EPISODES,
        "least_origins": LEAST_ORIGINS,
        "written": f"{clock.timestamp(study.timezone)[:10]} with {library_versions()}",
    }


def _ranked(results: Results, score: str) -> dict[int, list[dict[str, Any]]]:
    """For each horizon, the candidates from best to worst, each with its score in every fold."""
    folds, choice = (table(results, results.numbered()) for table in (tables.validation, tables.choice))
    by_fold = {key: rows[score].tolist() for key, rows in folds.groupby(["horizon", "candidate"])}
    ranked = choice.sort_values(["selected", score], ascending=[False, True]).groupby("horizon")
    return {h: [row | {"folds": by_fold[h, row["candidate"]]} for row in rows.to_dict("records")] for h, rows in ranked}


def _spans(inputs: Inputs, horizon: int, candidate: str, shown: FeaturedEntities) -> dict[str, str]:
    procedure = inputs.procedure
    training = inputs.training_set(
        min(procedure.freeze, int(inputs.origins[-1])), horizon, procedure.recipes[candidate]
    )
    trained = training.rows.origins
    size = f"{len(training):,} rows"
    if inputs.kind.has_events:
        size += f", {inputs.kind.happened(training.outcomes).sum():,} with the event"
    tested = shown.tested.get(horizon, shown.newest[:0])["origin"]
    return {
        "training": " to ".join(procedure.cadence.names(trained[[0, -1]])) if len(trained) else "none",
        "size": size,
        "test": f"{tested.min()} to {tested.max()}" if len(tested) else "none",
    }


def _for_the_script(
    results: Results, inputs: Inputs, shown: FeaturedEntities, rows: pd.DataFrame, outside: list[Outside]
) -> dict[str, Any]:
    kind = inputs.kind
    return {
        "name": results.study.name,
        "is_event": kind.name == "event",
        "is_panel": inputs.facts.is_panel,
        "has_alerts": kind.has_events,
        "point": kind.point,
        "unit": kind.target.unit,
        "range": next(iter(ranges(kind).values()), None),
        "entities": [{"id": entity, "name": shown.name(entity)} for entity in shown.entities],
        "rows": packed(rows),
        "saved": saved_columns(kind, outside),
        "replay": replay(inputs, shown),
    }
