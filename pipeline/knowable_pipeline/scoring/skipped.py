"""Account for every origin and entity of the test period that has no forecast, or no score."""

import numpy as np
import pandas as pd

from knowable_pipeline.inputs.features import newest_values
from knowable_pipeline.inputs.panel import text_column
from knowable_pipeline.study.procedure import ELIGIBLE, Procedure
from knowable_vintages.queries.facts import EVER, Facts


def skipped_rows(facts: Facts, procedure: Procedure, origins: np.ndarray, forecasts: pd.DataFrame) -> pd.DataFrame:
    """Count the rows by horizon, entity and the first reason that holds. `forecasts` come with their outcomes."""
    origins = procedure.test_origins(origins)
    no_forecast_reasons = _reasons_for_no_forecast(facts, procedure, origins)
    parts = []
    for horizon in procedure.horizons:
        rows = forecasts[forecasts["horizon"] == horizon]
        positions = np.searchsorted(origins, procedure.cadence.steps_named(rows["origin"]))
        entities = pd.Index(facts.entities, dtype="str").get_indexer(rows["entity"])
        has_forecast, was_known, has_outcome = np.zeros((3, len(origins), len(facts.entities)), bool)
        has_forecast[positions, entities] = True
        was_known[positions, entities] = rows["label_known"]
        has_outcome[positions, entities] = rows["outcome"].notna()
        # An outcome is overdue where a later one has come, where the entity has stopped, or long after the others'.
        is_overdue = np.logical_or.accumulate(has_outcome[::-1])[::-1] | ~has_forecast[-1:]
        newest_with_outcome = origins[has_outcome.any(axis=1)].max(initial=-EVER)
        is_overdue |= (origins < newest_with_outcome - procedure.max_age)[:, None]
        no_score_reasons = {
            "its outcome was known at the origin": was_known,
            "its outcome is still to come": ~has_outcome & ~is_overdue,
            "its outcome is missing": ~has_outcome,
        }
        parts += _count_by_reason(facts, horizon, "forecast", ~has_forecast, no_forecast_reasons)
        parts += _count_by_reason(facts, horizon, "score", has_forecast, no_score_reasons)
    return pd.concat(parts, ignore_index=True)


def _count_by_reason(
    facts: Facts, horizon: int, lacks: str, is_left: np.ndarray, reasons: dict[str, np.ndarray]
) -> list[pd.DataFrame]:
    """Count each entity's rows among `is_left` under the first reason that holds. Masks are by origin and entity."""
    tables = []
    for reason, holds in reasons.items():
        counts = (is_left & holds).sum(axis=0)
        is_left = is_left & ~holds
        entities = np.flatnonzero(counts)
        columns = {
            "horizon": horizon,
            "entity": text_column(facts.entities, entities),
            "lacks": lacks,
            "reason": reason,
            "rows": counts[entities],
        }
        tables.append(pd.DataFrame(columns))
    return tables


def _reasons_for_no_forecast(facts: Facts, procedure: Procedure, origins: np.ndarray) -> dict[str, np.ndarray]:
    """Return each reason for a missing forecast, with where it holds by origin and entity."""
    days = procedure.cadence.as_of_day(origins)
    everywhere = np.ones((len(origins), len(facts.entities)), bool)
    has_data = facts.has_entered(procedure.feature_series, days) if facts.is_panel else everywhere
    is_eligible = everywhere
    if ELIGIBLE in procedure.auxiliary_columns and len(origins):
        eligible = newest_values({ELIGIBLE: procedure.auxiliary_columns[ELIGIBLE]}, facts, procedure, origins)
        is_eligible = eligible.to_cells(origins, len(facts.entities))[..., 0] == 1
    return {
        "its data may be in other units": facts.is_withheld(days),
        "it has no data of its own yet": ~has_data,
        "it is not eligible": ~is_eligible,
        "no feature has a value within max_age": everywhere,
    }


def skipped_totals(skipped: pd.DataFrame) -> pd.DataFrame:
    """Add the entities up, and count how many each reason touches."""
    groups = skipped.groupby(["horizon", "lacks", "reason"], sort=False)["rows"]
    table = groups.agg(rows="sum", entities="size").reset_index()
    return table if (skipped["entity"] != "").any() else table.drop(columns="entities")


def skipped_sentence(skipped: pd.DataFrame, horizon: int) -> str:
    """Say how many rows of one horizon were skipped, or return "" if none was."""
    rows = skipped[skipped["horizon"] == horizon].groupby("lacks")["rows"].sum()
    counts = [f"{count:,} with no {lacks}" for lacks, count in rows.items()]
    return f"Rows skipped: {' and '.join(counts)}. `knowable show STUDY skipped` says why." if counts else ""
