"""The report's slider over origins, which shows a series as it was known at each origin and as it is today."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.charts import BLACK, BLUE, ORANGE, Chart, column_line, json_numbers, line
from knowable_pipeline.expressions.tree import Node, series_node
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.report.featured_entities import FeaturedEntities
from knowable_pipeline.report.series_views import change_log, evaluate_on_days, is_target
from knowable_pipeline.results.periods import period_titles
from knowable_pipeline.targets.number.charts import fan, value_axis
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.readers.parts import unequal

# The series and features that the reader can choose between.
MOST_LINES = 12
# Over all lines and entities. It keeps the page within a few MB.
MOST_VALUES = 150_000
STEPS_PAST_THE_HORIZON = 3
# The origins that the slider's long step skips, by the time between them.
LONG_STEPS = {"day": 7, "week": 13, "month": 12, "quarter": 4}


def replay_data(inputs: Inputs, featured: FeaturedEntities) -> dict[str, object]:
    """Return what replay.js needs. `periods` names each step in view, and origins and values refer to them by place."""
    procedure = inputs.procedure
    cadence = procedure.cadence
    width = cadence.steps_in_chart
    forecast_origins = cadence.steps_named(featured.forecasts["origin"])
    most_origins = MOST_VALUES // (width * len(featured.entities))
    origins = procedure.origins(forecast_origins.min(), forecast_origins.max())[-most_origins:]
    ahead = max(*procedure.horizons, 0) + STEPS_PAST_THE_HORIZON
    steps = np.arange(origins[0] - width + 1, origins[-1] + ahead + 1)
    lines: list[dict[str, object]] = []
    size = 0
    for name, tree in list(_lines_on_offer(inputs, featured).items())[:MOST_LINES]:
        changes = _changes_by_origin(inputs, featured, tree, origins, width)
        today = _values_today(inputs, featured, tree, steps)
        size += len(changes) + today.size
        if lines and size > MOST_VALUES:
            break
        entities = _by_entity(featured, changes, today)
        lines.append(
            {
                "name": name,
                "is_target": is_target(inputs, tree),
                "spacing": _spacing(inputs, tree),
                "entities": entities,
            }
        )
    stops = [
        {"name": cadence.name(origin), "day": day_text(cadence.as_of_day(origin)), "place": int(origin - steps[0])}
        for origin in origins
    ]
    return {
        "periods": cadence.names(steps).tolist(),
        "titles": period_titles(cadence.last_day(steps), cadence.frequency).tolist(),
        "origins": stops,
        "opens_at": int(np.searchsorted(origins, cadence.parse(_peak_origin(inputs, featured)))),
        "long_step": LONG_STEPS[cadence.every],
        "width": width,
        "ahead": ahead,
        "lines": lines,
    }


def _spacing(inputs: Inputs, tree: Node) -> int:
    """Return the steps from one of a line's values to the next, where it has no gap."""
    return max(inputs.procedure.cadence.spacing_of(inputs.facts.series[name].frequency) for name in tree.series)


def _peak_origin(inputs: Inputs, featured: FeaturedEntities) -> str:
    """Return the origin of the highest forecast, where the slider opens. At the newest, then and now would coincide."""
    rows = featured.forecasts[featured.forecasts["entity"] == featured.entities[0]]
    return rows.sort_values(["horizon", inputs.kind.point], ascending=[True, False])["origin"].iloc[0]


def _lines_on_offer(inputs: Inputs, featured: FeaturedEntities) -> dict[str, Node]:
    """Return the distinct lines that can be drawn, by name. One across entities cannot, since it needs them all."""
    names: dict[Node, str] = {}
    for name, tree in _candidate_lines(inputs, featured):
        is_text = tree.is_series and featured.facts.series[tree.name].categories
        if featured.facts.dated(tree.series) and not is_text and not tree.reads_across_entities:
            names.setdefault(tree, name)
    return {name: tree for tree, name in names.items()}


def _candidate_lines(inputs: Inputs, featured: FeaturedEntities) -> Iterator[tuple[str, Node]]:
    """Yield names and expressions: a number's target, then the series in use, then the features."""
    procedure = inputs.procedure
    outcome = procedure.outcomes[procedure.horizons[0]]
    if is_target(inputs, outcome):
        yield procedure.target.label or outcome.name or "The target", outcome
    # Revised series come first, since they show the point best. Half of the lines are left for features.
    series = sorted(procedure.series, key=lambda name: featured.facts.history(name).is_first.all())
    yield from ((name, series_node(name)) for name in series[: MOST_LINES // 2])
    yield from ((f"{name} (feature)", feature.tree) for name, feature in procedure.features.items() if feature.tree)


def _values_today(inputs: Inputs, featured: FeaturedEntities, tree: Node, steps: np.ndarray) -> np.ndarray:
    """Return a line's values as known today, by entity and step."""
    today = np.array([clock.today(inputs.procedure.timezone)])
    return evaluate_on_days(inputs, featured.facts, tree, today, steps[-1:], len(steps))[0]


def _changes_by_origin(
    inputs: Inputs, featured: FeaturedEntities, tree: Node, origins: np.ndarray, width: int
) -> pd.DataFrame:
    """List the values in which each origin's view differs from the one before. Mostly a few of its newest do."""
    cadence = inputs.procedure.cadence
    values = evaluate_on_days(inputs, featured.facts, tree, cadence.as_of_day(origins), origins, width)
    before = np.full(values.shape, np.nan)
    before[1:, :, : -cadence.stride] = values[:-1, :, cadence.stride :]
    steps, entities, columns = np.nonzero(unequal(values, before))
    places = steps * cadence.stride + columns
    return pd.DataFrame({"entity": entities, "step": steps, "place": places, "value": values[steps, entities, columns]})


def _by_entity(featured: FeaturedEntities, changes: pd.DataFrame, today: np.ndarray) -> list[dict[str, object]]:
    return [
        {"today": json_numbers(today[place]), "changes": change_log(changes[changes["entity"] == place])}
        for place in map(featured.place, featured.entities)
    ]


def replay_chart(inputs: Inputs, rows: pd.DataFrame) -> Chart:
    """Return the slider's chart with no data, for the page to fill as the slider moves."""
    kind = inputs.kind
    no_rows = rows[:0]
    traces = [
        *fan(kind.drawn_ranges, no_rows),
        line("As now known", [], [], BLACK, 1.5, meta="today", exact=True),
        line("As known then", [], [], ORANGE, 3, meta="then", exact=True, mode="lines+markers"),
        column_line("Forecast", no_rows, kind.point, BLUE, mode="lines+markers", marker={"color": BLUE, "size": 8}),
    ]
    traces = [trace | {"stays_in_view": not trace.get("exact")} for trace in traces]
    x, y = charts.time_axis(inputs.procedure.cadence), value_axis("")
    return charts.figure("What was known then, and what is known now", traces, x, y, 360, **charts.HOVER_BY_PERIOD)
