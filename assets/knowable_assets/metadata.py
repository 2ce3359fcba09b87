"""Each stage's output, in the form that the UI shows."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg
import pandas as pd

from knowable_assets.reports import report_url
from knowable_pipeline.backtest.record import standing
from knowable_pipeline.backtest.selection import fold_scores
from knowable_pipeline.results import tables
from knowable_pipeline.results.stored import without_lone_entity
from knowable_pipeline.results.summary import headline_scores
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.study.resolving import with_categories
from knowable_pipeline.targets import kind_of

PREVIEW_ROWS = 12
Details = dict[str, Any]


def table(frame: pd.DataFrame, rows: int = PREVIEW_ROWS) -> dg.MetadataValue:
    """The last rows. As a table, unlike Markdown, a user's names stay text."""
    records = json.loads(frame.tail(rows).to_json(orient="records", date_format="iso", double_precision=6))
    schema = dg.TableSchema([dg.TableColumn(str(name), str(kind)) for name, kind in frame.dtypes.items()])
    return dg.MetadataValue.table([dg.TableRecord(record) for record in records], schema)


def preview(frame: pd.DataFrame, rows: int = PREVIEW_ROWS) -> Details:
    return {"dagster/row_count": len(frame), "preview": table(without_lone_entity(frame.tail(rows)), rows)}


def no_rows(why: str) -> Details:
    return {"dagster/row_count": 0, "no rows because": why}


def _as_of(run: Run) -> Details:
    series = tables.series(run.results.archive, run.results.procedure.series)
    return {"origins": len(run.givens.origins), "series": table(series, 50)}


def _features(run: Run) -> Details:
    panel = run.output(graph.FEATURES)
    procedure = run.results.procedure
    last = panel.pick(slice(-PREVIEW_ROWS, None))
    rows = last.table(last.values, procedure.cadence, run.output(graph.AS_OF).entities).drop(
        columns=list(procedure.aids)
    )
    return preview(with_categories(rows, procedure.features)) | {"dagster/row_count": len(panel)}


def _selection(run: Run) -> Details:
    selection = run.results.numbered()
    return {"selection": selection.number, "frozen at": selection.made_at, "reason": selection.reason}


def _scores(run: Run) -> Details:
    scores = run.output(graph.SCORES).scores
    kind = kind_of(run.results.study)
    main = scores[scores["metric"] == kind.score_name].dropna()
    return {
        "dagster/row_count": len(scores),
        **{f"{kind.score_name}, horizon {row.horizon}": row.value for row in main.itertuples()},
        "scores": table(headline_scores(scores, kind), 20),
    }


def _report(run: Run) -> Details:
    url = report_url(run.results.study.name)
    return {**({"open the report": dg.MetadataValue.url(url)} if url else {}), "path": str(run.results.report_path)}


_OF_STAGES: dict[Stage, Callable[[Run], Details]] = {
    graph.AS_OF: _as_of,
    graph.FEATURES: _features,
    graph.LABELS: lambda run: preview(run.output(graph.LABELS)),
    graph.DIAGNOSTICS: lambda run: {r.name: "\n".join(r.findings) for r in run.output(graph.DIAGNOSTICS).itertuples()},
    graph.SELECTION: _selection,
    graph.SCORES: _scores,
    graph.REPORT: _report,
}


def of_stage(run: Run, stage: Stage) -> Details:
    return _OF_STAGES[stage](run) if stage in _OF_STAGES else {}


def of_partitions(run: Run, stage: Stage, partitions: Sequence[str]) -> dict[str, Details]:
    kind = kind_of(run.results.study)
    cadence = run.results.procedure.cadence
    if stage.partitions == "horizon":
        is_validation = stage is graph.VALIDATION
        rows = (
            fold_scores(run.output(stage), kind)
            if is_validation
            else tables.choice(run.results, run.results.numbered())
        )
        return {partition: preview(rows[rows["horizon"] == int(partition)], 200) for partition in partitions}
    origins = {partition: cadence.parse(partition) for partition in partitions}
    if stage is graph.FORECASTS:
        made = dict(list(standing(run.output(stage), run.results.numbered().number).groupby("origin")))
        found = {o: _forecasts(made[cadence.name(o)], kind.point) for o in origins.values() if cadence.name(o) in made}
    else:
        found = {origin: {"verdict": "passed"} for origin in origins.values()}
    is_ready = set(run.givens.origins.tolist()).__contains__
    return {p: found[o] if o in found and is_ready(o) else no_rows(_why_empty(run, o)) for p, o in origins.items()}


def _forecasts(rows: pd.DataFrame, point: str) -> Details:
    """Of many entities, their mean."""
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


def _why_empty(run: Run, origin: int) -> str:
    if origin > run.givens.readiness.last_complete:
        return "its as-of day has not ended"
    return "the features' series have no release that gives it a row. It reruns when one arrives."
