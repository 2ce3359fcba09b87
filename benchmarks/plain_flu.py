"""The `flu-surge` forecasts by a plain serial script, which shares no code with Knowable. It prints csv."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

START, FOLDS, FREEZE = map(pd.Timestamp, ("2022-02-19", "2023-10-07", "2024-06-01"))
WEEK = pd.Timedelta(weeks=1)
RISES = {1: 1.7, 2: 3, 3: 4, 4: 5}
LOCAL = ["level", "rise_1w", "rise_2w"]
CANDIDATES = [LOCAL, [*LOCAL, "all_level", "all_rise_1w", "winter", "spring"]]


def copies(clone: str, path: str) -> dict[pd.Timestamp, pd.DataFrame]:
    """Return each day's last version of a file, oldest first."""
    log = subprocess.check_output(
        ["git", "-C", clone, "log", "--first-parent", "--reverse", "--format=%H %ct", "--", path]
    )
    days = {}
    for commit, seconds in map(str.split, log.decode().splitlines()):
        days[pd.Timestamp(int(seconds), unit="s", tz="America/New_York").tz_localize(None).normalize()] = commit
    texts = {
        day: subprocess.check_output(["git", "-C", clone, "show", f"{commit}:{path}"]) for day, commit in days.items()
    }
    return {day: pd.read_csv(io.BytesIO(text), dtype={"location": str}) for day, text in texts.items()}


def view(origin: pd.Timestamp, counts: dict, people: pd.DataFrame) -> tuple[pd.DataFrame, dict[int, pd.Series]]:
    """Return every week's features, each shifted by its age now, and the labels."""
    weeks = pd.date_range(START - 4 * WEEK, origin, freq="7D")
    newest = counts[max(day for day in counts if day <= origin + pd.Timedelta(days=4))]
    admissions = newest.pivot(index="date", columns="location", values="value").rename(pd.Timestamp)
    admissions = admissions.reindex(weeks, columns=people.columns)
    rate = (
        1e5
        * admissions
        / people.reindex(weeks + pd.Timedelta(days=4), method="ffill").fillna(people.iloc[0]).to_numpy()
    )
    root = rate**0.25
    turn = 6.2832 * (weeks.day_of_year - 1) / (365 + weeks.is_leap_year)
    wide = {"level": root, "rise_1w": root.diff(1), "rise_2w": root.diff(2)}
    for name, column in {
        "all_level": root.mean(axis=1),
        "all_rise_1w": root.diff(1).mean(axis=1),
        "winter": np.cos(turn),
        "spring": np.sin(turn),
    }.items():
        wide[name] = pd.DataFrame(dict.fromkeys(root, np.asarray(column)), weeks)
    shifted = {}
    for name, table in wide.items():
        ages = [age for age in range(3) if table.iloc[-1 - age].notna().any()]
        shifted[name] = table.shift(ages[0]) if ages else table * np.nan
        shifted[name].iloc[-1] = table.iloc[-3:].ffill().iloc[-1]
    rows = pd.DataFrame({name: table[START:].stack() for name, table in shifted.items()}).dropna(
        subset=LOCAL, how="all"
    )
    labels = {}
    for horizon, rise in RISES.items():
        surge = (admissions.diff(horizon) >= 10) & (rate.diff(horizon) >= rise)
        labels[horizon] = surge.astype(float).where(rate.diff(horizon).notna()).shift(-horizon).stack()
    return rows, labels


def fit(rows: pd.DataFrame, labels: pd.Series, features: list[str], origin: pd.Timestamp) -> pd.Series:
    """Fit on the rows whose labels are known, and return the origin's probabilities."""
    known = labels.reindex(rows.index).dropna()
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=2000, tol=1e-8))
    model.fit(rows.loc[known.index, features], known)
    return pd.Series(model.predict_proba(rows.loc[[origin], features])[:, 1], rows.loc[[origin]].index)


def main(clone: str) -> None:
    """Print the forecasts as csv."""
    counts = copies(clone, "target-data/target-hospital-admissions.csv")
    places = copies(clone, "auxiliary-data/locations.csv")
    people = pd.DataFrame({day: table.set_index("location")["population"] for day, table in places.items()}).T.drop(
        columns="US"
    )
    views = {origin: view(origin, counts, people) for origin in pd.date_range(FOLDS, max(counts), freq="7D")}
    ready = [origin for origin, (rows, _) in views.items() if origin in rows.index]
    made = {}
    for horizon in RISES:

        def forecasts(features: list[str], origins: list[pd.Timestamp], horizon: int = horizon) -> pd.Series:
            return pd.concat(fit(views[at][0], views[at][1][horizon], features, at) for at in origins)

        folds = [origin for origin in ready if origin < FREEZE]
        outcomes = views[FREEZE][1][horizon]
        tried = [forecasts(features, folds) for features in CANDIDATES]
        best = CANDIDATES[np.argmin([((ours - outcomes.reindex(ours.index)) ** 2).mean() for ours in tried])]
        made[horizon] = forecasts(best, [origin for origin in ready if origin >= FREEZE])
    print(pd.concat(made, names=["horizon", "origin", "entity"]).rename("probability").to_csv(), end="")


if __name__ == "__main__":
    main(sys.argv[1])
