import math
from pathlib import Path

import pytest

from knowable_vintages.queries.revisions import revision_summary
from tests.support import tuples

# March is revised from 103 to 104 in June. In July the base year changes, and every level halves.
TRIANGLE = """,2020-03-10,2020-04-10,2020-05-10,2020-06-10,2020-07-10
2020-01,100,100,100,100,50
2020-02,101,101,101,101,50.5
2020-03,,103,103,104,52
2020-04,,,110,110,55
"""


def test_first_nth_and_latest_releases(project):
    project.read(TRIANGLE, "triangle")
    table = project.open().revisions("s")
    assert tuples(table, "first_seen", "delay_days", "first", "nth", "latest", "times_revised", "days_to_settle")[
        2:
    ] == [
        (True, 10, 103, 104, 52, 2, 61),
        (True, 10, 110, 55, 55, 1, 31),
    ]
    assert table["first_seen"].tolist() == [False, True, True, True]
    assert table["days_to_settle"][1] == 0


def test_a_new_base_year_swamps_levels_but_not_growth(project):
    project.read(TRIANGLE, "triangle")
    summary = revision_summary(project.open().revisions("s"))
    assert summary["mean_revision"] == pytest.approx(-(50.5 + 51 + 55) / 3)
    assert summary["mean_absolute_growth_revision"] == pytest.approx(2 * 100 * math.log(104 / 103) / 3)


def test_the_chart_of_an_oddly_named_series_stays_in_the_store(project, page):
    name = "../<b>it's</b>=1"
    project.read(TRIANGLE, "triangle", series=name)
    path = Path(project.cli("revisions", name).out.rpartition("Chart: ")[2].strip())
    assert path.parent == project.home / "small" / "revisions"
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-drawn]")
    assert page.inner_text("h1") == f"Revisions of {name}"
    assert page.locator("figcaption > span:first-child").last.text_content() == f"{name}: two of 5 vintages"
    assert page.errors == page.outside == []
