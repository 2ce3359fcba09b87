"""The league from the freeze on: the official forecasts beside the challengers', the baseline's and the benchmarks'."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from knowable_pipeline.backtest.record import KEY, PROVENANCE, live_forecasts, newest_recorded
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts
from knowable_pipeline.scoring.league import Entrant, Split, benchmark_entrants, league_table
from knowable_pipeline.study.selection import Selection
from knowable_pipeline.targets.kind import TargetKind


@dataclass(frozen=True)
class RecordedForecasts:
    """All that has been forecast from the freeze on: officially, by the challengers and by the benchmarks."""

    record: pd.DataFrame
    challenger_record: pd.DataFrame
    # The challengers that the study has now, each with the hash of what it is.
    challengers: dict[str, str]
    benchmarks: list[BenchmarkForecasts]
    selection: Selection
    # By number, the selections with this one's target. Their live forecasts count as its own do.
    comparable: dict[int, Selection]
    kind: TargetKind

    def league(self, labels: pd.DataFrame, by: Split | None = None) -> pd.DataFrame:
        """Return the league of all the forecasts. One that was made live counts as it was then."""
        return self._league(self._live_or_newest, labels, by)

    def live_league(self, labels: pd.DataFrame, by: Split | None = None) -> pd.DataFrame:
        """Return the league of the live forecasts."""
        return self._league(lambda record: live_forecasts(record, list(self.comparable)), labels, by)

    def backtest_league(self, labels: pd.DataFrame) -> pd.DataFrame:
        """Return the league of the forecasts that were not made live."""
        return self._league(lambda record: self._live_or_newest(record).query("reason != 'live'"), labels, None)

    def _league(
        self, pick: Callable[[pd.DataFrame], pd.DataFrame], labels: pd.DataFrame, by: Split | None
    ) -> pd.DataFrame:
        kind = self.kind

        def forecasts_in(record: pd.DataFrame) -> pd.DataFrame:
            rows = pick(record.drop(columns=PROVENANCE))
            return rows.reindex(columns=rows.columns.union(kind.columns_with_baseline)).assign(
                forecaster=rows["candidate"]
            )

        official = forecasts_in(self.record).query("not label_known")
        entrants = [Entrant("selected", official), Entrant("baseline", self._baseline(official))]
        for name, definition in self.challengers.items():
            rows = forecasts_in(self.challenger_record[self.challenger_record["challenger"] == name])
            if len(rows):
                is_live = rows["reason"] == "live"
                marks = {
                    "added_later": rows["added_later"] & ~is_live,
                    "since_edited": is_live & (rows["definition"] != definition),
                }
                entrants.append(Entrant("challenger", rows.assign(**marks)))
        outcomes = official[KEY].merge(labels[[*KEY, *kind.outcome_columns]], on=KEY)
        return league_table([*entrants, *benchmark_entrants(self.benchmarks)], outcomes, kind, by)

    def _live_or_newest(self, record: pd.DataFrame) -> pd.DataFrame:
        number = self.selection.number
        live = live_forecasts(record, [number])
        newest = newest_recorded(record, number)
        return pd.concat([live, newest]).drop_duplicates(KEY, ignore_index=True) if len(live) else newest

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


def standings(recorded: RecordedForecasts, labels: pd.DataFrame) -> Standings:
    """Return the league, and how the live forecasts have done beside the backtests."""
    figures = ["n", recorded.kind.main_score.name]
    live = _by_name(recorded.live_league(labels).query("n > 0"))
    backtests = _by_name(recorded.backtest_league(labels)) if len(live) else live
    table = pd.concat([live[figures].add_prefix("live_"), backtests[figures].add_prefix("backtest_")], axis=1)
    # After a refreeze, a candidate's role may differ from the one in which it forecast live.
    table.insert(0, "role", backtests["role"].combine_first(live["role"]))
    table = table.astype({"live_n": "Int64", "backtest_n": "Int64"}).droplevel("kind").reset_index()
    return Standings(recorded.league(labels), table)


def _by_name(league: pd.DataFrame) -> pd.DataFrame:
    """Index a league by name. A baseline or a benchmark may have the same one as a candidate."""
    kinds = league["role"].where(league["role"].isin(["baseline", "benchmark"]), "candidate")
    return league.assign(kind=kinds).drop_duplicates(["kind", "forecaster"]).set_index(["kind", "forecaster"])
