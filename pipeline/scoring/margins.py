"""Whether the selected candidate's lead in validation means anything."""

import numpy as np
import pandas as pd

from pipeline.scoring.episodes import runs
from pipeline.scoring.uncertainty import LEAST_EPISODES, LEVEL, diebold_mariano


def margin_sentences(predictions: pd.DataFrame, choice: pd.DataFrame) -> dict[int, str]:
    """For each horizon with a runner-up, a sentence on the gap to it."""
    sentences = {}
    for horizon, scores in choice.groupby("horizon"):
        if len(scores) < 2:
            continue
        best, second = scores.sort_values(["selected", "brier"], ascending=[False, True])["candidate"][:2]
        ours, theirs = (
            predictions[(predictions["horizon"] == horizon) & (predictions["candidate"] == name)]
            for name in (best, second)
        )
        losses = [((rows["probability"] - rows["outcome"]) ** 2).to_numpy() for rows in (ours, theirs)]
        p_value, episodes = (
            diebold_mariano(losses[0] - losses[1])[1],
            len(runs(ours["outcome"].to_numpy() == 1)),
        )
        lead = f"{best} leads {second} by {np.mean(losses[1] - losses[0]):.2g} in validation"
        if not p_value < 1 - LEVEL:
            sentences[horizon] = f"{lead}, a margin too small to mean anything."
        elif episodes < LEAST_EPISODES:
            sentences[horizon] = f"{lead}, but over too few episodes ({episodes}) to rule out chance."
        else:
            sentences[horizon] = f"{lead} (p = {p_value:.2g}, not adjusted for picking the best of {len(scores)})."
    return sentences
