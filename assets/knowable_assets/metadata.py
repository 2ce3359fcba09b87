"""Each stage's output, in the form that the UI shows."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg
import pandas as pd

from knowable_assets.report_server import report_url
from knowable_pipeline.backtest.record import newest_recorded
from knowable_pipeline.backtest.selection import fold_scores
from knowable_pipeline.results import tables
from knowable_pipeline.results.stored import drop_lone_entity
from knowable_pipeline.results.summary import headline_scores
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.study.resolving import decode_categories
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar.periods import Step

PREVIEW_ROWS = 12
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
    rows = rows.drop(columns=list(procedure.auxiliary_columns))
    return preview(decode_categories(rows, procedure.features)) | {"dagster/row_count": len(panel)}


def _diagnostics(run: Run) -> Details:
    parts = run.output(graph.DIAGNOSTICS)
    return {name: "\n".join(findings) for name, findings in zip(parts["name"], parts["findings"], strict=True)}


def _selection(run: Run) -> Details:
    selection = run.results.require_selection()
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


def _report(run: Run) -> Details:
    url = report_url(run.results.study.name)
    return {**({"open the report": dg.MetadataValue.url(url)} if url else {}), "path": str(run.results.report_path)}


_BY_STAGE: dict[Stage, Callable[[Run], Details]] = {
    graph.AS_OF: _as_of,
    graph.FEATURES: _features,
    graph.LABELS: lambda run: preview(run.output(graph.LABELS)),
    graph.DIAGNOSTICS: _diagnostics,
    graph.SELECTION: _selection,
    graph.SCORES: _scores,
    graph.REPORT: _report,
}


def describe_stage(run: Run, stage: Stage) -> Details:
    """Return the metadata of a stage as a whole."""
    return _BY_STAGE[stage](run) if stage in _BY_STAGE else {}


def describe_partitions(run: Run, stage: Stage, partitions: Sequence[str]) -> dict[str, Details]:
    """Return the metadata of each of a stage's partitions."""
    if stage.partitions == "horizon":
        return _horizons(run, stage, partitions)
    return _origins(run, stage, partitions)


def _horizons(run: Run, stage: Stage, partitions: Sequence[str]) -> dict[str, Details]:
    if stage is graph.VALIDATION:
        rows = fold_scores(run.output(graph.VALIDATION), run.results.kind)
    else:
        rows = tables.candidate_scores(run.results, run.results.require_selection())
    return {partition: preview(rows[rows["horizon"] == int(partition)], 200) for partition in partitions}


def _origins(run: Run, stage: Stage, partitions: Sequence[str]) -> dict[str, Details]:
    cadence = run.results.procedure.cadence
    ready = set(run.context.origins.tolist())
    forecasts = {}
    if stage is graph.FORECASTS:
        newest = newest_recorded(run.output(graph.FORECASTS), run.results.require_selection().number)
        forecasts = dict(list(newest.groupby("origin")))
    details = {}
    for partition in partitions:
        origin = cadence.parse(partition)
        if origin in ready and stage is graph.AUDIT:
            details[partition] = {"verdict": "passed"}
        elif origin in ready and cadence.name(origin) in forecasts:
            details[partition] = _forecasts(forecasts[cadence.name(origin)], run.results.kind.point)
        else:
            details[partition] = no_rows(_why_empty(run, origin))
    return details


def _forecasts(rows: pd.DataFrame, point: str) -> Details:
    """Describe one origin's forecasts. Of many entities, it gives their mean."""
    newest = rows.iloc[-1]
    stale = {name for names in rows["stale"].unique() for name in names.split(", ") if name}
    return {
        **({"stale": ", ".join(sorted(stale))} if stale else {}),
        "dagster/row_count": len(rows),
        **{
            f"{point}, horizon {horizon}": float(mean)
            for horizon, mean in rows.groupby("horizon")[point].mean().items()
        },
        "reason": f"{newest['reason']} by {newest['cause']}" if newest["cause"] else newest["reason"],
        "recorded at": newest["recorded_at"],
    }


def _why_empty(run: Run, origin: Step) -> str:
    if origin > run.context.readiness.last_complete:
        return "its as-of day has not ended"
    return "the features' series have no release that gives it a row. It reruns when one arrives."
