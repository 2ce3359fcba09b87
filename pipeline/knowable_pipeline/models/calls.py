"""One call of a model of histories: what it is handed at an origin, and the checks of what it gives back."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from typing_extensions import override

from knowable_pipeline.inputs.histories import Histories, period_dates
from knowable_pipeline.models.adapters.base import Adapter
from knowable_pipeline.models.forecaster import FitSpec
from knowable_pipeline.study.resolving import decode_categories
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.model import Model
from knowable_pipeline.targets.training_set import FeatureRows
from knowable_vintages.errors import InputError

HistoryModel = Callable[[pd.DataFrame, pd.DataFrame, list[float]], object]


@dataclass(frozen=True)
class Ahead:
    """The periods that an origin's labels are about."""

    # The `horizon` and the step of each row that an entity has in `future`.
    horizons: np.ndarray
    steps: np.ndarray
    # For each of the study's horizons, the rows whose forecasts add up to its own. Mostly that is one.
    rows_to_sum: list[np.ndarray]


@dataclass(frozen=True)
class Answers(Model):
    """What a call gave, by horizon and then by entity. A failure is NaN, and so are quantiles that were not given."""

    forecasts: np.ndarray

    @override
    def predict(self, rows: FeatureRows) -> np.ndarray:
        return self.forecasts

    @override
    def describe(self) -> list[str]:
        return []


@dataclass(frozen=True, eq=False)
class CallSpec(FitSpec):
    """A call of a model at one origin, for every horizon."""

    call_key: str
    histories: Histories
    # The places in `Facts.entities` of those that have a row at the origin.
    entities: np.ndarray
    ahead: Ahead
    # The `at_target` features, each by those entities and the periods ahead.
    features: dict[str, np.ndarray]

    @property
    @override
    def key(self) -> str:
        return self.call_key

    @property
    @override
    def training_hash(self) -> str:
        return self.histories.fingerprint

    @property
    @override
    def train_rows(self) -> int:
        return self.histories.target_count

    @property
    @override
    def nbytes(self) -> int:
        return self.histories.values.nbytes

    @override
    def rows_key(self, rows: FeatureRows) -> tuple[object, ...]:
        return ()

    @override
    def check(self, forecasts: np.ndarray) -> None:
        pass  # each was checked as it was read

    @override
    def fit(self) -> Answers:
        has_history = np.isin(self.entities, self.histories.entities)
        names = self.histories.names[np.isin(self.histories.entities, self.entities)]
        by_period = np.full((len(self.entities), len(self.ahead.steps), len(kind_of(self.procedure).columns)), np.nan)
        if len(names):
            by_period[has_history] = self._forecast_or_retry_by_entity(names)
        by_horizon = []
        for rows in self.ahead.rows_to_sum:
            total = by_period[:, rows].sum(axis=1)
            if len(rows) > 1:
                total[:, 1:] = np.nan  # the quantiles of a sum are not the sums of the quantiles
            by_horizon.append(total)
        return Answers(np.concatenate(by_horizon))

    def _forecast_or_retry_by_entity(self, names: np.ndarray) -> np.ndarray:
        """Return forecasts by entity, period and column. If the model fails, find the entities that it fails on."""
        history = self.histories.table(self.procedure.cadence)
        together = self._try(history, names)
        if together is not None:
            return together
        forecasts = np.full((len(names), len(self.ahead.steps), len(kind_of(self.procedure).columns)), np.nan)
        if len(self.histories.names) == 1:
            return forecasts
        own_rows = history.groupby("entity").indices
        for place, name in enumerate(names):
            alone = self._try(history.iloc[own_rows[name]], names[place : place + 1])
            if alone is not None:
                forecasts[place] = alone[0]
        # A model may learn from the entities together, so those that work are given to it together again.
        works = ~np.isnan(forecasts[:, 0, 0])
        if works.sum() > 1:
            pooled = self._try(history[history["entity"].isin(names[works])], names[works])
            if pooled is not None:
                forecasts[works] = pooled
        return forecasts

    def _try(self, history: pd.DataFrame, names: np.ndarray) -> np.ndarray | None:
        """Call a new instance of the model. If it raises an error, warn and return None."""
        model = self._build()
        future = self._future(names)
        if self.recipe.series and isinstance(model, Adapter) and not model.uses_covariates:
            raise InputError("it forecasts from the target's history alone, so take `series` out.")
        try:
            result = model(history.reset_index(drop=True), future.copy(), list(self.procedure.target.quantiles))
        except (InputError, MemoryError, OSError):  # these are not the entity's doing, and must not be cached
            raise
        except ImportError as error:
            raise InputError(f"it needs a package that is missing. {self.procedure.code.describe(error)}") from None
        except Exception as error:
            warnings.warn(f"it failed, and the baseline stands in. {self.procedure.code.describe(error)}", stacklevel=1)
            return None
        kind = kind_of(self.procedure)
        forecasts = _read_result(result, future, kind.columns, allow_nan=isinstance(model, Adapter))
        kind.check_forecasts(forecasts[~np.isnan(forecasts[:, 0]), :1])
        return forecasts.reshape(len(names), len(self.ahead.steps), -1)

    def _future(self, names: np.ndarray) -> pd.DataFrame:
        """Return a row for each of some entities and each period ahead, with the `at_target` features."""
        ahead = self.ahead
        codes = self.histories.entities[pd.Index(self.histories.names).get_indexer(pd.Index(names))]
        places = np.searchsorted(self.entities, codes)
        columns = {
            "entity": pd.Series(names.repeat(len(ahead.steps)), dtype="str"),
            "horizon": np.tile(ahead.horizons, len(names)),
            "period": np.tile(period_dates(self.procedure.cadence, ahead.steps), len(names)),
        }
        features = {name: values[places].ravel() for name, values in self.features.items()}
        definitions = {name: self.procedure.features[name] for name in features}
        return decode_categories(pd.DataFrame(columns | features), definitions)

    def _build(self) -> HistoryModel:
        """Load the function, or make an instance of the class, with its settings."""
        from knowable_pipeline.models.adapters.statsforecast import StatsForecastModel
        from knowable_pipeline.models.steps import build_step

        ((name, settings),) = self.recipe.steps
        if name.startswith("statsforecast.") and find_spec("statsforecast") is None:
            raise InputError(
                f"{name} needs the extra knowable[statsforecast]. "
                'In the project\'s folder: pip install ".[statsforecast]"'
            )
        found = self.procedure.code.find(name)
        try:
            model = (
                build_step(self.procedure.code, name, settings)
                if inspect.isclass(found)
                else partial(found, **settings)
            )
            if any(cls.__module__.startswith("statsforecast.") for cls in type(model).__mro__):
                return StatsForecastModel(model)
            inspect.signature(model).bind("history", "future", "quantiles")
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{name} cannot be called as model(history, future, quantiles) with its settings: {error}. "
                "An estimator that learns from features goes under `steps`."
            ) from None
        return model


def _read_result(result: object, future: pd.DataFrame, columns: list[str], allow_nan: bool) -> np.ndarray:
    """Return a model's forecasts in the order of `future`, with NaN for quantiles if it gave none."""
    point, *quantiles = columns
    needed = ["entity", "horizon", point]
    if not isinstance(result, pd.DataFrame) or not set(needed) <= set(result.columns):
        found = f"the columns {list(result.columns)}" if isinstance(result, pd.DataFrame) else type(result).__name__
        raise InputError(f"it must return `future` with a column `{point}` added, and it returned {found}.")
    given = [name for name in quantiles if name in result]
    if given and given != quantiles:
        lacking = next(name for name in quantiles if name not in given)
        raise InputError(f"it gave some quantiles, but not `{lacking}`. Give all of the target's levels, or none.")

    keys = pd.MultiIndex.from_arrays([result["entity"].astype("str"), result["horizon"]])
    wanted = pd.MultiIndex.from_frame(future[["entity", "horizon"]])
    if len(keys) != len(wanted) or not wanted.isin(keys).all():
        absent = future[~wanted.isin(keys)]
        fault = f"none for {_describe_row(absent)}" if len(absent) else f"{len(keys):,} rows for {len(wanted):,}"
        raise InputError(f"it must return the rows of `future`, each once, and it gave {fault}.")
    values = result[[point, *given]].apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    values = values[keys.get_indexer(wanted)]

    is_unusable = ~np.isfinite(values).all(axis=1)
    if is_unusable.any() and not allow_nan:
        raise InputError(
            f"it gave NaN, infinity or no number for {_describe_row(future[is_unusable])}. The newest values in "
            "`history` may be NaN. To give an entity the baseline, raise an error."
        )
    is_crossed = (np.diff(values[:, 1:], axis=1) < 0).any(axis=1)
    if is_crossed.any():
        raise InputError(
            f"its quantiles cross for {_describe_row(future[is_crossed])}. They must rise with their levels."
        )
    forecasts = np.full((len(future), len(columns)), np.nan)
    forecasts[~is_unusable, : values.shape[1]] = values[~is_unusable]
    forecasts[:, 0] = np.where(np.isfinite(values[:, 0]), values[:, 0], np.nan)
    return forecasts


def _describe_row(rows: pd.DataFrame) -> str:
    entity = rows["entity"].iloc[0]
    return f"horizon {rows['horizon'].iloc[0]}" + (f" of {entity!r}" if entity else "")
