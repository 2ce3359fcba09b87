"""The leagues that need no record: that of the folds, and that of a study with only benchmarks."""

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import KEY
from knowable_pipeline.backtest.selection import selected_rows
from knowable_pipeline.backtest.validation import baseline_columns
from knowable_pipeline.inputs.labels import Labels
from knowable_pipeline.inputs.panel import text_column
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts
from knowable_pipeline.scoring.league import Entrant, Split, benchmark_entrants, league_table
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind


def fold_league(predictions: pd.DataFrame, benchmarks: list[BenchmarkForecasts], kind: TargetKind) -> pd.DataFrame:
    """Return the league of the folds. The baselines are on the scale of the best candidate."""
    named = predictions.assign(forecaster=predictions["candidate"])
    best = selected_rows(named, kind)
    entrants = [Entrant("selected", best)] if len(best) else []
    entrants += [Entrant("candidate", rows) for _, rows in named.groupby("candidate", sort=False)]
    each_row_once = pd.concat([best, named]).drop_duplicates(KEY)
    for name in kind.baseline_names:
        forecasts = each_row_once[[*KEY, *baseline_columns(name, kind)]].set_axis([*KEY, *kind.columns], axis=1)
        entrants.append(Entrant("baseline", forecasts.assign(forecaster=name)))
    outcomes = each_row_once[[*KEY, *kind.outcome_columns]]
    return league_table([*entrants, *benchmark_entrants(benchmarks)], outcomes, kind)


def benchmark_league(
    benchmarks: list[BenchmarkForecasts], outcomes: Labels, labels: pd.DataFrame, by: Split | None
) -> pd.DataFrame:
    """Return the benchmarks' league on some labels. A row whose outcome was known at its origin is left out."""
    cadence = outcomes.procedure.cadence
    unknown = []
    for origin in np.unique(cadence.steps_named(labels["origin"])):
        at_origin = np.array([origin])
        for horizon, known in outcomes.as_of(cadence.as_of_day(at_origin), at_origin).items():
            entities = text_column(outcomes.facts.entities, np.flatnonzero(np.isnan(known[0, 0])))
            unknown.append(pd.DataFrame({"origin": cadence.name(origin), "horizon": horizon, "entity": entities}))
    to_score = pd.concat(unknown).merge(labels, on=KEY) if unknown else labels
    return league_table(benchmark_entrants(benchmarks), to_score, kind_of(outcomes.procedure), by)
