"""`TargetKind`, the interface to all that differs between events and numbers."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from knowable_pipeline.charts import Chart
from knowable_pipeline.study.candidates import Recipe, weight_column
from knowable_pipeline.study.target import Alerts, Target
from knowable_pipeline.targets.model import Learner, Model
from knowable_pipeline.targets.scores import Score
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.calendar.cadence import Cadence

# With fewer scored origins than this, no significance is claimed.
LEAST_ORIGINS = 20


def widest_range(quantile_columns: list[str]) -> list[str]:
    """Return the columns that bound the 95% range, or else the outermost ones."""
    usual = ["q0.025", "q0.975"]
    if set(usual) <= set(quantile_columns):
        return usual
    if len(quantile_columns) < 2:
        return quantile_columns
    return [quantile_columns[0], quantile_columns[-1]]


@dataclass(frozen=True)
class TargetKind(ABC):
    """How one kind of target is checked, fitted, scored, alerted on, drawn and put into words.

    A table of forecasts has the kind's `columns`, its `baseline_columns`, and `outcome`.
    """

    name: ClassVar[str]
    # Whether every outcome is 0 or 1.
    is_binary: ClassVar[bool]
    # The NumPy type of an outcome.
    outcome_type: ClassVar[str]
    # Combines the outcomes of the periods that a `within` label covers.
    over_periods: ClassVar[np.ufunc]
    # The baselines that compete in validation. A tie goes to the first.
    baseline_names: ClassVar[tuple[str, ...]]
    # The metric that a hindsight study reports beside the main score.
    second_score: ClassVar[str]
    # Whether winning at nearly every origin is evidence that one candidate is better than another.
    allows_sign_test: ClassVar[bool]

    # Why a forecast of a candidate with steps is marked `fallback`.
    steps_fallback_reason: ClassVar[str]
    # What validation's column `fallbacks` counts. None where validation never falls back, and so has no such column.
    validation_fallback_note: ClassVar[str | None]
    # How a benchmark's forecasts of single periods become one forecast of a `within` label.
    within_benchmark_note: ClassVar[str]

    target: Target
    alerts: Alerts
    select_by: str | None = None
    # The candidates that have a model of histories, which may fail.
    model_candidates: frozenset[str] = frozenset()

    # Forecasts and labels

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The columns of a forecast: the point forecast, then any quantiles."""

    @property
    def point(self) -> str:
        """The column of the point forecast."""
        return self.columns[0]

    @property
    def quantile_columns(self) -> list[str]:
        """The columns of the quantiles, lowest first."""
        return self.columns[1:]

    @property
    def baseline_columns(self) -> list[str]:
        """The columns of the baseline's forecast, in the order of `columns`."""
        return ["baseline", *(f"baseline_{column}" for column in self.quantile_columns)]

    @property
    def columns_with_baseline(self) -> list[str]:
        """The columns of a forecast, and then those of its baseline."""
        return [*self.columns, *self.baseline_columns]

    @property
    def brief_columns(self) -> list[str]:
        """The columns that a summary shows: the point forecast, and the bounds of one range."""
        return [self.point, *widest_range(self.quantile_columns)]

    @property
    def labels_any_period(self) -> bool:
        """Whether a label says that something happened in any of several periods, and not in which."""
        return False

    @abstractmethod
    def invalid_outcomes(self, values: np.ndarray) -> np.ndarray:
        """Tell which values cannot be outcomes of this kind."""

    @abstractmethod
    def describe_invalid_outcome(self, series: str, value: str) -> str:
        """Return the message that refuses such a value. `value` also says where it is."""

    # Fitting

    def can_forecast(self, recipe: Recipe, rows: FeatureRows, horizon: int) -> np.ndarray:
        """Tell which rows the candidate can forecast."""
        return np.ones(len(rows), bool)

    def trains_on(self, recipe: Recipe, rows: FeatureRows, horizon: int) -> np.ndarray:
        """Tell which rows the candidate trains on. For an average, those that any member can use."""
        by_leaf = []
        for leaf in recipe.leaves:
            has_weight = rows.column(weight_column(leaf.weight)) > 0 if leaf.weight else True
            by_leaf.append(self.can_forecast(leaf, rows, horizon) & has_weight)
        return np.logical_or.reduce(by_leaf)

    def usable_part(self, recipe: Recipe, training: TrainingSet) -> TrainingSet:
        """Return the part of a training set that the candidate trains on: its own modes, rows and `window`."""
        training = training.for_modes(recipe.training_modes)
        is_usable = self.trains_on(recipe, training.rows, training.horizon)
        return (training if is_usable.all() else training.pick(is_usable)).newest(recipe.window)

    @abstractmethod
    def check_last_step(self, name: str, step: object, is_fitted: bool) -> None:
        """Check that a candidate's last step can forecast this kind. It is asked before fitting, and again after."""

    @abstractmethod
    def fit(self, recipe: Recipe, training: TrainingSet, learn: Learner) -> Model:
        """Fit a candidate, calling `learn` for each estimator that it needs."""

    def falls_back(self, training: TrainingSet) -> bool:
        """Tell whether the training set holds too little to fit any steps on."""
        return False

    @abstractmethod
    def baseline(self, name: str, recipe: Recipe, training: TrainingSet) -> Model:
        """Fit one of `baseline_names`, for comparison with the candidate."""

    @abstractmethod
    def check_forecasts(self, forecasts: np.ndarray) -> None:
        """Check that a candidate's forecasts are valid."""

    def ranges_around(
        self, values: np.ndarray, rows: FeatureRows, tested: TrainingSet, earlier: np.ndarray, training: TrainingSet
    ) -> np.ndarray:
        """Return quantiles for a model's values, from its `earlier` ones for the `tested` part of a training set."""
        return np.zeros((len(rows), 0))

    def fallback_reason(self, candidate: str) -> str:
        """Say why a candidate's forecast that is marked `fallback` is not its own."""
        if candidate in self.model_candidates:
            return "the baseline, since the model could not forecast this row"
        return self.steps_fallback_reason

    # Scoring

    @property
    @abstractmethod
    def scores(self) -> list[Score]:
        """The scores that it can be judged by. The first is the default."""

    @property
    def main_score(self) -> Score:
        """The score that selection and the league go by."""
        return next(score for score in self.scores if self.select_by in (None, score.name))

    @property
    def score(self) -> Score:
        """The score behind skills and tests. It is the main one, unless that is no mean of losses."""
        return self.main_score if self.main_score.is_mean_loss else self.scores[0]

    @property
    def score_name(self) -> str:
        """The name of `score` in tables."""
        return self.score.name

    @property
    def score_title(self) -> str:
        """The name of `score` in sentences."""
        return self.score.title

    @property
    def outcome_columns(self) -> list[str]:
        """The columns that a forecast is scored against."""
        return ["outcome", "scale"] if self.select_by == "mase" else ["outcome"]

    @property
    @abstractmethod
    def headline_metrics(self) -> tuple[str, ...]:
        """The metrics that `knowable run` prints."""

    @property
    def reported_ranges(self) -> list[float]:
        """The central ranges whose coverage a summary gives, in percent."""
        return []

    def losses_in(self, rows: pd.DataFrame, columns: list[str] | None = None) -> np.ndarray:
        """Return the loss of each row of a table. `columns` names a forecast other than the candidate's."""
        return self.score.terms(rows[columns or self.columns].to_numpy(float), rows)

    def baseline_losses_in(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the baseline's loss in each row of a table."""
        return self.losses_in(rows, self.baseline_columns)

    @abstractmethod
    def other_metrics(self, rows: pd.DataFrame) -> dict[str, float]:
        """Return the other metrics of one horizon's forecasts. One that is undefined is NaN."""

    def is_covered(self, forecasts: np.ndarray, outcomes: np.ndarray) -> dict[str, np.ndarray]:
        """Tell which outcomes lie in each central range, under the name of its coverage. A bound is inside."""
        return {}

    def is_enough_to_test(self, rows: pd.DataFrame) -> bool:
        """Tell whether a test of skill on these rows can be relied on."""
        return rows["origin"].nunique() >= LEAST_ORIGINS

    def scarce_evidence(self, metrics: Mapping[str, float], period: str) -> tuple[float, str]:
        """Return the count and the noun of what there is too little of, where a test of skill is withheld."""
        return metrics["origins"], period

    # Benchmarks

    def benchmark_steps(self, steps: np.ndarray, is_counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the steps that each label covers, return those at which a benchmark's forecasts are read and added up."""
        return steps, is_counted

    @abstractmethod
    def check_benchmark(self, name: str, forecasts: pd.DataFrame) -> None:
        """Check that a benchmark's values can be forecasts of this kind."""

    # Alerts

    @property
    def has_events(self) -> bool:
        """Whether there is anything to alert on: the event itself, or a number's crossing of a level."""
        return True

    @abstractmethod
    def happened(self, outcomes: np.ndarray) -> np.ndarray:
        """Tell in which outcomes the thing that is alerted on happened."""

    @abstractmethod
    def event_probabilities(self, forecasts: np.ndarray) -> np.ndarray:
        """Return the probability that each forecast gives to the thing that is alerted on."""

    def as_events(self, rows: pd.DataFrame, threshold: float | pd.Series) -> pd.DataFrame:
        """Add `probability` and `alerted` to one horizon's forecasts, and make their `outcome` 0, 1 or NaN."""
        outcomes = rows["outcome"].to_numpy(float, na_value=np.nan)
        rows = rows.assign(
            probability=self.event_probabilities(rows[self.columns].to_numpy(float)),
            outcome=np.where(np.isnan(outcomes), np.nan, self.happened(outcomes)),
        )
        if self.alerts.top:
            return rows.assign(alerted=self._ranks(rows) <= self.alerts.top)
        return rows.assign(alerted=rows["probability"] >= threshold)

    def shares_of_top(self, events: pd.DataFrame, top: int) -> pd.Series:
        """Return each row's share of a place in its origin's `top`. Rows that tie share theirs equally."""
        ties = self._ranks(events).groupby([events["origin"], events["probability"], events[self.point]])
        return ((top + 1 - ties.transform("min")) / ties.transform("size")).clip(0, 1)

    def urgency(self, points: pd.Series) -> pd.Series:
        """Return a sort key that is higher for a forecast further towards what is alerted on."""
        return points if self.alerts.below is None else -points

    def _ranks(self, events: pd.DataFrame) -> pd.Series:
        """Rank each origin's rows from 1 for the likeliest. A tie goes to the more urgent, then to the first entity."""
        order = np.lexsort((-self.urgency(events[self.point]), -events["probability"]))
        return 1 + events[["origin"]].iloc[order].groupby("origin").cumcount().reindex(events.index)

    # Words and charts

    @abstractmethod
    def format_point(self, point: float) -> str:
        """Format a point forecast for a sentence."""

    @abstractmethod
    def within_phrase(self, unit: str) -> str:
        """Return what a `within` label covers, such as "any week" or "all weeks"."""

    @property
    def template_folder(self) -> Path:
        """The folder of `wording.html` and `wording.js`, which have the report's words for this kind."""
        return Path(inspect.getfile(type(self))).parent

    @property
    def drawn_ranges(self) -> dict[str, list[str]]:
        """The ranges that the report shows, widest first, each with the columns of its bounds."""
        return {}

    @property
    def drawn_bounds(self) -> list[str]:
        """The columns of the bounds of all `drawn_ranges`."""
        return [bound for bounds in self.drawn_ranges.values() for bound in bounds]

    @property
    def continues_its_series(self) -> bool:
        """Whether a forecast is a later value of the target's own series, and so can be drawn as its continuation."""
        return False

    @property
    def extra_csv_columns(self) -> list[str]:
        """The columns that follow `outcome` in the report's csv."""
        return []

    @abstractmethod
    def drawn_outcomes(self, rows: pd.DataFrame, read_releases: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Return the columns in which `path_chart` finds what happened.

        `read_releases` looks up each row's outcome as `first_published` and as `now_known`.
        """

    @abstractmethod
    def path_chart(self, rows: pd.DataFrame, title: str, threshold: float, cadence: Cadence) -> Chart:
        """Draw one entity's forecasts at one horizon over time, beside what happened."""

    @abstractmethod
    def quality_charts(self, by_horizon: Mapping[str, pd.DataFrame]) -> dict[str, Chart]:
        """Draw how good the scored forecasts were, given by their horizon in words. The charts are keyed by name."""
