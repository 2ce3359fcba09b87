"""Account for every origin and entity of the test period that has no forecast, or no score."""

import numpy as np
import pandas as pd

from knowable_pipeline.inputs.features import newest_values
from knowable_pipeline.inputs.panel import texts
from knowable_pipeline.study.procedure import ELIGIBLE, Procedure
from knowable_vintages.queries.facts import EVER, Facts

COLUMNS = ["horizon", "entity", "lacks", "reason", "rows"]


def skipped_rows(facts: Facts, procedure: Procedure, origins: np.ndarray, forecasts: pd.DataFrame) -> pd.DataFrame:
    """Count the rows by horizon, entity and the first reason that holds. `forecasts` come with their outcomes."""
    origins = origins[origins >= procedure.freeze]
    without_forecast = _reasons_for_no_forecast(facts, procedure, origins)
    parts = []
    for horizon in procedure.horizons:
        rows = forecasts[forecasts["horizon"] == horizon]
        places = np.searchsorted(origins, procedure.cadence.steps_named(rows["origin"]))
        entities = pd.Index(facts.entities, dtype="str").get_indexer(rows["entity"])
        has_forecast, was_known, has_outcome = np.zeros((3, len(origins), len(facts.entities)), bool)
        has_forecast[places, entities] = True
        was_known[places, entities] = rows["label_known"]
        has_outcome[places, entities] = rows["outcome"].notna()
        # An outcome is missing where a later one has come, where the entity has stopped, or long after the others'.
        is_passed = np.logical_or.accumulate(has_outcome[::-1])[::-1] | ~has_forecast[-1:]
        is_passed |= (origins < origins[has_outcome.any(axis=1)].max(initial=-EVER) - procedure.max_age)[:, None]
        without_score = {
            "its outcome was known at the origin": was_known,
            "its outcome is still to come": ~has_outcome & ~is_passed,
            "its outcome is missing": ~has_outcome,
        }
        for lacks, is_left, reasons in (
            ("forecast", ~has_forecast, without_forecast),
            ("score", has_forecast, without_score),
        ):
            for reason, holds in reasons.items():
                counts = (is_left & holds).sum(axis=0)
                is_left = is_left & ~holds
                some = np.flatnonzero(counts)
                cells = horizon, texts(facts.entities, some), lacks, reason, counts[some]
                parts.append(pd.DataFrame(dict(zip(COLUMNS, cells, strict=True))))
    return pd.concat(parts, ignore_index=True)


def _reasons_for_no_forecast(facts: Facts, procedure: Procedure, origins: np.ndarray) -> dict[str, np.ndarray]:
    """For each reason, whether it holds, by origin and entity."""
    days = procedure.cadence.as_of_day(origins)
    everywhere = np.ones((len(origins), len(facts.entities)), bool)
    has_data = facts.has_entered(procedure.feature_series, days) if facts.is_panel else everywhere
    is_eligible = everywhere.copy()
    if ELIGIBLE in procedure.aids and len(origins):
        found = newest_values({ELIGIBLE: procedure.aids[ELIGIBLE]}, facts, procedure, origins)
        is_eligible[:] = False
        is_eligible[np.searchsorted(origins, found.origins), found.entities] = found.values[:, 0] == 1
    return {
        "its data may be in other units": facts.is_withheld(days),
        "it has no data of its own yet": ~has_data,
        "it is not eligible": ~is_eligible,
        "no feature has a value within max_age": everywhere,
    }


def totals(skipped: pd.DataFrame) -> pd.DataFrame:
    """Add the entities up, and count how many each reason touches."""
    groups = skipped.groupby(["horizon", "lacks", "reason"], sort=False)["rows"]
    table = groups.agg(rows="sum", entities="size").reset_index()
    return table if (skipped["entity"] != "").any() else table.drop(columns="entities")


def skipped_sentence(skipped: pd.DataFrame, horizon: int) -> str:
    rows = skipped[skipped["horizon"] == horizon].groupby("lacks")["rows"].sum()
    counts = [f"{count:,} with no {lacks}" for lacks, count in rows.items()]
    return f"Rows skipped: {' and '.join(counts)}. `knowable show STUDY skipped` says why." if counts else ""
