"""How large the selected candidate's lead in validation is, and how strong the evidence for it."""

import numpy as np
import pandas as pd
import scipy

from knowable_pipeline.backtest.selection import compare_candidates
from knowable_pipeline.scoring.metrics import split_by_horizon
from knowable_pipeline.scoring.uncertainty import LEVEL, diebold_mariano, mean_by_origin
from knowable_pipeline.targets.kind import TargetKind

# A lead at nearly every origin is evidence, even where a few large losses leave the mean in doubt.
STEADY_SHARE = 0.9
STEADY_P_VALUE = 0.01


def margin_sentences(predictions: pd.DataFrame, kind: TargetKind) -> dict[int, str]:
    """For each horizon with a runner-up, say how far behind it is, and whether that could be chance."""
    candidates = predictions.groupby(["horizon", "candidate"])
    sentences = {}
    for horizon, scores in split_by_horizon(compare_candidates(predictions, kind)).items():
        if len(scores) < 2:
            continue
        ranked = scores.sort_values(["selected", kind.score_name], ascending=[False, True])
        best, second = ranked["candidate"].iloc[:2]
        best_score, second_score = ranked[kind.score_name].iloc[:2]
        gap = second_score - best_score
        if gap <= 0:
            sentences[horizon] = f"{best} ties with {second} in validation, and is listed first."
            continue
        best_rows = candidates.get_group((horizon, best))
        second_rows = candidates.get_group((horizon, second))
        differences = mean_by_origin(best_rows, kind.losses_in(best_rows) - kind.losses_in(second_rows))
        size = f"{best} leads {second} by {gap:.3g} in validation, or {100 * gap / second_score:.3g}%"
        wins = f"was better at {(differences < 0).sum():,} of {len(differences):,} origins"
        independent = _independent(best_rows, differences, horizon) if kind.allows_sign_test else differences[:0]
        evidence = _evidence(differences, independent, kind.is_enough_to_test(best_rows), len(scores))
        sentences[horizon] = f"{size}, and {wins}. {evidence}"
    return sentences


def _independent(rows: pd.DataFrame, differences: np.ndarray, horizon: int) -> np.ndarray:
    """Return the differences at origins that share no outcome, and whose horizons do not overlap."""
    is_new = np.diff(mean_by_origin(rows, rows["outcome"].to_numpy(float)), prepend=np.nan) != 0
    return differences[is_new][:: max(horizon, 1)]


def _evidence(differences: np.ndarray, independent: np.ndarray, is_enough: bool, candidates: int) -> str:
    """Say whether a lead could be chance: by the mean loss, or else by a sign test on the independent origins."""
    unadjusted = f"not adjusted for picking the best of {candidates}"
    _, p_value = diebold_mariano(differences)
    if is_enough and p_value < 1 - LEVEL:
        return f"That is more than chance would give (p = {p_value:.2g}, {unadjusted})."
    sign_p_value = 2 * scipy.special.bdtrc((independent < 0).sum() - 1, len(independent), 0.5)
    if np.mean(differences < 0) >= STEADY_SHARE and sign_p_value < STEADY_P_VALUE:
        return f"So steady a lead is more than chance would give (sign test p = {sign_p_value:.2g}, {unadjusted})."
    return "Chance could explain that." if is_enough else "That is too little evidence to rule out chance."
