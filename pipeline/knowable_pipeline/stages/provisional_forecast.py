"""Make the provisional forecast of `knowable forecast`, and set it beside the last recorded one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.provisional import (
    Suppositions,
    add_suppositions,
    forecast_newest,
    inputs_on,
    known_on,
    releases_between,
)
from knowable_pipeline.backtest.record import KEY
from knowable_pipeline.inputs.label_periods import LabelPeriods
from knowable_pipeline.inputs.rescaling import report_rescalings
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.results.effects import Change, release_effects
from knowable_pipeline.results.explanation import entity_position
from knowable_pipeline.results.stored import Results, drop_lone_entity
from knowable_pipeline.results.summary import official_forecasts
from knowable_pipeline.results.tables import forecast_table
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.previews import preview
from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Day, Step, day_text, parse_day
from knowable_vintages.errors import InputError


@dataclass(frozen=True)
class Provisional:
    """A forecast from what was known on a day. It is not recorded."""

    day: str
    # The columns of `forecasts`, then `provisional, last_origin, last_forecast, change`.
    forecasts: pd.DataFrame
    # What has come out since the last recorded forecast.
    releases: pd.DataFrame
    # For one entity, each release's effect on the `change`.
    effects: pd.DataFrame


def provisional_forecast(
    workspace: Workspace, as_of: str | None, suppositions: Suppositions, entity: str | None, top: int | None
) -> Provisional:
    """Apply the selection to what was known on a day, by default today, and to what is supposed."""
    if top is not None and top < 1:
        raise InputError("--top must be 1 or more.")
    with preview(workspace) as run:
        results = run.results
        selection = run.results.require_selection()
        results.require_audit()
        procedure = results.procedure
        cadence = results.procedure.cadence
        today = clock.today(results.study.timezone)
        day = parse_day(as_of) if as_of else today
        origin = cadence.first_to_see(day)
        if day > today or origin < procedure.freeze:
            first = day_text(Day(cadence.as_of_day(Step(procedure.freeze - cadence.stride)) + 1))
            raise InputError(f"--as-of must lie from {first}, in the freeze's {cadence.every}, to today.")
        rescaled = run.output(graph.RESCALED)
        facts = run.output(graph.AS_OF)
        place = None if facts.is_panel and entity is None else entity_position(facts, entity, procedure.entity)
        fitter = run.context.fitter
        known = known_on(facts, day)
        inputs = inputs_on(day, add_suppositions(known, procedure, suppositions, place, day), procedure)
        rows = forecast_newest(inputs, selection, fitter, day)
        has_forecasts = entity in rows["entity"].array if facts.is_panel and entity else not rows.empty
        report_rescalings(rescaled, day, has_forecasts=has_forecasts)
        if not has_forecasts:
            raise InputError(
                f"On {day_text(day)} no feature had a value for origin {cadence.name(origin)} that was no older than "
                "`max_age`, so there is no forecast. See `knowable status`, or give an earlier --as-of."
            )
        table = _add_last_forecast(results, rows, origin, inputs.labels.periods)
        if facts.is_panel and entity:  # only now, since an alert may go by rank
            table = table[table["entity"] == entity]
        is_by_model = table.pop("last_fallback").eq(False) & ~table["fallback"]
        changes = [] if place is None else _changes(table[is_by_model], inputs)
        effects = release_effects(changes, inputs, selection, fitter, place or 0, known if suppositions else None)
    if top:
        table = table.sort_values(["horizon", results.kind.point], ascending=[True, False]).groupby("horizon").head(top)
    last_on_stride = procedure.forecast_cadence.on_or_before(Step(origin - 1))
    last = Step(max(cadence.steps_named(table["last_origin"].dropna()), default=last_on_stride))
    releases = releases_between(facts, cadence.as_of_day(last), day, place)
    return Provisional(day_text(day), drop_lone_entity(table.reset_index(drop=True)), releases, effects)


def _changes(table: pd.DataFrame, inputs: Inputs) -> list[Change]:
    """Return how one entity's forecasts have moved since the last forecasts of the same periods."""
    parse = inputs.procedure.cadence.parse
    return [
        Change(
            row["horizon"],
            parse(row["last_origin"]),
            parse(row["origin"]),
            row["last_forecast"],
            row[inputs.kind.point],
        )
        for row in table.to_dict("records")
    ]


def _add_last_forecast(results: Results, rows: pd.DataFrame, origin: Step, periods: LabelPeriods) -> pd.DataFrame:
    """Add the newest recorded forecast of the same period, where there is one."""
    point = results.kind.point
    procedure = results.procedure
    pairs = [
        (procedure.cadence.name(earlier), its_horizon, horizon)
        for horizon in procedure.horizons
        for earlier, its_horizon in periods.earlier_forecasts(origin, horizon)
    ]
    same = pd.DataFrame(pairs, columns=["origin", "horizon", "now"]).astype(
        {"origin": "str", "horizon": int, "now": int}
    )
    official = official_forecasts(results, results.forecasts(results.require_selection(), set(same["origin"])))
    last = same.merge(official[[*KEY, point, "fallback"]]).drop_duplicates(["now", "entity"]).drop(columns="horizon")
    last = last.rename(
        columns={"origin": "last_origin", "now": "horizon", point: "last_forecast", "fallback": "last_fallback"}
    )
    rows = rows.assign(outcome=np.nan, live=np.nan, live_selection=pd.Series(pd.NA, rows.index, object)).sort_values(
        ["horizon", "entity"]
    )
    table = forecast_table(rows, results.require_selection(), results.archive).assign(provisional=True)
    table = table.merge(last, on=["horizon", "entity"], how="left")
    return table.assign(change=table[point] - table["last_forecast"])
