"""The `strata` diagnostic: group the target's values, to see if every fold gets its share of the rare ones."""

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.models.folds import RowFold, make_folds
from knowable_pipeline.diagnostics.models.splitter import StratifiedTargetKFold
from knowable_pipeline.scoring.sentences import counted

COLUMNS = ("stratum", "low", "high", "rows", "fewest_stratified", "most_stratified", "fewest_plain", "most_plain")
# With fewer rows than this to a fold, or this share of all, plain folds differ much by chance.
RARE_IN_A_FOLD = 10
RARE_SHARE = 0.03


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    """Count each stratum's rows in plain folds and, unless the rows are ordered, in stratified ones."""
    target = data.require_target()
    values = target.values[target.known]
    if len(values) < options.folds:
        raise CannotRun(f"{len(values)} labelled rows cannot make {options.folds} folds")
    bins = range(1, len(target.categories)) if target.categories else options.bins
    splitter = StratifiedTargetKFold(options.folds, bins=bins, random_state=options.seed)
    _, strata = np.unique(splitter.strata(values), return_inverse=True)
    table = _describe_strata(values, strata, target.categories)

    index = data.index.take(np.flatnonzero(target.known))
    counts = {"plain": _count_by_fold(strata, make_folds(values[:, None], index, options.folds, options.new_rng()))}
    details = {}
    if not data.ordered:
        folds = list(splitter.split(values, values))
        counts["stratified"] = _count_by_fold(strata, folds)
        fold_of_row = np.empty(len(values), dtype=int)
        for number, fold in enumerate(folds):
            fold_of_row[fold.test] = number
        names = table["stratum"].to_numpy()[strata]
        details["folds"] = pd.DataFrame({"row": data.table_rows[target.known], "stratum": names, "fold": fold_of_row})
    for scheme, count in counts.items():
        table[f"fewest_{scheme}"] = count.min(axis=0)
        table[f"most_{scheme}"] = count.max(axis=0)
    table = table.reindex(columns=COLUMNS)

    # Of equally rare strata, the highest.
    rarest = len(table) - 1 - int(table["rows"].to_numpy()[::-1].argmin())
    legend = {"plain": "Blocked" if data.ordered else "Shuffled", "stratified": "Stratified"}
    rarest_counts = pd.DataFrame({legend[scheme]: count[:, rarest] for scheme, count in counts.items()})
    title = f"How folds share the rarest stratum ({table['stratum'].iloc[rarest]})"
    chart = charts.grouped_bars(title, "Rows", rarest_counts.rename(index=str).rename_axis("fold"))
    findings = _findings(target.name, table, table.iloc[rarest], data.ordered, options.folds)
    return Diagnosis("strata", table, findings, [chart], details)


def _describe_strata(values: np.ndarray, strata: np.ndarray, categories: tuple[str, ...]) -> pd.DataFrame:
    table = pd.Series(values).groupby(strata).agg(low="min", high="max", rows="size")
    if categories:
        return table.assign(stratum=[categories[int(code)] for code in table["low"]], low=np.nan, high=np.nan)
    ranges = zip(table["low"], table["high"], strict=True)
    return table.assign(stratum=[f"{low:.3g} to {high:.3g}" if high > low else f"{low:.3g}" for low, high in ranges])


def _count_by_fold(strata: np.ndarray, folds: list[RowFold]) -> np.ndarray:
    """Count the test rows, folds by strata."""
    return np.array([np.bincount(strata[fold.test], minlength=strata.max() + 1) for fold in folds])


def _findings(name: str, table: pd.DataFrame, rarest: pd.Series, ordered: bool, fold_count: int) -> list[str]:
    if len(table) == 1:
        return [f"All of {name} falls in one stratum. Give edges that lie among its values."]
    description = f"{name} = {rarest['stratum']}, with {counted(rarest['rows'], 'row')}"
    in_plain = f"between {rarest['fewest_plain']} and {rarest['most_plain']}"
    if ordered:
        return [
            "These rows are ordered in time, so do not stratify them: shuffled folds let neighbours give "
            "each other away.",
            f"The rarest stratum is {description}. Each of {fold_count} contiguous blocks holds {in_plain} of them.",
        ]
    share = rarest["rows"] / table["rows"].sum()
    if share > RARE_SHARE and (rarest["rows"] >= RARE_IN_A_FOLD * fold_count or share > 0.5 / len(table)):
        return [f"No stratum is rare, so stratifying changes little. The smallest is {description}."]
    fewest = rarest["fewest_stratified"]
    most = rarest["most_stratified"]
    in_stratified = fewest if fewest == most else f"{fewest} or {most}"
    findings = [
        f"The rarest of {len(table)} strata is {description}. Stratified folds each get "
        f"{in_stratified} of them, where plain shuffled folds got {in_plain}."
    ]
    if rarest["rows"] < fold_count:
        findings.append(f"That is too few for all {fold_count} folds to get one. Use fewer folds or wider bins.")
    return findings
