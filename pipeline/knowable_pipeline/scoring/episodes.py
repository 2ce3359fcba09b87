"""Episodes, which are an entity's unbroken runs of the event, and how the alerts met them.

The tables here have `entity, origin, outcome` for one horizon, ordered by entity and then origin.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from knowable_pipeline.targets.event_scores import follows_on, run_numbers
from knowable_vintages.calendar.cadence import Cadence

# For entities and steps, the day on which each event became official, or NaN.
Announced = Callable[[pd.Series, np.ndarray], np.ndarray]
# For entities, and the first and last origins of their runs, the steps in which each episode started and ended.
Bounds = Callable[[pd.Series, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def episode_beginnings(happened: np.ndarray) -> np.ndarray:
    """By origin and entity: the place of the origin at which the event's unbroken run began."""
    places = np.arange(len(happened), dtype="int32")[:, None]
    goes_on = happened & np.pad(happened[:-1], ((1, 0), (0, 0)))
    return np.maximum.accumulate(np.where(goes_on, 0, places), axis=0)


def episode_table(rows: pd.DataFrame, announced: Announced, cadence: Cadence, bounds: Bounds) -> pd.DataFrame:
    """`rows` are scored forecasts, with `began`, `alerted`, `loss` and `baseline_loss`.

    A lead is negative for a delay. An alert that began early counts if it never lapsed.
    """
    is_event = rows["outcome"] == 1
    early_since = rows.groupby(run_numbers(rows, rows["alerted"] & ~is_event))["origin"].transform("first")
    early_since = early_since.shift().where(follows_on(rows))
    rows = rows.assign(alert_since=early_since.fillna(rows["origin"]).where(rows["alerted"]))
    found = (
        rows[is_event]
        .groupby(["entity", "began"], as_index=False)
        .agg(
            last=("origin", "last"),
            length=("origin", "size"),
            first_alert=("alert_since", "first"),
            loss=("loss", "sum"),
            baseline_loss=("baseline_loss", "sum"),
        )
    )
    start, end = bounds(found["entity"], cadence.steps_named(found["began"]), cadence.steps_named(found["last"]))
    has_alert = found["first_alert"].notna()
    first_alert = cadence.steps_named(found["first_alert"].fillna(found["last"]))
    day = announced(found["entity"], start)
    has_day = ~np.isnan(day)
    day = np.nan_to_num(day).astype("int64")
    other_losses, other_baseline_losses = (rows[name].sum() - found[name] for name in ("loss", "baseline_loss"))
    columns = {
        "entity": found["entity"],
        "start": cadence.names(start),
        "end": cadence.names(end),
        f"{cadence.every}s": found["length"],
        "first_alert": found["first_alert"],
        "lead": np.where(has_alert, start - first_alert, np.nan),
        "announced": pd.Series(day.astype("M8[D]").astype(str), found.index).where(has_day),
        "lead_on_announcement": np.where(has_alert & has_day, cadence.step_of(day) - first_alert, np.nan),
        "skill_without": 1 - other_losses / other_baseline_losses.where(other_baseline_losses > 1e-12),
    }
    types = dict.fromkeys(["start", "end", "announced"], "str") | dict.fromkeys(
        ["lead", "lead_on_announcement"], "Int64"
    )
    return pd.DataFrame(columns).astype(types)


def false_alarm_table(rows: pd.DataFrame, unit: str) -> pd.DataFrame:
    is_event = rows["outcome"] == 1
    is_next = follows_on(rows)
    rows = rows.assign(
        follows=is_event.shift(fill_value=False) & is_next, precedes=(is_event & is_next).shift(-1, fill_value=False)
    )
    found = rows.groupby(run_numbers(rows, rows["alerted"] & (rows["outcome"] != 1))).agg(
        entity=("entity", "first"),
        first_origin=("origin", "first"),
        last_origin=("origin", "last"),
        **{f"{unit}s": ("origin", "size")},
        highest_probability=("probability", "max"),
        follows=("follows", "first"),
        precedes=("precedes", "last"),
    )
    sides = [found.pop("follows").to_numpy(bool), found.pop("precedes").to_numpy(bool)]
    return found.assign(when=np.select(sides, ["after an episode", "before an episode"], "on its own"))
