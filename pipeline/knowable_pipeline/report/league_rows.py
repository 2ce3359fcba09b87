"""Put the league into words for the report: over all entities, and for each that it follows."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from knowable_pipeline.results.stored import add_entity_column
from knowable_pipeline.scoring.sentences import NEGLIGIBLE_SKILL, score_text
from knowable_pipeline.scoring.standings import RecordedForecasts
from knowable_pipeline.scoring.uncertainty import LEVEL
from knowable_pipeline.targets.kind import TargetKind

_ROLES = {
    "selected": "our forecast",
    "baseline": "the baseline",
    "benchmark": "a benchmark",
    "challenger": "a challenger",
}


class LeagueRow(NamedTuple):
    """A forecaster's row of a league, as the page shows it."""

    forecaster: str
    role: str
    note: str
    is_ours: bool
    forecasts: str
    score: str
    # Ours on the same forecasts, if those are not all of ours.
    our_score: str
    relative: str
    against_ours: str
    coverage: str


def league_rows(league: pd.DataFrame, kind: TargetKind) -> list[dict[str, object]]:
    """Return a league's rows as text, in its order."""
    coverages = [f"coverage_{percent:g}" for percent in kind.reported_ranges[-1:]]
    league = add_entity_column(league.copy())
    our_count = league["n"].where(league["role"] == "selected").groupby(league["entity"]).transform("max")
    our_scores = (league[kind.main_score.name] / league["ratio"]).where(league["n"] < our_count)
    return [
        LeagueRow(
            forecaster=row["forecaster"],
            role="" if row["forecaster"] == row["role"] else _ROLES[row["role"]],
            note=row["note"],
            is_ours=row["role"] == "selected",
            forecasts=f"{row['n']:,.0f}",
            score=score_text(row[kind.main_score.name]) if row["n"] else "",
            our_score=score_text(ours) if pd.notna(ours) else "",
            relative=f"{row['relative']:.2f}" if pd.notna(row["relative"]) else "",
            against_ours="" if row["role"] == "selected" else _against_ours(row["ratio"], row["dm_p_value"], kind),
            coverage="".join(f"{row[name]:.0%}" for name in coverages if pd.notna(row[name])),
        )._asdict()
        for row, ours in zip(league.to_dict("records"), our_scores, strict=True)
    ]


def _against_ours(ratio: float, p_value: float, kind: TargetKind) -> str:
    """Compare a forecaster with the selected one, given the ratio of their scores on the rows that both have."""
    if pd.isna(ratio):
        return ""
    if abs(ratio - 1) < NEGLIGIBLE_SKILL:
        return "about the same"
    is_worse = (ratio > 1) == kind.main_score.is_mean_loss
    text = f"{abs(ratio - 1):.0%} {'worse' if is_worse else 'better'}"
    return f"{text}, beyond chance" if p_value < 1 - LEVEL else text


def entity_leagues(
    recorded: RecordedForecasts, labels: pd.DataFrame, entities: list[str]
) -> dict[str, list[dict[str, object]]]:
    """Return the rows of each of these entities' own league."""

    def own(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["entity"].isin(entities)]

    narrowed = replace(recorded, record=own(recorded.record), challenger_record=own(recorded.challenger_record))
    league = narrowed.league(own(labels), "entity")
    leagues: dict[str, list[dict[str, object]]] = {}
    for entity, row in zip(league["entity"], league_rows(league, recorded.kind), strict=True):
        leagues.setdefault(entity, []).append(row)
    return leagues
