"""A fitted model as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from knowable_pipeline.targets.kind import Model, TargetKind
from knowable_pipeline.targets.training_set import FeatureRows
from knowable_vintages.readers.categories import category_code


class Forecaster(BaseEstimator):
    """For a model that is more than one pipeline: an average, a calibration, a learnt scale or quantiles.

    It gives the study's own forecasts. `pipelines_` has the fitted pipelines inside it.
    """

    def __init__(
        self,
        model: Model,
        shown: list[str],
        outputs: list[str],
        entities: np.ndarray,
        at_origin: pd.DataFrame,
    ) -> None:
        self.model = model
        self.shown = shown
        self.outputs = outputs
        self.entities = entities
        # That origin's rows by entity number. Ranges read their newest values, which a table of features lacks.
        self.at_origin = at_origin
        self.feature_names_in_ = np.array(shown, object)
        self.pipelines_ = model.pipelines()

    def fit(self, table: Any, outcomes: Any = None) -> Self:
        """It is frozen, like scikit-learn's FrozenEstimator, so this changes nothing."""
        return self

    def __sklearn_clone__(self) -> Self:
        return self

    def forecast(self, table: Any) -> pd.DataFrame:
        """Every column of a forecast, quantiles too. Those go by each row's `entity`, in the index or a column."""
        keys = table.reset_index(allow_duplicates=True) if isinstance(table, pd.DataFrame) else {}
        entities = pd.Index(self.entities).get_indexer(keys["entity"] if "entity" in keys else [""] * len(table))
        table = table[self.shown] if isinstance(table, pd.DataFrame) else pd.DataFrame(table, columns=self.shown)
        of_text = table.select_dtypes(exclude=["number", "bool"])
        coded = table.assign(
            **{name: column.astype(object).map(category_code, "ignore") for name, column in of_text.items()}
        )
        values = self.at_origin.reindex(entities).set_axis(table.index).assign(**coded)
        rows = FeatureRows(list(values), np.zeros(len(table), "int64"), entities, values.to_numpy(float))
        return pd.DataFrame(self.model.predict(rows), table.index, self.outputs)


class EventForecaster(ClassifierMixin, Forecaster):
    classes_ = np.array([0, 1])

    def predict_proba(self, table: Any) -> np.ndarray:
        probability = self.forecast(table).to_numpy()
        return np.hstack([1 - probability, probability])

    def predict(self, table: Any) -> np.ndarray:
        return (self.predict_proba(table)[:, 1] >= 0.5).astype(int)


class NumberForecaster(RegressorMixin, Forecaster):
    def predict(self, table: Any) -> np.ndarray:
        return self.forecast(table)["value"].to_numpy()


FORECASTERS = {"event": EventForecaster, "number": NumberForecaster}


def as_estimator(
    model: Model, kind: TargetKind, shown: list[str], entities: np.ndarray, rows: FeatureRows
) -> BaseEstimator:
    """Return the pipeline itself where it alone gives the forecast, or else a `Forecaster` for these rows' origin."""
    if model.is_its_pipeline:
        return model.pipelines()[0]
    at_origin = pd.DataFrame(rows.values, rows.entities, rows.names)
    return FORECASTERS[kind.name](model, shown, kind.columns, entities, at_origin)
