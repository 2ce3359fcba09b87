"""How a period is spelt, and where it then sits."""

import io
from datetime import date

import pandas as pd
import pytest

from knowable import InputError
from knowable_pipeline.stages import graph
from tests.support import HEADER, tuples, workbook


def column(periods, heading="date"):
    return f"{heading},x\n" + "".join(f"{period},{k}\n" for k, period in enumerate(periods.split("|")))


def spans(project, contents, **keys):
    """Each period's name and last day."""
    return [f"{period} {end}" for _, period, end, _ in project.read(contents, "table", release_lag=0, **keys)]


@pytest.mark.parametrize(
    ("contents", "keys", "expected"),
    [
        (column("2020-W53|2021W01"), {}, ["2021-01-03 2021-01-03", "2021-01-10 2021-01-10"]),
        (column("2020W07"), {"weeks": "starting"}, ["2020-02-16 2020-02-16"]),
        (column("2020-01-31|2020-04-30"), {}, ["2019-11-01 2020-01-31", "2020-02-01 2020-04-30"]),
        (
            column("2020-01-31|2020-04-30"),
            {"year_ends": "december"},
            ["2020-01-01 2020-03-31", "2020-04-01 2020-06-30"],
        ),
        (column("2020-03-01|2020-06-01"), {}, ["2020-01-01 2020-03-31", "2020-04-01 2020-06-30"]),
        (
            column("2020.09|2020.1|2020.11"),
            {},
            ["2020-09-01 2020-09-30", "2020-10-01 2020-10-31", "2020-11-01 2020-11-30"],
        ),
        (column("2020.1|2020.5"), {}, ["2020-01-01 2020-01-31", "2020-05-01 2020-05-31"]),
        (column("2018", "Year"), {}, ["2018-01-01 2018-12-31"]),
        (column("2018-01-01|2019-01-01"), {}, ["2018-01-01 2018-12-31", "2019-01-01 2019-12-31"]),
        (column("2018-06-30|2019-06-30"), {}, ["2017-07-01 2018-06-30", "2018-07-01 2019-06-30"]),
        (column("2018-S1|2018H2"), {}, ["2018-01-01 2018-06-30", "2018-07-01 2018-12-31"]),
        (column("201811", "month"), {}, ["2018-11-01 2018-11-30"]),
        (column("2020-03", ""), {}, ["2020-03-01 2020-03-31"]),
        (column("2020,3", "Year,Month"), {}, ["2020-03-01 2020-03-31"]),
        (column("2020,March", "Year,Month"), {}, ["2020-03-01 2020-03-31"]),
        (column("2020,M03", "year,period"), {}, ["2020-03-01 2020-03-31"]),
        (column("2020,3", "Year,Quarter"), {}, ["2020-07-01 2020-09-30"]),
        (column("2020,3,9", "year,month,day"), {}, ["2020-03-09 2020-03-09"]),
        (column("2020,Q3", "an,trimestre"), {"period": ["an", "trimestre"]}, ["2020-07-01 2020-09-30"]),
        ("Year,Jan,Feb,Q1,Average\n2020,1,2,3,1.5\n", {}, ["2020-01-01 2020-01-31", "2020-02-01 2020-02-29"]),
        ("Year  Jan  Feb\n2020  1  2\n", {}, ["2020-01-01 2020-01-31", "2020-02-01 2020-02-29"]),
    ],
)
def test_a_period_is_read(reader, contents, keys, expected):
    assert spans(reader, contents, **keys) == expected


@pytest.mark.parametrize(
    ("contents", "key", "answer", "first"),
    [
        (column("202053|202101"), "weeks", "epi", "2021-01-02 2021-01-02"),
        (column("202001|202009"), "weeks", "iso", "2020-01-05 2020-01-05"),
        (column("202001|202009"), "frequency", "monthly", "2020-01-01 2020-01-31"),
        (column("2020,1|2020,2", "YEAR,WEEK"), "weeks", "epi", "2020-01-04 2020-01-04"),
        (column("2020.1|2020.2|2020.4"), "frequency", "quarterly", "2020-01-01 2020-03-31"),
        (column("2019:04|2020:01|2020:02"), "frequency", "quarterly", "2019-10-01 2019-12-31"),
        (column("2020|2020 Q1|2020 JAN"), "frequency", "monthly", "2020-01-01 2020-01-31"),
        (column("2020-02-01|2020-05-01"), "year_ends", "january", "2020-02-01 2020-04-30"),
        (column("2018-07-01|2019-07-01"), "year_ends", "june", "2018-07-01 2019-06-30"),
        (
            "date,a,x\n2020-01-31,1,1\n2020-02-29,,1\n2020-03-31,,1\n2020-04-30,1,1\n",
            "year_ends",
            "december",
            "2020-01-01 2020-03-31",
        ),
    ],
)
def test_an_unclear_period_is_asked_about(reader, contents, key, answer, first):
    with pytest.raises(InputError, match=f"`{key}: "):
        spans(reader, contents)
    assert spans(reader, contents, **{key: answer})[0] == first


@pytest.mark.parametrize(
    ("contents", "keys", "message"),
    [
        (column("2021-W53"), {}, "not a week of that year"),
        (column("2020.0|2020.25|2020.5"), {}, "row 2"),
        (column("2020.09|2020.5"), {}, "no month like its neighbours"),
        (column("2020Q1"), {"year_ends": "june"}, "fiscal years are not all named alike"),
        (column("2020-01-05|2020|2020-01-07"), {}, "several lengths"),
    ],
)
def test_what_is_no_period_is_refused(reader, contents, keys, message):
    with pytest.raises(InputError, match=message):
        spans(reader, contents, **keys)


def test_a_number_cell_keeps_its_october(reader):
    book = workbook(A=[["Date", "x"], [2020.09, 1], [2020.10, 2]])
    assert spans(reader, book)[1] == "2020-10-01 2020-10-31"


@pytest.mark.parametrize(
    ("frequency", "first"),
    [
        ("M", "2020-01-01 2020-01-31"),
        ("Q", "2020-01-01 2020-03-31"),
        ("Q-JAN", "2019-11-01 2020-01-31"),
        ("Y", "2020-01-01 2020-12-31"),
    ],
)
def test_pandas_periods_in_parquet(reader, frequency, first):
    pd.DataFrame({"x": [1, 2]}, pd.period_range(date(2020, 1, 5), periods=2, freq=frequency)).to_parquet(
        stream := io.BytesIO()
    )
    assert spans(reader, stream.getvalue())[0] == first


@pytest.mark.parametrize(
    ("format", "contents"),
    [
        ("releases", HEADER + "x,2020-01-05,2020-01-15,1\nx,2020-01-12,2020-01-22,2\n"),
        ("triangle", "week,2020-01-15,2020-01-22\n2020-01-05,1,1\n2020-01-12,,2\n"),
        ("snapshots", "week,x\n2020-01-05,1\n2020-01-12,2\n"),
    ],
)
def test_weeks_dated_on_sundays_may_begin_then(reader, format, contents):
    with pytest.raises(InputError, match="`weeks: starting`"):
        reader.read(contents, format, "2020-01-22.csv")
    assert reader.read(contents, format, "2020-01-22.csv", weeks="starting")[0][1] == "2020-01-11"


def test_a_release_within_six_days_shows_that_the_week_had_ended(reader):
    assert reader.read(HEADER + "x,2020-01-05,2020-01-15,1\nx,2020-01-12,2020-01-15,2\n")[0][1] == "2020-01-05"


def test_an_issue_that_is_an_epiweek_only_names_the_data(reader):
    text = "time_value,issue,value\n202053,202053,1\n202101,202101,2\n"
    with pytest.raises(InputError, match="`release_lag"):
        reader.read(text, weeks="epi")
    assert reader.read(text, weeks="epi", release_lag="6 days")[0][1:3] == ("2021-01-02", "2021-01-08")


def test_files_must_agree_on_where_the_year_ends(project):
    project.write("in/a.csv", HEADER + "x,2020-01-31,2020-07-10,1\n")
    study = project.archive(format="releases", path="in", frequency="quarterly")
    study.ingest()
    project.write("in/b.csv", HEADER + "x,2020-03-31,2020-07-11,1\n")
    with pytest.raises(InputError, match="overlap.*`year_ends`"):
        study.ingest()


@pytest.mark.parametrize(
    ("ends", "start", "second_ends"),
    [
        ("2019-01-31 2019-04-30 2019-07-31", "2018-11-01", "2019-04"),
        ("2018-12-31 2019-06-30 2019-12-31", "2018-07-01", "2019-06"),
        ("2018-06-30 2019-06-30 2020-06-30", "2017-07-01", "2019-06"),
    ],
)
@pytest.mark.parametrize("every", ["month", "week"])
def test_a_study_goes_by_the_period_that_holds_each_step(project, ends, start, second_ends, every):
    project.write("x.csv", column(ends.replace(" ", "|")))
    project.write("f.py", "def same(view):\n    return view.set_index('period')['value']\n")
    months = {"start": "2019-02", "folds": ["2019-05"], "freeze": "2019-08", "end": "2019-09"}
    weeks = {
        "every": "week",
        "start": "2019-02-02",
        "folds": ["2019-05-04"],
        "freeze": "2019-08-03",
        "end": "2019-09-07",
    }
    project.small(
        sources={"s": {"format": "table", "path": "x.csv", "release_lag": 0}},
        features={"level": "x", "same": "f.py:same", "sum": "total(x)"},
        target={"series": "x", "kind": "number", "horizons": [1]},
        candidates={"mean": ["sklearn.dummy.DummyRegressor"]},
        calendar=months if every == "month" else weeks,
        max_age=60,
    ).open().ingest()
    assert str(project.open().as_of("2021-01-01")["period"][0].date()) == start
    stages, cadence = project.stages(), project.results().procedure.cadence
    features, labels = stages.output(graph.FEATURES), pd.concat(stages.output(graph.LABELS)())
    level, same, total = (features.values[:, features.names.index(name)] for name in ("level", "same", "sum"))
    month = pd.Series(cadence.names(features.origins)).str[:7]
    second_is_out = month >= second_ends if every == "month" else month > second_ends
    assert level.clip(max=1).tolist() == second_is_out.astype(float).tolist()
    assert same.tolist() == level.tolist() == total.clip(max=level).tolist()
    about = pd.to_datetime(labels["origin"].astype(str)) + pd.DateOffset(**{f"{every}s": 1})
    assert labels["outcome"].tolist() == pd.to_datetime(ends.split()).searchsorted(about).tolist() != []


@pytest.mark.parametrize(
    ("days", "frequency"),
    [
        (["2020-01-02", "2020-01-03", "2020-01-06"], "daily"),
        (["2020-01-04", "2020-01-11", "2020-01-25"], "weekly"),
        (["2020-01-31", "2020-02-28", "2020-03-31"], "monthly"),
        (["2020-01-01", "2020-02-29", "2020-03-01"], "monthly"),
        (["2020-01-01", "2020-04-01", "2020-07-01"], "quarterly"),
    ],
)
def test_frequency_follows_from_the_spacing_across_files(project, days, frequency):
    study = project.archive(format="releases", path="in")
    for day in days:
        project.write(f"in/{day}.csv", HEADER + f"x,{day},2021-01-01,1\n")
        table = study.ingest()
    assert tuples(table, "frequency", "facts") == [(frequency, 3)]
