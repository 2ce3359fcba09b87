import numpy as np
import pandas as pd
import pytest

from knowable import InputError
from knowable_pipeline.inputs.labels import build_logged_labels, label_table
from knowable_pipeline.stages import graph
from knowable_pipeline.study.candidates import Recipe
from knowable_vintages.calendar.periods import parse_day, parse_month
from tests.support import HEADER, invented_facts, tuples

CALENDAR = {"start": "2019-10", "folds": ["2020-01"], "freeze": "2020-06"}
# The first quarter's growth is negative at first, still so at its second release, and then positive.
GDP = """g,2019Q4,2020-01-30,100
g,2020Q1,2020-04-30,99
g,2020Q1,2020-05-30,99
g,2020Q1,2020-06-30,101
g,2020Q2,2020-07-30,90
"""


def labels(project, rows, day, source=None, **target):
    project.write("facts.csv", HEADER + "x,2020-01,2020-02-01,1\n" + rows)
    sources = {"facts": {"format": "releases", "path": "facts.csv", **(source or {})}}
    project.small(sources=sources, calendar=CALENDAR, target={"horizons": [0]} | target)
    procedure, facts = project.load()
    table = label_table(build_logged_labels(facts, procedure), parse_month("2019-10") + np.arange(15), parse_day(day))
    return tuples(table, "origin", "outcome", "released")


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("first", [("2020-03", 1, "2020-04-30"), ("2020-06", 1, "2020-07-30")]),
        (2, [("2020-03", 1, "2020-05-30")]),
        (3, [("2020-03", 0, "2020-06-30")]),
        ("newest", [("2020-03", 0, "2020-06-30"), ("2020-06", 1, "2020-07-30")]),
    ],
)
def test_a_comparison_is_judged_on_the_chosen_release(project, release, expected):
    found = labels(project, GDP, "2021-01-01", expression="growth(g, 3) < 0", release=release)
    assert found[2::3] == expected
    assert [row[1:] for row in found] == [row[1:] for row in expected for _ in range(3)]


def test_a_label_is_what_was_known_on_the_day(project):
    assert labels(project, GDP, "2020-06-29", expression="growth(g, 3) < 0") == [
        (month, 1, "2020-04-30") for month in ("2020-01", "2020-02", "2020-03")
    ]


def test_horizons_may_be_negative(project):
    assert labels(project, "e,2020-01,2020-03-01,1\n", "2021-01-01", series="e", horizons=[-1]) == [
        ("2020-02", 1, "2020-03-01")
    ]


def test_within_is_settled_only_when_all_its_months_are(project):
    rows = "".join(f"e,2020-0{m},2020-0{m + 1}-05,{value}\n" for m, value in enumerate([0, 0, 1, 0, 1], 1))
    assert [row[:2] for row in labels(project, rows, "2021-01-01", series="e", horizons=[2], within=True)] == [
        ("2019-12", 0),
        ("2020-01", 1),
        ("2020-02", 1),
        ("2020-03", 1),
    ]


def test_within_looks_at_the_quarters_that_end_in_it(project):
    found = labels(project, GDP, "2021-01-01", expression="growth(g, 3) < 0", horizons=[4], within=True)
    assert [row[:2] for row in found] == [
        ("2019-12", 0),
        ("2020-01", 0),
        ("2020-02", 1),
        ("2020-03", 1),
        ("2020-04", 1),
    ]


def test_a_weekly_target_waits_for_the_whole_month(project):
    rows = "".join(
        f"w,{day.date()},{(day + pd.Timedelta(days=4)).date()},600\n"
        for day in pd.date_range("2020-01-04", periods=7, freq="7D")
    )
    assert labels(project, rows, "2021-01-01", expression="w > 500") == [("2020-01", 1, "2020-01-29")]


def test_a_target_must_be_0_or_1(project):
    with pytest.raises(InputError, match="must be 0 or 1, but e is 2 for 2020-01"):
        labels(project, "e,2020-01,2020-03-01,2\n", "2021-01-01", series="e")


def test_an_unannounced_event_is_left_out_of_training_and_never_set_to_0(project):
    turns = "kind,month,announced\ntrough,2009-06,2009-12-01\n"
    sources = {
        "facts": {"format": "releases", "path": "data", "series": "x"},
        "cycle": {"format": "chronology", "path": "turns.csv", "quiet_months": 12, "complete_through": "2014-12-31"},
    }
    project.small(invented_facts(60), "2014-12-31", sources=sources, target={"series": "cycle", "horizons": [12]})
    fits = []
    for text in (turns, turns + "peak,2013-12,2014-12-01\n"):
        project.write("turns.csv", text)
        project.open().ingest()
        fits.append(project.output(graph.INPUTS).training_set(parse_month("2014-06"), 12, Recipe("any")))
    assert fits[0].fingerprint == fits[1].fingerprint
    np.testing.assert_array_equal(fits[0].rows.origins, np.arange(parse_month("2010-04"), parse_month("2012-07")))


def test_within_a_stretch_that_ends_no_quarter_is_about_the_quarter_that_holds_it(project):
    found = labels(project, GDP, "2021-01-01", expression="growth(g, 3) < 0", horizons=[1], within=True)
    assert [row[1] for row in found] == [0, 0, 0, 1, 1, 1] and found[0][0] == "2019-12"


def test_a_number_within_adds_each_quarter_once(project):
    found = labels(project, GDP, "2021-01-01", series="g", kind="number", horizons=[6], within=True)
    assert ("2019-12", 101 + 90, "2020-07-30") in found


def test_a_month_of_days_waits_for_its_last_week(project):
    days = pd.bdate_range("2020-01-01", "2020-02-10")
    released = days.where((days < "2020-01-29") | (days > "2020-01-31"), pd.Timestamp("2020-02-20"))
    rows = "".join(f"d,{day.date()},{when.date()},1\n" for day, when in zip(days, released, strict=True))
    found = labels(project, rows, "2021-01-01", {"monthly": "sum"}, expression="d >= 23", release="first")
    assert found == [("2020-01", 1, "2020-02-20")]


def test_a_week_that_was_only_partly_in_settles_nothing(project):
    weeks = "".join(f"w,2020-01-{day:02},2020-01-{day + 2:02},10\n" for day in (4, 11, 18))
    rows = weeks + "w,2020-01-25,2020-01-22,3\nw,2020-01-25,2020-01-27,10\n"
    source = {"monthly": "sum", "projections": True, "release_lag": 0}
    assert labels(project, rows, "2021-01-01", source, expression="w >= 40", release="first") == [
        ("2020-01", 1, "2020-01-27")
    ]
