"""Gather who takes part in a league, and with which forecasts: in the folds, or from the freeze on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import KEY, PROVENANCE, live_forecasts, newest_recorded
from knowable_pipeline.backtest.selection import compare_candidates
from knowable_pipeline.backtest.validation import baseline_columns
from knowable_pipeline.inputs.labels import Labels, label_table
from knowable_pipeline.inputs.panel import text_column
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts
from knowable_pipeline.scoring.league import Entrant, Split, league_table
from knowable_pipeline.study.selection import Selection
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar.periods import Day


def _benchmark_entrants(benchmarks: list[BenchmarkForecasts]) -> list[Entrant]:
    return [Entrant("benchmark", one.forecasts.assign(forecaster=one.name), one.name, one.note) for one in benchmarks]


def fold_league(predictions: pd.DataFrame, benchmarks: list[BenchmarkForecasts], kind: TargetKind) -> pd.DataFrame:
    """Return the league of the folds. The baselines are on the scale of the best candidate."""
    named = predictions.assign(forecaster=predictions["candidate"])
    best = named.merge(compare_candidates(predictions, kind).query("selected")[["horizon", "candidate"]])
    entrants = [Entrant("selected", best)] if len(best) else []
    entrants += [Entrant("candidate", rows) for _, rows in named.groupby("candidate", sort=False)]
    any_candidate = pd.concat([best, named]).drop_duplicates(KEY)
    for name in kind.baseline_names:
        forecasts = any_candidate[[*KEY, *baseline_columns(name, kind)]].set_axis([*KEY, *kind.columns], axis=1)
        entrants.append(Entrant("baseline", forecasts.assign(forecaster=name)))
    outcomes = any_candidate[[*KEY, *kind.outcome_columns]]
    return league_table([*entrants, *_benchmark_entrants(benchmarks)], outcomes, kind)


@dataclass(frozen=True)
class Contest:
    """All that has been forecast from the freeze on: officially, by the challengers and by the benchmarks."""

    record: pd.DataFrame
    # The record of each challenger that the study has now.
    challengers: list[pd.DataFrame]
    benchmarks: list[BenchmarkForecasts]
    selection: Selection
    # By number, the selections with this one's target. Their live forecasts count as its own do.
    comparable: dict[int, Selection]
    kind: TargetKind

    def league(self, labels: pd.DataFrame, by: Split | None = None, live: bool | None = None) -> pd.DataFrame:
        """Return the league on these labels: of the `live` forecasts or of the backtests, or with None of both."""
        kind = self.kind
        official = self._forecasts(self.record, live)
        official = official[~official["label_known"]]
        entrants = [Entrant("selected", official), Entrant("baseline", self._baseline(official))]
        entrants += [Entrant("challenger", self._forecasts(record, live)) for record in self.challengers]
        outcomes = official[KEY].merge(labels[[*KEY, *kind.outcome_columns]], on=KEY)
        return league_table([*entrants, *_benchmark_entrants(self.benchmarks)], outcomes, kind, by)

    def _forecasts(self, record: pd.DataFrame, live: bool | None) -> pd.DataFrame:
        """Return one record's forecasts. One that was made live counts as it was then, however it was restated."""
        record = record.drop(columns=PROVENANCE)
        made_live = live_forecasts(record, list(self.comparable) if live else [self.selection.number])
        rows = made_live
        if not live:
            rows = pd.concat(
                [part for part in (made_live, newest_recorded(record, self.selection.number)) if len(part)]
                or [made_live]
            )
            rows = rows.drop_duplicates(KEY)
            rows = rows if live is None else rows[rows["reason"] != "live"]
        if "added_later" in rows:
            rows = rows.assign(added_later=rows["added_later"] & (rows["reason"] != "live"))
        return rows.assign(forecaster=rows["candidate"]).reindex(
            columns=list(dict.fromkeys([*rows, "forecaster", *self.kind.columns_with_baseline]))
        )

    def _baseline(self, official: pd.DataFrame) -> pd.DataFrame:
        kind = self.kind
        names = pd.Series(kind.baseline_names[0], official.index, "str")
        for number, selection in self.comparable.items():
            for horizon, name in selection.baselines.items():
                names[(official["selection"] == number) & (official["horizon"] == horizon)] = name
        forecasts = official[[*KEY, *kind.baseline_columns]].set_axis([*KEY, *kind.columns], axis=1)
        return forecasts.assign(forecaster=names)


@dataclass(frozen=True)
class Standings:
    """The leagues that a run stores."""

    league: pd.DataFrame
    # Each forecaster's `n` and main score when live, beside those of its backtest. It is empty until one is scored.
    live: pd.DataFrame


def standings(contest: Contest, labels: pd.DataFrame) -> Standings:
    """Return the league, and how the live forecasts have done beside the backtests."""
    score = contest.kind.main_score.name
    live = contest.league(labels, live=True).query("n > 0")[["forecaster", "role", "n", score]]
    backtests = contest.league(labels, live=False)[live.columns] if len(live) else live
    # The selected candidate and the baseline may have had other names under an earlier selection.
    keyed = [
        table.assign(key=table["forecaster"].where(table["role"].isin(["challenger", "benchmark"]), ""))
        for table in (live, backtests)
    ]
    both = keyed[0].merge(keyed[1].drop(columns="forecaster"), "left", ["role", "key"], suffixes=("", "_backtest"))
    renamed = {
        "n": "live_n",
        score: f"live_{score}",
        "n_backtest": "backtest_n",
        f"{score}_backtest": f"backtest_{score}",
    }
    return Standings(
        contest.league(labels), both.drop(columns="key").rename(columns=renamed).astype({"backtest_n": "Int64"})
    )


def benchmark_league(
    benchmarks: list[BenchmarkForecasts],
    outcomes: Labels,
    judged: Labels,
    origins: np.ndarray,
    day: Day,
    by: Split | None,
) -> pd.DataFrame:
    """Return the league of a study that has only benchmarks, against the `judged` release as known on a day.

    A row whose outcome was already known at its origin is no forecast, and is left out.
    """
    procedure = outcomes.procedure
    kind = kind_of(procedure)
    labels = label_table(judged, origins, day)
    parts = []
    for origin in origins:
        for horizon, known in outcomes.as_of(procedure.cadence.as_of_day(origin[None]), origin[None]).items():
            entities = text_column(outcomes.facts.entities, np.flatnonzero(np.isnan(known[0, 0])))
            parts.append(
                pd.DataFrame({"origin": procedure.cadence.name(origin), "horizon": horizon, "entity": entities})
            )
    unknown = pd.concat(parts) if parts else labels[KEY]
    return league_table(_benchmark_entrants(benchmarks), unknown.merge(labels, on=KEY), kind, by)
