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
    return pd.DataFrame(columns=list(TYPES)).astype(TYPES)


def standing(record: pd.DataFrame, selection: int) -> pd.DataFrame:
    """The newest forecast for each key under one selection, in the order recorded."""
    stands = (record["selection"] == selection) & (record["candidate"] != WITHDRAWN)
    return record[stands & ~record.duplicated([*KEY, "selection"], keep="last")]


def with_outcomes(rows: pd.DataFrame, labels: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """In the order of horizon, origin and entity."""
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, *kind.columns, *kind.baseline_columns])))
    labels = labels.loc[labels["origin"].isin(rows["origin"].unique()), [*KEY, "outcome"]]
    found = rows.merge(labels, on=KEY, how="left")
    return found.sort_values(["horizon", "origin", "entity"], ignore_index=True)


def live_forecasts(record: pd.DataFrame, selections: list[int]) -> pd.DataFrame:
    return record[(record["reason"] == "live") & record["selection"].isin(selections)]


def current_forecasts(
    record: pd.DataFrame, selection: int, alike: list[int], last_origin: str, labels: pd.DataFrame, kind: TargetKind
) -> pd.DataFrame:
    """The standing forecasts with their outcomes. `live` is the official number, from a selection that is `alike`."""
    record = record.drop(columns=PROVENANCE)
    rows = with_outcomes(standing(record, selection).query("origin <= @last_origin"), labels, kind)
    live = live_forecasts(record, alike).reindex(columns=[*KEY, kind.point, "selection"])
    live = live.set_axis([*KEY, "live", "live_selection"], axis=1).astype({"live_selection": "Int64"})
    return rows.merge(live, on=KEY, how="left")


def backtests(forecasts: pd.DataFrame) -> pd.DataFrame:
    """Those that their own selection did not make live."""
    return forecasts[(forecasts["live_selection"] != forecasts["selection"]).fillna(True)]


def scored(forecasts: pd.DataFrame) -> pd.DataFrame:
    """The forecasts whose labels were unknown when they were made, and are settled now."""
    return forecasts[forecasts["outcome"].notna() & ~forecasts["label_known"]]


def feature_ages(forecasts: pd.DataFrame) -> pd.DataFrame:
    """`missing`, which lists the features that had no value, then each feature's `age_NAME`."""
    places, texts = pd.factorize(forecasts["ages"])
    ages = pd.DataFrame([json.loads(text) for text in texts], dtype="Int64")
    missing = pd.array([", ".join(ages.columns[row]) for row in ages.isna().to_numpy(bool)], "str")
    table = pd.concat([pd.DataFrame({"missing": missing}), ages.add_prefix("age_")], axis=1)
    return table.iloc[np.asarray(places)].set_axis(forecasts.index)
