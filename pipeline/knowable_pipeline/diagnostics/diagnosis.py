"""The options that every diagnostic takes, and the result that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Literal, TypedDict, get_args

import numpy as np
import pandas as pd

from knowable_pipeline.charts import Chart
from knowable_vintages.errors import InputError, suggest

ModelName = Literal["best", "linear", "polynomial", "stumps", "forest"]
# The significance level: the chance of a false verdict that is allowed over all of a table's columns together.
ALPHA = 0.05
MIN_ROWS = 20


@dataclass(frozen=True)
class Diagnosis:
    """One part's table, its findings in plain words, its Plotly figures and any second tables."""

    name: str
    table: pd.DataFrame
    findings: list[str]
    charts: list[Chart] = field(default_factory=list)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)


class CannotRun(Exception):
    """Raised when the data does not allow a part to run. The message becomes its finding."""


class OptionKeywords(TypedDict, total=False):
    """The fields of `DiagnosticOptions`, as the type of a function's keywords."""

    model: ModelName
    one_split: bool
    folds: int
    bins: int | Sequence[float]
    windows: int
    constant: float
    max_rows: int
    seed: int
    categorical: str | Sequence[str]
    unordered: bool


@dataclass(frozen=True)
class DiagnosticOptions:
    """The keywords that every entry point takes, checked and with their defaults."""

    model: ModelName = "best"
    one_split: bool = False
    folds: int = 5
    bins: int | Sequence[float] = 5
    windows: int = 4
    constant: float = 0.0
    max_rows: int = 5000
    seed: int = 0
    categorical: str | Sequence[str] = ()
    unordered: bool = False

    def __post_init__(self) -> None:
        if self.model not in get_args(ModelName):
            raise InputError(f"There is no model {self.model!r}. {suggest(str(self.model), get_args(ModelName))}")
        for name, minimum in {"folds": 2, "windows": 2, "max_rows": 100, "seed": 0}.items():
            check_whole_number(name, getattr(self, name), minimum)
        check_bins(self.bins)
        if not isinstance(self.constant, Real) or not np.isfinite(self.constant):
            raise InputError(f"constant is {self.constant!r}. Give a number.")

    def new_rng(self) -> np.random.Generator:
        """Return a freshly seeded generator, so that a part answers the same alone as among the others."""
        return np.random.default_rng(self.seed)


def check_whole_number(name: str, value: object, minimum: int) -> None:
    """Check that an option is a whole number, and at least `minimum`."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} is {value!r}. Give a whole number, {minimum} or more.")


def check_bins(bins: object) -> None:
    """Check that `bins` is a number of clusters, or edges in rising order."""
    edges = np.asarray(bins)
    if edges.ndim == 0:
        check_whole_number("bins", bins, 2)
        return
    are_numbers = edges.ndim == 1 and edges.size > 0 and edges.dtype.kind in "iuf"
    if not are_numbers or np.isnan(edges).any() or (np.diff(edges) <= 0).any():
        raise InputError(f"bins is {bins!r}. Give a number of clusters, or edges in rising order.")
