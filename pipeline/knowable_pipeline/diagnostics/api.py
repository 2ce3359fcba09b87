"""The diagnostics as plain functions from a table to a table, and the two scikit-learn classes.

Each result carries its findings, in plain words, in `attrs["findings"]`. All take `target`, `time`, `entity`,
`split` and the options: `folds`, `one_split`, `max_rows`, `seed` and so on.
"""

from typing import Unpack

import pandas as pd

from knowable_pipeline.diagnostics.imputer import ModelImputer as ModelImputer
from knowable_pipeline.diagnostics.registry import Keywords
from knowable_pipeline.diagnostics.registry import diagnose as diagnose
from knowable_pipeline.diagnostics.splitter import StratifiedTargetKFold as StratifiedTargetKFold
from knowable_vintages.errors import InputError, suggest


def dependence(table: pd.DataFrame, **keywords: Unpack[Keywords]) -> pd.DataFrame:
    """How well each column is predicted from the others, from which, and in what manner.

    `model` is `linear`, `polynomial`, `stumps` or `forest`, or `best` for the best of the first three.
    """
    return _table("dependence", table, keywords)


def artefacts(table: pd.DataFrame, **keywords: Unpack[Keywords]) -> pd.DataFrame:
    """Whether each column's gaps and outliers can be predicted from the other columns."""
    return _table("artefacts", table, keywords)


def order(table: pd.DataFrame, **keywords: Unpack[Keywords]) -> pd.DataFrame:
    """Whether the row number helps to predict the target, and which columns act as a clock."""
    return _table("order", table, keywords)


def trust(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[Keywords]) -> pd.DataFrame:
    """The spans in which a series should not be believed. `detail="columns"` says which were checked."""
    return _table("trust", table, keywords, detail)


def imputation(table: pd.DataFrame, **keywords: Unpack[Keywords]) -> pd.DataFrame:
    """Each column's error when hidden values are filled by a model and by simple rules."""
    return _table("imputation", table, keywords)


def drift(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[Keywords]) -> pd.DataFrame:
    """Whether the rows from `split` on differ from the earlier ones, in the features and in `target`.

    `detail="columns"` gives each column's verdict, and `"resemblance"` each training row's likeness.
    """
    return _table("drift", table, keywords, detail)


def strata(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[Keywords]) -> pd.DataFrame:
    """The strata of `target`, made by `bins`, and how folds share them. `detail="folds"` gives each row's fold."""
    return _table("strata", table, keywords, detail)


def stability(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[Keywords]) -> pd.DataFrame:
    """In which `windows` each feature matters to `target`. `detail="importances"` gives each window and criterion."""
    return _table("stability", table, keywords, detail)


def _table(name: str, table: pd.DataFrame, keywords: Keywords, detail: str | None = None) -> pd.DataFrame:
    (diagnosis,) = diagnose(table, only=name, **keywords)
    if detail is not None and diagnosis.details and detail not in diagnosis.details:
        raise InputError(f"{name} has no detail {detail!r}. {suggest(detail, diagnosis.details)}")
    # A part that could not make its second tables says why in its findings.
    result = diagnosis.table if detail is None else diagnosis.details.get(detail, pd.DataFrame())
    result.attrs["findings"] = diagnosis.findings
    return result
