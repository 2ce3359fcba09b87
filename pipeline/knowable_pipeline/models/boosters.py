"""What LightGBM, XGBoost and CatBoost need in order to behave like scikit-learn's own steps.

Left alone they use every core in each worker, log each round, write files, and refuse some names and categories.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

# A character's full-width twin, such as ［ for [, is this much further on in Unicode.
_FULL_WIDTH = 0xFEE0


@dataclass(frozen=True)
class Booster:
    """One library's needs."""

    # The settings that it gets unless the study gives them. Each is keyed by all the names that it goes by.
    defaults: Mapping[tuple[str, ...], object]
    # The characters that it refuses in a column's name.
    refused_characters: str = ""
    # Returns the settings with which it takes these columns as categories.
    category_settings: Callable[[list[str]], dict[str, object]] = lambda columns: {}
    takes_missing_categories: bool = True
    predict_settings: Mapping[str, object] = field(default_factory=dict)

    def complete(self, settings: Mapping[str, object]) -> dict[str, object]:
        """Return a study's settings with the defaults added, and its seed under the name that all three take."""
        completed = dict(settings)
        for names, value in self.defaults.items():
            if completed.keys().isdisjoint(names):
                completed[names[0]] = value
        for name in ("seed", "random_seed"):
            if name in completed:
                completed["random_state"] = completed.pop(name)
        return completed


# By the name of the package.
BOOSTERS = {
    "lightgbm": Booster(
        {("n_jobs", "num_threads", "num_thread", "nthread", "nthreads"): 1, ("verbose", "verbosity"): -1},
        refused_characters='[]{}:,"',
    ),
    "xgboost": Booster(
        {("n_jobs", "nthread"): 1},
        refused_characters="[]<",
        category_settings=lambda columns: {"enable_categorical": True},
    ),
    "catboost": Booster(
        {("thread_count",): 1, ("verbose", "silent", "logging_level"): False, ("allow_writing_files",): False},
        category_settings=lambda columns: {"cat_features": columns},
        takes_missing_categories=False,
        predict_settings={"thread_count": 1},
    ),
}


def booster_of(class_name: str) -> Booster | None:
    """Return the library of a class such as `lightgbm.LGBMRegressor`, if it is one of the three."""
    return BOOSTERS.get(class_name.partition(".")[0])


class BoosterInput(TransformerMixin, BaseEstimator):
    """A step that puts a table in the form that the boosters after it take."""

    def __init__(self, refused_characters: str, fills_categories: bool) -> None:
        self.refused_characters = refused_characters
        self.fills_categories = fills_categories

    def rename(self, name: str) -> str:
        """Replace the refused characters by their full-width twins, so that a name stays readable and distinct."""
        return name.translate({ord(character): ord(character) + _FULL_WIDTH for character in self.refused_characters})

    def rename_in(self, setting: object, features: Collection[str]) -> object:
        """Rename the features that a setting names, as `monotone_constraints` does."""
        if isinstance(setting, dict):
            return {self.rename_in(key, features): self.rename_in(value, features) for key, value in setting.items()}
        if isinstance(setting, list):
            return [self.rename_in(item, features) for item in setting]
        return self.rename(setting) if isinstance(setting, str) and setting in features else setting

    def fit(self, table: ArrayLike, outcomes: ArrayLike | None = None) -> Self:
        """Note the columns' names, as scikit-learn's steps do."""
        self.n_features_in_ = np.shape(table)[1]
        if isinstance(table, pd.DataFrame):
            self.feature_names_in_ = table.columns.to_numpy(object)
        return self

    def transform(self, table: ArrayLike) -> ArrayLike:
        """Rename a DataFrame's columns and, if need be, make a missing category an empty one."""
        if not isinstance(table, pd.DataFrame):
            return table
        if self.fills_categories:
            table = table.copy()
            for name, column in table.select_dtypes("category").items():
                table[name] = column.cat.set_categories(column.cat.categories.union([""], sort=False)).fillna("")
        return table.rename(columns=self.rename)
