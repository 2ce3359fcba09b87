"""The diagnostics as plain functions from a table to a table, and the two scikit-learn classes.

Each result carries its findings, in plain words, in `attrs["findings"]`. The other keywords are those
of `Options`: `folds`, `one_split`, `max_rows`, `seed` and so on.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from pipeline.diagnostics.imputer import ModelImputer
from pipeline.diagnostics.parts import diagnose
from pipeline.diagnostics.splitter import StratifiedTargetKFold
from vintages.errors import InputError, suggest

__all__ = [
    "ModelImputer",
    "StratifiedTargetKFold",
    "artefacts",
    "dependence",
    "diagnose",
    "drift",
    "imputation",
    "order",
    "stability",
    "strata",
    "trust",
]


def dependence(
    table: pd.DataFrame,
    *,
    target: str | None = None,
    time: str | None = None,
    model: str = "best",
    **options: Any,
) -> pd.DataFrame:
    """How well each column is predicted from the others, from which, and in what manner.

    `model` is `linear`, `polynomial`, `stumps` or `forest`, or `best` for the best of the first three.
    """
    return _table("dependence", table, None, target=target, time=time, model=model, **options)


def artefacts(
    table: pd.DataFrame, *, target: str | None = None, time: str | None = None, **options: Any
) -> pd.DataFrame:
    """Whether each column's gaps and outliers can be predicted from the other columns."""
    return _table("artefacts", table, None, target=target, time=time, **options)


def order(table: pd.DataFrame, *, target: str | None = None, time: str | None = None, **options: Any) -> pd.DataFrame:
    """Whether the row number helps to predict the target, and which columns act as a clock."""
    return _table("order", table, None, target=target, time=time, **options)


def trust(
    table: pd.DataFrame,
    *,
    target: str | None = None,
    time: str | None = None,
    detail: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The spans in which a series should not be believed. `detail="columns"` says which were checked."""
    return _table("trust", table, detail, target=target, time=time, **options)


def imputation(
    table: pd.DataFrame, *, target: str | None = None, time: str | None = None, **options: Any
) -> pd.DataFrame:
    """Each column's error when hidden values are filled by a model and by simple rules."""
    return _table("imputation", table, None, target=target, time=time, **options)


def drift(
    table: pd.DataFrame,
    *,
    target: str | None = None,
    time: str | None = None,
    split: Any = None,
    detail: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Whether the rows from `split` on differ from the earlier ones.

    `detail="columns"` gives each column's verdict, and `"resemblance"` each training row's likeness.
    """
    return _table("drift", table, detail, target=target, time=time, split=split, **options)


def strata(
    table: pd.DataFrame,
    *,
    target: str,
    time: str | None = None,
    bins: int | Sequence[float] = 5,
    detail: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The target's strata and how folds share them. `detail="folds"` gives each row's fold."""
    return _table("strata", table, detail, target=target, time=time, bins=bins, **options)


def stability(
    table: pd.DataFrame,
    *,
    target: str,
    time: str | None = None,
    windows: int = 4,
    detail: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """In which windows each feature matters. `detail="importances"` gives each window and criterion."""
    return _table("stability", table, detail, target=target, time=time, windows=windows, **options)


def _table(name: str, table: pd.DataFrame, detail: str | None, **keywords: Any) -> pd.DataFrame:
    (diagnosis,) = diagnose(table, only=name, **keywords)
    if detail is None:
        result = diagnosis.table
    elif detail in diagnosis.details:
        result = diagnosis.details[detail]
    elif diagnosis.details:
        raise InputError(f"{name} has no detail {detail!r}. {suggest(detail, diagnosis.details)}")
    else:
        # The part could not make its second tables, and the findings say why.
        result = pd.DataFrame()
    result.attrs["findings"] = diagnosis.findings
    return result
