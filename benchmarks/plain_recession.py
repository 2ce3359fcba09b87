"""The `recession` forecasts by a plain serial script, which shares no code with Knowable. It prints csv."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

CHRONOLOGY = Path(__file__).parents[1] / "pipeline/knowable_pipeline/study/bundled/nber.csv"
ORIGINS = pd.period_range("1968-02", "2024-03", freq="M")
BOUNDS = pd.PeriodIndex(["1980-01", "1986-01", "1993-01", "2000-01"], freq="M")
CANDIDATES = [
    make_pipeline(SimpleImputer(), *steps)
    for steps in (
        [StandardScaler(), LogisticRegression(C=1, max_iter=2000)],
        [DecisionTreeClassifier(max_depth=3, min_samples_leaf=12, random_state=5)],
        [RandomForestClassifier(n_estimators=60, max_depth=3, min_samples_leaf=8, random_state=5)],
        [GradientBoostingClassifier(n_estimators=40, learning_rate=0.05, max_depth=1, random_state=5)],
    )
]


def vintages(path: Path) -> pd.DataFrame:
    """Read a workbook with a column for each vintage."""
    table = pd.read_excel(path, engine="calamine", index_col=0)
    table.index = pd.PeriodIndex(table.index.str.replace(":", "-"), freq="M")
    parts = table.columns.str.extract(r"(\d\d)([MQ])(\d+)$").itertuples(index=False)
    table.columns = [
        pd.Period(
            year=int(y) + (1900 if y >= "62" else 2000), month=int(n) if kind == "M" else 3 * int(n) - 1, freq="M"
        )
        for y, kind, n in parts
    ]
    return table


def feature_rows(data: Path) -> pd.DataFrame:
    """Return each origin's features, from the vintage of its day."""
    books = [vintages(data / f"{name}.xlsx") for name in ("employMvMd", "iptMvMd", "hstartsMvMd", "rucQvMd")]
    spread = pd.read_excel(data / "allmonth.xls", engine="calamine", index_col="Date")["Spread"].to_period("M")
    rows = []
    for origin in ORIGINS:
        jobs, output, starts, rate = (book.iloc[:, book.columns.searchsorted(origin, "right") - 1] for book in books)
        growth = [100 * np.log(x / x.shift(n)) for x, n in ((jobs, 1), (jobs, 3), (output, 3), (starts, 12))]
        smooth = rate.rolling(3).mean()
        columns = [*growth, smooth - smooth.shift(1).rolling(12).min(), spread]
        rows.append([next(iter(column[origin - 6 : origin].dropna()[::-1]), np.nan) for column in columns])
    return pd.DataFrame(rows, ORIGINS)


def outcomes_known(turns: pd.DataFrame, origin: pd.Period) -> pd.Series:
    """Return the labels that had been announced by an origin."""
    known = turns[turns["announced"] <= origin.end_time]
    months = list(pd.PeriodIndex(known["month"], freq="M"))
    last = max(months[-1], origin - 12) if known["kind"].iloc[-1] == "trough" else months[-1]
    outcomes = pd.Series(0, pd.period_range(months[0] + 1, last, freq="M"))
    for kind, month, following in zip(known["kind"], months, months[1:], strict=False):
        outcomes[month + 1 : following] = int(kind == "peak")
    return outcomes


def main(data: Path) -> None:
    """Print the forecasts as csv."""
    turns = pd.read_csv(CHRONOLOGY, parse_dates=["announced"])
    features = feature_rows(data)

    def labels(origin: pd.Period, horizon: int) -> pd.Series:
        outcomes = outcomes_known(turns, origin)
        return outcomes.set_axis(outcomes.index - horizon)[ORIGINS[0] : origin - 1]

    def forecast(model: object, origin: pd.Period, horizon: int, months: pd.PeriodIndex) -> np.ndarray:
        y = labels(origin, horizon)
        return clone(model).fit(features.loc[y.index], y).predict_proba(features.loc[months])[:, 1]

    print("origin,horizon,probability")
    for horizon in (0, 1, 12):
        truth = labels(BOUNDS[-1], horizon)[BOUNDS[0] :]
        folds = [truth[first : stop - 1].index for first, stop in zip(BOUNDS, BOUNDS[1:], strict=False)]
        briers = [
            np.mean((np.concatenate([forecast(model, fold[0], horizon, fold) for fold in folds]) - truth) ** 2)
            for model in CANDIDATES
        ]
        for origin in ORIGINS[BOUNDS[-1] <= ORIGINS]:
            probability = forecast(CANDIDATES[np.argmin(briers)], origin, horizon, pd.PeriodIndex([origin]))[0]
            print(f"{origin},{horizon},{probability}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
