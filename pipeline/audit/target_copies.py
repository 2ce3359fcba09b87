"""An outcome passed off as a feature, which no change to later facts would show."""

from collections.abc import Collection

import numpy as np

from pipeline.inputs.features import newest_values
from pipeline.inputs.labels import Labels
from pipeline.inputs.panel import Panel
from pipeline.inputs.training import Inputs
from pipeline.study.expressions import series_node
from pipeline.study.resolving import Definition
from vintages.calendar.cadence import Cadence
from vintages.pairs import paired
from vintages.queries.facts import EVER, History

SHIFTS = sorted(range(-60, 61), key=abs)
# With fewer rows than these, a match could be chance.
LEAST_ROWS, LEAST_OF_EACH = 24, 3
# An event may be rare, so more of its rows are compared.
MOST_ROWS_OF_EVENTS, MOST_ROWS_OF_NUMBERS = 20_000, 2_000


class _Outcomes:
    """The newest outcome of each slot and entity."""

    def __init__(self, log: History, cadence: Cadence) -> None:
        last = log if (is_newest := log.superseded == EVER).all() else log.pick(is_newest)
        self.cadence, self.values, self.first_released = cadence, last.value, log.released[log.is_first]
        self.cells = paired(cadence.slot_of(last.end), last.entity)
        self.ever_taken = np.sort(log.value[~np.isnan(log.value)])
        self.is_event = np.isin(self.ever_taken, (0, 1)).all()

    def has_most_of(self, values: np.ndarray) -> bool:
        first, after = (np.searchsorted(self.ever_taken, np.sort(values), side) for side in ("left", "right"))
        return 2 * int(np.count_nonzero(after > first)) > len(values)

    def copied_by(self, panel: Panel, column: str) -> str | None:
        """What of the target the column equals, in words."""
        place, most = panel.names.index(column), MOST_ROWS_OF_EVENTS if self.is_event else MOST_ROWS_OF_NUMBERS
        present = np.flatnonzero(~np.isnan(panel.values[:, place]))
        panel = panel.pick(present[:: len(present) // most + 1])
        forms = self._forms(panel.values[:, place])
        if not forms or not len(self.values):
            return None
        slots, days = panel.origins - panel.ages[:, place].astype(int), self.cadence.as_of_day(panel.origins)
        for shift in SHIFTS:
            is_early, outcomes = self._unreleased(slots + shift, panel.entities, days)
            for form, copy in forms.items():
                if np.array_equal(copy[is_early], outcomes) and _is_beyond_chance(outcomes):
                    return f"{form}the target {self._when(shift)} at all {len(outcomes)} rows compared"
        return None

    def _forms(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """The ways in which these values could stand for outcomes."""
        if not self.is_event:
            return {"": values} if self.has_most_of(values) else {}
        levels = np.unique(values)
        return {"": values == levels[1], "the complement of ": values == levels[0]} if len(levels) == 2 else {}

    def _unreleased(self, slots: np.ndarray, entities: np.ndarray, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these have an outcome that was still to come on their day, and those outcomes."""
        wanted = paired(slots, entities)
        rows = np.searchsorted(self.cells, wanted).clip(max=len(self.cells) - 1)
        is_early = (self.cells[rows] == wanted) & ~np.isnan(self.values[rows]) & (self.first_released[rows] > days)
        return is_early, self.values[rows[is_early]]

    def _when(self, shift: int) -> str:
        if not shift:
            return f"of the same {self.cadence.unit}"
        return f"{abs(shift)} {self.cadence.unit}s {'later' if shift > 0 else 'earlier'}"


def _is_beyond_chance(outcomes: np.ndarray) -> bool:
    commonest = np.unique(outcomes, return_counts=True)[1].max(initial=0)
    return len(outcomes) >= LEAST_ROWS and len(outcomes) - commonest >= LEAST_OF_EACH


def target_copies(inputs: Inputs, outcomes: Labels, meant: Collection[str]) -> list[str]:
    """Features that equal the target, or its complement, before the target is released."""
    procedure, found = inputs.procedure, dict[str, str]()
    logs = [_Outcomes(series.history, procedure.cadence) for series in outcomes.facts.series.values()]
    # A copy may also hide inside an expression, as in mean(copy, 3).
    plain = {
        name: Definition.of(series_node(name)) for name in procedure.feature_series if _may_copy(inputs, name, logs)
    }
    of_series = newest_values(plain, inputs.facts, procedure, inputs.origins) if plain else inputs.features
    for name, definition in procedure.features.items():
        # An earlier release of the target is no copy of it, however little it is revised.
        if name in meant or set(definition.series) <= set(procedure.target_series):
            continue
        suspects = {f"Feature {name!r}": (inputs.features, name)}
        suspects |= {
            f"Series {s!r}, which feature {name!r} reads,": (of_series, s) for s in definition.series if s in plain
        }
        for subject, (panel, column) in suspects.items():
            for match in filter(None, (log.copied_by(panel, column) for log in logs)):
                found.setdefault(
                    name,
                    f"{subject} equals {match}, before the target was released. It is the outcome with hindsight: "
                    f"remove it or, if it is meant, list {name!r} under `audit: {{may_equal_target: [...]}}`.",
                )
    return list(found.values())


def _may_copy(inputs: Inputs, series: str, logs: list[_Outcomes]) -> bool:
    """A copy of an event has two values, and one of a number only the target's."""
    values = inputs.facts.history(series).value
    values, is_the_target = values[~np.isnan(values)], series in inputs.procedure.target_series
    return len(np.unique(values)) == 2 or (not is_the_target and any(log.has_most_of(values) for log in logs))
