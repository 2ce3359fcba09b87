"""The tables that users read."""

import re
from collections.abc import Callable
from functools import partial

import pandas as pd

from knowable_pipeline.backtest.record import KEY, backtests, feature_ages, scored
from knowable_pipeline.backtest.selection import choose, fold_scores
from knowable_pipeline.results.stored import Results, TableName, with_entity, without_lone_entity
from knowable_pipeline.scoring.metrics import main_scores
from knowable_pipeline.scoring.skipped import totals
from knowable_pipeline.study.freeze import Selection
from knowable_pipeline.study.resolving import with_categories
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import query, stored_facts

_SERIES = """
SELECT series, count(DISTINCT entity) AS entities, min(period)::TEXT AS first_period,
       max(period)::TEXT AS last_period, count(*) AS facts, any_value(vintages) AS vintages,
       any_value(newest)::TEXT AS newest_release
FROM stored_facts
JOIN (SELECT series, count(*) AS vintages, max(released) AS newest FROM stored_vintages GROUP BY ALL) USING (series)
GROUP BY series ORDER BY series"""


def validation(results: Results, selection: Selection) -> pd.DataFrame:
    return fold_scores(results.predictions(selection), kind_of(selection.frozen_study))


def choice(results: Results, selection: Selection) -> pd.DataFrame:
    return choose(results.predictions(selection), kind_of(selection.frozen_study)).assign(selection=selection.number)


def forecasts(results: Results, selection: Selection) -> pd.DataFrame:
    return shown_forecasts(results.forecasts(selection), kind_of(selection.frozen_study))


def shown_forecasts(rows: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    shown = [*KEY, "candidate", *kind.columns, "baseline", "train_rows", "outcome", "live", "fallback", "label_known"]
    table = rows[shown].astype({"outcome": "Int64" if kind.outcome_type == "int64" else kind.outcome_type})
    return table.join([feature_ages(rows), rows[["stale", "live_selection"]]])


def scores_by(results: Results, key: str, entity: str | None) -> pd.DataFrame:
    """The backtest's main scores, for each entity or each origin. With an `entity`, of its rows alone."""
    if key not in ("entity", "origin"):
        raise InputError(f"Scores can be split by entity or by origin, not by {key!r}.")
    results.require_audit()
    rows = scored(backtests(_of_entity(results.forecasts(results.numbered()), "scores", entity)))
    wide = main_scores(rows, kind_of(results.study), ["horizon", key]).rename_axis(columns="metric")
    return without_lone_entity(wide.astype(float).stack().rename("value").reset_index())


def _features(results: Results) -> pd.DataFrame:
    table = with_categories(
        results.table(TableName.FEATURES), results.procedure.features if results.archive.categories() else {}
    )
    return table.drop(columns=[name for name in table if re.fullmatch(r"\((eligible|per .*|newest target.*)\)", name)])


def _audited(name: TableName, results: Results) -> pd.DataFrame:
    results.require_audit()
    return results.table(name)


def _selections(results: Results) -> pd.DataFrame:
    rows = [
        (s.number, s.made_at, s.reason, s.frozen_study.calendar.freeze, ", ".join(s.candidates.values()))
        for s in results.selections
    ]
    return pd.DataFrame(rows, columns=["selection", "made_at", "reason", "freeze", "candidates"])


def _findings(results: Results) -> pd.DataFrame:
    return results.table(TableName.DIAGNOSTICS)[["name", "findings"]].explode("findings", ignore_index=True)


def receipts(results: Results) -> pd.DataFrame:
    rows = [
        (r.source, r.file, r.sha256, r.seen, bool(r.forgotten_at), r.is_waiting, r.replaced_by is not None)
        for r in results.store.manifest().receipts
    ]
    return pd.DataFrame(rows, columns=["source", "file", "hash", "seen", "forgotten", "waiting", "replaced"])


def series(archive: Archive, names: list[str] | None = None) -> pd.DataFrame:
    catalog = archive.catalog()
    table = query(archive, names, lambda db: db.sql(_SERIES).df())
    table.insert(1, "source", [catalog[name].source for name in table["series"]])
    table.insert(2, "frequency", [catalog[name].frequency for name in table["series"]])
    table.loc[table["frequency"] == "timeless", ["first_period", "last_period"]] = None
    return table


OF_A_SELECTION = {"validation": validation, "selection": choice, "forecasts": forecasts}
OF_THE_STUDY: dict[str, Callable[[Results], pd.DataFrame]] = {
    "features": _features,
    "labels": lambda results: results.table(TableName.LABELS),
    "selections": _selections,
    "history": lambda results: without_lone_entity(results.record()),
    **{
        name.value: partial(_audited, name)
        for name in (
            TableName.SCORES,
            TableName.BENCHMARKS,
            TableName.EPISODES,
            TableName.FALSE_ALARMS,
            TableName.SKIPPED,
        )
    },
    "audit": lambda results: results.table(TableName.AUDIT)[["cutoff", "passed", "verdict", "refitted"]],
    "sources": lambda results: results.table(TableName.SOURCES),
    "diagnostics": _findings,
    "series": lambda results: series(results.archive),
    "receipts": receipts,
    "facts": lambda results: stored_facts(results.archive),
}
TABLES = [*OF_A_SELECTION, *OF_THE_STUDY]


def read_table(
    results: Results, name: str, selection: int | None = None, entity: str | None = None, by: str | None = None
) -> pd.DataFrame:
    if by and name != "scores":
        raise InputError("Only `scores` can be split with --by.")
    if selection is not None and name in OF_THE_STUDY:
        raise InputError(f"Only these tables belong to a selection: {', '.join(OF_A_SELECTION)}.")
    if name == "scores" and (by or entity):
        return scores_by(results, by or "entity", entity)
    if name == "skipped":
        return _skipped(results, entity)
    return _of_entity(_whole(results, name, selection), name, entity)


def _skipped(results: Results, entity: str | None) -> pd.DataFrame:
    rows = with_entity(_audited(TableName.SKIPPED, results))
    if entity is None:
        return totals(rows)
    if not (rows["entity"] == entity).any():
        _of_entity(results.forecasts(results.numbered()), "skipped", entity)  # it may be misspelt
    return rows[rows["entity"] == entity].reset_index(drop=True)


def _of_entity(table: pd.DataFrame, name: str, entity: str | None) -> pd.DataFrame:
    if entity is None:
        return table
    if "entity" not in table or not (table["entity"] == entity).any():
        known = table["entity"].unique()[:10_000] if "entity" in table else []
        raise InputError(f"The table {name} has no entity {entity!r}. {suggest(entity, known)}")
    return table[table["entity"] == entity].reset_index(drop=True)


def _whole(results: Results, name: str, selection: int | None) -> pd.DataFrame:
    if name in OF_A_SELECTION:
        return without_lone_entity(OF_A_SELECTION[name](results, results.numbered(selection)))
    if name not in OF_THE_STUDY:
        raise InputError(f"There is no table {name!r}. {suggest(name, TABLES)}")
    return OF_THE_STUDY[name](results)
