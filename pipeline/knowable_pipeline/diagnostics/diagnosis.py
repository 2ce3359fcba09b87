"""What a part is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Literal, TypedDict, get_args

import numpy as np
import pandas as pd

from knowable_vintages.errors import InputError, suggest

Model = Literal["best", "linear", "polynomial", "stumps", "forest"]
# The chance of a false verdict that is allowed over all of a table's columns together.
LEVEL = 0.05
FEWEST_ROWS = 20

Chart = dict[str, object]


@dataclass(frozen=True)
class Diagnosis:
    """One part's table, its findings in plain words, its Plotly figures and any second tables."""

    name: str
    table: pd.DataFrame
    findings: list[str]
    charts: list[Chart] = field(default_factory=list)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)


class CannotRun(Exception):
    """The data does not allow this part. The message becomes its finding."""


class OptionKeywords(TypedDict, total=False):
    model: Model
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

    model: Model = "best"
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
        if self.model not in get_args(Model):
            raise InputError(f"There is no model {self.model!r}. {suggest(str(self.model), get_args(Model))}")
        for name, least in {"folds": 2, "windows": 2, "max_rows": 100, "seed": 0}.items():
            require_whole(name, getattr(self, name), least)
        require_bins(self.bins)
        if not isinstance(self.constant, Real) or not np.isfinite(self.constant):
            raise InputError(f"constant is {self.constant!r}. Give a number.")

    def generator(self) -> np.random.Generator:
        """A fresh stream, so that a part answers the same alone as among the others."""
        return np.random.default_rng(self.seed)


def require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")


def require_bins(bins: object) -> None:
    edges = np.asarray(bins)
    if edges.ndim == 0:
        require_whole("bins", bins, 2)
        return
    numbers = edges.ndim == 1 and edges.size > 0 and edges.dtype.kind in "iuf"
    if not numbers or np.isnan(edges).any() or (np.diff(edges) <= 0).any():
        raise InputError(f"bins is {bins!r}. Give a number of clusters, or edges in rising order.")
