"""Find an outcome that is passed off as a feature, which no change to later facts would show.

The target is regressed on each feature at every shift in time. A feature is a copy if it leaves almost nothing
unexplained, on rows whose outcomes had not been released yet.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from knowable_pipeline.expressions.tree import Node, series_node
from knowable_pipeline.inputs.features import newest_values
from knowable_pipeline.inputs.labels import Labels
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.scoring.sentences import counted
from knowable_pipeline.study.candidates import WEIGHT_PREFIX
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.resolving import ColumnDefinition
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.queries.facts import EVER, Facts

# In steps, the nearest first.
SHIFTS = np.array(sorted(range(-60, 61), key=abs))
# With fewer rows than these, or fewer that differ from the commonest outcome, a match could be chance.
LEAST_ROWS = 24
LEAST_OF_EACH = 3
# A panel is thinned to about this many rows. Where outcomes are 0 or 1 the ones may be rare, so more are kept.
MOST_ROWS = 2_000
MOST_BINARY_ROWS = 20_000
# A copy leaves less than this share of the variance that the target's newest known value leaves.
MOST_UNEXPLAINED = 0.01
# It must also do so without this share of a number's largest changes, such as those of 2020, which anything explains.
TRIMMED = 0.1
# In a panel, this many of the entities with most rows are also tried one by one.
ENTITIES_ALONE = 3
_EXACT = 1e-9
_ROUNDING = 1e-12


@dataclass(frozen=True)
class _Original:
    """What a feature may be a copy of, and the facts that hold it."""

    description: str
    facts: Facts
    tree: Node
    is_binary: bool

    @property
    def column(self) -> str:
        """The name of the column with its newest known value. The brackets keep it apart from a series' name."""
        return f"({self.tree})"


def find_target_copies(inputs: Inputs, outcomes: Labels, allowed: Collection[str]) -> list[str]:
    """Describe each feature that gives the target almost exactly before it is released, unless that is `allowed`."""
    procedure = inputs.procedure
    suspects = _suspect_features(inputs, allowed)
    if not suspects or not len(inputs.features):
        return []
    most_rows = MOST_BINARY_ROWS if inputs.kind.is_binary else MOST_ROWS
    entities = np.flatnonzero(np.bincount(inputs.features.entities))[:: len(inputs.features) // most_rows + 1]
    rows = inputs.features.for_entities(entities)
    originals = _list_originals(inputs, outcomes)

    # A copy may also hide inside an expression, as in mean(copy, 3), so the series behind each feature are tried too.
    all_series = dict.fromkeys(name for series in suspects.values() for name in series)
    columns = {name: ColumnDefinition.from_tree(series_node(name)) for name in all_series}
    columns |= {original.column: ColumnDefinition.from_tree(original.tree) for original in originals}
    newest = newest_values(columns, inputs.facts.for_entities(entities), procedure, inputs.origins).reindex_like(rows)

    messages: dict[str, str] = {}
    for original in originals:
        search = _CopySearch(original, entities, newest, procedure.cadence)
        series_matches = {name: search.describe_match(newest, name) for name in all_series}
        for feature, series in suspects.items():
            matches = {f"Feature {feature!r}": _first_match(search, rows, procedure, feature)}
            matches |= {f"Series {name!r}, which feature {feature!r} reads,": series_matches[name] for name in series}
            for subject, match in matches.items():
                if match and feature not in messages:
                    messages[feature] = (
                        f"{subject} {match}, before the target was released. It is the outcome with hindsight: remove "
                        f"it or, if it is meant, list {feature!r} under `audit: {{may_equal_target: [...]}}`."
                    )
    return list(messages.values())


def _first_match(search: "_CopySearch", rows: Panel, procedure: Procedure, feature: str) -> str | None:
    """Describe the first of a feature's stored columns that is a copy. A model's series has none."""
    stored = procedure.stored_names(feature) if feature in procedure.features | procedure.auxiliary_columns else []
    matches = (search.describe_match(rows, name, procedure.columns[name].horizon or 0) for name in stored)
    return next(filter(None, matches), None)


def _suspect_features(inputs: Inputs, allowed: Collection[str]) -> dict[str, list[str]]:
    """Return each feature that could be a copy, with the series that could make it one.

    The target's own series are no copies of it, and attributes count only where a feature reads nothing else.
    """
    procedure = inputs.procedure
    divisors = {
        name: column
        for name, column in procedure.auxiliary_columns.items()
        if column.is_at_target and not name.startswith(WEIGHT_PREFIX)
    }
    suspects = {}
    for feature, definition in (procedure.model_series | procedure.features | divisors).items():
        series = inputs.facts.dated(definition.series) or definition.series
        others = [name for name in series if name not in procedure.target_series]
        if others and feature not in allowed:
            suspects[feature] = others
    return suspects


def _list_originals(inputs: Inputs, outcomes: Labels) -> list[_Original]:
    """List the target's distinct expressions, and its series if it has only one: a level gives its growth away."""
    procedure = inputs.procedure
    originals = {
        str(tree): _Original("the target", outcomes.facts, tree, inputs.kind.is_binary)
        for tree in procedure.outcomes.values()
    }
    if len(procedure.target_series) == 1:
        tree = series_node(*procedure.target_series)
        level = _Original(f"the target's series, {tree},", inputs.facts, tree, is_binary=False)
        originals.setdefault(str(tree), level)
    return list(originals.values())


class _CopySearch:
    """The search for copies of one original, among columns that have the same rows as `newest`."""

    def __init__(self, original: _Original, entities: np.ndarray, newest: Panel, cadence: Cadence) -> None:
        self.original = original
        self.cadence = cadence

        # The final value and the day of the first release, by step and entity.
        # An empty step stands at either end, for all that lie beyond.
        log = original.facts.for_entities(entities).history(str(original.tree))
        final = log.pick(log.superseded == EVER)
        steps = cadence.step_of(log.end[log.is_first])
        self.first_step = steps.min(initial=newest.origins[0]) - 1
        shape = steps.max(initial=newest.origins[0]) - self.first_step + 2, len(entities)
        self.outcomes = np.full(shape, np.nan)
        self.released = np.full(shape, -EVER)
        self.outcomes[steps - self.first_step, final.entity] = final.value
        self.released[steps - self.first_step, final.entity] = log.released[log.is_first]

        # By row, the newest value known at its origin, and that value's step. A copy must add to what this explains.
        column = newest.names.index(original.column)
        self.last_known = newest.values[:, column]
        if original.is_binary or np.isnan(self.last_known).all():
            self.last_known = np.zeros(len(newest))
        self.last_known_steps = newest.origins - np.nan_to_num(newest.ages[:, column].astype(float), nan=EVER)

    def describe_match(self, panel: Panel, name: str, ahead: int = 0) -> str | None:
        """Say in words what of the original a column gives, or return None if it is no copy.

        An `at_target` column is about the step that lies so far `ahead` of its origin.
        """
        panel = panel.select({name: name})
        panel = replace(panel, ages=panel.ages - ahead)
        rows = np.flatnonzero(~np.isnan(panel.values[:, 0] + self.last_known))
        counts = np.bincount(panel.entities[rows])
        entity_count = int(np.count_nonzero(counts))
        match = self._match_rows(panel, rows)
        if match or entity_count < 2:
            return match
        # Each entity may have a scale of its own, so it is a copy too if it is one in each of the longest.
        for entity in np.argsort(-counts, kind="stable")[: min(ENTITIES_ALONE, entity_count)]:
            match = self._match_rows(panel, rows[panel.entities[rows] == entity])
            if not match:
                return None
        return match

    def _match_rows(self, panel: Panel, rows: np.ndarray) -> str | None:
        """Describe the nearest shift at which these rows of one column give outcomes that were not yet released."""
        if len(rows) < LEAST_ROWS:
            return None
        # The arrays of steps, outcomes and flags are by row and shift.
        steps = (panel.origins[rows] - panel.ages[rows, 0].astype(int))[:, None] + SHIFTS
        cells = (steps - self.first_step).clip(0, len(self.outcomes) - 1), panel.entities[rows, None]
        outcomes = self.outcomes[cells]
        is_unreleased = self.released[cells] > self.cadence.as_of_day(panel.origins[rows])[:, None]
        is_future = is_unreleased & (steps > self.last_known_steps[rows, None]) & ~np.isnan(outcomes)

        values = panel.values[rows, 0]
        terms = np.column_stack([np.ones(len(rows)), _standardise(self.last_known[rows]), _standardise(values)])
        unexplained = _unexplained_share(terms, outcomes, is_future)
        for shift in np.flatnonzero(unexplained < MOST_UNEXPLAINED):
            compared = is_future[:, shift]
            if not self._is_beyond_chance(terms[compared], outcomes[compared, shift]):
                continue
            # A seasonal feature gives next summer's outcome, but no better than it gives last summer's.
            past_outcomes = outcomes[:, ~is_future.any(axis=0)]
            if self._explains_any(terms, past_outcomes, 2 * unexplained[shift] + _EXACT):
                continue
            likeness = _describe_likeness(values[compared], outcomes[compared, shift])
            when = self._describe_shift(int(SHIFTS[shift]))
            return f"{likeness} {self.original.description} {when} at all {compared.sum()} rows compared"
        return None

    def _explains_any(self, terms: np.ndarray, outcomes: np.ndarray, most_unexplained: float) -> bool:
        """Tell whether the terms explain any column of outcomes this well, and not by chance."""
        is_present = ~np.isnan(outcomes)
        return any(
            self._is_beyond_chance(terms[is_present[:, shift]], outcomes[is_present[:, shift], shift])
            for shift in np.flatnonzero(_unexplained_share(terms, outcomes, is_present) < most_unexplained)
        )

    def _is_beyond_chance(self, terms: np.ndarray, outcomes: np.ndarray) -> bool:
        """Tell whether a close fit rests on enough varied rows, and not only on a few huge changes."""
        if len(outcomes) < LEAST_ROWS:
            return False
        _, counts = np.unique(outcomes, return_counts=True)
        if len(outcomes) - counts.max() < LEAST_OF_EACH:
            return False

        def unexplained_in(is_used: np.ndarray) -> float:
            return float(_unexplained_share(terms, outcomes[:, None], is_used[:, None])[0])

        if self.original.is_binary or unexplained_in(np.ones(len(terms), bool)) < _EXACT:
            return True
        without_feature = terms[:, :-1]
        changes = np.abs(outcomes - without_feature @ np.linalg.lstsq(without_feature, outcomes)[0])
        return unexplained_in(changes <= np.quantile(changes, 1 - TRIMMED)) < 2 * MOST_UNEXPLAINED

    def _describe_shift(self, shift: int) -> str:
        if not shift:
            return f"of the same {self.cadence.unit}"
        return f"{counted(abs(shift), self.cadence.unit)} {'later' if shift > 0 else 'earlier'}"


def _standardise(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def _unexplained_share(terms: np.ndarray, outcomes: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Regress each column of outcomes on the terms, and return the share of error that adding the last term leaves.

    Each column uses rows of its own, so the normal equations of all are solved as one batch.
    """
    counts = is_used.sum(axis=0)
    outcomes = np.where(is_used, outcomes, 0)
    outcomes = np.where(is_used, outcomes - outcomes.sum(axis=0) / np.maximum(counts, 1), 0)
    products = np.tensordot(is_used, terms[:, :, None] * terms[:, None], (0, 0))
    moments = (outcomes.T @ terms)[..., None]
    squares = (outcomes**2).sum(axis=0)

    def squared_error(term_count: int) -> np.ndarray:
        inverse = np.linalg.pinv(products[:, :term_count, :term_count], _ROUNDING, hermitian=True)
        weights = inverse @ moments[:, :term_count]
        return squares - (weights * moments[:, :term_count]).sum(axis=(1, 2))

    before = squared_error(terms.shape[1] - 1)
    after = squared_error(terms.shape[1])
    return np.divide(after, before, out=np.ones(len(before)), where=before > _EXACT * squares)


def _describe_likeness(values: np.ndarray, outcomes: np.ndarray) -> str:
    if np.array_equal(values, outcomes):
        return "equals"
    return "equals the complement of" if np.array_equal(values, 1 - outcomes) else "gives almost exactly"
