"""Sum up a run for people: its scores in a few lines, and its newest forecasts with their alerts and caveats."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from knowable_pipeline.backtest.record import KEY, feature_ages, live_forecasts
from knowable_pipeline.backtest.seen import is_seen
from knowable_pipeline.results.periods import forecast_period_ends, period_titles
from knowable_pipeline.results.stored import Results, TableName, drop_lone_entity
from knowable_pipeline.scoring.margins import margin_sentences
from knowable_pipeline.scoring.metrics import metrics_by_horizon, split_by_horizon
from knowable_pipeline.scoring.sentences import ScoreSentences, counted
from knowable_pipeline.scoring.skipped import skipped_sentence
from knowable_pipeline.study.selection import Selection
from knowable_pipeline.targets.kind import TargetKind

SIMULATED = "This study runs on simulated data. Its result shows only that the code works."
VALIDATION_RESTATED = "The data behind validation has changed since the freeze. The selection stays as it was."
# Of each horizon's newest forecasts, a summary shows this many.
MOST_SHOWN = 5
# These say how a forecast was made, so they go with the live number.
_CAVEAT_COLUMNS = ["stale", "ages", "fallback", "label_known"]


def headline(league: pd.DataFrame, kind: TargetKind) -> str:
    """Sum up a league in one sentence: the selected candidate's score over all horizons, beside the best baseline's."""
    selected = league[league["role"] == "selected"].to_dict("records")
    if not selected:
        return "No forecast has been scored yet."
    (row,) = selected
    score = kind.main_score
    text = f"Over all horizons, the {score.title} is {row[score.name]:.4g} on {counted(row['n'], 'forecast')}"
    baselines = league[league["role"] == "baseline"].dropna(subset=score.name)
    if len(baselines):
        text += f", beside {baselines[score.name].iloc[0]:.4g} for the baseline"
    for percent in kind.reported_ranges[-1:]:
        text += f", and {percent:g}% ranges covered {row[f'coverage_{percent:g}']:.0%}"
    return f"{text}."


def headline_scores(scores: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """Return the main metrics, with a column for each horizon."""
    columns = {
        f"horizon {horizon}": [metrics[name] for name in kind.headline_metrics]
        for horizon, metrics in metrics_by_horizon(scores).items()
    }
    return pd.DataFrame({"metric": kind.headline_metrics, **columns})


def findings(results: Results) -> dict[int, list[str]]:
    """Return the sentences that sum up each horizon's scores."""
    benchmarks = results.table(TableName.BENCHMARKS)
    skipped = results.table(TableName.SKIPPED)
    writer = ScoreSentences.for_study(results.study)
    margins = margin_sentences(results.validation_forecasts(results.require_selection()), results.kind)
    by_horizon = {}
    for horizon, metrics in metrics_by_horizon(results.table(TableName.SCORES)).items():
        sentences = writer.backtests(metrics)
        sentences += map(writer.benchmark, benchmarks[benchmarks["horizon"] == horizon].to_dict("records"))
        sentences += [writer.live(metrics), margins.get(horizon, ""), skipped_sentence(skipped, horizon)]
        by_horizon[horizon] = [sentence for sentence in sentences if sentence]
    return by_horizon


def official_forecasts(results: Results, forecasts: pd.DataFrame) -> pd.DataFrame:
    """Return the current selection's forecasts, each as it was made live if it was.

    The newest point forecast, which may differ, goes in `restated`.
    """
    kind = results.kind
    live = live_forecasts(results.record(pc.field("reason") == "live"), [results.require_selection().number]).set_index(
        KEY
    )
    rows = forecasts.assign(restated=forecasts[kind.point]).set_index(KEY)
    rows.update(live.reindex(columns=[*kind.columns_with_baseline, *_CAVEAT_COLUMNS]))
    return rows.reset_index()


def add_alerts(results: Results, forecasts: pd.DataFrame) -> pd.DataFrame:
    """Return the official forecasts with the `chance` of what is alerted on, `alert`, and `urgency` to break ties."""
    kind = results.kind
    rows = official_forecasts(results, forecasts)
    rows["urgency"] = kind.urgency(rows[kind.point])
    return rows.join(alerts_of(rows, kind, results.require_selection().thresholds))


def alerts_of(rows: pd.DataFrame, kind: TargetKind, thresholds: Mapping[int, float]) -> pd.DataFrame:
    """Return each forecast's `chance` of what is alerted on, and whether it is an `alert`."""
    if not kind.has_events or rows.empty:
        return pd.DataFrame({"chance": np.nan, "alert": False}, rows.index)
    by_horizon = split_by_horizon(rows[["origin", "horizon", "outcome", *kind.columns]])
    events = pd.concat(kind.as_events(part, thresholds[horizon]) for horizon, part in by_horizon.items())
    return pd.DataFrame({"chance": events["probability"], "alert": events["alerted"]})


def newest_forecasts(results: Results, forecasts: pd.DataFrame, most: int) -> pd.DataFrame:
    """Return the last origin's `most` urgent forecasts at each horizon, each with its period and any caveats."""
    kind = results.kind
    rows = add_alerts(results, forecasts[forecasts["origin"] == forecasts["origin"].max()])
    rows = rows.sort_values(["horizon", "chance", "urgency"], ascending=[True, False, False])
    rows = rows.groupby("horizon").head(most).reset_index(drop=True)
    rows = rows.assign(about=target_periods(results, rows), note=caveat_notes(rows, kind))
    columns = [*KEY, "candidate", "about", *kind.columns, "baseline"]
    if kind.has_events:
        columns.append("alert")
    return rows[[*columns, "note"]]


def brief_forecasts(results: Results, selection: Selection) -> pd.DataFrame:
    """Return the newest forecasts as a terminal shows them: the few most urgent, each with one range."""
    kind = results.kind
    rows = newest_forecasts(results, results.at_last_origin(selection), MOST_SHOWN)
    other_quantiles = [column for column in kind.columns if column not in kind.brief_columns]
    return drop_lone_entity(rows.drop(columns=other_quantiles))


def target_periods(results: Results, rows: pd.DataFrame, in_words: bool = False) -> pd.Series:
    """Name the period that each forecast is about, such as `2008-09`, `2024 Q1` or `any month to 2008-12`."""
    cadence = results.procedure.cadence
    is_within = results.procedure.target.within
    steps = cadence.steps_named(rows["origin"]) + rows["horizon"].to_numpy()
    last_days, frequency = forecast_period_ends(rows, results.study, results.archive)
    if frequency != cadence.frequency and not is_within:
        names = period_titles(last_days, frequency)
    elif in_words:
        names = period_titles(cadence.last_day(steps), cadence.frequency)
    else:
        names = cadence.names(steps)
    periods = pd.Series(names, rows.index, "str")
    if is_within:
        return f"{results.kind.within_phrase(cadence.unit)} to " + periods.str.removeprefix("the week to ")
    return periods


def caveat_notes(rows: pd.DataFrame, kind: TargetKind) -> pd.Series:
    """Return the caveats of each official forecast as one text, which is empty where there are none."""
    needed = [
        kind.point,
        "candidate",
        "stale",
        "fallback",
        "label_known",
        "restated",
        "live",
        "live_selection",
        "selection",
    ]
    records = rows[needed].assign(missing=feature_ages(rows)["missing"], is_seen=is_seen(rows)).to_dict("records")
    return pd.Series(["; ".join(_caveats(row, kind)) for row in records], rows.index, "str")


def _caveats(row: Mapping[Hashable, Any], kind: TargetKind) -> Iterator[str]:
    if row["stale"]:
        yield f"stale: {row['stale']}"
    if row["missing"]:
        yield f"missing: {row['missing']}"
    if row["fallback"]:
        yield f"fallback: {kind.fallback_reason(row['candidate'])}"
    if row["is_seen"]:
        yield "the pretrained model may have seen its outcome"
    if row["label_known"]:
        yield "its outcome was already known"
    if row["restated"] != row[kind.point]:
        yield f"the live number; restated since as {kind.format_point(row['restated'])}"
    if pd.notna(row["live"]) and row["live_selection"] != row["selection"]:
        yield f"the live number, under selection {row['live_selection']}, was {kind.format_point(row['live'])}"


def is_simulated(results: Results) -> bool:
    """Tell whether any source in use is a simulation."""
    return any(results.study.sources[name].format == "simulation" for name in results.require_selection().sources)
