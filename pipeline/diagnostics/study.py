"""The diagnostics of a study: on what was known at the freeze, and monitoring after it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pipeline.diagnostics.dataset import prepare
from pipeline.diagnostics.diagnosis import Diagnosis
from pipeline.diagnostics.parts import diagnose, run_parts


def diagnose_study(
    known: pd.DataFrame,
    *,
    target: str,
    revisions: pd.DataFrame,
    split: str,
    only: str | Sequence[str] | None = None,
    **options: Any,
) -> list[Diagnosis]:
    """Diagnose the feature rows and labels in `known`, which has one row for each `origin`.

    `revisions` holds how far each feature value had been revised, and `split` is the first fold's month.
    """
    data = prepare(known, target, "origin", split)
    aligned = revisions.set_index("origin").reindex(known["origin"].iloc[data.rows])
    sizes = {
        column.name: aligned[column.name].to_numpy(dtype=float, na_value=np.nan)
        for column in data.features
        if column.name in aligned
    }
    return run_parts(replace(data, revisions=sizes), only, options)


def monitor_drift(features: pd.DataFrame, freeze: str) -> Diagnosis:
    """Whether feature rows from the freeze on differ from those before it."""
    (drift,) = diagnose(features, time="origin", split=freeze, only="drift")
    caveat = "This is monitoring: it looks past the freeze, so nothing in the study is chosen by it."
    return replace(drift, name="monitoring", findings=[*drift.findings, caveat])
