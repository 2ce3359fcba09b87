"""The record: every forecast ever made, append-only, with when, how and why."""

import json

import numpy as np
import pandas as pd

from knowable_pipeline.targets.kind import TargetKind

KEY = ["origin", "horizon", "entity"]
# The forecast's own columns stand between the key and these.
DETAILS = {
    "recorded_at": "str",
    "reason": "str",
    "cause": "str",
    "selection": "int64",
    "candidate": "str",
    "baseline": "float64",
    "train_rows": "int64",
    "fallback": "bool",
    "label_known": "bool",
    "ages": "str",
    "inputs": "str",
    "training": "str",
    "archive": "str",
    "versions": "str",
    "stale": "str",
}
# How each was made. It takes up most of a large record, and few readers need it.
PROVENANCE = ["recorded_at", "inputs", "training", "archive", "versions"]
TYPES = {"origin": "str", "horizon": "int64", "entity": "str", **DETAILS}
# Stands as the candidate of a row that takes a forecast back, because its entity no longer has a row there.
WITHDRAWN = ""


def empty_record() -> pd.DataFrame:
    """Return a record with no rows."""
    return pd.DataFrame(columns=list(TYPES)).astype(TYPES)


def with_plain_texts(record: pd.DataFrame) -> pd.DataFrame:
    """Return the record with its provenance as text. To save memory, that is read as categories."""
    return record.astype(dict.fromkeys(PROVENANCE, "str"))


def extend_record(record: pd.DataFrame, new: pd.DataFrame, live_origin: str | None) -> pd.DataFrame:
    """Add rows to the record, each with its `reason`. The first forecast of the live origin is the live one."""
    already_made = record[record["origin"] == live_origin].set_index(KEY).index
    is_live = (new["origin"] == live_origin) & ~new.set_index(KEY).index.isin(already_made)
    new = new.assign(
        reason=np.select([is_live, new["cause"] != ""], ["live", "restated"], "backtest"),
        cause=new["cause"].mask(is_live, ""),
    ).astype(TYPES)
    whole = pd.concat([with_plain_texts(record), new], ignore_index=True) if len(record) else new.reset_index(drop=True)
    forecast_columns = [name for name in whole if name not in TYPES]
    return whole[[*KEY, *forecast_columns, *DETAILS]]


def newest_recorded(record: pd.DataFrame, selection: int) -> pd.DataFrame:
    """Return the newest forecast for each key under one selection, in the order recorded."""
    stands = (record["selection"] == selection) & (record["candidate"] != WITHDRAWN)
    return record[stands & ~record.duplicated([*KEY, "selection"], keep="last")]


def add_outcomes(rows: pd.DataFrame, labels: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """Add each forecast's outcome, and sort by horizon, origin and entity."""
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, *kind.columns_with_baseline])))
    labels = labels[labels["origin"].isin(rows["origin"].unique())].reindex(columns=[*KEY, *kind.outcome_columns])
    found = rows.merge(labels, on=KEY, how="left")
    return found.sort_values(["horizon", "origin", "entity"], ignore_index=True)


def live_forecasts(record: pd.DataFrame, selections: list[int]) -> pd.DataFrame:
    """Return the forecasts that were issued live under any of these selections."""
    return record[(record["reason"] == "live") & record["selection"].isin(selections)]


def current_forecasts(
    record: pd.DataFrame,
    selection: int,
    comparable: list[int],
    last_origin: str,
    labels: pd.DataFrame,
    kind: TargetKind,
) -> pd.DataFrame:
    """Return a selection's newest forecasts with their outcomes.

    `live` is the official number, which may come from any of the `comparable` selections.
    """
    record = record.drop(columns=PROVENANCE)
    rows = add_outcomes(newest_recorded(record, selection).query("origin <= @last_origin"), labels, kind)
    live = live_forecasts(record, comparable).reindex(columns=[*KEY, kind.point, "selection"])
    live = live.set_axis([*KEY, "live", "live_selection"], axis=1).astype({"live_selection": "Int64"})
    return rows.merge(live, on=KEY, how="left")


def was_made_live(forecasts: pd.DataFrame) -> pd.Series:
    """Tell which forecasts were issued live under their own selection."""
    return (forecasts["live_selection"] == forecasts["selection"]).fillna(False).astype(bool)


def backtests(forecasts: pd.DataFrame) -> pd.DataFrame:
    """Return the forecasts that were not issued live under their selection."""
    return forecasts[~was_made_live(forecasts)]


def scored(forecasts: pd.DataFrame) -> pd.DataFrame:
    """Return the forecasts whose labels were unknown when they were made, and are settled now."""
    return forecasts[forecasts["outcome"].notna() & ~forecasts["label_known"]]


def feature_ages(forecasts: pd.DataFrame) -> pd.DataFrame:
    """Unpack `ages` into `missing`, which lists the features that had no value, and each feature's `age_NAME`."""
    places, texts = pd.factorize(forecasts["ages"])
    ages = pd.DataFrame([json.loads(text) for text in texts], dtype="Int64")
    missing = pd.Series([", ".join(ages.columns[row]) for row in ages.isna().to_numpy(bool)], dtype="str")
    table = pd.concat([pd.DataFrame({"missing": missing}), ages.add_prefix("age_")], axis=1)
    return table.iloc[np.asarray(places)].set_axis(forecasts.index)
