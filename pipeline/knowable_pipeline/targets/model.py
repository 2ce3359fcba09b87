"""`Model`, the interface of a fitted candidate or baseline, and the average of several."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from typing_extensions import override

from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline


class Estimator(Protocol):
    """A candidate's scikit-learn steps, fitted once."""

    @property
    def pipeline(self) -> "Pipeline | None":
        """The fitted pipeline. A baseline has none."""

    def call(self, method: str, rows: FeatureRows) -> np.ndarray:
        """Call a method of the pipeline, such as `predict`, on the rows."""

    def describe(self) -> list[str]:
        """Return lines of text that say what was learnt."""


# Fits a candidate's steps afresh. A kind calls it as often as its model needs.
Learner = Callable[[Recipe, TrainingSet], Estimator]


class Model(ABC):
    """A fitted candidate or baseline: any estimators, and all that turns their output into a forecast."""

    @property
    def is_plain_pipeline(self) -> bool:
        """Whether one scikit-learn pipeline gives its forecasts, with nothing around it."""
        return False

    def pipelines(self) -> "list[Pipeline | None]":
        """Return the fitted scikit-learn pipelines inside it."""
        return []

    @abstractmethod
    def predict(self, rows: FeatureRows) -> np.ndarray:
        """Return a forecast for each row, with a column for each of its kind's `columns`."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Return lines of text that say what was learnt, for `knowable explain`."""


@dataclass(frozen=True)
class Average(Model):
    """The mean of several models' forecasts, column by column."""

    members: dict[str, Model]

    @override
    def predict(self, rows: FeatureRows) -> np.ndarray:
        return np.sum([member.predict(rows) for member in self.members.values()], axis=0) / len(self.members)

    @override
    def pipelines(self) -> "list[Pipeline | None]":
        return [pipeline for member in self.members.values() for pipeline in member.pipelines()]

    @override
    def describe(self) -> list[str]:
        lines = []
        for name, member in self.members.items():
            lines += [f"{name}:", *indented(member.describe())]
        return ["The mean of:", *indented(lines)]


def indented(lines: list[str]) -> list[str]:
    """Indent the lines of a description by one level."""
    return [f"  {line}" for line in lines]
