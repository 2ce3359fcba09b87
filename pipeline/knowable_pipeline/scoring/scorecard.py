"""Score the audited forecasts. Backtests and live forecasts are scored apart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import add_outcomes, backtests, current_forecasts, live_forecasts, scored
from knowable_pipeline.inputs.labels import Labels, label_table
from knowable_pipeline.inputs.panel import text_column
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts
from knowable_pipeline.scoring.comparisons import benchmark_scores
from knowable_pipeline.scoring.episodes import alert_tables, episode_beginnings
from knowable_pipeline.scoring.metrics import all_metrics
from knowable_pipeline.scoring.skipped import skipped_rows
from knowable_pipeline.study.selection import Selection
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar.periods import Day
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import Facts


@dataclass(frozen=True)
class Scorecard:
    """The tables that scoring makes. `knowable show` prints each under the same name."""

    scores: pd.DataFrame
    benchmarks: pd.DataFrame
    episodes: pd.DataFrame
    false_alarms: pd.DataFrame
    skipped: pd.DataFrame


def labels_to_score(outcomes: Labels, origins: np.ndarray, day: Day) -> pd.DataFrame:
    """Return the test period's labels as known on a day, with the origin at which each one's episode `began`."""
    kind = kind_of(outcomes.procedure)
    is_tested = origins >= outcomes.procedure.freeze
    # An episode goes on through the origins that a stride passes over.
    wanted = origins[is_tested] if kind.has_events else outcomes.procedure.test_origins(origins)
    table = label_table(outcomes, wanted, day)
    if not kind.has_events or table.empty:
        return table.assign(began=pd.Series(dtype="str"))
    began = []
    for (labels,) in outcomes.as_of(np.array([day]), origins).values():
        beginnings = episode_beginnings(kind.happened(labels))[is_tested]
        began.append(beginnings[~np.isnan(labels[is_tested])])
    return table.assign(began=text_column(outcomes.procedure.cadence.names(origins), np.concatenate(began)))


def score_forecasts(
    record: pd.DataFrame,
    labels: pd.DataFrame,
    selection: Selection,
    comparable: dict[int, Selection],
    outcomes: Labels,
    benchmarks: list[BenchmarkForecasts],
    origins: np.ndarray,
    archive: Archive,
    facts: Facts,
) -> Scorecard:
    """Score a selection's forecasts against the labels, the baseline and the benchmarks.

    `comparable` has, by number, the selections with this one's target. The live forecasts of them all are scored.
    """
    procedure = outcomes.procedure
    kind = kind_of(procedure)
    last_origin = procedure.cadence.name(origins[-1])
    forecasts = current_forecasts(record, selection.number, list(comparable), last_origin, labels, kind)
    tested = backtests(forecasts)
    live = add_outcomes(live_forecasts(record, list(comparable)), labels, kind)
    comparisons = _compare_with_benchmarks(benchmarks, scored(tested), scored(live), kind)
    scores = []
    episodes = {}
    false_alarms = {}
    for horizon, threshold in selection.thresholds.items():
        rows = tested[tested["horizon"] == horizon]
        metrics = all_metrics(rows, kind, threshold)
        live_rows = live[live["horizon"] == horizon]
        if len(scored(live_rows)):
            metrics |= _live_metrics(live_rows, kind, comparable, selection.number)
        for row in comparisons[comparisons["horizon"] == horizon].to_dict("records"):
            metrics[f"benchmark_{kind.score_name}:{row['benchmark']}"] = row[kind.score_name]
        scores += [(horizon, name, float(value)) for name, value in metrics.items()]
        episodes[horizon], false_alarms[horizon] = alert_tables(rows, labels, horizon, threshold, outcomes, archive)
    return Scorecard(
        scores=pd.DataFrame(scores, columns=["horizon", "metric", "value"]),
        benchmarks=comparisons,
        episodes=_concat_horizons(episodes),
        false_alarms=_concat_horizons(false_alarms),
        skipped=skipped_rows(facts, procedure, origins, forecasts),
    )


def _compare_with_benchmarks(
    benchmarks: list[BenchmarkForecasts], tested: pd.DataFrame, live: pd.DataFrame, kind: TargetKind
) -> pd.DataFrame:
    """Score each benchmark beside the backtests, and again beside any live forecasts."""
    on_backtests = benchmark_scores(benchmarks, tested, kind)
    if live.empty:
        return on_backtests
    on_live = benchmark_scores(benchmarks, live, kind).query("n > 0")
    both = pd.concat([on_backtests, on_live.assign(benchmark=on_live["benchmark"] + " (live)")])
    return both.sort_values("horizon", kind="stable", ignore_index=True)


def _live_metrics(
    rows: pd.DataFrame, kind: TargetKind, comparable: dict[int, Selection], current: int
) -> dict[str, float]:
    """Score one horizon's live forecasts. Each alerted, or did not, by the threshold of the selection that made it."""
    horizon = rows["horizon"].iloc[0]
    thresholds = {number: selection.thresholds.get(horizon) for number, selection in comparable.items()}
    metrics = all_metrics(rows, kind, rows["selection"].map(thresholds))
    earlier_counts = scored(rows).groupby("selection").size().drop(current, errors="ignore")
    metrics |= {f"n:selection {number}": count for number, count in earlier_counts.items()}
    return {f"live_{name}": value for name, value in metrics.items()}


def _concat_horizons(by_horizon: dict[int, pd.DataFrame]) -> pd.DataFrame:
    # An empty table's columns may have other types, so it is used only where all are empty.
    filled = {horizon: table for horizon, table in by_horizon.items() if len(table)}
    return pd.concat(filled or by_horizon, names=["horizon"]).reset_index(level=0).reset_index(drop=True)
