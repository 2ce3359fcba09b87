"""The scores that a study can be judged by, which `select_by` names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from typing_extensions import override

# Takes forecasts, by row and column, and the table that has their `outcome`. Returns a number for each row.
RowTerms = Callable[[np.ndarray, pd.DataFrame], np.ndarray]


def outcomes_of(rows: pd.DataFrame) -> np.ndarray:
    """Return a table's outcomes, with NaN where there is none."""
    return rows["outcome"].to_numpy(float, na_value=np.nan)


@dataclass(frozen=True)
class Score:
    """A score that is the mean of a loss, or a power of that mean. Lower is better."""

    is_mean_loss: ClassVar[bool] = True

    # Its name in tables, and in sentences.
    name: str
    title: str
    # What each row adds to it. A row whose term is NaN does not count.
    terms: RowTerms
    power: float = 1

    def by(self, keys: Sequence[str], rows: pd.DataFrame, terms: np.ndarray) -> pd.Series:
        """Return the score of each group of rows, given each row's term."""
        table = rows[list(keys)].assign(term=terms, outcome=np.where(np.isnan(terms), np.nan, outcomes_of(rows)))
        return self._of_groups(table.groupby(list(keys), sort=False, observed=True))

    def overall(self, rows: pd.DataFrame, terms: np.ndarray) -> float:
        """Return the score of all the rows together, or NaN if there are none."""
        return float(self.by(["all"], rows[["outcome"]].assign(all=0), terms).mean())

    def as_cost(self, scores: pd.Series) -> pd.Series:
        """Return scores with the sign that makes the lowest the best."""
        return scores

    def _of_groups(self, groups: "pd.api.typing.DataFrameGroupBy") -> pd.Series:
        return groups["term"].mean() ** self.power


class ShareOfOutcomes(Score):
    """A mean loss over the mean size of the outcomes. It is undefined where those are all 0."""

    @override
    def by(self, keys: Sequence[str], rows: pd.DataFrame, terms: np.ndarray) -> pd.Series:
        sizes = super().by(keys, rows, np.where(np.isnan(terms), np.nan, np.abs(outcomes_of(rows))))
        return super().by(keys, rows, terms) / sizes.where(sizes > 0)


class AveragePrecision(Score):
    """The average precision of a ranking, whose terms are the probabilities. Higher is better."""

    is_mean_loss = False

    @override
    def as_cost(self, scores: pd.Series) -> pd.Series:
        return -scores

    @override
    def _of_groups(self, groups: "pd.api.typing.DataFrameGroupBy") -> pd.Series:
        from sklearn.metrics import average_precision_score

        parts = (rows.dropna() for _, rows in groups[["outcome", "term"]])
        scores = [
            average_precision_score(rows["outcome"], rows["term"]) if rows["outcome"].any() else np.nan
            for rows in parts
        ]
        return pd.Series(scores, groups.size().index, float)


def squared_errors(forecasts: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Return the squared error of each point forecast."""
    return (forecasts[:, 0] - outcomes_of(rows)) ** 2


def absolute_errors(forecasts: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Return the absolute error of each point forecast."""
    return np.abs(forecasts[:, 0] - outcomes_of(rows))


def scaled_errors(forecasts: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Return each absolute error over its row's `scale`, which is NaN for an entity that had never changed."""
    return absolute_errors(forecasts, rows) / rows["scale"].to_numpy(float)


def log_losses(forecasts: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Return minus the logarithm of the probability that was given to each outcome, kept finite."""
    chance_of_outcome = 1 - absolute_errors(forecasts, rows)
    return -np.log(chance_of_outcome.clip(np.finfo(float).eps))


def probabilities(forecasts: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Return the probability of each forecast that has an outcome."""
    return np.where(np.isnan(outcomes_of(rows)), np.nan, forecasts[:, 0])
