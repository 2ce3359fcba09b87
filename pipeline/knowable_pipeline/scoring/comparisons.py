"""Score each benchmark beside our forecasts, on the rows that both have."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts
from knowable_pipeline.scoring.uncertainty import diebold_mariano, mean_by_origin
from knowable_pipeline.targets.kind import TargetKind

# A row of the table that `benchmark_scores` returns.
BenchmarkRow = Mapping[Hashable, Any]


def benchmark_scores(benchmarks: list[BenchmarkForecasts], rows: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """Score each benchmark beside our forecasts, on the scored rows that both have. `ratio` is ours over theirs."""
    table = []
    for benchmark in benchmarks:
        for horizon in benchmark.horizons:
            ours = rows[rows["horizon"] == horizon]
            theirs = benchmark.at(ours).join(ours[kind.outcome_columns]).dropna()
            their_losses = kind.losses_in(theirs)
            our_losses = kind.losses_in(ours.loc[theirs.index])
            their_score = kind.score.overall(theirs, their_losses)
            our_score = kind.score.overall(theirs, our_losses)
            ratio = our_score / their_score if their_score else np.nan
            p_value = np.nan
            if kind.is_enough_to_test(theirs):
                _, p_value = diebold_mariano(mean_by_origin(theirs, our_losses - their_losses))
            table.append((horizon, benchmark.name, len(theirs), their_score, our_score, benchmark.note, ratio, p_value))
    columns = ["horizon", "benchmark", "n", kind.score_name, f"our_{kind.score_name}", "note", "ratio", "dm_p_value"]
    return pd.DataFrame(table, columns=columns).sort_values("horizon", kind="stable", ignore_index=True)
