"""The study's report: gather the answer, the evidence and the details, and fill the page with them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from knowable_pipeline.audit.verdict import StudyAudit
from knowable_pipeline.backtest.record import scored, was_made_live
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.report.charts import (
    MOST_SERIES_CHARTED,
    build_charts,
    diagnostic_charts,
    revised_series,
    revision_tables,
)
from knowable_pipeline.report.featured_entities import FeaturedEntities, choose_featured, naming_warnings
from knowable_pipeline.report.forecast_rows import forecast_rows
from knowable_pipeline.report.horizons import MOST_HORIZONS_ABREAST, horizon_title
from knowable_pipeline.report.league_rows import entity_leagues, league_rows
from knowable_pipeline.report.outlook import Outlook, build_outlook
from knowable_pipeline.report.release_rules import release_rules
from knowable_pipeline.report.rendering import render
from knowable_pipeline.report.replay import replay_chart
from knowable_pipeline.report.revisions_page import render_revisions_page
from knowable_pipeline.report.script_data import script_data
from knowable_pipeline.report.trust import Episodes, horizon_trust, overall_trust
from knowable_pipeline.results import summary, tables
from knowable_pipeline.results.documents import LOOKS, TRIES
from knowable_pipeline.results.stored import Results
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts
from knowable_pipeline.scoring.margins import margin_sentences
from knowable_pipeline.scoring.metrics import Metrics, all_metrics, metrics_by_horizon, split_by_horizon
from knowable_pipeline.scoring.scorecard import Scorecard
from knowable_pipeline.scoring.sentences import ScoreSentences
from knowable_pipeline.scoring.skipped import skipped_totals
from knowable_pipeline.scoring.standings import RecordedForecasts, Standings
from knowable_pipeline.study.versions import library_versions
from knowable_pipeline.targets.kind import LEAST_ORIGINS
from knowable_pipeline.targets.scores import Score
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Day, Step, day_text, to_date
from knowable_vintages.queries.revisions import revision_summary
from knowable_vintages.readers.source import Source


def render_report(
    results: Results,
    inputs: Inputs,
    scorecard: Scorecard,
    standings: Standings,
    recorded: RecordedForecasts,
    labels: pd.DataFrame,
    audit: StudyAudit,
    diagnostics: pd.DataFrame,
    benchmarks: list[BenchmarkForecasts],
    warnings: list[str],
) -> dict[str, str]:
    """Return the HTML of the report and of the pages of revisions that it links to, by path within the store."""
    study = results.study
    featured = choose_featured(results, inputs)
    heading: dict[str, Any] = {
        "title": study.title or study.name,
        "study": study,
        "warnings": [*warnings, *audit.verdict.notes, *naming_warnings(results)],
    }
    if not featured.entities:
        return {results.report_path.name: render("no_forecasts.html", **heading)}
    rows = forecast_rows(results, inputs, featured, benchmarks)
    outlook = build_outlook(results, inputs, featured, featured.listed, benchmarks)
    revised = revised_series(featured)
    revisions = revision_tables(featured, revised)
    revision_pages = _revision_pages(featured, revisions)
    data = script_data(results, inputs, featured, outlook, rows, benchmarks)
    data["league"] = league_rows(standings.league, inputs.kind)
    data["leagues"] = entity_leagues(recorded, labels, featured.entities) if inputs.facts.is_panel else {}
    page = render(
        "report.html",
        folders=[inputs.kind.template_folder],
        **heading,
        **_answer_values(results, inputs, featured, outlook),
        **_score_values(results, inputs, scorecard, standings.league, featured.official),
        **_detail_values(results, inputs, featured),
        procedure=inputs.procedure,
        kind=inputs.kind,
        period=study.calendar.every,
        sentences=ScoreSentences.for_study(study),
        featured=featured,
        verdict=audit.verdict,
        charts=build_charts(results, inputs, featured, outlook, rows, revisions) | diagnostic_charts(diagnostics),
        replay_chart=replay_chart(inputs, rows),
        has_live=rows["live"].notna().any(),
        revisions={name: revision_summary(table) for name, table in revisions.items()},
        revision_links={name: path for name, (path, _) in revision_pages.items()},
        revisions_left_out=len(revised) - len(revisions),
        diagnostics=diagnostics.to_dict("records"),
        sources=release_rules(results.archive, audit.sources),
        data=data,
    )
    return {**dict(revision_pages.values()), results.report_path.name: page}


def _revision_pages(featured: FeaturedEntities, revisions: dict[str, pd.DataFrame]) -> dict[str, tuple[str, str]]:
    """Return the path and the HTML of the first entity's page for each series whose revisions are charted."""
    entity = featured.entities[0]
    facts = featured.facts.for_entities(np.array([featured.place(entity)]))
    return {
        name: render_revisions_page(facts, name, revisions[name], featured.name(entity))
        for name in list(revisions)[:MOST_SERIES_CHARTED]
    }


def _answer_values(results: Results, inputs: Inputs, featured: FeaturedEntities, outlook: Outlook) -> dict[str, Any]:
    """Return what the top of the page shows: the newest forecasts and their alerts."""
    procedure = inputs.procedure
    cadence = procedure.cadence
    newest = outlook.forecasts
    by_horizon = {row["horizon"]: row for row in newest.drop_duplicates("horizon").to_dict("records")}
    step = cadence.parse(newest["origin"].iloc[0])
    next_step = Step(step + procedure.forecast_cadence.stride)
    alerting = featured.newest[featured.newest["alert"]]
    end = results.study.calendar.end
    return {
        "as_of": to_date(cadence.as_of_day(step)),
        "has_ended": end is not None and next_step > cadence.parse(end),
        "next_due": day_text(Day(cadence.as_of_day(next_step) + 1)),
        "made": set(newest["made"]),
        "newest": dict(sorted(by_horizon.items())),
        "newest_count": featured.newest["entity"].nunique(),
        "listed_count": newest["entity"].nunique(),
        "alerts": alerting.groupby("horizon").size().to_dict(),
        "alerting_count": alerting["entity"].nunique(),
        "tied_count": _tied_at_the_cut(featured.newest) if results.study.alerts.top else 0,
        "simulated": summary.SIMULATED if summary.is_simulated(results) else "",
        "selections": results.selections,
        "looks": LOOKS.read(results.store),
        "tries": TRIES.read(results.store),
    }


def _tied_at_the_cut(newest: pd.DataFrame) -> int:
    """Count the entities that have no alert, though one with the very same forecast has."""
    is_tied = newest.groupby(["horizon", "chance", "urgency"], dropna=False)["alert"].transform("any")
    return newest.loc[is_tied & ~newest["alert"], "entity"].nunique()


def _score_values(
    results: Results, inputs: Inputs, scorecard: Scorecard, league: pd.DataFrame, official: pd.DataFrame
) -> dict[str, Any]:
    """Return the scores, and how far to trust the forecasts: on a card for each of an event's few horizons, or once."""
    kind = inputs.kind
    scores = metrics_by_horizon(scorecard.scores)
    compared = scorecard.benchmarks
    benchmarks = {horizon: compared[compared["horizon"] == horizon].to_dict("records") for horizon in scores}
    has_cards = kind.is_binary and len(scores) <= MOST_HORIZONS_ABREAST
    cards = {
        horizon: list(horizon_trust(metrics, benchmarks[horizon], kind, _episodes(results, scorecard, horizon)))
        for horizon, metrics in scores.items()
        if has_cards
    }
    return {
        "horizons": {horizon: horizon_title(inputs.labels.periods, horizon) for horizon in scores},
        "scorecard": scorecard,
        "scores": scores,
        "benchmarks": benchmarks,
        "skipped": skipped_totals(scorecard.skipped).to_dict("records"),
        "cards": cards,
        "trust": [] if has_cards else list(overall_trust(league, scores, kind, _own_live_metrics(results, official))),
    }


def _own_live_metrics(results: Results, official: pd.DataFrame) -> list[Metrics]:
    """Score the forecasts that the current selection made live, at each horizon where any has met its outcome."""
    thresholds = results.require_selection().thresholds
    by_horizon = split_by_horizon(official[was_made_live(official)])
    return [
        all_metrics(rows, results.kind, thresholds[horizon])
        for horizon, rows in by_horizon.items()
        if len(scored(rows))
    ]


def _episodes(results: Results, scorecard: Scorecard, horizon: int) -> Episodes | None:
    """Describe one entity's episodes. Those of a chronology go by its series' name, such as `recession`."""
    study = results.study
    if study.entities:
        return None
    is_named = study.target.series and _label_source(results).format == "chronology" and not study.target.within
    episodes = scorecard.episodes[scorecard.episodes["horizon"] == horizon]
    noun = str(study.target.series).replace("_", " ") if is_named else None
    return Episodes(study.calendar.every, noun, int(episodes["first_alert"].isna().sum()))


def _label_source(results: Results) -> Source:
    return results.study.sources[results.archive.sources_of(results.procedure.target_series)[0]]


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
        "label_source": _label_source(results),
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
