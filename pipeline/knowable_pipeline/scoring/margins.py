"""How large the selected candidate's lead in validation is, and how strong the evidence for it."""

import numpy as np
import pandas as pd
import scipy

from knowable_pipeline.backtest.selection import choose
from knowable_pipeline.scoring.uncertainty import LEVEL, by_origin, diebold_mariano
from knowable_pipeline.targets.kind import TargetKind

# A lead at nearly every origin is evidence, even where a few large losses leave the mean in doubt.
STEADY_SHARE = 0.9
STEADY_P_VALUE = 0.01


def margin_sentences(predictions: pd.DataFrame, kind: TargetKind) -> dict[int, str]:
    """For each horizon with a runner-up, say how far behind it is, and whether that could be chance."""
    sentences = {}
    candidates = predictions.groupby(["horizon", "candidate"])
    for horizon, scores in choose(predictions, kind).groupby("horizon"):
        if len(scores) < 2:
            continue
        best, second = scores.sort_values(["selected", kind.score_name], ascending=[False, True])[:2].to_dict("records")
        ours, theirs = (candidates.get_group((horizon, row["candidate"])) for row in (best, second))
        differences = by_origin(ours, kind.losses_in(ours) - kind.losses_in(theirs))
        gap = second[kind.score_name] - best[kind.score_name]
        if gap <= 0:
            sentences[horizon] = (
                f"{best['candidate']} ties with {second['candidate']} in validation, and is listed first."
            )
            continue
        percent = 100 * gap / second[kind.score_name]
        size = f"{best['candidate']} leads {second['candidate']} by {gap:.3g} in validation, or {percent:.3g}%"
        wins = f"was better at {(differences < 0).sum():,} of {len(differences):,} origins"
        # Wins say little of a rare event, which most origins lack.
        apart = _apart(ours, differences, horizon) if kind.name == "number" else differences[:0]
        evidence = _evidence(differences, apart, kind.is_enough_to_test(ours), len(scores))
        sentences[horizon] = f"{size}, and {wins}. {evidence}"
    return sentences


def _apart(rows: pd.DataFrame, differences: np.ndarray, horizon: int) -> np.ndarray:
    """Return the differences at origins that share no outcome, and whose horizons do not overlap."""
    is_new = np.diff(by_origin(rows, rows["outcome"].to_numpy(float)), prepend=np.nan) != 0
    return differences[is_new][:: max(horizon, 1)]


def _evidence(differences: np.ndarray, apart: np.ndarray, is_enough: bool, candidates: int) -> str:
    """Judge by the mean loss, or else by the wins at origins that lie apart."""
    unadjusted = f"not adjusted for picking the best of {candidates}"
    _, p_value = diebold_mariano(differences)
    if is_enough and p_value < 1 - LEVEL:
        return f"That is more than chance would give (p = {p_value:.2g}, {unadjusted})."
    by_signs = 2 * scipy.special.bdtrc((apart < 0).sum() - 1, len(apart), 0.5)
    if np.mean(differences < 0) >= STEADY_SHARE and by_signs < STEADY_P_VALUE:
        return f"So steady a lead is more than chance would give (sign test p = {by_signs:.2g}, {unadjusted})."
    return "Chance could explain that." if is_enough else "That is too little evidence to rule out chance."
