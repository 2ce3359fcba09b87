"""The outlook: each entity's newest forecasts over all horizons, and the history that runs into them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.backtest.record import KEY, scored
from knowable_pipeline.backtest.selection import selected_rows
from knowable_pipeline.charts import BENCHMARK_PREFIX, BLACK, BLUE, ORANGE, Chart, column_line
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.report.featured_entities import FeaturedEntities
from knowable_pipeline.report.forecast_rows import describe_forecasts, drawn_periods
from knowable_pipeline.report.series_views import evaluate_on_days, is_target
from knowable_pipeline.results.stored import Results
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts
from knowable_pipeline.targets.kind import TargetKind
from knowable_pipeline.targets.number.charts import alert_levels, fan, value_axis

# The entities whose history the page carries.
MOST_HISTORIES = 2_000
# Counts that are smaller than this on average keep their forecasts' decimals, or most would read 0 or 1.
LEAST_WHOLE_MEAN = 10
TYPICAL_ERROR = {"Typical error": ["error_low", "error_high"]}


@dataclass(frozen=True)
class Outlook:
    """The newest forecasts in rank order, and the first entities' history as it was known when they were made."""

    forecasts: pd.DataFrame
    # By entity and period. It has no entities unless the forecasts continue one series.
    history: pd.DataFrame

    @property
    def is_count(self) -> bool:
        """Whether the target is a count that is large enough for its forecasts to be shown whole."""
        values = self.history.to_numpy(float)
        known = values[~np.isnan(values)]
        return bool(len(known) and (known == known.round()).all() and np.abs(known).mean() >= LEAST_WHOLE_MEAN)


def build_outlook(
    results: Results,
    inputs: Inputs,
    featured: FeaturedEntities,
    newest: pd.DataFrame,
    benchmarks: list[BenchmarkForecasts],
) -> Outlook:
    """Return the outlook for some of the newest forecasts."""
    kind = inputs.kind
    rows = describe_forecasts(results, newest, benchmarks)
    rows["period"] = drawn_periods(inputs, rows)
    history = _history(inputs, rows)
    columns = [*KEY, "about", "title", "period", kind.point, "baseline", "outcome", "made", "note"]
    columns += kind.drawn_bounds
    columns += [BENCHMARK_PREFIX + benchmark.name for benchmark in benchmarks]
    if kind.has_events:
        columns += ["alert"] if kind.is_binary else ["chance", "alert"]
    rows = rows[columns]
    if not kind.is_binary and not kind.drawn_ranges:
        errors = _typical_errors(results, featured, rows)
        least = -np.inf if history.empty or (history < 0).any(axis=None) else rows[kind.point].clip(upper=0)
        low = (rows[kind.point] - errors).clip(lower=least)
        rows = rows.assign(typical_error=errors, error_low=low, error_high=rows[kind.point] + errors)
    return Outlook(rows, history)


def _typical_errors(results: Results, featured: FeaturedEntities, rows: pd.DataFrame) -> pd.Series:
    """Return the mean absolute error of each row's entity and horizon since the freeze, or else in validation."""
    validated = selected_rows(results.validation_forecasts(results.require_selection()), results.kind)
    keys = ["entity", "horizon"]
    errors = pd.Series(np.nan, rows.index)
    for forecasts in (scored(featured.official), validated):
        past = forecasts[forecasts["origin"] < rows["origin"].max()]
        sizes = (past[results.kind.point] - past["outcome"].astype(float)).abs()
        means = sizes.groupby([past[key] for key in keys]).mean().rename("error")
        errors = errors.fillna(rows.join(means, on=keys)["error"])
    return errors


def _history(inputs: Inputs, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the target's last periods as known at the newest origin, for the first of these rows' entities."""
    procedure = inputs.procedure
    tree = procedure.outcomes[procedure.horizons[0]]
    if rows.empty or not is_target(inputs, tree):
        return pd.DataFrame()
    cadence = procedure.cadence
    origin = cadence.steps_named(rows["origin"].iloc[:1])
    count = max(cadence.steps_in_chart, 2 * max(map(abs, procedure.horizons)))
    steps = origin + np.arange(1 - count, 1)
    entities = rows["entity"].unique()[:MOST_HISTORIES]
    facts = inputs.facts
    if not tree.reads_across_entities:
        facts = facts.for_entities(np.flatnonzero(pd.Index(facts.entities).isin(entities)))
    (values,) = evaluate_on_days(inputs, facts, tree, cadence.as_of_day(origin), origin, count)
    ends_period = inputs.labels.periods.last_steps(steps) == steps
    return pd.DataFrame(values, facts.entities, cadence.names(steps)).loc[entities, ends_period]


def outlook_chart(inputs: Inputs, outlook: Outlook, entity: str, title: str) -> Chart:
    """Draw an entity's history running into its forecasts and their ranges."""
    kind = inputs.kind
    past = pd.DataFrame({"period": outlook.history.columns, "history": outlook.history.loc[entity].to_numpy()})
    rows = outlook.forecasts[outlook.forecasts["entity"] == entity]
    ranges = kind.drawn_ranges or TYPICAL_ERROR
    joined = _from_last_known(past, rows, kind, ranges)
    ahead = [
        *fan(ranges, joined),
        column_line("Forecast", joined, kind.point, BLUE, mode="lines+markers"),
    ]
    traces = [
        *(trace | {"starts_from_history": True, "stays_in_view": True} for trace in ahead),
        *charts.benchmark_lines(rows, mode="lines+markers"),
        column_line("Known at the time", past, "history", BLACK, 1.8),
        column_line("Outcome", rows, "outcome", ORANGE, mode="markers"),
    ]
    x, y = charts.time_axis(inputs.procedure.cadence), value_axis(kind.target.unit)
    return charts.figure(title, traces, x, y, 380, shapes=alert_levels(kind), **charts.HOVER_BY_PERIOD)


def _from_last_known(
    past: pd.DataFrame, rows: pd.DataFrame, kind: TargetKind, ranges: dict[str, list[str]]
) -> pd.DataFrame:
    """Put the last value before the forecasts at their head, where the fan opens. outlook.js does the same."""
    last = past[past["period"] < rows["period"].min()].dropna().tail(1)
    columns = [kind.point, *(bound for bounds in ranges.values() for bound in bounds)]
    start = last[["period"]].assign(**dict.fromkeys(columns, last["history"]))
    return pd.concat([start, rows[["period", *columns]]])
