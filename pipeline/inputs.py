"""Features and labels together, and the training sets cut from them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.features import FeatureRows
from pipeline.labels import Known, Labels
from pipeline.study import Study
from vintages.digest import digest


@dataclass(frozen=True)
class TrainingSet:
    origins: np.ndarray
    rows: np.ndarray
    outcomes: np.ndarray
    # The feature rows of earlier origins whose labels are still unsettled.
    unlabelled: np.ndarray
    horizon: int

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.origins, self.rows, self.outcomes, self.unlabelled, self.horizon)

    @property
    def has_one_class(self) -> bool:
        return len(np.unique(self.outcomes)) < 2

    @property
    def smoothed_rate(self) -> float:
        return float((self.outcomes.sum() + 0.5) / (len(self.outcomes) + 1))

    @property
    def event_rate(self) -> float:
        return float(self.outcomes.mean()) if len(self.outcomes) else self.smoothed_rate

    def pick(self, rows: slice) -> "TrainingSet":
        return replace(self, origins=self.origins[rows], rows=self.rows[rows], outcomes=self.outcomes[rows])


def training_set(features: FeatureRows, labels: np.ndarray, origin: int, horizon: int) -> TrainingSet:
    """Every origin before this one that has a label, oldest first. `labels` are those known at the origin."""
    count = origin - int(features.origins[0])
    settled, rows = ~np.isnan(labels[:count]), features.values[:count]
    outcomes = labels[:count][settled].astype("int64")
    return TrainingSet(features.origins[:count][settled], rows[settled], outcomes, rows[~settled], horizon)


@dataclass(frozen=True)
class Inputs:
    study: Study
    features: FeatureRows
    labels: Labels

    @property
    def origins(self) -> np.ndarray:
        return self.features.origins

    @cached_property
    def known(self) -> Known:
        """The labels known at each origin."""
        return self.labels.as_of(self.study.dates.as_of_day(self.origins), int(self.origins[-1]))

    def labels_known_at(self, origin: int, horizon: int) -> np.ndarray:
        return self.known.outcome[horizon][origin - self.study.start]

    def training_set(self, origin: int, horizon: int) -> TrainingSet:
        return training_set(self.features, self.labels_known_at(origin, horizon), origin, horizon)

    def own_label_known(self, origins: np.ndarray, horizon: int) -> np.ndarray:
        places = origins - self.study.start
        return ~np.isnan(self.known.outcome[horizon][places, places])
