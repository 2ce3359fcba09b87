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

    `model` is `linear`, `polynomial`, `stumps` or `forest`, or `best` for the simplest of the first three that no other
    clearly beats. Numbers are winsorised and standardised, so an RMSE near 1 means no clue. Categories get ROC AUC. A
    column is `redundant` at an RMSE of at most 0.3 or an AUC of at least 0.99, and if ordered its moves must match too.
    """
    return _run_part("dependence", table, keywords)


def artefacts(table: pd.DataFrame, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Test whether each column's gaps and outliers can be predicted from the other columns.

    An outlier lies over 4 robust standard deviations from the median. The verdict is `predictable`, `bunched` (in runs,
    with no cause shown), `random` or `too few` (under 8).
    """
    return _run_part("artefacts", table, keywords)


def order(table: pd.DataFrame, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Test whether the row number helps to predict the target, and find the columns that act as a clock."""
    return _run_part("order", table, keywords)


def trust(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Find the spans in which a series should not be believed. `detail="columns"` says which were checked.

    A span is at least 5 rows that are `high`, `low` or `erratic` against a reconstruction from the other series, by 2.5
    times the usual error, or `stuck` at one value. `other_suspects` names the series that could be to blame instead. A
    series that cannot be reconstructed is checked only for stuck values.
    """
    return _run_part("trust", table, keywords, detail)


def imputation(table: pd.DataFrame, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Measure each column's error when hidden values are filled by a model and by simple rules.

    Values are hidden in the likeness of the column's real gaps. The model pays if its error is 5% below the best of the
    mean, `constant` and carrying forward, and the lead is not chance.
    """
    return _run_part("imputation", table, keywords)


def drift(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Test whether the rows from `split` on differ from the earlier ones, in the features and in `target`.

    `detail="columns"` gives each column's verdict, and `"resemblance"` each training row's likeness.
    `p_value` sets the `auc` and each single change against 199 tables without drift, so one clear column is enough.
    `drifted` is about the features. The target has a test of its own, in `target_p_value`, `target_drifted` and
    `target_change`, and the two share the 5% level.
    """
    return _run_part("drift", table, keywords, detail)


def strata(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Group `target` into strata by `bins`, and count how folds share them. `detail="folds"` gives each row's fold.

    For ordered rows it only says how contiguous blocks share the strata, since stratified folds are shuffled.
    """
    return _run_part("strata", table, keywords, detail)


def stability(table: pd.DataFrame, *, detail: str | None = None, **keywords: Unpack[TableKeywords]) -> pd.DataFrame:
    """Find in which `windows` each feature matters to `target`.

    `detail="importances"` gives each window and criterion. The verdict is `throughout`, `one period`, `some periods`,
    `changes sign`, `overall` (too weak to date) or `no evidence`. A feature that matters only through a product is
    missed here, and found by `dependence`.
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
