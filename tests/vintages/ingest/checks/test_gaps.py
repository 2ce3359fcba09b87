"""What no row means in a panel, and entities whose periods are not their series'."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowable import InputError
from tests.support import tuples
from tests.vintages.ingest.bare import BareProject, bare_project  # noqa: F401

SALES = "entity,month,units\na,2024-01,3\na,2024-02,2\na,2024-03,1\nb,2024-01,4\nb,2024-03,4\nc,2024-03,5\n"


def of_b(project, text, **keys):
    project.write("file.csv", text)
    study = project.archive(format="table", path="file.csv", release_lag=0, **keys)
    study.ingest()
    return [value for entity, value in tuples(study.facts(), "entity", "value") if entity == "b"]


def test_counts_with_gaps_and_no_zero_are_asked_about(project):
    with pytest.raises(InputError, match="as in 'b' for 2024-02-01.*`absent: zero`.*`absent: missing`"):
        of_b(project, SALES)
    assert of_b(project, SALES, absent="missing") == [4, 4]
    assert of_b(project, SALES, absent="zero") == [4, 0, 4]
    assert len(project.open().facts().query("entity == 'c'")) == 1


@pytest.mark.parametrize(
    "text",
    [
        SALES.replace("c,2024-03,5", "c,2024-03,0"),
        SALES.replace("c,2024-03,5", "c,2024-03,5.5"),
        SALES + "b,2024-02,NA\n",
        SALES.replace("a,2024-02,2\n", ""),
        SALES.replace("b,2024-03", "b,2024-02"),
    ],
)
def test_a_zero_a_fraction_a_blank_or_a_ragged_edge_raises_no_question(project, text):
    assert of_b(project, text) == [4, 4]


def test_a_row_that_says_there_is_no_value_is_no_zero_but_a_pivot_tables_empty_cell_is(tmp_path):
    assert of_b(BareProject(tmp_path / "long"), SALES + "b,2024-02,NA\n", absent="zero") == [4, 4]
    pivot = "entity,2024-01,2024-02,2024-03\na,3,2,1\nb,4,,4\n"
    assert of_b(BareProject(tmp_path / "wide"), pivot, absent="zero") == [4, 0, 4]


@given(st.integers(0, 1000), st.booleans())
def test_zeros_agree_with_a_plain_loop_on_every_day(tmp_path_factory, seed, as_snapshots):
    random, project = np.random.default_rng(seed), BareProject(tmp_path_factory.mktemp("zeros"))
    days = ["2024-07-05", "2024-07-09", "2024-07-20"]
    cells = [(entity, f"2024-0{month}-01") for entity in "abc" for month in range(1, 6)]
    releases = {day: {cell: random.integers(1, 4) for cell in cells if random.uniform() < 0.3} for day in days}
    for day, rows in filter(lambda release: release[1], releases.items()):
        table = pd.DataFrame([(*cell, x) for cell, x in rows.items()], columns=["entity", "period", "x"])
        project.write(f"in/{day}.csv", table if as_snapshots else table.assign(released=day))
    format = "snapshots" if as_snapshots else "releases"
    study = project.archive(format=format, path="in", absent="zero", frequency="monthly")
    study.ingest()
    known, ever = {}, set()
    for day in days:
        known = releases[day] if as_snapshots and releases[day] else known | releases[day]
        ever |= set(known)
        periods = {period for _, period in known}
        zeros = {(entity, period): 0 for entity, first in ever for period in periods if period > first}
        view = tuples(study.as_of(day), "entity", "period", "value")
        assert {(entity, period): x for entity, period, x in view} == zeros | known


def panel(**dates):
    rows = [(entity, f"{day:%F}", 1.5) for entity, days in dates.items() for day in days]
    return pd.DataFrame(rows, columns=["entity", "date", "x"])


MONTHS = pd.date_range("2020-01-01", periods=24, freq="MS")
DAYS = pd.date_range("2020-01-01", periods=250)


@pytest.mark.parametrize(("ours", "theirs"), [(MONTHS, MONTHS[::3]), (DAYS, DAYS[::7]), (DAYS, MONTHS[:8])])
def test_an_entity_with_longer_periods_than_its_series_is_asked_about(project, ours, theirs):
    with pytest.raises(InputError, match="periods of 'b' are spaced like longer ones.*`where`.*`absent: missing`"):
        project.read(panel(a=ours, b=theirs), "table", release_lag=0)
    assert project.read(panel(a=ours, b=theirs), "table", release_lag=0, absent="missing")


@pytest.mark.parametrize("theirs", [MONTHS[:21:3], MONTHS[::2], MONTHS.delete([1, 2, 4])])
def test_a_short_pattern_or_gaps_on_the_grid_are_no_other_frequency(project, theirs):
    assert len(project.read(panel(a=MONTHS, b=theirs), "table", release_lag=0)) == 24 + len(theirs)


def test_weeks_that_end_on_different_days_are_not_days_and_are_no_gaps(project):
    fridays = pd.date_range("2020-01-03", periods=5, freq="7D")
    weeks = panel(a=fridays, b=fridays + pd.Timedelta(days=1)).assign(x=2)
    with pytest.raises(InputError, match="`frequency: weekly`"):
        project.read(weeks, "table", release_lag=0)
    for absent in ({}, {"absent": "zero"}):
        assert len(project.read(weeks, "table", release_lag=0, frequency="weekly", **absent)) == 10
