"""Leaks that people really make, and honest code that looks like them."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import filtfilt, lfilter
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

import knowable

ORIGINS = pd.period_range("2020-01", periods=14, freq="M", name="origin")


def make_facts():
    """`a` and `b` come as their month ends, `b` with gaps. `r` is late and revised. `y` is two months late."""
    random, rows = np.random.default_rng(3), []
    for k, month in enumerate(ORIGINS):
        releases = [
            ("a", 0, random.normal(10, 2)),
            ("r", 1, random.normal()),
            ("r", 3, random.normal()),
            ("y", 2, k % 3 == 1 or k == 9),
        ]
        releases += [("b", 0, random.normal())] * (k in (0, 1, 2, 4, 7, 13))
        rows += [
            (name, "", month.start_time, (month + lag).end_time.normalize(), float(value))
            for name, lag, value in releases
        ]
    return pd.DataFrame(rows, columns=["series", "entity", "period", "released", "value"])


FACTS = make_facts()


def column(facts, name, keep="first"):
    """Return a series' first or last release of each month. It is called thousands of times, so it uses NumPy."""
    rows = np.flatnonzero(facts["series"].to_numpy() == name)
    rows = rows[np.argsort(facts["released"].to_numpy()[rows], kind="stable")]
    rows = rows[::-1] if keep == "first" else rows
    months = facts["period"].to_numpy("M8[M]")[rows].astype(int)
    values = dict(zip(months, facts["value"].to_numpy()[rows], strict=True))
    return pd.Series([values.get(month, np.nan) for month in ORIGINS.asi8], ORIGINS)


def a(facts):
    return column(facts, "a")


def b(facts):
    return column(facts, "b")


def each_origin(function):
    return lambda facts: [function(facts[facts["released"] <= origin.end_time], origin) for origin in ORIGINS]


def best_feature(facts):
    y = column(facts, "y")
    return max(a(facts), -a(facts), b(facts).ffill(), key=lambda x: np.nan_to_num((x * (y - y.mean())).mean()))


def tuned_alerts(facts):
    x, y = a(facts), column(facts, "y")
    return x > min(x.dropna(), key=lambda level: ((x > level) != y)[y.notna()].sum())


def seeded_forest(facts):
    """Forecast at one origin, from what was released by then."""
    origin = ORIGINS[-2]
    known = facts[facts["released"] <= origin.end_time]
    y = column(known, "y").dropna()
    model = RandomForestClassifier(3, random_state=0).fit(a(known)[y.index].to_numpy()[:, None], y.to_numpy())
    return np.where(origin == ORIGINS, model.predict_proba([[a(known)[origin]]])[0, -1], np.nan)


LEAKS = {
    "scaler fitted on all rows": (lambda f: StandardScaler().fit_transform(a(f).to_frame())[:, 0], "a"),
    "imputer fitted on all rows": (lambda f: SimpleImputer().fit_transform(b(f).to_frame())[:, 0], "b"),
    "feature chosen with test labels": (best_feature, "y"),
    "centred window": (lambda f: a(f).rolling(3, center=True).mean(), "a"),
    "backward fill": (lambda f: b(f).bfill(), "b"),
    "interpolation": (lambda f: b(f).interpolate(), "b"),
    "two-sided filter": (lambda f: filtfilt([0.5], [1, -0.5], a(f).fillna(0), padlen=0), "a"),
    "negative shift": (lambda f: a(f).shift(-1), "a"),
    "final vintage": (lambda f: column(f, "r", keep="last").shift(1), "r"),
    "cutting by period": (lambda f: column(f, "r"), "r"),
    "training on unreleased labels": (lambda f: column(f, "y").shift(1).expanding().mean(), "y"),
    "threshold tuned on the test period": (tuned_alerts, "y"),
    "a single month": (lambda f: a(f).where(ORIGINS != "2020-07", a(f).shift(-1)), "a"),
    "ranks over the whole history": (lambda f: a(f).rank(), "a"),
    "winsorising at a whole-history quantile": (lambda f: a(f).clip(upper=a(f).quantile(0.7)), "a"),
    "a year's mean given to its months": (lambda f: a(f).groupby(ORIGINS.year).transform("mean"), "a"),
}
HONEST = {
    "expanding scaler": lambda f: (a(f) - a(f).expanding().mean()) / a(f).expanding().std(),
    "scaler refitted at each origin": each_origin(
        lambda k, o: StandardScaler().fit_transform(a(k)[:o].to_numpy()[:, None])[-1, 0]
    ),
    "expanding imputer": lambda f: b(f).fillna(b(f).expanding().mean()),
    "trailing window": lambda f: a(f).rolling(3).mean(),
    "forward fill": lambda f: b(f).ffill(),
    "one-sided filter": lambda f: lfilter([0.5], [1, -0.5], a(f).fillna(0)),
    "exponential mean": lambda f: a(f).ewm(span=4).mean(),
    "positive shift": lambda f: a(f).shift(2),
    "first releases by their dates": lambda f: column(f, "r").shift(1),
    "the vintage of the day": each_origin(lambda k, o: column(k, "r", keep="last").sum()),
    "released labels only": lambda f: column(f, "y").shift(2).expanding().mean(),
    "expanding rank": lambda f: a(f).expanding().rank(),
    "noise from summation order": lambda f: (
        a(f)[::-1].fillna(0).sum() - a(f)[::-1].fillna(0).cumsum()[::-1].shift(-1, fill_value=0)
    ),
    "logs of positive values": lambda f: np.log(a(f)).diff(),
    "text from a value": lambda f: (a(f) > 10).map({True: "high", False: "low"}),
}


def beside_an_honest_column(function):
    return lambda facts: pd.DataFrame({"sound": a(facts), "suspect": np.asarray(function(facts))}, ORIGINS)


@pytest.mark.parametrize("name", LEAKS)
def test_each_leak_is_caught_with_its_column_and_series(name):
    function, series = LEAKS[name]
    result = knowable.audit(beside_an_honest_column(function), FACTS)
    assert not result and result.verdict == "leak"
    assert [leak.column for leak in result.leaks] == ["suspect"]
    assert series in result.leaks[0].series and len(result.leaks[0].series) < 4


def test_columns_dropped_by_whole_history_missing_counts():
    def kept(facts):
        table = pd.DataFrame({"a": a(facts), "b": b(facts)}).dropna(how="all")
        return table.loc[:, table.isna().mean() < 0.5]

    assert [leak.column for leak in knowable.audit(kept, FACTS).leaks] == ["b"]


def test_rows_may_be_dropped_for_want_of_an_outcome_but_not_for_what_it_is():
    def table(facts):
        return pd.DataFrame({"a": a(facts), "y": column(facts, "y")}).dropna()

    assert knowable.audit(table, FACTS, ignore="y")
    assert [leak.column for leak in knowable.audit(lambda f: table(f).query("y == 0"), FACTS, ignore="y").leaks] == [
        "(rows)"
    ]


def test_code_that_needs_every_origin_is_still_caught_reading_later_gaps():
    def next_is_missing(facts):
        values = facts.query("series == 'a'").drop_duplicates("period").set_index("period")["value"]
        return values.isna().shift(-1, fill_value=False).loc[ORIGINS.start_time]

    assert knowable.audit(next_is_missing, FACTS, decision_lag="3 days").verdict == "leak"


def test_the_final_vintage_of_a_series_never_revised_passes_with_a_note():
    result = knowable.audit(lambda facts: column(facts, "a", keep="last"), FACTS)
    assert result and "would leak" in result.notes[0]


def test_honest_look_alikes_raise_no_alarm():
    def table(facts):
        return pd.DataFrame({name: np.asarray(function(facts)) for name, function in HONEST.items()}, ORIGINS)

    result = knowable.audit(table, FACTS)
    assert result and not result.partial and result.cutoffs == len(ORIGINS), result
    # Each column met every trial, and moved under the controls.
    assert not any("failed" in note or "never changed" in note for note in result.notes), result


def test_a_seeded_forest_raises_none_though_it_fails_on_a_short_history():
    result = knowable.audit(beside_an_honest_column(seeded_forest), FACTS)
    assert result and not result.partial and result.cutoffs == len(ORIGINS), result
    assert ["only altered" in note for note in result.notes] == [True]


def test_the_cause_is_measured():
    (leak,) = knowable.audit(lambda f: a(f).where(ORIGINS != "2020-07", a(f).shift(-3)).to_frame("x"), FACTS).leaks
    assert (leak.first_origin, leak.months_ahead, leak.series) == ("2020-07", 3, ("a",))
    assert 0 < leak.largest_change <= np.ptp(a(FACTS))


def test_outcome_columns_can_be_ignored_and_fewer_cutoffs_are_partial():
    def backtest(facts):
        return pd.DataFrame({"a": a(facts), "y": column(facts, "y")})

    assert not knowable.audit(backtest, FACTS, cutoffs="2020-05")
    result = knowable.audit(backtest, FACTS, ignore=["y"], cutoffs=["2020-05"])
    assert result and result.partial and "partial" in repr(result)


def test_unseeded_randomness_is_not_repeatable_rather_than_a_leak():
    assert knowable.audit(lambda f: a(f) + np.random.default_rng().random(), FACTS).verdict == "not repeatable"


@pytest.mark.parametrize("function", [lambda f: a(FACTS).shift(-1), lambda f: pd.Series(1.0, ORIGINS)])
def test_a_function_that_ignores_its_facts_is_not_audited(function):
    assert knowable.audit(function, FACTS).verdict == "not audited"


@pytest.mark.parametrize(
    "dates",
    [
        lambda d: d.dt.strftime("%Y-%m-%d"),
        lambda d: d.dt.strftime("%Y-%m-%d").astype("string"),
        lambda d: d.dt.date,
        lambda d: d.dt.tz_localize("UTC"),
    ],
)
def test_altered_facts_keep_their_types_and_domains(dates):
    given = FACTS.assign(
        period=dates(FACTS["period"]), released=dates(FACTS["released"]), value=FACTS["value"].round().astype(int)
    )
    seen = []

    def counts(facts):
        seen.append(facts)
        return facts.groupby(facts["released"].astype(str).str[:7])["value"].sum()

    assert knowable.audit(counts, given, cutoffs=3)
    assert any(len(facts) > len(given) for facts in seen)
    for facts in seen:
        assert facts.dtypes.equals(given.dtypes) and set(map(type, facts["released"])) == set(
            map(type, given["released"])
        )
        assert (
            set(facts.query("series == 'y'")["value"]) <= {0, 1} and (facts.query("series == 'a'")["value"] > 0).all()
        )


def test_a_row_dated_on_the_first_that_uses_all_of_its_month_brings_a_question():
    def whole_month(facts):
        return a(facts).to_timestamp()

    with pytest.raises(knowable.InputError, match="origins_mean='month'"):
        knowable.audit(whole_month, FACTS, cutoffs="2020-03")
    assert knowable.audit(whole_month, FACTS, cutoffs="2020-03", origins_mean="month")
    assert knowable.audit(whole_month, FACTS, cutoffs="2020-03", origins_mean="day").verdict == "leak"
    assert knowable.audit(lambda facts: whole_month(facts).shift(1), FACTS, cutoffs="2020-03")


def test_a_row_for_each_entity_may_come_in_any_order():
    def latest(facts):
        return facts.sample(frac=1, random_state=len(facts)).set_index("released")[["entity", "value"]]

    one = FACTS.query("series == 'a'").head(4)
    panel = pd.concat([one.assign(entity=name, value=one["value"] * len(name)) for name in ("x", "yy", "zzz")])
    assert knowable.audit(latest, panel)


def test_facts_may_be_older_than_nanoseconds_reach():
    months = pd.period_range("1600-01", periods=4, freq="M")
    facts = pd.DataFrame({"series": "x", "period": months, "value": [1.0, 3.0, 2.0, 5.0]})
    facts["released"] = [f"{month}-28" for month in months]

    def shifted(lag):
        return lambda facts: facts.set_index("period")["value"].shift(lag)

    assert knowable.audit(shifted(0), facts)
    assert knowable.audit(shifted(-1), facts).leaks[0].first_origin == "1600-01"


def test_the_command_audits_a_function_on_a_studys_facts(project):
    project.small(through="2010-07-31").write(
        "mine.py",
        "def by(facts, key):\n    return facts.groupby(facts[key].dt.to_period('M'))[['value']].sum()\n"
        "honest = lambda f: by(f, 'released')\nleaky = lambda f: by(f, 'period')\n"
        "firsts = lambda f: honest(f).to_timestamp()\n",
    )
    honest, leaky = (project.cli("audit", "--function", f"mine.py:{name}") for name in ("honest", "leaky"))
    assert (honest.status, leaky.status) == (0, 1)
    assert "'value'" in leaky.out
    firsts = ("audit", "--function", "mine.py:firsts", "--cutoff", "2010-04")
    assert (project.cli(*firsts).status, project.cli(*firsts, "--origins-mean", "day").status) == (2, 1)
