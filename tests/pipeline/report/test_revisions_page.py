import math
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.report_checks import CHART, assert_nothing_is_cut, cells, open_page
from tests.support import HEADER

FACTS = """x,2007-11,2008-01-05,90
x,2007-12,2008-01-05,100
x,2008-01,2008-02-05,110
x,2008-01,2008-03-05,105
x,2008-02,2008-03-05,120
x,2008-02,2008-04-05,115
"""


def test_the_reader_chooses_years_vintages_and_the_measure(project, page):
    def lines(chart):
        return page.evaluate(f"{CHART.format(chart)}.data.slice(0, 2).map(trace => trace.y)")

    project.read(HEADER + FACTS)
    open_page(page, Path(project.cli("revisions", "x").out.rpartition("Chart: ")[2].strip()))
    # November came with the first vintage, so its first release was not seen.
    assert lines("releases")[0][0] is None
    page.select_option("#from", "2008")
    assert lines("releases") == [[110, 120], [105, 115]]
    assert page.input_value("#one") == "2008-03-05" and lines("vintages") == [[105, 120], [105, 115]]
    page.select_option("#one", "2008-02-05")
    page.select_option("#other", "2008-03-05")
    assert lines("vintages") == [[110, None], [105, 120]]
    page.select_option("#measure", "Growth, %")
    assert lines("vintages")[1] == pytest.approx([100 * math.log(1.05), 100 * math.log(120 / 105)])

    page.locator("summary").press("Enter")
    page.wait_for_selector("#period-table tbody tr")
    assert list(cells(page, "#period-table")[0].values())[:3] == ["January 2008", "2008-02-05", "9.53"]

    before = lines("vintages")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-drawn]")
    assert page.input_value("#one") == "2008-02-05" and lines("vintages") == before
    page.set_viewport_size({"width": 375, "height": 700})
    assert_nothing_is_cut(page, 375)
    assert Axe().run(page, {"exclude": [".chart > *"]}).violations_count == 0
    assert page.errors == page.outside == []
