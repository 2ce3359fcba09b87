"""The diagnostics as plain functions from a table to a table, and the two scikit-learn classes.

Each result carries its findings, in plain words, in `attrs["findings"]`. All take `target`, `time`, `entity`,
`split` and the options: `folds`, `one_split`, `max_rows`, `seed` and so on.
"""

from typing import Unpack

import pandas as pd

from knowable_pipeline.diagnostics.models.imputer import ModelImputer as ModelImputer
from knowable_pipeline.diagnostics.models.splitter import StratifiedTargetKFold as StratifiedTargetKFold
from knowable_pipeline.diagnostics.registry import TableKeywords
from knowable_pipeline.diagnostics.registry import diagnose as diagnose
from knowable_vintages.errors import InputError, suggest


def dependence(table: pd.DataFrame, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Measure how well each column is predicted from the others, from which, and in what manner.

    `model` is `linear`, `polynomial`, `stumps` or `forest`, or `best` for the best of the first three.
    """
    return _run_part("dependence", table, keywords)


def artefacts(table: pd.DataFrame, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Test whether each column's gaps and outliers can be predicted from the other columns."""
    return _run_part("artefacts", table, keywords)


def order(table: pd.DataFrame, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Test whether the row number helps to predict the target, and find the columns that act as a clock."""
    return _run_part("order", table, keywords)


def trust(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Find the spans in which a series should not be believed. `detail="columns"` says which were checked."""
    return _run_part("trust", table, keywords, detail)


def imputation(table: pd.DataFrame, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Measure each column's error when hidden values are filled by a model and by simple rules."""
    return _run_part("imputation", table, keywords)


def drift(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Test whether the rows from `split` on differ from the earlier ones, in the features and in `target`.

    `detail="columns"` gives each column's verdict, and `"resemblance"` each training row's likeness.
    """
    return _run_part("drift", table, keywords, detail)


def strata(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Group `target` into strata by `bins`, and count how folds share them. `detail="folds"` gives each row's fold."""
    return _run_part("strata", table, keywords, detail)


def stability(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Find in which `windows` each feature matters to `target`.

    `detail="importances"` gives each window and criterion.
    """
    return _run_part("stability", table, keywords, detail)


def _run_part(name: str, table: pd.DataFrame, keywords: TableKeywords, detail: str | None = None) -> pd.DataFrame:
    """Run one part, and return its main table or a detail, with the findings attached."""
    (diagnosis,) = diagnose(table, only=name, **keywords)
    if detail is not None and diagnosis.details and detail not in diagnosis.details:
        raise InputError(f"{name} has no detail {detail!r}. {suggest(detail, diagnosis.details)}")
    # A part that could not make its second tables says why in its findings.
    result = diagnosis.table if detail is None else diagnosis.details.get(detail, pd.DataFrame())
    result.attrs["findings"] = diagnosis.findings
    return result
