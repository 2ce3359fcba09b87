"""What a run found, in a few lines."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import KEY, feature_ages, live_forecasts
from knowable_pipeline.results.stored import Results, TableName
from knowable_pipeline.scoring.margins import margin_sentences
from knowable_pipeline.scoring.sentences import Words, by_horizon
from knowable_pipeline.scoring.skipped import skipped_sentence
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind

SIMULATED = "This study runs on simulated data. Its result shows only that the code works."
VALIDATION_RESTATED = "The data behind validation has changed since the freeze. The selection stays as it was."
_AS_IT_WAS_MADE = ["stale", "ages", "fallback", "label_known"]


def headline_scores(scores: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    columns = {
        f"horizon {h}": [score[name] for name in kind.headline_metrics] for h, score in by_horizon(scores).items()
    }
    return pd.DataFrame({"metric": kind.headline_metrics, **columns})


def findings(results: Results) -> dict[int, list[str]]:
    benchmarks = results.table(TableName.BENCHMARKS)
    words = Words.of(results.study)
    found = {}
    skipped = results.table(TableName.SKIPPED)
    margins = margin_sentences(results.predictions(results.numbered()), words.kind)
    for horizon, score in by_horizon(results.table(TableName.SCORES)).items():
        sentences = [words.skill(score), words.ranges(score), words.alerts(score), words.top(score)]
        sentences += map(words.benchmark, benchmarks[benchmarks["horizon"] == horizon].to_dict("records"))
        found[horizon] = list(
            filter(None, [*sentences, words.live(score), margins.get(horizon), skipped_sentence(skipped, horizon)])
        )
    return found


def official_forecasts(results: Results, forecasts: pd.DataFrame) -> pd.DataFrame:
    """The current selection's forecasts, each as it was made live if it was. `restated` is the newest number."""
    kind = kind_of(results.study)
    live = live_forecasts(results.record(only_live=True), [results.numbered().number]).set_index(KEY)
    rows = forecasts.assign(restated=forecasts[kind.point]).set_index(KEY)
    rows.update(live.reindex(columns=[*kind.columns, *kind.baseline_columns, *_AS_IT_WAS_MADE]))
    return rows.reset_index()


def with_alerts(results: Results, forecasts: pd.DataFrame) -> pd.DataFrame:
    """The official forecasts, with the `chance` of what is alerted on, `alert`, and `urgency` to break ties."""
    kind = results.kind
    thresholds = results.numbered().thresholds
    rows = official_forecasts(results, forecasts)
    rows["urgency"] = kind.urgency(rows[kind.point])
    if not kind.has_events or rows.empty:
        return rows.assign(chance=np.nan, alert=False)
    by_horizon = rows[["origin", "outcome", *kind.columns]].groupby(rows["horizon"])
    events = pd.concat(kind.as_events(part, thresholds[horizon]) for horizon, part in by_horizon)
    return rows.assign(chance=events["probability"], alert=events["alerted"])


def newest_forecasts(results: Results, forecasts: pd.DataFrame, most: int) -> pd.DataFrame:
    """The last origin's, each with the period that it is about and any caveat: for each horizon the `most` urgent."""
    kind = results.kind
    rows = with_alerts(results, forecasts[forecasts["origin"] == forecasts["origin"].max()])
    rows = rows.sort_values(["horizon", "chance", "urgency"], ascending=[True, False, False])
    rows = rows.groupby("horizon").head(most)
    rows = rows.join(feature_ages(rows)["missing"])
    rows["about"] = about(results, rows)
    rows["note"] = ["; ".join(caveats(row, kind)) for row in rows.to_dict("records")]
    shown = [*KEY, "candidate", "about", *kind.columns, "baseline", *(["alert"] if kind.has_events else []), "note"]
    return rows[shown].reset_index(drop=True)


def about(results: Results, rows: pd.DataFrame) -> pd.Series:
    """The period that each forecast is about, in words."""
    procedure = results.procedure
    catalog = results.archive.catalog()
    cadence = procedure.cadence
    target = procedure.target
    names = pd.Series(
        cadence.names(cadence.steps_named(rows["origin"]) + rows["horizon"].to_numpy()), rows.index, "str"
    )
    longest = max((catalog[name].frequency for name in procedure.target_series), key=cadence.steps_in)
    if target.within:
        return f"{'any ' + cadence.unit if target.kind == 'event' else 'all ' + cadence.unit + 's'} to " + names
    return f"the {longest.removesuffix('ly')} of " + names if cadence.steps_in(longest) > 1 else names


def caveats(row: Mapping[str, Any], kind: TargetKind) -> Iterator[str]:
    if row["stale"]:
        yield f"stale: {row['stale']}"
    if row["missing"]:
        yield f"missing: {row['missing']}"
    if row["fallback"]:
        yield f"fallback: {kind.fallback_reason}"
    if row["label_known"]:
        yield "its outcome was already known"
    if row["restated"] != row[kind.point]:
        yield f"the live number; restated since as {kind.in_words(row['restated'])}"
    if pd.notna(row["live"]) and row["live_selection"] != row["selection"]:
        yield f"the live number, under selection {row['live_selection']}, was {kind.in_words(row['live'])}"


def is_simulated(results: Results) -> bool:
    return any(results.study.sources[name].format == "simulation" for name in results.numbered().sources)
