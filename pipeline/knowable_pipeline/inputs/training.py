"""Features and labels together, and the training sets cut from them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from knowable_pipeline.inputs.features import build_features, newest_vintage_rows
from knowable_pipeline.inputs.labels import Labels, build_labels
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.windows import CELLS_AT_ONCE
from knowable_pipeline.study.candidates import Recipe, Training
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.training_set import TrainingSet
from knowable_vintages.queries.facts import EVER, Facts

_CELLS_KEPT = 4 * CELLS_AT_ONCE
_WORTH_LOOKING_AHEAD = 32


class Inputs:
    def __init__(
        self,
        procedure: Procedure,
        facts: Facts,
        origins: np.ndarray,
        features: Panel,
        labels: Labels,
        looks_ahead: bool = True,
    ) -> None:
        self.procedure = procedure
        self.facts = facts
        self.origins = origins
        self.features = features
        self.labels = labels
        self.kind = kind_of(procedure)
        cells = max(len(origins) * len(facts.entities) * len(labels.trees), 1)
        self._most_kept = _CELLS_KEPT // cells
        # Origins are mostly asked about in order, so the next ones' labels can come with the same query.
        self._at_once = self._most_kept // 2 if looks_ahead and self._most_kept >= _WORTH_LOOKING_AHEAD else 1
        self._known: dict[int, dict[int, np.ndarray]] = {}
        self._vintage_rows: dict[int, Panel] = {}

    def __getstate__(self) -> dict:
        return vars(self) | {"_known": {}, "_vintage_rows": {}}

    @classmethod
    def from_facts(cls, facts: Facts, procedure: Procedure, origins: np.ndarray, looks_ahead: bool = True) -> "Inputs":
        features = build_features(facts, procedure, origins)
        return cls(procedure, facts, origins, features, build_labels(facts, procedure), looks_ahead)

    def known_at(self, origin: int) -> dict[int, np.ndarray]:
        """For each horizon, the labels of this origin and the earlier ones as known then, by origin and entity."""
        if origin not in self._known:
            first = self._place(origin) // self._at_once * self._at_once
            block = self.origins[first : first + self._at_once]
            known = self.labels.as_of(self.procedure.cadence.as_of_day(block), self.origins[self.origins <= block[-1]])
            if len(self._known) + len(block) > self._most_kept:
                self._known = {}
            self._known |= {
                at: {horizon: labels[place, : first + place + 1] for horizon, labels in known.items()}
                for place, at in enumerate(block.tolist())
            }
        return self._known[origin]

    def _place(self, origins: np.ndarray | int) -> np.ndarray:
        return np.floor_divide(origins - self.procedure.start, self.procedure.cadence.stride)

    def labels_of(self, rows: Panel, horizon: int, known_at: int) -> np.ndarray:
        return self.known_at(known_at)[horizon][self._place(rows.origins), rows.entities]

    def training_set(self, origin: int, horizon: int, recipe: Recipe) -> TrainingSet:
        """Every row of an earlier origin whose label is known at this one, in each way that the candidate trains."""
        first, *others = (self._labelled(self.training_rows(origin, way), origin, horizon, way) for way in recipe.ways)
        return replace(first, others=tuple(others))

    def _labelled(self, panel: Panel, origin: int, horizon: int, way: Training) -> TrainingSet:
        labels = self.labels_of(panel, horizon, origin)
        is_settled = ~np.isnan(labels)
        outcomes = labels[is_settled].astype(self.kind.outcome_type)
        training = TrainingSet(panel.rows.pick(is_settled), outcomes, panel.rows.pick(~is_settled), horizon, way)
        delays = (
            self._label_delays(panel, is_settled, horizon) if self.procedure.target.quantiles else training.label_delays
        )
        return replace(training, label_delays=delays, minimum=self.minimum(origin))

    def _label_delays(self, panel: Panel, is_settled: np.ndarray, horizon: int) -> np.ndarray:
        """Return each entity's steps from an origin until its label is known, going by the rows that now lack one.

        An entity that has stopped takes the others' delay, and rows that may share a label wait for the last of them.
        """
        newest, newest_labelled = np.zeros((2, len(self.facts.entities)), "int64")
        newest[panel.entities] = panel.origins
        newest_labelled[panel.entities[is_settled]] = panel.origins[is_settled]
        delays = newest - newest_labelled + self.procedure.cadence.stride
        has_label = np.bincount(panel.entities[is_settled], minlength=len(newest)) > 0
        is_current = has_label & (newest == panel.origins.max(initial=-EVER))
        usual = np.quantile(delays[is_current], 0.5, method="higher") if is_current.any() else 1
        return np.maximum(np.where(is_current, delays, usual), horizon) + self.labels.periods.steps_in_one - 1

    def minimum(self, origin: int) -> float:
        """Return the floor of an origin's forecasts. By default it is 0 for a count, and otherwise there is none."""
        minimum = self.procedure.target.minimum
        if minimum is None:
            return 0.0 if self.procedure.cadence.as_of_day(origin) < self._counts_until else -np.inf
        return -np.inf if minimum == "none" else minimum

    @cached_property
    def _counts_until(self) -> int:
        """The day on which the target first had a value that is negative or not whole."""
        name = self.procedure.outcomes[self.procedure.horizons[0]].name
        if self.kind.name != "number" or any(
            tree.form != "series" or tree.name != name for tree in self.procedure.outcomes.values()
        ):
            return -EVER
        history = self.facts.history(name)
        return int(history.released[(history.value < 0) | (history.value % 1 > 0)].min(initial=EVER))

    def training_rows(self, origin: int, way: Training) -> Panel:
        own = self.features.during(self.procedure.start, origin - 1)
        if way == "as_known":
            return own
        if origin not in self._vintage_rows:
            if sum(rows.values.size for rows in self._vintage_rows.values()) > _CELLS_KEPT:
                self._vintage_rows.clear()
            earlier = self.origins[self.origins < origin]
            self._vintage_rows[origin] = newest_vintage_rows(self.facts, self.procedure, earlier, origin)
        return own.filled_from(self._vintage_rows[origin]) if way == "extended" else self._vintage_rows[origin]
