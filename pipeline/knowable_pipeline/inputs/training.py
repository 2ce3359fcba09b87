"""A study's features and labels together, and the training sets that are cut from them."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np

from knowable_pipeline.expressions.evaluation import evaluate
from knowable_pipeline.inputs.at_target import values_at
from knowable_pipeline.inputs.features import build_features, newest_vintage_rows
from knowable_pipeline.inputs.grids import CELLS_AT_ONCE, build_windows, steps_since_first_fact
from knowable_pipeline.inputs.histories import TARGET, Histories
from knowable_pipeline.inputs.labels import Labels, build_labels, newest_release_labels
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.study.candidates import Recipe, TrainingMode
from knowable_pipeline.study.procedure import Procedure, series_read_by
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.training_set import TrainingSet
from knowable_vintages.calendar.periods import Day, Step
from knowable_vintages.queries.facts import EVER, Facts

_MAX_CACHED_CELLS = 4 * CELLS_AT_ONCE
# Labels are worked out for several origins at once only if the cache has room for this many.
_LEAST_ORIGINS_TO_PREFETCH = 32
# Rows are few if they span less than this share of the origins.
_FEW_ORIGINS_SHARE = 0.25


class Inputs:
    """The feature rows of a study's origins, and their labels as known at any origin."""

    def __init__(
        self,
        procedure: Procedure,
        facts: Facts,
        origins: np.ndarray,
        features: Panel,
        labels: Labels | None = None,
        prefetch_labels: bool = True,
    ) -> None:
        self.procedure = procedure
        self.facts = facts
        self.origins = origins
        self.features = features
        self.labels = labels or build_labels(facts, procedure)
        self.kind = kind_of(procedure)
        label_cells = max(len(origins) * len(facts.entities) * self.labels.arrays_held, 1)
        self._max_cached_origins = _MAX_CACHED_CELLS // label_cells
        # Origins are mostly asked about in order, so the next ones' labels can come with the same query.
        prefetches = prefetch_labels and self._max_cached_origins >= _LEAST_ORIGINS_TO_PREFETCH
        self._block_size = self._max_cached_origins // 2 if prefetches else 1
        self._label_cache: dict[Step, dict[int, np.ndarray]] = {}
        self._last_labels: tuple[Hashable, dict[int, np.ndarray]] | None = None
        self._vintage_cache: dict[Step, Panel] = {}
        self._was_known: dict[Step, dict[int, np.ndarray]] = {}
        # The hashes of the training sets that have been fitted to, which take longer than many a fit.
        self._training_hashes: dict[Hashable, str] = {}
        # The hash and the number of target values of each history that has been built, which are asked for often.
        self._history_summaries: dict[tuple[object, ...], tuple[str, int]] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_label_cache": {}, "_vintage_cache": {}, "_last_labels": None}

    @classmethod
    def from_facts(
        cls, facts: Facts, procedure: Procedure, origins: np.ndarray, prefetch_labels: bool = True
    ) -> "Inputs":
        """Build the features and labels of these origins."""
        return cls(
            procedure, facts, origins, build_features(facts, procedure, origins), prefetch_labels=prefetch_labels
        )

    def with_newest_rows(self, facts: Facts, rows: Panel, origin: Step) -> "Inputs":
        """Return the inputs up to an origin with other facts, and with the rows that those give at that origin."""
        earlier = self.features.during(self.procedure.start, Step(origin - 1))
        panel = Panel.concat(earlier.names, [earlier, rows], len(earlier) + len(rows))
        return Inputs(self.procedure, facts, self.origins, panel, prefetch_labels=False)

    def labels_known_at(self, origin: Step) -> dict[int, np.ndarray]:
        """Return the labels of this origin and the earlier ones as known then, by horizon, origin and entity."""
        if origin not in self._label_cache:
            first = self._place(origin) // self._block_size * self._block_size
            block = self.origins[first : first + self._block_size]
            if len(self._label_cache) + len(block) > self._max_cached_origins:
                self._label_cache = {}
            known = self.labels.as_of(self.procedure.cadence.as_of_day(block), self.origins[self.origins <= block[-1]])
            self._label_cache |= {
                at: {horizon: labels[place, : first + place + 1] for horizon, labels in known.items()}
                for place, at in enumerate(block.tolist())
            }
        return self._label_cache[origin]

    def labels_of(self, rows: Panel, horizon: int, known_at: Step) -> np.ndarray:
        """Return each row's label as known at an origin, or NaN where it was not settled yet."""
        if self._are_cheaper_alone(rows, known_at):
            origins = np.unique(rows.origins)
            (labels,) = self._labels_of_origins(origins, known_at)[horizon]
            return labels[np.searchsorted(origins, rows.origins), rows.entities]
        return self.labels_known_at(known_at)[horizon][self._place(rows.origins), rows.entities]

    def _are_cheaper_alone(self, rows: Panel, known_at: Step) -> bool:
        """Tell whether these rows' labels are few, in a study too large to work all out for their sake."""
        is_large = self._max_cached_origins < _LEAST_ORIGINS_TO_PREFETCH
        if not is_large or not len(rows) or known_at in self._label_cache:
            return False
        return bool(rows.origins[-1] - rows.origins[0] < _FEW_ORIGINS_SHARE * (known_at - self.origins[0]))

    def _labels_of_origins(self, origins: np.ndarray, known_at: Step) -> dict[int, np.ndarray]:
        key = known_at, origins.tobytes()
        if self._last_labels is None or self._last_labels[0] != key:  # each horizon asks for the same
            self._last_labels = key, self.labels.as_of(self.procedure.cadence.as_of_day(np.array([known_at])), origins)
        return self._last_labels[1]

    def was_known(self, horizon: int, origin: Step) -> np.ndarray:
        """Tell, for each entity, whether an origin's label was already known at that origin."""
        if origin not in self._was_known:
            self._was_known[origin] = {
                each: ~np.isnan(labels[-1]) for each, labels in self.labels_known_at(origin).items()
            }
        return self._was_known[origin][horizon]

    def training_hash(self, key: Hashable, training: TrainingSet) -> str:
        """Return a training set's fingerprint, which is worked out once for each key."""
        if key not in self._training_hashes:
            self._training_hashes[key] = training.fingerprint
        return self._training_hashes[key]

    def training_set(self, origin: Step, horizon: int, recipe: Recipe) -> TrainingSet:
        """Return the rows of earlier origins with their labels as known at this one, in each of a recipe's modes."""
        first, *others = (self._training_set_in_mode(origin, horizon, mode) for mode in recipe.training_modes)
        return replace(first, other_modes=tuple(others))

    def training_rows(self, origin: Step, horizon: int, mode: TrainingMode) -> Panel:
        """Return one horizon's rows of the origins before this one, as a training mode makes them."""
        columns = self.procedure.stored_names_at(horizon)
        if mode == "newest_vintage":
            return self._newest_vintage_rows(origin).select(columns)
        as_known = self.features.during(self.procedure.start, Step(origin - 1)).select(columns)
        if mode == "as_known":
            return as_known
        return as_known.filled_from(self._newest_vintage_rows(origin).select(columns))

    def _newest_vintage_rows(self, origin: Step) -> Panel:
        if origin not in self._vintage_cache:
            if sum(rows.values.size for rows in self._vintage_cache.values()) > _MAX_CACHED_CELLS:
                self._vintage_cache.clear()
            earlier = self.origins[self.origins < origin]
            self._vintage_cache[origin] = newest_vintage_rows(self.facts, self.procedure, earlier, origin)
        return self._vintage_cache[origin]

    def future_features(self, origin: Step, steps: np.ndarray) -> dict[str, np.ndarray]:
        """Return each `at_target` feature at some steps, by entity and step, as known at an origin."""
        features = self.procedure.features.items()
        trees = {name: column.tree for name, column in features if column.tree and column.is_at_target}
        found = values_at(trees, self.facts, self.procedure.cadence, np.array([origin]), steps[None]) if trees else {}
        return {name: values[0] for name, values in found.items()}

    def histories(self, origin: Step, recipe: Recipe) -> Histories:
        """Return what a model of histories is handed at an origin: the target and its `series`, as they then stood."""
        procedure = self.procedure
        cadence = procedure.cadence
        target = self._newest_labels.history(procedure.horizons[0], origin)
        trees = {name: procedure.model_series[name] for name in recipe.series}
        series = series_read_by(trees.values())
        count = steps_since_first_fact(self.facts, [*procedure.target_series, *series], cadence, origin)
        count = min(count, recipe.window or count)
        grids = {TARGET: np.pad(target, ((0, 0), (count, 0)), constant_values=np.nan)[:, -count:]}
        if trees:
            origins = np.array([origin])
            windows = build_windows(
                list(trees.values()), self.facts, cadence, cadence.as_of_day(origins), origins, count
            )
            grids |= {name: evaluate(tree, windows, count, strict=False)[0] for name, tree in trees.items()}
        names = self.facts.entities if self.facts.is_panel else np.array([procedure.entity or ""], object)
        undated = [name for name, tree in trees.items() if not self.facts.dated(tree.series)]
        return Histories.from_grids(grids, undated, names, origin)

    def hash_histories(self, origin: Step, recipe: Recipe) -> str:
        """Return a hash of `histories`."""
        return self._summarise_histories(origin, recipe)[0]

    def count_histories(self, origin: Step, recipe: Recipe) -> int:
        """Return how many values of the target `histories` has."""
        return self._summarise_histories(origin, recipe)[1]

    def _summarise_histories(self, origin: Step, recipe: Recipe) -> tuple[str, int]:
        key = origin, recipe.series, recipe.window
        if key not in self._history_summaries:
            histories = self.histories(origin, recipe)
            self._history_summaries[key] = histories.fingerprint, histories.target_count
        return self._history_summaries[key]

    @cached_property
    def _newest_labels(self) -> Labels:
        return newest_release_labels(self.facts, self.procedure)

    def minimum(self, origin: Step) -> float:
        """Return the floor of an origin's forecasts. By default it is 0 for a count, and otherwise there is none."""
        minimum = self.procedure.target.minimum
        if minimum is None:
            return 0.0 if self.procedure.cadence.as_of_day(origin) < self._is_count_until else -np.inf
        return -np.inf if minimum == "none" else minimum

    def _place(self, origins: np.ndarray | Step) -> np.ndarray:
        return np.floor_divide(origins - self.procedure.start, self.procedure.cadence.stride)

    def _training_set_in_mode(self, origin: Step, horizon: int, mode: TrainingMode) -> TrainingSet:
        panel = self.training_rows(origin, horizon, mode)
        labels = self.labels_of(panel, horizon, origin)
        is_settled = ~np.isnan(labels)
        outcomes = labels[is_settled].astype(self.kind.outcome_type)
        training = TrainingSet(panel.rows.pick(is_settled), outcomes, panel.rows.pick(~is_settled), horizon, mode)
        if self.procedure.target.quantiles:
            training = replace(training, label_delays=self._label_delays(panel, is_settled, horizon))
        return replace(training, minimum=self.minimum(origin))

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
        return np.maximum(np.where(is_current, delays, usual), horizon) + self.labels.periods.steps_in_period - 1

    @cached_property
    def _is_count_until(self) -> Day:
        """The day on which the target first had a value that is negative or not whole. Only a series can be a count."""
        tree, *others = set(self.procedure.outcomes.values())
        if others or not tree.is_series or not self.procedure.target.traits.has_range:
            return Day(-EVER)
        history = self.facts.history(tree.name)
        is_no_count = (history.value < 0) | (history.value % 1 > 0)
        return Day(int(history.released[is_no_count].min(initial=EVER)))
