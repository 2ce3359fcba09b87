"""The work that all adapters share: turning the long tables into one regular series for each entity, and back."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_vintages.errors import InputError

# The number of values in a season, by the calendar's unit and the number of those between values.
SEASON_LENGTHS = {("month", 1): 12, ("month", 3): 4, ("month", 6): 2, ("day", 1): 7, ("day", 7): 52}


@dataclass(frozen=True)
class EntitySeries:
    """The series that an adapter forecasts: one entity's target, evenly spaced, from its first value to its last."""

    # NaN in the gaps.
    values: np.ndarray
    # 1 if the spacing has no season.
    season_length: int
    # The number of steps to forecast after the last value.
    steps: int
    # A column for each extra series, with a row for each value and then for each step. It is NaN where unknown.
    covariates: np.ndarray

    def filled(self) -> np.ndarray:
        """Return the values, with a straight line across each gap."""
        known = np.flatnonzero(~np.isnan(self.values))
        return np.interp(np.arange(len(self.values)), known, self.values[known])


class Adapter:
    """A model that forecasts each entity from its own history. A subclass defines `forecast` or `forecast_all`.

    An entity on which it fails gets NaN, and one warning gives the first reason.
    """

    uses_covariates = False

    def forecast(self, series: EntitySeries, levels: Sequence[float]) -> np.ndarray:
        """Return a row for each step: the value, and then either a quantile for each of the rising levels or none."""
        raise NotImplementedError

    def forecast_all(self, all_series: Sequence[EntitySeries], levels: Sequence[float]) -> list[np.ndarray | Exception]:
        """Return each series' forecast, or the error that prevented it."""
        paths: list[np.ndarray | Exception] = []
        for series in all_series:
            try:
                paths.append(self.forecast(series, levels))
            except InputError:
                raise
            except Exception as error:
                paths.append(error)
        return paths

    def __call__(self, history: pd.DataFrame, future: pd.DataFrame, quantiles: Sequence[float] = ()) -> pd.DataFrame:
        """Return the rows of `future` with `value` and, if the model has its own, a column for each quantile."""
        levels = sorted(quantiles)
        numbers = np.full((len(future), 1 + len(levels)), np.nan)
        wanted = []
        for entity in _split(history, future, self.uses_covariates):
            is_known = ~np.isnan(entity.known)
            # It may yet be revised, by how much the model cannot tell. So it is left to get a default range.
            numbers[entity.rows[is_known], 0] = entity.known[is_known]
            if not is_known.all():
                wanted.append(entity)

        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            paths = self.forecast_all([entity.series for entity in wanted], levels)

        failures = []
        for entity, path in zip(wanted, paths, strict=True):
            if isinstance(path, Exception) or not np.isfinite(path).all():
                failures.append(_describe_failure(entity.name, path))
                continue
            if path.shape[1] == 1:
                levels = []
            is_unknown = np.isnan(entity.known)
            numbers[entity.rows[is_unknown]] = entity.read(path)[is_unknown]
        if failures:
            warnings.warn(failures[0], stacklevel=2)

        numbers[:, 1:].sort(axis=1)
        names = ["value", *(f"q{level:g}" for level in levels)]
        return pd.concat([future, pd.DataFrame(numbers[:, : len(names)], future.index, names)], axis=1)


def check_count(model: str, setting: str, value: object) -> None:
    """Raise an `InputError` unless a setting is a whole number above zero."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{model}'s {setting} must be a whole number, 1 or more, not {value!r}.")


def describe_error(error: Exception) -> str:
    """Return the class of a library's error, and the first line of its message."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


@dataclass(frozen=True)
class _Entity:
    """Links an entity's series to its rows of `future`, so that a forecast by step can be read into them."""

    name: str
    series: EntitySeries
    rows: np.ndarray
    # For each row: its steps after the last value, and the value that the target already has there, or NaN.
    ahead: np.ndarray
    known: np.ndarray

    def read(self, path: np.ndarray) -> np.ndarray:
        """Return the forecast for each row. One in a gap is the line across the gap, with the first step's range."""
        numbers = path[np.maximum(self.ahead, 1) - 1]
        is_past = self.ahead < 1
        if is_past.any():
            places = np.maximum(len(self.series.values) - 1 + self.ahead[is_past], 0)
            numbers[is_past] = self.series.filled()[places, None] + (path[0] - path[0, 0])
        return numbers


def _describe_failure(entity: str, path: np.ndarray | Exception) -> str:
    reason = describe_error(path) if isinstance(path, Exception) else "the forecast is not a finite number"
    return f"{reason} (entity {entity!r})" if entity else reason


def _split(history: pd.DataFrame, future: pd.DataFrame, with_covariates: bool) -> Iterator[_Entity]:
    """Yield each entity of `future`."""
    if future.empty:
        return
    unit, times, future_times = _count_periods(history, future)
    target = history["target"].to_numpy(float)
    extra_names = [name for name in history if with_covariates and name not in ("entity", "period", "target")]
    extras = history[extra_names].to_numpy(float) if extra_names else np.empty((len(history), 0))
    history_rows = _rows_by_entity(history)
    for name, rows in _rows_by_entity(future).items():
        own = history_rows[name]
        valued = own[np.isfinite(target[own])]
        first = times[valued[0]]
        # A lone value has no spacing of its own, so it takes that of the periods to forecast.
        spacing = int(np.gcd.reduce(times[valued] - first) or np.gcd.reduce(future_times[rows] - first) or 1)

        places = (times[valued] - first) // spacing
        values = np.full(places[-1] + 1, np.nan)
        values[places] = target[valued]

        future_places = _places(future_times[rows] - first, spacing)
        ahead = future_places - places[-1]
        steps = max(int(ahead.max()), 1)
        is_inside = (future_places >= 0) & (ahead < 1)
        known = np.full(len(rows), np.nan)
        known[is_inside] = values[future_places[is_inside]]

        covariates = np.empty((len(values) + steps, len(extra_names)))
        for column, extra in enumerate(extra_names):
            covariates[:, column] = _means(extras[own, column], _places(times[own] - first, spacing), len(covariates))
            if extra in future:  # an `at_target` feature of the same name continues it
                planned = _means(future[extra].to_numpy(float)[rows], future_places, len(covariates))
                np.copyto(covariates[:, column], planned, where=np.isnan(covariates[:, column]))
        series = EntitySeries(values, SEASON_LENGTHS.get((unit, spacing), 1), steps, covariates)
        yield _Entity(name, series, rows, ahead, known)


def _rows_by_entity(table: pd.DataFrame) -> dict[str, np.ndarray]:
    codes, names = table["entity"].factorize()
    rows = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return dict(zip(names, rows, strict=True))


def _count_periods(history: pd.DataFrame, future: pd.DataFrame) -> tuple[str, np.ndarray, np.ndarray]:
    """Return the unit, `month` or `day`, and the periods of both tables as counts of it."""
    days = np.concatenate([table["period"].to_numpy("datetime64[D]") for table in (history, future)])
    # Finding a day's month is slow, and entities share their periods.
    codes, distinct = pd.factorize(days.astype(np.int64))
    distinct_days = distinct.astype("datetime64[D]")
    months = distinct_days.astype("datetime64[M]")
    has_target = np.bincount(codes[: len(history)], history["target"].notna(), len(distinct)) > 0
    is_monthly = (months == distinct_days).all() or _are_months_apart(np.sort(distinct_days[has_target]))
    counts = (months if is_monthly else distinct_days).astype(np.int64)[codes]
    return "month" if is_monthly else "day", counts[: len(history)], counts[len(history) :]


def _are_months_apart(days: np.ndarray) -> bool:
    """Tell whether sorted days stand for months, as those of a monthly target do on a grid of days or weeks."""
    gaps = np.diff(days).astype(int)
    return len(gaps) > 0 and gaps.min() >= 28 and gaps.max() > 28


def _places(offsets: np.ndarray, spacing: int) -> np.ndarray:
    """Return each period's place in the series. It rounds up, since a quarter's value sits on its last month."""
    return -(-offsets // spacing)


def _means(values: np.ndarray, places: np.ndarray, length: int) -> np.ndarray:
    """Return the mean of the known values at each place from 0 to `length`, or NaN where there are none."""
    is_used = np.isfinite(values) & (places >= 0) & (places < length)
    counts = np.bincount(places[is_used], minlength=length)
    return np.bincount(places[is_used], values[is_used], length) / np.where(counts, counts, np.nan)
