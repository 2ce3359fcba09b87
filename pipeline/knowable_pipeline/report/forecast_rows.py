"""The forecasts of the entities that are followed, with all that the page says of each. Charts, tables and the csv
are all made from this one table, so they cannot disagree."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import KEY, feature_ages
from knowable_pipeline.charts import BENCHMARK, numbers
from knowable_pipeline.inputs.labels import label_table, logged_labels
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.report.featured_entities import FeaturedEntities
from knowable_pipeline.results import summary
from knowable_pipeline.results.stored import Results
from knowable_pipeline.scoring.benchmarks import Outside
from knowable_pipeline.study.expressions import ACROSS
from knowable_pipeline.targets.kind import TargetKind
from knowable_pipeline.targets.number_charts import ranges
from knowable_vintages.calendar import clock


def forecast_rows(results: Results, inputs: Inputs, shown: FeaturedEntities, outside: list[Outside]) -> pd.DataFrame:
    kind = inputs.kind
    rows = shown.forecasts.reset_index(drop=True)
    rows["about"] = summary.about(results, rows)
    rows["period"] = _periods(inputs, rows)
    rows["made"] = np.where((rows["live_selection"] == rows["selection"]).fillna(False), "live", "backtest")
    rows["note"] = _notes(rows, kind)
    rows["caption"] = "as of " + rows["origin"] + (": " + rows["note"]).where(rows["note"] != "", "")
    rows["with_caveat"] = rows[kind.point].where(rows["note"] != "")
    for benchmark in outside:
        rows[BENCHMARK + benchmark.name] = benchmark.at(rows)[kind.point]
    outcomes = _releases(inputs, shown, rows) if kind.name == "number" else _shading(rows)
    drawn = ["period", "caption", "live", "with_caveat"]
    rows = rows.join(outcomes)
    return rows[list(dict.fromkeys([*saved_columns(kind, outside), *drawn, *outcomes]))]


def saved_columns(kind: TargetKind, outside: list[Outside]) -> list[str]:
    """Those that the csv has."""
    columns = [*KEY, "about", kind.point, *(bound for pair in ranges(kind).values() for bound in pair), "baseline"]
    columns += [*(BENCHMARK + benchmark.name for benchmark in outside), "outcome"]
    if kind.name == "number":
        columns += ["first_published", "now_known", *(["chance"] if kind.has_events else [])]
    return [*columns, *(["alert"] if kind.has_events else []), "made", "candidate", "selection", "note"]


def _periods(inputs: Inputs, rows: pd.DataFrame) -> np.ndarray:
    """Where a forecast is drawn: at the period that it is about, or at its origin if it is about several."""
    cadence = inputs.procedure.cadence
    steps = cadence.steps_named(rows["origin"])
    if inputs.procedure.target.within:
        return cadence.names(steps)
    ahead = steps + rows["horizon"].to_numpy()
    # Forecasts of one period from several origins stay side by side.
    return cadence.names(
        ahead if inputs.labels.periods.steps_in_one > cadence.stride else inputs.labels.periods.last_steps(ahead)
    )


def _notes(rows: pd.DataFrame, kind: TargetKind) -> pd.Series:
    read = [kind.point, "stale", "fallback", "label_known", "restated", "live", "live_selection", "selection"]
    records = rows[read].join(feature_ages(rows)["missing"]).to_dict("records")
    return pd.Series(["; ".join(summary.caveats(row, kind)) for row in records], dtype="str")


def _shading(rows: pd.DataFrame) -> pd.DataFrame:
    """1 where an event's chart is shaded."""
    is_settled = rows["outcome"].notna()
    has_later_outcome = is_settled[::-1].groupby([rows["entity"], rows["horizon"]]).cummax()
    flags = pd.DataFrame({"happened": rows["outcome"] == 1, "unsettled": ~has_later_outcome})
    return flags.astype(float).where(flags)


def _releases(inputs: Inputs, shown: FeaturedEntities, rows: pd.DataFrame) -> pd.DataFrame:
    """A number's outcome at its first release and at its newest, whichever the study is judged on."""
    procedure = inputs.procedure
    reads_all = any(tree.forms.intersection(ACROSS) for tree in procedure.outcomes.values())
    at_newest = replace(procedure, target=procedure.target.model_copy(update={"release": "newest"}))
    newest = logged_labels(inputs.facts if reads_all else shown.facts, at_newest)
    logs = {"first_published": newest.with_logs(lambda log: log.only(log.is_first)), "now_known": newest}
    origins = inputs.origins[inputs.origins >= procedure.freeze]
    today = clock.today(procedure.timezone)
    tables = {name: label_table(log, origins, today) for name, log in logs.items()}
    return pd.DataFrame({name: rows[KEY].merge(table, how="left")["outcome"] for name, table in tables.items()})


def packed(rows: pd.DataFrame) -> dict[str, Any]:
    """By column, for the page's script. Text repeats, so it is given once and then by its place."""
    columns: dict[str, Any] = {}
    for name, column in rows.items():
        if column.dtype.kind in "iuf":
            columns[name] = {"values": numbers(column)}
        else:
            places, distinct = pd.factorize(column)
            columns[name] = {"values": distinct.tolist(), "places": places.tolist()}
    return columns
