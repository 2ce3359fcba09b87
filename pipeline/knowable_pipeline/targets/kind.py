"""The contract of a kind of target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.target import Alerts, Target
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet

LEAST_ORIGINS = 20


class Model(ABC):
    @property
    def is_its_pipeline(self) -> bool:
        """Whether one scikit-learn pipeline gives its forecasts, with nothing around it."""
        return False

    def pipelines(self) -> list[Any]:
        return []

    @abstractmethod
    def predict(self, rows: FeatureRows) -> np.ndarray:
        """A row for each row given, and a column for each of its kind's `columns`."""

    @abstractmethod
    def describe(self) -> list[str]: ...


class Estimator(Protocol):
    """A candidate's steps, fitted."""

    @property
    def pipeline(self) -> Any: ...

    def call(self, method: str, rows: FeatureRows) -> np.ndarray: ...

    def describe(self) -> list[str]: ...


class Learner(Protocol):
    def __call__(self, recipe: Recipe, training: TrainingSet) -> Estimator: ...


@dataclass(frozen=True)
class Average(Model):
    members: dict[str, Model]

    def predict(self, rows: FeatureRows) -> np.ndarray:
        return np.sum([member.predict(rows) for member in self.members.values()], axis=0) / len(self.members)

    def pipelines(self) -> list[Any]:
        return [pipeline for member in self.members.values() for pipeline in member.pipelines()]

    def describe(self) -> list[str]:
        members = ([f"{name}:", *indented(member.describe())] for name, member in self.members.items())
        return ["The mean of:", *indented([line for lines in members for line in lines])]


def widest_range(quantiles: list[str]) -> list[str]:
    """Of these columns, the bounds of the 95% range, or else the outermost."""
    usual = ["q0.025", "q0.975"]
    return usual if set(usual) <= set(quantiles) else quantiles[:1] + quantiles[1:][-1:]


def indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


@dataclass(frozen=True)
class TargetKind(ABC):
    """Tables of forecasts have its `columns`, the same for the baseline, and `outcome`."""

    name: ClassVar[str]
    # Whether every outcome is 0 or 1.
    is_binary: ClassVar[bool]
    outcome_type: ClassVar[str]
    # Joins the outcomes of the periods that a `within` label covers.
    over_periods: ClassVar[np.ufunc]
    # How a benchmark's forecasts of single periods are made into one of a `within` label.
    joining_forecasts: ClassVar[str]
    second_score: ClassVar[str]
    # Why a forecast marked `fallback` is not the candidate's own.
    fallback_reason: ClassVar[str]
    # Its `path_chart` and `quality_charts`.
    charts: ClassVar[Any]
    baseline_names: ClassVar[tuple[str, ...]]

    target: Target
    alerts: Alerts

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """What a forecast consists of. The first is its headline number."""

    @property
    def point(self) -> str:
        return self.columns[0]

    @property
    def brief_columns(self) -> list[str]:
        return [self.point, *widest_range(self.columns[1:])]

    @property
    def reported_ranges(self) -> list[float]:
        """The central ranges whose coverage a summary gives, in percent."""
        return []

    @property
    def baseline_columns(self) -> list[str]:
        return ["baseline", *(f"baseline_{column}" for column in self.columns[1:])]

    @property
    @abstractmethod
    def score_name(self) -> str:
        """The score that selection goes by, as tables name it."""

    @property
    @abstractmethod
    def score_title(self) -> str: ...

    @property
    @abstractmethod
    def headline_metrics(self) -> tuple[str, ...]: ...

    @abstractmethod
    def in_words(self, point: float) -> str: ...

    @abstractmethod
    def wrong_outcomes(self, values: np.ndarray) -> np.ndarray: ...

    def usable(self, recipe: Recipe, rows: FeatureRows, horizon: int) -> np.ndarray:
        """Which rows the candidate can forecast."""
        return np.ones(len(rows), bool)

    def trains_on(self, recipe: Recipe, rows: FeatureRows, horizon: int) -> np.ndarray:
        """Each member of an average trains on all the rows that it can use."""
        return np.logical_or.reduce([self.usable(leaf, rows, horizon) for leaf in recipe.leaves])

    @abstractmethod
    def check_last_step(self, name: str, step: Any, is_fitted: bool) -> None: ...

    @abstractmethod
    def fit(self, recipe: Recipe, training: TrainingSet, learn: Learner) -> Model: ...

    @abstractmethod
    def falls_back(self, training: TrainingSet) -> bool:
        """Whether there is too little here to fit the steps on."""

    @abstractmethod
    def baseline(self, name: str, recipe: Recipe, training: TrainingSet) -> Model: ...

    @abstractmethod
    def check_forecasts(self, forecasts: np.ndarray) -> None: ...

    @abstractmethod
    def losses(self, forecasts: np.ndarray, outcomes: np.ndarray) -> np.ndarray: ...

    def losses_in(self, rows: pd.DataFrame, columns: list[str] | None = None) -> np.ndarray:
        return self.losses(
            rows[columns or self.columns].to_numpy(float), rows["outcome"].to_numpy(float, na_value=np.nan)
        )

    def score(self, mean_loss: Any) -> Any:
        return mean_loss

    @abstractmethod
    def scores(self, rows: pd.DataFrame) -> dict[str, float]:
        """Of one horizon's forecasts, beside the main score. One that is undefined is NaN."""

    def is_enough_to_test(self, rows: pd.DataFrame) -> bool:
        """Whether a test of skill on these rows can be relied on."""
        return rows["origin"].nunique() >= LEAST_ORIGINS

    @property
    def has_events(self) -> bool:
        """Whether there is anything to alert on."""
        return True

    @abstractmethod
    def happened(self, outcomes: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def chances(self, forecasts: np.ndarray) -> np.ndarray:
        """For each row, the probability of what is alerted on."""

    def as_events(self, rows: pd.DataFrame, threshold: float | pd.Series) -> pd.DataFrame:
        """One horizon's forecasts with `probability` and `alerted`, and an `outcome` of 0, 1 or NaN."""
        outcomes = rows["outcome"].to_numpy(float, na_value=np.nan)
        rows = rows.assign(
            probability=self.chances(rows[self.columns].to_numpy(float)),
            outcome=np.where(np.isnan(outcomes), np.nan, self.happened(outcomes)),
        )
        if self.alerts.top:
            return rows.assign(alerted=self.ranks(rows) <= self.alerts.top)
        return rows.assign(alerted=rows["probability"] >= threshold)

    def shares_of_top(self, events: pd.DataFrame, top: int) -> pd.Series:
        """Return each row's share of a place in its origin's `top`. Rows that tie share theirs equally."""
        ties = self.ranks(events).groupby([events["origin"], events["probability"], events[self.point]])
        return ((top + 1 - ties.transform("min")) / ties.transform("size")).clip(0, 1)

    def urgency(self, points: pd.Series) -> pd.Series:
        """Higher for a forecast that lies further towards what is alerted on."""
        return points if self.alerts.below is None else -points

    def ranks(self, events: pd.DataFrame) -> pd.Series:
        """Within each origin, from 1 for the likeliest. A tie goes to the more urgent, then to the first entity."""
        order = np.lexsort((-self.urgency(events[self.point]), -events["probability"]))
        return 1 + events[["origin"]].iloc[order].groupby("origin").cumcount().reindex(events.index)
