"""What is proposed for a table. Nothing is run here."""

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import knowable
from knowable import InputError
from knowable_pipeline.proposal.plain_data import with_plain_candidates
from knowable_pipeline.proposal.proposing import write_proposal
from knowable_pipeline.study.loading import load_study
from tests.support import cli, invented_stores


def proposed(project, table, horizon=2, target="units", **options):
    project.write("table.csv", table)
    folder = project.folder / f"study{len(list(project.folder.iterdir()))}"
    path = write_proposal(folder, project.folder / "table.csv", target, horizon, {}, options)
    load_study(path)
    return yaml.safe_load(path.read_text())


def test_the_period_the_entity_and_the_other_columns_are_found(project):
    table = invented_stores("W-WED", 60, stores=4).rename(columns={"date": "ds"})
    table = table.assign(brand=table["store"] % 2, store=table["store"] // 2, note="x", area=7.5)
    table = table.assign(visits=np.arange(len(table)) % 11, region=table["store"].map({0: "north", 1: "south"}))
    sources = proposed(project, table)["sources"]
    assert (sources["history"]["period"], sources["history"]["entity"]) == ("ds", ["store", "brand"])
    assert list(sources["others"]["series"]) == ["visits"]
    assert list(sources["categories"]["series"]) == ["store", "brand", "region"]


@pytest.mark.parametrize(("frequency", "parts"), [("MS", ["year"]), ("D", ["year", "month"])])
def test_dates_come_before_their_own_years_and_months(project, frequency, parts):
    table = invented_stores(frequency, 70).rename(columns={"date": "ordered"})
    table = table.assign(**{part: getattr(table["ordered"].dt, part) for part in parts}, name=table.index % 12)
    history = proposed(project, table)["sources"]["history"]
    assert history["period"] == "ordered" and "entity" not in history


def test_the_longest_horizon_is_tested_whatever_the_stride(project):
    calendar = proposed(project, invented_stores("MS", 60, stores=200), horizon=11)["calendar"]
    assert (calendar["stride"], calendar["freeze"]) == (2, "2022-12")


def test_nothing_in_the_test_period_changes_the_study(project):
    table = invented_stores("W-WED", 80, stores=4).assign(visits=1)
    study = proposed(project, table)
    is_tested = table["date"] >= study["calendar"]["freeze"]
    assert is_tested.any()
    assert proposed(project, table.assign(units=table["units"].mask(is_tested, 0), visits=1 + is_tested)) | {
        "name": ""
    } == study | {"name": ""}


@pytest.mark.parametrize(
    ("frequency", "options", "members"),
    [
        ("MS", {}, ["smoothing", "theta", "ridge"]),
        ("D", {}, ["ridge", "boosting"]),
        ("W-WED", {"known_ahead": "price"}, ["ridge", "boosting"]),
        ("MS", {"kind": "event"}, ["logistic", "tree", "forest", "boosting"]),
    ],
)
def test_the_average_suits_the_table(project, frequency, options, members):
    table = invented_stores(frequency, 100, stores=3).assign(price=lambda rows: 1.5 + rows.index % 3)
    assert proposed(project, table, **options)["candidates"]["blend"] == {"average": members}


def test_counts_that_come_in_waves_get_their_own_models(project):
    table = invented_stores("W-SAT", 120, stores=5)
    wave = np.exp(3 + 2 * np.sin(table["date"].dt.day_of_year / 58))
    table["units"] = np.random.default_rng(0).poisson(wave * (1 + table["store"]))
    assert proposed(project, table)["candidates"]["blend"] == {"average": ["linear", "forest"]}


def test_the_calendar_is_fitted_around_the_keys_that_are_given(project):
    calendar = proposed(project, invented_stores("MS", 100), calendar={"freeze": "2020-06", "stride": 2})["calendar"]
    assert calendar["start"] < calendar["folds"][0] < calendar["freeze"] == "2020-06" and calendar["stride"] == 2


def test_origins_wait_for_a_short_lag_and_the_fold_reaches_over_a_pause(project):
    table = invented_stores("W-SAT", 100)
    table = table[~table["date"].between("2023-03", "2023-09")]
    calendar = proposed(project, table, release_lag="3 days", calendar={"freeze": "2023-09-02"})["calendar"]
    assert calendar["decision_lag"] == "3 days" and calendar["folds"][0] < "2023-02"


def test_a_column_is_never_hidden_by_a_name_of_ours(project):
    study = proposed(project, invented_stores("MS", 60).rename(columns={"units": "scale"}), target="scale")
    assert "scale" not in study["define"] and study["candidates"]["ridge"]["learns"]["per"] == "scale_"


def test_an_estimator_is_stored_as_its_class_and_its_changed_settings():
    encoder = ColumnTransformer([("text", OneHotEncoder(), ["brand"])], remainder="passthrough")
    given = [make_pipeline(encoder, SimpleImputer(), Ridge(np.float64(2))), RandomForestRegressor(), knowable.Theta(4)]
    encoded = {"transformers": [["text", "sklearn.preprocessing.OneHotEncoder", ["brand"]]], "remainder": "passthrough"}
    steps = [{"sklearn.compose.ColumnTransformer": encoded}, "sklearn.impute.SimpleImputer"]
    assert with_plain_candidates({"candidates": given})["candidates"] == {
        "Ridge": {"steps": [*steps, {"sklearn.linear_model.Ridge": {"alpha": 2}}]},
        "RandomForestRegressor": {"steps": ["sklearn.ensemble.RandomForestRegressor"]},
        "Theta": {"model": {"knowable.Theta": {"season_length": 4}}},
    }


TABLE = invented_stores("MS", 40, stores=2)
COUNTS = invented_stores("MS", 40, stores=2).round({"units": 0}).drop(index=20)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"target": "unit"}, "^The table has no column 'unit'. Did you mean 'units'"),
        (TABLE, {"entity": "shop"}, "no column 'shop'"),
        (TABLE, {"known_ahead": ["units"]}, "two roles"),
        (TABLE, {"horizons": 3}, "no option 'horizons'"),
        (TABLE, {"horizon": 1.5}, "`horizon` is the number of periods"),
        (TABLE, {"horizon": 20}, "it has 40 months, and this horizon needs 44"),
        (TABLE, {"release_lag": "soon"}, "`release_lag`: 'soon' is not a lag"),
        (TABLE, {"quantiles": [0.9, 0.1]}, "^quantiles: the levels must rise"),
        (TABLE, {"candidates": [lambda history, future: future]}, "a lambda"),
        (TABLE, {"candidates": make_pipeline(FunctionTransformer(lambda x: x), Ridge())}, "a lambda"),
        (TABLE.drop(columns="date"), {}, "which column is `time`"),
        (pd.concat([TABLE, TABLE[3:4]]), {}, "duplicate rows: .* date 2020-10-01.*, store 1"),
        (pd.concat([TABLE, TABLE[3:4].assign(units=1)]).assign(n=[*[0] * 80, 1]), {}, "duplicate rows"),
        (pd.concat([TABLE, TABLE[3:4]]).assign(sky=[*["sun"] * 80, "rain"]), {}, "duplicate rows.*differ in 'sky'"),
        (invented_stores("D", 40), {"release_lag": 1}, 'release_lag="1 days"'),
        (invented_stores("YS", 40), {"horizon": 12}, "at most 10 years"),
        (TABLE, {"calendar": {"freeze": "2025-01"}}, "no later than the last origin, 2023-12"),
        (TABLE, {"candidates": make_pipeline(FunctionTransformer(np.log1p), Ridge())}, "a function cannot"),
        (COUNTS, {}, '`absent="zero"`'),
        (TABLE.assign(units=np.nan), {}, "no value"),
        ([1, 2, 3], {}, "pandas, Polars or Arrow"),
    ],
)
def test_bad_input_is_refused_in_the_words_of_the_call(table, options, message):
    with pytest.raises(InputError, match=message) as caught:
        knowable.forecast(table, **{"target": "units", "horizon": 2} | options)
    assert not any(word in str(caught.value) for word in ("source", "Source", ".yaml", "parquet"))


def test_init_takes_the_same_options_and_asks_by_its_own(project):
    project.write("sales.csv", COUNTS)
    command = ["init", str(project.folder / "new"), "--from", str(project.folder / "sales.csv"), "--target", "units"]
    assert "`--absent zero`" in cli(*command, "--horizon", "2").err
    assert cli(*command, "--horizon", "1,3", "--absent", "zero", "--set", "max_age=2").status == 0
    study = load_study(project.folder / "new" / "study.yaml")
    assert (study.target.horizons, study.max_age, study.sources["history"].absent) == ([1, 3], 2, "zero")


@pytest.mark.parametrize("heading", ["store", "agegroup"])
def test_plain_init_proposes_the_entity_and_a_clash_names_it(project, heading):
    table = invented_stores("W-WED", 9, stores=3).rename(columns={"store": heading, "date": "week"}).round({"units": 0})
    project.write("sales.csv", table)
    cli("init", str(project.folder / "new"), "--from", str(project.folder / "sales.csv"))
    assert yaml.safe_load((project.folder / "new" / "study.yaml").read_text())["sources"]["sales"]["entity"] == heading
    project.write("sales.csv", pd.concat([table, table[2:3].assign(units=1)]))
    with pytest.raises(InputError, match="two values of 'units' in '2'"):
        project.archive(format="table", path="sales.csv", entity=heading, release_lag=0).ingest()
