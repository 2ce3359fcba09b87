"""The league: candidates, baselines and benchmarks, all scored by the same code against the same outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import KEY
from knowable_pipeline.backtest.seen import is_seen
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts
from knowable_pipeline.scoring.sentences import counted
from knowable_pipeline.scoring.uncertainty import diebold_mariano, mean_by_origin
from knowable_pipeline.targets.kind import TargetKind

Role: TypeAlias = Literal["selected", "challenger", "candidate", "baseline", "benchmark"]
Split: TypeAlias = Literal["horizon", "entity", "origin"]
_NOTHING_NEW = "It had no new number for any scored row."
_NOTES = {
    "fallback": "The baseline stood in for {}.",
    "seen": "It may have seen the outcomes of {}.",
    "added_later": "It was added after the freeze, with hindsight for {}.",
    "since_edited": "It has been edited since {} that it made live.",
}


@dataclass(frozen=True)
class Entrant:
    """A forecaster to be ranked in the league, with its role and its forecasts."""

    role: Role
    # The key, the kind's columns and any marks, and `forecaster`, its name. That may differ by horizon.
    forecasts: pd.DataFrame
    # The name to show when it has no forecasts.
    name: str = ""
    note: str = ""


def benchmark_entrants(benchmarks: list[BenchmarkForecasts]) -> list[Entrant]:
    """Return an entrant for each benchmark."""
    return [Entrant("benchmark", one.forecasts.assign(forecaster=one.name), one.name, one.note) for one in benchmarks]


class _Scored:
    """An entrant's forecasts, laid beside the outcomes. Arrays have a place for each outcome."""

    def __init__(self, entrant: Entrant, outcomes: pd.DataFrame, kind: TargetKind) -> None:
        self.entrant = entrant
        self.rows = outcomes[KEY].merge(entrant.forecasts, on=KEY, how="left")
        self.forecasts = self.rows.reindex(columns=kind.columns).to_numpy(float)
        self.terms = kind.main_score.terms(self.forecasts, outcomes)
        self.is_scored = ~np.isnan(self.terms)


def league_table(
    entrants: Sequence[Entrant], outcomes: pd.DataFrame, kind: TargetKind, by: Split | None = None
) -> pd.DataFrame:
    """Return a row for each forecaster, best first, or one for each in each group of a split.

    `outcomes` has the key and the outcome of every row that can be scored.
    """
    outcomes = outcomes.reset_index(drop=True).assign(group=lambda rows: rows[by] if by else "")
    scored = [_Scored(entrant, outcomes, kind) for entrant in entrants]
    selected = next((one for one in scored if one.entrant.role == "selected"), None)
    for one in scored:
        if selected and one.entrant.role in ("challenger", "candidate"):
            _leave_out_where_selected(one, selected, outcomes["group"])
    relative = _relative_scores(scored, outcomes, kind)
    parts = []
    for one, its_relative in zip(scored, relative, strict=True):
        if one.is_scored.any():
            parts.append(_rows_of(one, selected, outcomes, kind).assign(relative=its_relative).reset_index())
        elif not by and one.entrant.role == "benchmark":
            note = f"{_NOTHING_NEW} {one.entrant.note}".strip()
            parts.append(pd.DataFrame([{"forecaster": one.entrant.name, "role": "benchmark", "n": 0, "note": note}]))
    table = _best_first(parts, kind)
    return table.rename(columns={"group": by}) if by else table.drop(columns="group")


def _best_first(parts: list[pd.DataFrame], kind: TargetKind) -> pd.DataFrame:
    """Join the forecasters' rows into one table with the league's columns, in order within each group."""
    scores = [kind.main_score.name, "relative", "ratio", "dm_p_value", "bias"]
    coverages = [f"coverage_{percent:g}" for percent in kind.reported_ranges]
    columns = ["group", "forecaster", "role", "n", *scores, *coverages, "note"]
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    table = table.reindex(columns=columns)
    table["cost"] = kind.main_score.as_cost(table["relative"])
    return table.sort_values(["group", "cost"], ignore_index=True)[columns]


def _leave_out_where_selected(one: _Scored, selected: _Scored, groups: pd.Series) -> None:
    """Drop a candidate from each group in which it is the selected one throughout, so that it is not listed twice."""
    differs = (one.rows["forecaster"] != selected.rows["forecaster"]) & (one.is_scored | selected.is_scored)
    one.is_scored = one.is_scored & differs.groupby(groups).transform("any").to_numpy(bool)


def _score(one: _Scored, rows: np.ndarray, outcomes: pd.DataFrame, kind: TargetKind) -> pd.Series:
    """Return a forecaster's main score in each group, on some of its rows."""
    return kind.main_score.by(["group"], outcomes.loc[rows, ["group", "outcome"]], one.terms[rows])


def _ratios(one: _Scored, other: _Scored, outcomes: pd.DataFrame, kind: TargetKind) -> pd.Series:
    """Return the ratio of two forecasters' scores on the rows that both have, in each group that has any."""
    shared = one.is_scored & other.is_scored
    ours = _score(one, shared, outcomes, kind)
    theirs = _score(other, shared, outcomes, kind)
    return (ours / theirs).mask(ours == theirs, 1.0)


def _relative_scores(scored: list[_Scored], outcomes: pd.DataFrame, kind: TargetKind) -> list[pd.Series]:
    """Return, for each forecaster and group, the geometric mean of its ratios to every forecaster and to itself."""
    logs = [[pd.Series(0.0, outcomes.loc[one.is_scored, "group"].unique())] for one in scored]
    with np.errstate(divide="ignore", invalid="ignore"):
        for first, second in combinations(range(len(scored)), 2):
            log_ratios = _ratios(scored[first], scored[second], outcomes, kind).map(np.log)
            # A ratio to a score of 0 is left out, or one perfect forecaster would make all the others tie.
            logs[first].append(log_ratios.mask(log_ratios == np.inf))
            logs[second].append(-log_ratios.mask(log_ratios == -np.inf))
        return [
            pd.concat([part for part in parts if len(part)] or parts, axis=1).mean(axis=1).map(np.exp) for parts in logs
        ]


def _rows_of(one: _Scored, selected: _Scored | None, outcomes: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """Return a forecaster's row of the league in each group, but for `relative`."""
    own = outcomes[one.is_scored]
    rows = one.rows[one.is_scored]
    groups = own["group"]
    forecasts = one.forecasts[one.is_scored]
    observed = own["outcome"].to_numpy(float)
    per_row = {"bias": forecasts[:, 0] - observed, **kind.is_covered(forecasts, observed)}
    table = pd.DataFrame(per_row, own.index).groupby(groups).mean()
    names = pd.DataFrame({"group": groups, "name": rows["forecaster"]}).drop_duplicates()
    table["forecaster"] = names.groupby("group")["name"].agg(", ".join)
    table["role"] = one.entrant.role
    table["n"] = groups.value_counts()
    table[kind.main_score.name] = _score(one, one.is_scored, outcomes, kind)
    if selected:
        table["ratio"] = _ratios(one, selected, outcomes, kind).replace(np.inf, np.nan)
        table["dm_p_value"] = pd.Series(_paired_tests(one, selected, outcomes, kind), dtype=float)
    return table.assign(note=_notes(rows, groups, one.entrant.note))


def _paired_tests(one: _Scored, selected: _Scored, outcomes: pd.DataFrame, kind: TargetKind) -> dict[object, float]:
    """Return the p-value of a forecaster's difference from the selected one, in each group with enough evidence."""
    if one is selected or not kind.main_score.is_mean_loss:
        return {}
    shared = outcomes.assign(difference=one.terms - selected.terms)[one.is_scored & selected.is_scored]
    return {
        group: diebold_mariano(mean_by_origin(rows, rows["difference"].to_numpy()))[1]
        for group, rows in shared.groupby("group")
        if kind.is_enough_to_test(rows)
    }


def _notes(rows: pd.DataFrame, groups: pd.Series, own_note: str) -> pd.Series:
    """Return, for each group, what a reader must know of a forecaster's score."""
    marks = rows.reindex(columns=list(_NOTES)).eq(True).assign(seen=is_seen(rows)).groupby(groups).sum()
    notes = pd.Series(own_note, marks.index, "str")
    for mark, text in _NOTES.items():
        sentences = [text.format(counted(count, "forecast")) if count else "" for count in marks[mark]]
        notes = (notes + " " + pd.Series(sentences, marks.index, "str")).str.strip()
    return notes
