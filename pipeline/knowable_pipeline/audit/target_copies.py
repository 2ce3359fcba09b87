"""Find an outcome that is passed off as a feature, which no change to later facts would show."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from knowable_pipeline.inputs.features import newest_values
from knowable_pipeline.inputs.labels import Labels
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.study.expressions import Node, series_node
from knowable_pipeline.study.resolving import Definition
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.queries.facts import EVER, Facts

SHIFTS = np.array(sorted(range(-60, 61), key=abs))
# With fewer rows than these, or fewer that differ from the commonest outcome, a match could be chance.
LEAST_ROWS = 24
LEAST_OF_EACH = 3
# An event may be rare, so more of its rows are compared.
MOST_ROWS = {"event": 20_000, "number": 2_000}
# A copy leaves less than this share of the variance that the target's newest known value leaves.
MOST_UNEXPLAINED = 0.01
# It must also do so without this share of a number's largest changes, such as those of 2020, which anything explains.
TRIMMED = 0.1
# In a panel, this many of the entities with most rows are also tried one by one.
ENTITIES_ALONE = 3
_EXACT = 1e-9
_ROUNDING = 1e-12


@dataclass(frozen=True)
class _Target:
    """What a feature may be a copy of, and the facts that hold it."""

    in_words: str
    facts: Facts
    tree: Node
    is_event: bool


def target_copies(inputs: Inputs, outcomes: Labels, meant: Collection[str]) -> list[str]:
    """Describe each feature that gives the target almost exactly, before the target is released."""
    procedure = inputs.procedure
    cadence = inputs.procedure.cadence

    def others(definition: Definition) -> list[str]:
        """Return the series that it reads, but for the target's own, which are no copies of it."""
        dated = inputs.facts.dated(definition.series)
        return [name for name in dated or definition.series if name not in procedure.target_series]

    features = {name: column for name, column in procedure.features.items() if name not in meant and others(column)}
    if not features or not len(inputs.features):
        return []
    rows, places = _sampled(inputs.features, MOST_ROWS[procedure.target.kind])
    # A copy may also hide inside an expression, as in mean(copy, 3).
    columns = {name: Definition.of(series_node(name)) for column in features.values() for name in others(column)}
    trees = procedure.outcomes.values()
    targets = {
        f"({tree})": _Target("the target", outcomes.facts, tree, procedure.target.kind == "event") for tree in trees
    }
    if len(procedure.target_series) == 1:  # a copy of a level gives its growth away too
        tree = series_node(*procedure.target_series)
        targets.setdefault(f"({tree})", _Target(f"the target's series, {tree},", inputs.facts, tree, is_event=False))
    columns |= {anchor: Definition.of(target.tree) for anchor, target in targets.items()}
    plain = newest_values(columns, inputs.facts.of_some(places), procedure, inputs.origins).for_keys_of(rows)
    found: dict[str, str] = {}
    for anchor, one in targets.items():
        target = _Outcomes(one, places, plain, anchor, cadence)
        of_series = {name: target.copied_by(plain, name) for name in columns if name in procedure.feature_series}
        for name, column in features.items():
            matches = {f"Feature {name!r}": target.copied_by(rows, name)}
            matches |= {
                f"Series {series!r}, which feature {name!r} reads,": of_series[series] for series in others(column)
            }
            if subject := next((subject for subject, match in matches.items() if match), None):
                found.setdefault(
                    name,
                    f"{subject} {matches[subject]}, before the target was released. It is the outcome with hindsight: "
                    f"remove it or, if it is meant, list {name!r} under `audit: {{may_equal_target: [...]}}`.",
                )
    return list(found.values())


def _sampled(features: Panel, most_rows: int) -> tuple[Panel, np.ndarray]:
    """Return the rows of evenly spread entities, numbered afresh, and those entities' places."""
    places = np.flatnonzero(np.bincount(features.entities))[:: len(features) // most_rows + 1]
    rows = features.pick(np.isin(features.entities, places))
    return Panel(rows.names, rows.origins, np.searchsorted(places, rows.entities), rows.values, rows.ages), places


class _Outcomes:
    """The newest outcome of each step and entity, and the value that was the newest known at each row's origin."""

    def __init__(self, target: _Target, places: np.ndarray, rows: Panel, anchor: str, cadence: Cadence) -> None:
        self.cadence = cadence
        self.target = target
        log = target.facts.of_some(places).history(str(target.tree))
        newest = log.pick(log.superseded == EVER)
        steps = cadence.step_of(log.end[log.is_first])
        self.first_step = steps.min(initial=rows.origins[0]) - 1
        # An empty step stands at either end, for all that lie beyond.
        shape = steps.max(initial=rows.origins[0]) - self.first_step + 2, len(places)
        self.values = np.full(shape, np.nan)
        self.released = np.full(shape, -EVER)
        self.values[steps - self.first_step, newest.entity] = newest.value
        self.released[steps - self.first_step, newest.entity] = log.released[log.is_first]
        place = rows.names.index(anchor)
        self.anchors = rows.values[:, place]
        self.anchor_steps = rows.origins - np.nan_to_num(rows.ages[:, place].astype(float), nan=EVER)

    def copied_by(self, panel: Panel, column: str) -> str | None:
        """Say in words what of the target the column gives, if anything. Each entity may have a scale of its own."""
        place = panel.names.index(column)
        uses_anchors = not self.target.is_event and not np.isnan(self.anchors).all()
        anchors = self.anchors if uses_anchors else np.zeros(len(panel))
        rows = np.flatnonzero(~np.isnan(panel.values[:, place] + anchors))
        counts = np.bincount(panel.entities[rows])
        if (match := self._match(panel, place, anchors, rows)) or np.count_nonzero(counts) < 2:
            return match
        for entity in np.argsort(-counts, kind="stable")[: min(ENTITIES_ALONE, np.count_nonzero(counts))]:
            if not (match := self._match(panel, place, anchors, rows[panel.entities[rows] == entity])):
                break
        return match

    def _match(self, panel: Panel, place: int, anchors: np.ndarray, rows: np.ndarray) -> str | None:
        if len(rows) < LEAST_ROWS:
            return None
        steps = (panel.origins[rows] - panel.ages[rows, place].astype(int))[:, None] + SHIFTS
        cells = (steps - self.first_step).clip(0, len(self.values) - 1), panel.entities[rows, None]
        outcomes = self.values[cells]
        days = self.cadence.as_of_day(panel.origins[rows])
        is_early = (
            (self.released[cells] > days[:, None]) & (steps > self.anchor_steps[rows, None]) & ~np.isnan(outcomes)
        )
        values = panel.values[rows, place]
        terms = np.column_stack([np.ones(len(rows)), _standard(anchors[rows]), _standard(values)])
        unexplained = _unexplained(terms, outcomes, is_early)
        for shift in np.flatnonzero(unexplained < MOST_UNEXPLAINED):
            early = is_early[:, shift]
            if not self._is_beyond_chance(terms[early], outcomes[early, shift]):
                continue
            # A seasonal feature gives next summer's outcome, but no better than it gives last summer's.
            if self._gives_any(terms, outcomes[:, ~is_early.any(axis=0)], 2 * unexplained[shift] + _EXACT):
                continue
            how = _how(values[early], outcomes[early, shift])
            when = self._when(int(SHIFTS[shift]))
            return f"{how} {self.target.in_words} {when} at all {early.sum()} rows compared"
        return None

    def _gives_any(self, terms: np.ndarray, outcomes: np.ndarray, most_unexplained: float) -> bool:
        is_there = ~np.isnan(outcomes)
        return any(
            self._is_beyond_chance(terms[is_there[:, shift]], outcomes[is_there[:, shift], shift])
            for shift in np.flatnonzero(_unexplained(terms, outcomes, is_there) < most_unexplained)
        )

    def _is_beyond_chance(self, terms: np.ndarray, outcomes: np.ndarray) -> bool:
        if (
            len(outcomes) < LEAST_ROWS
            or len(outcomes) - np.unique(outcomes, return_counts=True)[1].max() < LEAST_OF_EACH
        ):
            return False
        if self.target.is_event or _unexplained(terms, outcomes[:, None], np.ones((len(terms), 1), bool))[0] < _EXACT:
            return True
        changes = np.abs(outcomes - terms[:, :-1] @ np.linalg.lstsq(terms[:, :-1], outcomes)[0])
        is_usual = changes <= np.quantile(changes, 1 - TRIMMED)
        return bool(_unexplained(terms, outcomes[:, None], is_usual[:, None])[0] < 2 * MOST_UNEXPLAINED)

    def _when(self, shift: int) -> str:
        if not shift:
            return f"of the same {self.cadence.unit}"
        return f"{abs(shift)} {self.cadence.unit}{'s' * (abs(shift) != 1)} {'later' if shift > 0 else 'earlier'}"


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def _unexplained(terms: np.ndarray, outcomes: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Regress each column of outcomes on the terms, and return the share of error that adding the last term leaves."""
    counts = is_used.sum(axis=0)
    outcomes = np.where(is_used, outcomes, 0)
    outcomes = np.where(is_used, outcomes - outcomes.sum(axis=0) / np.maximum(counts, 1), 0)
    products = np.tensordot(is_used, terms[:, :, None] * terms[:, None], (0, 0))
    moments = (outcomes.T @ terms)[..., None]
    squares = (outcomes**2).sum(axis=0)

    def left_by(count: int) -> np.ndarray:
        weights = np.linalg.pinv(products[:, :count, :count], _ROUNDING, hermitian=True) @ moments[:, :count]
        return squares - (weights * moments[:, :count]).sum(axis=(1, 2))

    before, after = left_by(terms.shape[1] - 1), left_by(terms.shape[1])
    return np.divide(after, before, out=np.ones(len(before)), where=before > 1e-9 * squares)


def _how(values: np.ndarray, outcomes: np.ndarray) -> str:
    if np.array_equal(values, outcomes):
        return "equals"
    return "equals the complement of" if np.array_equal(values, 1 - outcomes) else "gives almost exactly"
