"""The tables that `knowable show` and `Study.table` give, each built from the store by its name."""

import re
from collections.abc import Callable
from functools import partial

import pandas as pd

from knowable_pipeline.backtest.record import KEY, backtests, feature_ages, scored, with_plain_texts
from knowable_pipeline.backtest.seen import SEEN, is_seen
from knowable_pipeline.backtest.selection import compare_candidates, fold_scores
from knowable_pipeline.results.periods import forecast_periods
from knowable_pipeline.results.stored import Results, TableName, add_entity_column, drop_lone_entity
from knowable_pipeline.results.summary import alerts_of
from knowable_pipeline.results.tries import tries_table
from knowable_pipeline.scoring.metrics import main_scores
from knowable_pipeline.scoring.skipped import skipped_totals
from knowable_pipeline.study.resolving import decode_categories
from knowable_pipeline.study.selection import Selection
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets import kind_of
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import query, stored_facts

_SERIES_SQL = """
SELECT series, count(DISTINCT entity) AS entities, min(period)::TEXT AS first_period,
       max(period)::TEXT AS last_period, count(*) AS facts, any_value(vintages) AS vintages,
       any_value(newest)::TEXT AS newest_release
FROM stored_facts
JOIN (SELECT series, count(*) AS vintages, max(released) AS newest FROM stored_vintages GROUP BY ALL) USING (series)
GROUP BY series ORDER BY series"""
# Columns that are stored with the features, but serve only `eligible`, `learns` and `weight`.
_AUXILIARY_COLUMN = re.compile(r"\((eligible|per .*|weight .*|newest target.*)\)(@-?\d+)?")


def validation(results: Results, selection: Selection) -> pd.DataFrame:
    """Return each candidate's score in each fold, under a selection."""
    return fold_scores(results.validation_forecasts(selection), kind_of(selection.frozen_study))


def candidate_scores(results: Results, selection: Selection) -> pd.DataFrame:
    """Return each candidate's score over all the folds, and which was selected."""
    table = compare_candidates(results.validation_forecasts(selection), kind_of(selection.frozen_study))
    return table.assign(selection=selection.number)


def forecasts(results: Results, selection: Selection) -> pd.DataFrame:
    """Return a selection's current forecasts."""
    return forecast_table(results.forecasts(selection), selection, results.archive)


def forecast_table(rows: pd.DataFrame, selection: Selection, archive: Archive) -> pd.DataFrame:
    """Return the columns of forecasts that users see, with the age of each feature."""
    study = selection.frozen_study
    kind = kind_of(study)
    columns = [*KEY, "candidate", *kind.columns, "baseline", "train_rows", "outcome", "live", "fallback", "label_known"]
    table = rows[columns].astype({"outcome": "Int64" if kind.is_binary else kind.outcome_type})
    table = table.join([feature_ages(rows), rows[["stale", "live_selection"]]])
    if SEEN in rows:
        table[SEEN] = is_seen(rows)
    alerts = alerts_of(rows, kind, selection.thresholds)["alert"]
    return table.assign(period=forecast_periods(rows, study, archive), alert=alerts)


def validation_table(predictions: pd.DataFrame, study: StudyFile, archive: Archive) -> pd.DataFrame:
    """Return the columns of validation's forecasts that users see."""
    columns = ["candidate", "fold", *KEY, *kind_of(study).columns, "outcome", "fallback"]
    table = predictions[[name for name in columns if name in predictions]]
    return table.assign(period=forecast_periods(predictions, study, archive))


def _validation_forecasts(results: Results, selection: Selection) -> pd.DataFrame:
    return validation_table(results.validation_forecasts(selection), selection.frozen_study, results.archive)


def _scores_by(results: Results, key: str, entity: str | None) -> pd.DataFrame:
    """Return the backtest's main scores for each entity or each origin. With an `entity`, of its rows alone."""
    if key not in ("entity", "origin"):
        raise InputError(f"Scores can be split by entity or by origin, not by {key!r}.")
    results.require_audit()
    rows = scored(backtests(filter_entity(results.forecasts(results.require_selection()), "scores", entity)))
    wide = main_scores(rows, results.kind, ["horizon", key]).rename_axis(columns="metric")
    values = pd.Series(wide.astype(float).stack(future_stack=True), name="value")
    return drop_lone_entity(values.reset_index())


def feature_table(stored: pd.DataFrame, results: Results) -> pd.DataFrame:
    """Return the features as users see them: with their categories, and without the auxiliary columns."""
    table = decode_categories(stored, results.procedure.feature_columns if results.archive.categories() else {})
    return table.drop(columns=[name for name in table.columns if _AUXILIARY_COLUMN.fullmatch(name)])


def _audited_table(name: TableName, results: Results) -> pd.DataFrame:
    results.require_audit()
    return results.table(name)


def _challengers(results: Results) -> pd.DataFrame:
    return drop_lone_entity(results.challenger_record().drop(columns=["challenger", "definition"], errors="ignore"))


def _selections(results: Results) -> pd.DataFrame:
    rows = [
        (s.number, s.made_at, s.reason, s.frozen_study.calendar.freeze, ", ".join(s.candidates.values()))
        for s in results.selections
    ]
    return pd.DataFrame(rows, columns=["selection", "made_at", "reason", "freeze", "candidates"])


def _findings(results: Results) -> pd.DataFrame:
    return results.table(TableName.DIAGNOSTICS)[["name", "findings"]].explode("findings", ignore_index=True)


def receipts(results: Results) -> pd.DataFrame:
    """List every copy of a file that the archive has taken in."""
    rows = [
        (r.source, r.file, r.sha256, r.seen, bool(r.forgotten_at), r.is_waiting, r.replaced_by is not None)
        for r in results.store.manifest().receipts
    ]
    return pd.DataFrame(rows, columns=["source", "file", "hash", "seen", "forgotten", "waiting", "replaced"])


def series(archive: Archive, names: list[str] | None = None) -> pd.DataFrame:
    """List the archive's series, or the named ones, with the extent of each."""
    catalog = archive.catalog()
    table = query(archive, names, lambda db: db.sql(_SERIES_SQL).df())
    table.insert(1, "source", [catalog[name].source for name in table["series"]])
    table.insert(2, "frequency", [catalog[name].frequency for name in table["series"]])
    table.loc[table["frequency"] == "timeless", ["first_period", "last_period"]] = None
    return table


SELECTION_TABLES = {
    "validation": validation,
    "validation_forecasts": _validation_forecasts,
    "selection": candidate_scores,
    "forecasts": forecasts,
}
STUDY_TABLES: dict[str, Callable[[Results], pd.DataFrame]] = {
    "features": lambda results: feature_table(results.table(TableName.FEATURES), results),
    "labels": lambda results: results.table(TableName.LABELS),
    "selections": _selections,
    "tries": lambda results: tries_table(results.store),
    "history": lambda results: drop_lone_entity(with_plain_texts(results.record())),
    "challengers": _challengers,
    "league": partial(_audited_table, TableName.LEAGUE),
    "scores": partial(_audited_table, TableName.SCORES),
    "benchmarks": partial(_audited_table, TableName.BENCHMARKS),
    "episodes": partial(_audited_table, TableName.EPISODES),
    "false_alarms": partial(_audited_table, TableName.FALSE_ALARMS),
    "skipped": partial(_audited_table, TableName.SKIPPED),
    "audit": lambda results: results.table(TableName.AUDIT)[["cutoff", "passed", "verdict", "refitted"]],
    "sources": lambda results: results.table(TableName.SOURCES),
    "diagnostics": _findings,
    "series": lambda results: series(results.archive),
    "receipts": receipts,
    "facts": lambda results: stored_facts(results.archive),
}
TABLES = [*SELECTION_TABLES, *STUDY_TABLES]


def read_table(
    results: Results, name: str, selection: int | None = None, entity: str | None = None, by: str | None = None
) -> pd.DataFrame:
    """Return a table by its name, for one `selection` or `entity`, or with scores split `by` a key."""
    if name not in ("series", "receipts", "facts") and name in TABLES:
        results.study.require_candidates()
    if by and name != "scores":
        raise InputError("Only `scores` and `league` can be split with --by.")
    if selection is not None and name in STUDY_TABLES:
        raise InputError(f"Only these tables belong to a selection: {', '.join(SELECTION_TABLES)}.")
    if name == "scores" and (by or entity):
        return _scores_by(results, by or "entity", entity)
    if name == "skipped":
        return _skipped(results, entity)
    return filter_entity(_whole_table(results, name, selection), name, entity)


def _skipped(results: Results, entity: str | None) -> pd.DataFrame:
    """Return the skipped rows of one entity, or the totals of them all."""
    rows = add_entity_column(_audited_table(TableName.SKIPPED, results))
    if entity is None:
        return skipped_totals(rows)
    if not (rows["entity"] == entity).any():
        filter_entity(results.forecasts(results.require_selection()), "skipped", entity)  # it may be misspelt
    return rows[rows["entity"] == entity].reset_index(drop=True)


def filter_entity(table: pd.DataFrame, name: str, entity: str | None) -> pd.DataFrame:
    """Return one entity's rows of a table, or all of them for None. An entity that it lacks is an error."""
    if entity is None:
        return table
    if "entity" not in table or not (table["entity"] == entity).any():
        known = table["entity"].unique()[:10_000] if "entity" in table else []
        raise InputError(f"The table {name} has no entity {entity!r}. {suggest(entity, known)}")
    return table[table["entity"] == entity].reset_index(drop=True)


def _whole_table(results: Results, name: str, selection: int | None) -> pd.DataFrame:
    if name in SELECTION_TABLES:
        return drop_lone_entity(SELECTION_TABLES[name](results, results.require_selection(selection)))
    if name not in STUDY_TABLES:
        raise InputError(f"There is no table {name!r}. {suggest(name, TABLES)}")
    return STUDY_TABLES[name](results)
