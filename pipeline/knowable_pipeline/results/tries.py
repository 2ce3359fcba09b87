"""Keep count of a study's distinct validations, since the best of many tries flatters its own score."""

import math

import pandas as pd

from knowable_pipeline.backtest.selection import selected_rows
from knowable_pipeline.results.documents import LAST_TRIED, TRIES, Try
from knowable_pipeline.study.selection import describe_changes, frozen_parts
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar import clock
from knowable_vintages.digest import digest
from knowable_vintages.store.folder import Store


def record_try(store: Store, study: StudyFile, sources: dict[str, list[str]], predictions: pd.DataFrame) -> None:
    """Add a validation to the tries, unless the same procedure has been validated before."""
    parts = frozen_parts(study, sources)
    tries = TRIES.read(store)
    if digest(parts) in {one.procedure for one in tries}:
        return
    kind = kind_of(study)
    best = selected_rows(predictions, kind).assign(group="")
    terms = kind.main_score.terms(best[kind.columns].to_numpy(float), best)
    score = float(kind.main_score.by(["group"], best, terms).mean())
    new = Try(
        made_at=clock.timestamp(study.timezone),
        procedure=digest(parts),
        changes=describe_changes(LAST_TRIED.read(store), parts) if tries else [],
        best=best["candidate"].unique().tolist(),
        metric=kind.main_score.name,
        score=score if math.isfinite(score) else None,
    )
    with store.edit():
        TRIES.write(store, [*tries, new])
        LAST_TRIED.write(store, parts)


def tries_table(store: Store) -> pd.DataFrame:
    """List the tries in order, each with what changed since the one before."""
    rows = [
        (number, one.made_at, ", ".join(one.best), one.metric, one.score, "; ".join(one.changes))
        for number, one in enumerate(TRIES.read(store), 1)
    ]
    return pd.DataFrame(rows, columns=["try", "made_at", "best", "metric", "score", "changed"]).astype({"score": float})
