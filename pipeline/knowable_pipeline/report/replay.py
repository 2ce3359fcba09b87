"""What the slider over origins shows: a series or an expression as it was known at each origin, and as it is today."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.charts import BLACK, BLUE, ORANGE, Chart, column_line, line, numbers
from knowable_pipeline.inputs.evaluation import evaluate
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.inputs.windows import windows_for
from knowable_pipeline.report.featured_entities import FeaturedEntities
from knowable_pipeline.study.expressions import ACROSS, Node, series_node
from knowable_pipeline.targets import number_charts
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.readers.context import unequal

# By the calendar's `every`, how many weeks or months are in view up to the origin.
MOST_LINES = 12
# Over all lines and entities. It keeps the page within a few MB.
MOST_VALUES = 150_000


def replay(inputs: Inputs, shown: FeaturedEntities) -> dict[str, Any]:
    """`periods` names each step in view, and origins and values refer to them by place."""
    procedure = inputs.procedure
    cadence = inputs.procedure.cadence
    width = cadence.steps_in_chart
    made = cadence.steps_named(shown.forecasts["origin"])
    most_origins = MOST_VALUES // (width * len(shown.entities))
    origins = procedure.origins(made.min(), made.max())[-most_origins:]
    ahead = max(*procedure.horizons, 0) + 3
    steps = np.arange(origins[0] - width + 1, origins[-1] + ahead + 1)
    lines: list[dict[str, Any]] = []
    size = 0
    for name, tree in list(_choices(inputs, shown).items())[:MOST_LINES]:
        changes = _changes(inputs, shown, tree, origins, width)
        today = _today(inputs, shown, tree, steps)
        size += len(changes) + today.size
        if lines and size > MOST_VALUES:
            break
        lines.append({"name": name, "is_target": _is_target(inputs, tree), "entities": _split(shown, changes, today)})
    stops = [
        {"name": cadence.name(origin), "day": day_text(cadence.as_of_day(origin)), "place": int(origin - steps[0])}
        for origin in origins
    ]
    return {
        "periods": cadence.names(steps).tolist(),
        "origins": stops,
        "opens_at": int(np.searchsorted(origins, cadence.parse(_peak_origin(inputs, shown)))),
        "width": width,
        "ahead": ahead,
        "lines": lines,
    }


def _peak_origin(inputs: Inputs, shown: FeaturedEntities) -> str:
    """The slider opens where the forecast was highest. At the newest origin, then and now would be one line."""
    own = shown.forecasts[shown.forecasts["entity"] == shown.entities[0]]
    return own.sort_values(["horizon", inputs.kind.point], ascending=[True, False])["origin"].iloc[0]


def _is_target(inputs: Inputs, tree: Node) -> bool:
    """Whether the forecasts are of this very line, and so can be drawn as its continuation."""
    target = inputs.procedure.target
    return target.kind == "number" and not target.within and set(inputs.procedure.outcomes.values()) == {tree}


def _choices(inputs: Inputs, shown: FeaturedEntities) -> dict[str, Node]:
    """A number's target, then the series in use, then the features. One across entities would need them all."""
    names: dict[Node, str] = {}
    for name, tree in _named_trees(inputs, shown):
        is_text = tree.form == "series" and shown.facts.series[tree.name].categories
        if shown.facts.dated(tree.series) and not is_text and not tree.forms.intersection(ACROSS):
            names.setdefault(tree, name)
    return {name: tree for tree, name in names.items()}


def _named_trees(inputs: Inputs, shown: FeaturedEntities) -> Iterator[tuple[str, Node]]:
    procedure = inputs.procedure
    if _is_target(inputs, outcome := procedure.outcomes[procedure.horizons[0]]):
        yield procedure.target.label or outcome.name or "The target", outcome
    # Revised series come first, since they show the point best. Half of the lines are left for features.
    series = sorted(procedure.series, key=lambda name: shown.facts.history(name).is_first.all())
    yield from ((name, series_node(name)) for name in series[: MOST_LINES // 2])
    yield from ((f"{name} (feature)", feature.tree) for name, feature in procedure.features.items() if feature.tree)


def _values(
    inputs: Inputs, shown: FeaturedEntities, tree: Node, days: np.ndarray, last: np.ndarray, count: int
) -> np.ndarray:
    """By day, entity and step."""
    windows = windows_for([tree], shown.facts, inputs.procedure.cadence, days, last, count, _is_target(inputs, tree))
    return evaluate(tree, windows, count, strict=False)


def _today(inputs: Inputs, shown: FeaturedEntities, tree: Node, steps: np.ndarray) -> np.ndarray:
    return _values(inputs, shown, tree, np.array([clock.today(inputs.procedure.timezone)]), steps[-1:], len(steps))[0]


def _changes(inputs: Inputs, shown: FeaturedEntities, tree: Node, origins: np.ndarray, width: int) -> pd.DataFrame:
    """Only where an origin's view differs from the one before, which is mostly in a few of its newest steps."""
    cadence = inputs.procedure.cadence
    values = _values(inputs, shown, tree, cadence.as_of_day(origins), origins, width)
    before = np.full(values.shape, np.nan)
    before[1:, :, : -cadence.stride] = values[:-1, :, cadence.stride :]
    steps, entities, columns = np.nonzero(unequal(values, before))
    places = steps * cadence.stride + columns
    return pd.DataFrame({"entity": entities, "step": steps, "place": places, "value": values[steps, entities, columns]})


def _split(shown: FeaturedEntities, changes: pd.DataFrame, today: np.ndarray) -> list[dict[str, Any]]:
    """For each entity, in rank order."""
    places = map(shown.place, shown.entities)
    return [{"today": numbers(today[p]), "changes": change_log(changes[changes["entity"] == p])} for p in places]


def change_log(changes: pd.DataFrame) -> dict[str, list]:
    """As `viewAt` in page.js reads it: at each `step`, the period at `place` takes a `value`."""
    return {"step": changes["step"].tolist(), "place": changes["place"].tolist(), "value": numbers(changes["value"])}


def replay_chart(inputs: Inputs, rows: pd.DataFrame) -> Chart:
    """Empty, for the page to fill as the slider moves."""
    kind = inputs.kind
    none = rows[:0]
    traces = [
        *number_charts.fan(kind, none),
        line("As now known", [], [], BLACK, 1.5, meta="today"),
        line("As known then", [], [], ORANGE, 3, meta="then", mode="lines+markers"),
        column_line("Forecast", none, kind.point, BLUE, mode="lines+markers", marker={"color": BLUE, "size": 8}),
    ]
    x, y = charts.time_axis(inputs.procedure.cadence), number_charts.value_axis("")
    return charts.figure("What was known then, and what is known now", traces, x, y, 360, **charts.BY_PERIOD)
