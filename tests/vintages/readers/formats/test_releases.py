"""Release dates and blanks that may not mean what they say."""

import io

import pandas as pd
import pytest
import time_machine

from knowable import InputError
from tests.support import HEADER, cli, tuples
from tests.vintages.ingesting import ingest_on

HUB = "as_of,location,target_end_date,observation\n" + "".join(
    f"2024-01-{as_of:02},01,2024-01-{week:02},{week}\n" for as_of in (13, 20) for week in range(6, as_of + 1, 7)
)
WIDE = "period,released,cases,deaths\n2021-01,2021-02-03,10,1\n2021-01,2021-03-03,11,\n"
SPANS = "date,value,realtime_start,realtime_end\n"
MORNING, EVENING = "x,2020-01,2020-02-03 09:00,1\n", "x,2020-01,2020-02-03 17:00,2\n"


@pytest.mark.parametrize("snapshots", [False, True])
@pytest.mark.parametrize("is_parquet", [False, True])
def test_the_last_release_of_a_day_counts(project, snapshots, is_parquet):
    text = HEADER + EVENING + MORNING
    contents = pd.read_csv(io.StringIO(text), parse_dates=["released"]).to_parquet() if is_parquet else text
    assert project.read(contents, snapshots=snapshots) == [("x", "2020-01-01", "2020-02-03", 2)]


@pytest.mark.parametrize(("first_seen", "value"), [("2020-02-03", 2), ("2020-02-05", 1)])
def test_a_later_copy_adds_an_evening_only_to_a_day_that_was_open(project, first_seen, value):
    study = project.archive(format="releases", path="x.csv")
    ingest_on(project, first_seen, "x.csv", HEADER + MORNING)
    done = ingest_on(project, "2020-02-06", "x.csv", HEADER + MORNING + EVENING)
    assert ("alters a vintage" in done.err) == (value == 1) and study.facts()["value"].tolist() == [value]


def test_a_release_withdraws_only_rows_of_the_places_that_it_holds(project):
    def release(day, rows):
        project.write(f"in/{day}.csv", "as_of,location,date,observation\n" + "".join(f"{day},{row}\n" for row in rows))
        study.ingest()

    study = project.archive(format="releases", path="in", frequency="monthly")
    release("2020-04-01", ["a,2020-01,1", "a,2020-02,2", "b,2020-01,3"])
    release("2020-04-20", ["a,2020-02,2"])
    release("2020-04-10", ["b,2020-01,4"])
    assert tuples(study.as_of("2020-04-30"), "entity", "value") == [("a", 2), ("b", 4)]


@pytest.mark.parametrize(
    ("text", "settings", "place"),
    [
        (HEADER + "x,2021-01,2021-02-03,1\nx,2021-02,2022-07-03,2\n", {}, "file.csv, row 3"),
        (",2021-02-03,2022-07-03\n2021-01,1,2\n", {"format": "triangle"}, "column '2022-07-03'"),
        ("month,x\n2021-01,1\n", {"format": "snapshots", "name": "2022-07-03.csv"}, "2022-07-03.csv"),
    ],
)
def test_a_release_over_a_year_ahead_is_refused(reader, text, settings, place):
    with time_machine.travel("2021-06-30 12:00 +0000"):
        with pytest.raises(InputError, match=f"{place}: the release date 2022-07-03 is over a year ahead"):
            reader.read(text, **settings)
        assert reader.read(text, **settings, corrected_dates={"2022-07-03": "2021-07-03"})[-1][2] == "2021-07-03"


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (HUB, {}),
        (HUB.replace("as_of", "version").replace("observation", "value"), {}),
        (",2024-01-13,2024-01-20\n2024-01-06,6,6\n2024-01-13,13,13\n2024-01-20,,20\n", {"format": "triangle"}),
        ("week,x\n2024-01-06,6\n2024-01-13,13\n", {"format": "snapshots", "name": "2024-01-13.csv"}),
    ],
)
def test_dates_that_only_name_the_newest_week_need_a_lag(project, text, settings):
    with pytest.raises(InputError, match="last day of its newest period.*`release_lag: 4 days`"):
        project.read(text, **settings)
    for lag, day in (("4 days", "2024-01-17"), (0, "2024-01-13")):
        project.read(text, **settings, release_lag=lag)
        assert tuples(project.open().facts(), "released", "assumed")[0] == (day, True)


def test_a_hub_whose_dates_follow_its_weeks_is_not_asked(project):
    assert project.read(HUB.replace("\n2024-01-13", "\n2024-01-17").replace("\n2024-01-20", "\n2024-01-24"))


@pytest.mark.parametrize("picked", [{}, {"series": "deaths"}])
def test_a_blank_beside_a_revision_is_asked_about(project, picked):
    with pytest.raises(InputError, match="row 3: 'deaths' is empty.*`empty: unchanged` or `empty: absent`"):
        project.read(WIDE, **picked)
    for empty, deaths in (("unchanged", [1]), ("absent", [1, None])):
        assert [fact[3] for fact in project.read(WIDE, **picked, empty=empty) if fact[0] == "deaths"] == deaths


def test_also_when_the_value_before_it_comes_later_in_another_file(project):
    header, first, second = WIDE.splitlines(keepends=True)
    project.write("in/b.csv", header + second + "2021-02,2021-03-03,5,2\n")
    study = project.archive(format="releases", path="in")
    study.ingest()
    project.write("in/a.csv", header + first)
    with pytest.raises(InputError, match="in/b.csv, row 2: 'deaths' is empty"):
        study.ingest()


@pytest.mark.parametrize("last_end", ["", "9999-12-31", "2021-06-30"])
def test_a_value_whose_span_ends_with_none_to_follow_is_withdrawn(reader, last_end):
    rows = f"2021-01,1,2021-02-03,2021-03-02\n2021-01,2,2021-03-03,2021-04-09\n2021-02,5,2021-03-03,{last_end}\n"
    assert [fact[1:] for fact in reader.read(SPANS + rows)] == [
        ("2021-01-01", "2021-02-03", 1),
        ("2021-01-01", "2021-03-03", 2),
        ("2021-01-01", "2021-04-10", None),
        ("2021-02-01", "2021-03-03", 5),
    ]


def test_a_series_that_is_not_picked_shows_where_the_window_ends(reader):
    rows = "x,2021-01,2021-02-03,2021-06-30,1\ny,2021-01,2021-02-03,9999-12-31,1\n"
    facts = reader.read("series,period,realtime_start,realtime_end,value\n" + rows, series="x")
    assert [fact[2:] for fact in facts] == [("2021-02-03", 1), ("2021-07-01", None)]


def test_a_blank_under_value_is_asked_about_if_that_is_one_series_of_several(project):
    text = "period,released,value,deaths\n2021-01,2021-02-03,1,2\n2021-01,2021-03-03,,5\n"
    with pytest.raises(InputError, match="'cases' is empty"):
        project.read(text, series={"cases": "value", "deaths": "deaths"})


@pytest.mark.parametrize("header", ["reference_date,report_date,new_cases", "period,released,cases"])
def test_rows_that_may_be_increments_are_asked_about(project, header):
    project.write(
        "in/a.csv", f"{header}\n2024-01-06,2024-01-10,120\n2024-01-06,2024-01-17,31\n2024-01-06,2024-01-24,-4\n"
    )
    with pytest.raises(InputError, match="`cells: increments`.*`cells: totals`"):
        project.archive(format="releases", path="in").ingest()
    assert project.archive(format="releases", path="in", cells="totals").facts()["value"].tolist() == [120, 31, -4]
    study = project.archive(format="releases", path="in", cells="increments")
    assert study.facts()["value"].tolist() == [120, 151, 147]
    project.write("in/b.csv", f"{header}\n2024-01-06,2024-01-31,3\n")
    study.ingest()
    assert study.facts()["value"].tolist() == [120, 151, 147, 150]


def test_init_knows_a_table_of_reported_cases(project):
    path = project.write("cases.csv", "reference_date,report_date,new_cases\n2024-01-06,2024-01-10,120\n")
    said = cli("init", project.folder / "new", "--from", path).out
    assert "cases (releases)" in said and "`cells: increments`" in said


def test_increments_of_one_day_add_up(project):
    rows = [("2024-01-10 09:00", 3), ("2024-01-10 15:00", 3), ("2024-01-11 09:00", 1)]
    text = "period,released,value\n" + "".join(f"2023-12,{when},{count}\n" for when, count in rows)
    assert [fact[3] for fact in project.read(text, cells="increments")] == [6, 7]
