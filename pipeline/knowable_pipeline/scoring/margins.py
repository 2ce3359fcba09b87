"""How large the selected candidate's lead in validation is, and how strong the evidence for it."""

import numpy as np
import pandas as pd
import scipy

from knowable_pipeline.backtest.seen import SEEN
from knowable_pipeline.backtest.selection import deciding_rows, ranking
from knowable_pipeline.scoring.uncertainty import LEVEL, diebold_mariano, mean_by_origin
from knowable_pipeline.targets.kind import TargetKind

# A lead at nearly every origin is evidence, even where a few large losses leave the mean in doubt.
STEADY_SHARE = 0.9
STEADY_P_VALUE = 0.01


def margin_sentences(predictions: pd.DataFrame, kind: TargetKind) -> dict[int, str]:
    """For each horizon with a runner-up, say how far behind it is, and whether that could be chance."""
    sentences = {}
    for horizon, rows in deciding_rows(predictions, kind).items():
        scores = ranking(rows, kind)
        if len(scores) < 2:
            continue
        best, second = scores.index[:2]
        second_score = scores.iloc[1]
        gap = kind.main_score.as_cost(scores).diff().iloc[1]
        if gap <= 0:
            sentences[horizon] = f"{best} ties with {second} in validation, and is listed first."
            continue
        best_rows = rows[rows["candidate"] == best]
        second_rows = rows[rows["candidate"] == second]
        differences = mean_by_origin(best_rows, kind.losses_in(best_rows) - kind.losses_in(second_rows))
        size = f"{best} leads {second} by {gap:.3g} in validation, or {100 * gap / second_score:.3g}%"
        if SEEN in rows and rows["fold"].min() > predictions["fold"].min():
            size += f", on the folds from {rows['fold'].min()}, whose outcomes it cannot have seen"
        if not kind.main_score.is_mean_loss:
            sentences[horizon] = f"{size}."
            continue
        wins = f"was better at {(differences < 0).sum():,} of {len(differences):,} origins"
        allows_sign_test = kind.allows_sign_test and len(differences) == best_rows["origin"].nunique()
        independent = _independent(best_rows, differences, horizon) if allows_sign_test else differences[:0]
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
