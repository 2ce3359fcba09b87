import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.scoring.margins import margin_sentences
from knowable_pipeline.study.target import Alerts, Target
from knowable_pipeline.targets.number import Number


@pytest.mark.parametrize(
    ("errors", "words"),
    [
        ([205 * (1 + month % 5) for month in range(12)], "better at 12 of 12 origins. So steady a lead"),
        ([1, 9000, *[3] * 24], "better at 25 of 26 origins. So steady a lead"),
        ([1, 2.5] * 13, "better at 13 of 26 origins. That is more than chance"),
        ([205, 1, 1] * 4, "better at 4 of 12 origins. That is too little evidence"),
    ],
)
def test_the_size_of_a_lead_and_the_evidence_for_it_are_told_apart(errors, words):
    kind, origins = Number(Target(kind="number", series="x", horizons=[1]), Alerts()), np.arange(len(errors))
    rows = [
        pd.DataFrame({"candidate": name, "origin": origins, "value": origins + values, "outcome": origins})
        for name, values in (("a", 1.5), ("b", errors))
    ]
    (sentence,) = margin_sentences(pd.concat(rows, ignore_index=True).assign(horizon=1), kind).values()
    assert "a leads b by" in sentence and words in sentence
