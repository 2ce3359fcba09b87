"""Group the target's values and use the groups as strata: does every fold get its share of rare ones?"""

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics import figures
from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.folds import Fold, folds_for
from knowable_pipeline.diagnostics.phrases import counted
from knowable_pipeline.diagnostics.splitter import StratifiedTargetKFold

COLUMNS = ("stratum", "low", "high", "rows", "fewest_stratified", "most_stratified", "fewest_plain", "most_plain")
# With fewer rows than this to a fold, or this share of all, plain folds differ much by chance.
RARE_IN_A_FOLD = 10
RARE_SHARE = 0.03


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    target = data.require_target()
    values = target.values[target.known]
    if len(values) < options.folds:
        raise CannotRun(f"{len(values)} labelled rows cannot make {options.folds} folds")
    bins = range(1, len(target.levels)) if target.levels else options.bins
    splitter = StratifiedTargetKFold(options.folds, bins=bins, random_state=options.seed)
    present, strata = np.unique(splitter.strata(values), return_inverse=True)
    table = pd.Series(values).groupby(strata).agg(low="min", high="max", rows="size")
    if target.levels:
        table = table.assign(stratum=[target.levels[code] for code in present], low=np.nan, high=np.nan)
    else:
        ranges = zip(table["low"], table["high"], strict=True)
        table["stratum"] = [f"{low:.3g} to {high:.3g}" if high > low else f"{low:.3g}" for low, high in ranges]

    layout = data.layout.take(np.flatnonzero(target.known))
    schemes = {"plain": folds_for(values[:, None], layout, options.folds, options.generator())}
    details = {}
    if not data.ordered:
        schemes["stratified"] = list(splitter.split(values, values))
        fold = np.empty(len(values), dtype=int)
        for number, (_, test) in enumerate(schemes["stratified"]):
            fold[test] = number
        names = table["stratum"].to_numpy()[strata]
        details["folds"] = pd.DataFrame({"row": data.rows[target.known], "stratum": names, "fold": fold})
    counts = {scheme: _counts(strata, folds) for scheme, folds in schemes.items()}
    for scheme, count in counts.items():
        table[f"fewest_{scheme}"] = count.min(axis=0)
        table[f"most_{scheme}"] = count.max(axis=0)
    table = table.reindex(columns=COLUMNS)

    rarest = len(table) - 1 - int(table["rows"].to_numpy()[::-1].argmin())
    words = {"plain": "Blocked" if data.ordered else "Shuffled", "stratified": "Stratified"}
    shares = pd.DataFrame({words[scheme]: count[:, rarest] for scheme, count in counts.items()})
    title = f"How folds share the rarest stratum ({table['stratum'].iloc[rarest]})"
    figure = figures.grouped_bars(title, "Rows", shares.rename(index=str).rename_axis("fold"))
    findings = _findings(target.name, table, table.iloc[rarest], data.ordered, options.folds)
    return Diagnosis("strata", table, findings, [figure], details)


def _counts(strata: np.ndarray, folds: list[Fold]) -> np.ndarray:
    return np.array([np.bincount(strata[test], minlength=strata.max() + 1) for _, test in folds])


def _findings(name: str, table: pd.DataFrame, rarest: pd.Series, ordered: bool, folds: int) -> list[str]:
    if len(table) == 1:
        return [f"All of {name} falls in one stratum. Give edges that lie among its values."]
    rare = f"{name} = {rarest['stratum']}, with {counted(rarest['rows'], 'row')}"
    plain = f"between {rarest['fewest_plain']} and {rarest['most_plain']}"
    if ordered:
        return [
            "These rows are ordered in time, so do not stratify them: shuffled folds let neighbours give "
            "each other away.",
            f"The rarest stratum is {rare}. Each of {folds} contiguous blocks holds {plain} of them.",
        ]
    share = rarest["rows"] / table["rows"].sum()
    if share > RARE_SHARE and (rarest["rows"] >= RARE_IN_A_FOLD * folds or share > 0.5 / len(table)):
        return [f"No stratum is rare, so stratifying changes little. The smallest is {rare}."]
    fewest = rarest["fewest_stratified"]
    most = rarest["most_stratified"]
    each = fewest if fewest == most else f"{fewest} or {most}"
    findings = [
        f"The rarest of {len(table)} strata is {rare}. Stratified folds each get "
        f"{each} of them, where plain shuffled folds got {plain}."
    ]
    if rarest["rows"] < folds:
        findings.append(f"That is too few for all {folds} folds to get one. Use fewer folds or wider bins.")
    return findings
