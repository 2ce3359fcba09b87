"""Each stage's output, in the form that the UI shows."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg
import pandas as pd

from knowable_pipeline.backtest.record import KEY, live_forecasts, newest_recorded
from knowable_pipeline.backtest.seen import SEEN
from knowable_pipeline.backtest.selection import compare_candidates, fold_scores
from knowable_pipeline.results import tables
from knowable_pipeline.results.stored import TableName, drop_lone_entity
from knowable_pipeline.results.summary import headline_scores
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.study.resolving import decode_categories
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar.periods import Step

PREVIEW_ROWS = 12
MOST_FORECASTS = 250
Details = dict[str, Any]


def table(frame: pd.DataFrame, rows: int = PREVIEW_ROWS) -> dg.MetadataValue:
    """Return the last rows as a table, in which a user's names stay text, unlike in Markdown."""
    records = json.loads(frame.tail(rows).to_json(orient="records", date_format="iso", double_precision=6))
    schema = dg.TableSchema([dg.TableColumn(str(name), str(kind)) for name, kind in frame.dtypes.items()])
    return dg.MetadataValue.table([dg.TableRecord(record) for record in records], schema)


def preview(frame: pd.DataFrame, rows: int = PREVIEW_ROWS) -> Details:
    """Return a table's size and last rows."""
    return {"dagster/row_count": len(frame), "preview": table(drop_lone_entity(frame.tail(rows)), rows)}


def no_rows(why: str) -> Details:
    """Return the metadata of an asset or partition that is empty, with the reason."""
    return {"dagster/row_count": 0, "no rows because": why}


def _as_of(run: Run) -> Details:
    series = tables.series(run.results.archive, run.results.procedure.series)
    return {"origins": len(run.context.origins), "series": table(series, 50)}


def _features(run: Run) -> Details:
    panel = run.output(graph.FEATURES)
    procedure = run.results.procedure
    last = panel.pick(slice(-PREVIEW_ROWS, None))
    rows = last.table(last.values, procedure.cadence, run.output(graph.AS_OF).entities)
    rows = rows.drop(columns=procedure.auxiliary_names)
    return preview(decode_categories(rows, procedure.feature_columns)) | {"dagster/row_count": len(panel)}


def _labels(run: Run) -> Details:
    count, last_rows = run.results.store.peek(TableName.LABELS)
    return preview(last_rows) | {"dagster/row_count": count}


def _diagnostics(run: Run) -> Details:
    parts = run.output(graph.DIAGNOSTICS)
    return {name: "\n".join(findings) for name, findings in zip(parts["name"], parts["findings"], strict=True)}


def _selection(run: Run) -> Details:
    selection = run.results.selection
    if selection is None:
        return {"frozen at": "Not frozen yet: some horizons have no selection."}
    return {"selection": selection.number, "frozen at": selection.made_at, "reason": selection.reason}


def _scores(run: Run) -> Details:
    scores = run.output(graph.SCORES).scores
    kind = kind_of(run.results.study)
    by_horizon = scores[scores["metric"] == kind.score_name].dropna().set_index("horizon")["value"]
    return {
        "dagster/row_count": len(scores),
        **{f"{kind.score_name}, horizon {horizon}": value for horizon, value in by_horizon.items()},
        "scores": table(headline_scores(scores, kind), 20),
    }


_BY_STAGE: dict[Stage, Callable[[Run], Details]] = {
    graph.AS_OF: _as_of,
    graph.FEATURES: _features,
    graph.LABELS: _labels,
    graph.DIAGNOSTICS: _diagnostics,
    graph.SELECTION: _selection,
    graph.SCORES: _scores,
    graph.REPORT: lambda run: {"path": str(run.results.report_path)},
}


def describe_stage(run: Run, stage: Stage) -> Details:
    """Return the metadata of a stage as a whole."""
    return _BY_STAGE[stage](run) if stage in _BY_STAGE else {}


def describe_partitions(run: Run, stage: Stage, partitions: Sequence[str]) -> dict[str, Details]:
    """Return the metadata of each of a stage's partitions."""
    if stage.partitions == "horizon":
        return _horizons(run, stage, partitions)
    return _origins(run, stage, partitions) if partitions else {}


def _horizons(run: Run, stage: Stage, partitions: Sequence[str]) -> dict[str, Details]:
    summarise = fold_scores if stage is graph.VALIDATION else compare_candidates
    rows = summarise(run.output(graph.VALIDATION), run.results.kind)
    return {partition: preview(rows[rows["horizon"] == int(partition)], 200) for partition in partitions}


def _origins(run: Run, stage: Stage, partitions: Sequence[str]) -> dict[str, Details]:
    cadence = run.results.procedure.cadence
    origins = {partition: cadence.parse(partition) for partition in partitions}
    ready = {cadence.name(origin) for origin in set(origins.values()).intersection(run.context.test_origins)}
    made = {name: {"verdict": "passed"} for name in ready} if stage is graph.AUDIT else _forecasts(run, ready)
    return {
        partition: made.get(cadence.name(origin)) or no_rows(_why_empty(run, origin))
        for partition, origin in origins.items()
    }


def _forecasts(run: Run, origins: set[str]) -> dict[str, Details]:
    """Describe each origin's newest forecasts, with the official number beside each that has one."""
    results = run.results
    selection = results.require_selection()
    kind = results.kind
    record = run.output(graph.FORECASTS)
    record = record[record["origin"].isin(origins)].reindex(columns=list(dict.fromkeys([*record, *kind.columns])))
    live = live_forecasts(record, results.comparable_selections(selection))[[*KEY, kind.point]]
    rows = newest_recorded(record, selection.number).merge(live.rename(columns={kind.point: "live"}), "left", KEY)
    bounds = {column for columns in kind.drawn_ranges.values() for column in columns}
    ranges = [column for column in kind.columns if column in bounds]
    return {str(origin): _describe_origin(part, kind.point, ranges) for origin, part in rows.groupby("origin")}


def _describe_origin(rows: pd.DataFrame, point: str, ranges: list[str]) -> Details:
    """Describe one origin's forecasts, which come in the order recorded."""
    newest = rows.iloc[-1]
    live = ["live"] if rows["live"].notna().any() else []
    marks = [name for name in ("fallback", SEEN) if name in rows and rows[name].eq(True).any()]
    listed = rows if len(rows) <= MOST_FORECASTS else rows.nlargest(MOST_FORECASTS, point)
    columns = ["entity", "horizon", point, *live, *ranges, "reason", *marks]
    listed = drop_lone_entity(listed[columns].sort_values(["entity", "horizon"]))
    title = "forecasts" if len(listed) == len(rows) else f"the {len(listed)} highest forecasts"
    details = {title: table(listed, MOST_FORECASTS), "dagster/row_count": len(rows)}
    if "entity" not in listed:  # Dagster plots these
        for horizon, value in zip(listed["horizon"], listed[point], strict=True):
            details[f"{point}, horizon {horizon}"] = value
    if stale := {name for names in rows["stale"].unique() for name in names.split(", ") if name}:
        details["stale"] = ", ".join(sorted(stale))
    details["reason"] = f"{newest['reason']} by {newest['cause']}" if newest["cause"] else newest["reason"]
    details["recorded at"] = newest["recorded_at"]
    return details


def _why_empty(run: Run, origin: Step) -> str:
    if origin > run.context.readiness.last_complete:
        return "its as-of day has not ended"
    return "the features' series have no release that gives it a row. It reruns when one arrives."
