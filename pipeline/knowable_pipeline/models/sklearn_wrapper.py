"""Wrap a fitted model as a scikit-learn estimator, for `Study.model`."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from knowable_pipeline.targets.kind import TargetKind
from knowable_pipeline.targets.model import Model
from knowable_pipeline.targets.training_set import FeatureRows
from knowable_vintages.readers.categories import category_code


class FrozenModel(BaseEstimator):
    """A scikit-learn estimator that gives the study's own forecasts.

    It is for a model that is more than one pipeline: an average, a calibration, a learnt scale or quantiles.
    `pipelines_` has the fitted pipelines inside it.
    """

    def __init__(
        self,
        model: Model,
        features: list[str],
        forecast_columns: list[str],
        entities: np.ndarray,
        origin_rows: pd.DataFrame,
    ) -> None:
        self.model = model
        self.features = features
        self.forecast_columns = forecast_columns
        self.entities = entities
        # The origin's rows, by entity number. Ranges read their newest values, which a table of features lacks.
        self.origin_rows = origin_rows
        self.feature_names_in_ = np.array(features, object)
        self.pipelines_ = model.pipelines()

    def fit(self, table: pd.DataFrame | np.ndarray, outcomes: object = None) -> Self:
        """Do nothing. The model is frozen, like scikit-learn's FrozenEstimator."""
        return self

    def __sklearn_clone__(self) -> Self:
        return self

    def forecast(self, table: pd.DataFrame | np.ndarray) -> pd.DataFrame:
        """Return every column of a forecast. Quantiles go by each row's `entity`, in the index or in a column."""
        entities = pd.Index(self.entities).get_indexer(_entity_names(table))
        table = table[self.features] if isinstance(table, pd.DataFrame) else pd.DataFrame(table, columns=self.features)
        text_columns = table.select_dtypes(exclude=["number", "bool"]).columns
        codes = {name: table[name].astype(object).map(category_code, "ignore") for name in text_columns}
        coded = table.assign(**codes)
        values = self.origin_rows.reindex(entities).set_axis(table.index)
        values[self.features] = coded
        rows = FeatureRows(list(values.columns), np.zeros(len(table), "int64"), entities, values.to_numpy(float))
        return pd.DataFrame(self.model.predict(rows), table.index, self.forecast_columns)


class FrozenClassifier(ClassifierMixin, FrozenModel):
    """A frozen model of an event."""

    classes_ = np.array([0, 1])

    def predict_proba(self, table: pd.DataFrame | np.ndarray) -> np.ndarray:
        """Return each row's probabilities of 0 and of 1."""
        probability = self.forecast(table).to_numpy()
        return np.hstack([1 - probability, probability])

    def predict(self, table: pd.DataFrame | np.ndarray) -> np.ndarray:
        """Return 1 where the event is at least as likely as not, and otherwise 0."""
        return (self.predict_proba(table)[:, 1] >= 0.5).astype(int)


class FrozenRegressor(RegressorMixin, FrozenModel):
    """A frozen model of a number."""

    def predict(self, table: pd.DataFrame | np.ndarray) -> np.ndarray:
        """Return the point forecasts."""
        return self.forecast(table)["value"].to_numpy()


def _entity_names(table: pd.DataFrame | np.ndarray) -> pd.Index:
    """Return each row's entity, from the index or a column, or "" where the table does not say."""
    if isinstance(table, pd.DataFrame):
        if "entity" in table.index.names:
            return table.index.get_level_values("entity")
        if "entity" in table:
            return pd.Index(table["entity"])
    return pd.Index([""] * len(table))


def as_estimator(
    model: Model, kind: TargetKind, features: list[str], entities: np.ndarray, rows: FeatureRows
) -> BaseEstimator:
    """Return the pipeline itself where it alone gives the forecast, or else a `FrozenModel` for these rows' origin."""
    if model.is_plain_pipeline:
        return model.pipelines()[0]
    origin_rows = pd.DataFrame(rows.values, rows.entities, rows.names)
    wrapper = FrozenClassifier if kind.is_binary else FrozenRegressor
    return wrapper(model, features, kind.columns, entities, origin_rows)
