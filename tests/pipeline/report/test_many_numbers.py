"""The report of a panel of daily counts with a gap, in Chromium and in Firefox."""

import re

import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.report import featured_entities
from tests.firefox import open_firefox
from tests.pipeline.scoring.shortcuts import report_without_diagnostics
from tests.report_checks import CHART, assert_nothing_is_cut, cells, choose_horizon, drawn, hover_text, open_page
from tests.support import Project

SHOPS = [f"shop {number}" for number in range(1, 15)]
DAYS = pd.date_range("2012-01-01", "2012-04-30")
CLOSED = pd.date_range("2012-03-25", "2012-04-08")


def sales():
    """Later shops sell more. The last is closed for a fortnight, and the first has one freak day."""
    random = np.random.default_rng(4)
    rows = pd.DataFrame([(shop, day) for shop in SHOPS for day in DAYS], columns=["entity", "period"])
    rows["value"] = random.poisson(np.repeat(10_000 * np.arange(1, 15), len(DAYS)))
    rows.loc[(rows["entity"] == SHOPS[0]) & (rows["period"] == "2012-04-15"), "value"] = 900_000
    rows = rows[~((rows["entity"] == SHOPS[-1]) & rows["period"].isin(CLOSED))]
    return rows.assign(series="x", period=rows["period"].astype(str), released=rows["period"].astype(str))


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shops"))
    project.small(
        sales(),
        sources={"facts": {"format": "releases", "path": "data", "absent": "missing"}},
        entities="all",
        entity_label="shop",
        max_age=1,
        features={"level": "mean(x, 3)"},
        target={"kind": "number", "series": "x", "horizons": "1..9", "quantiles": [0.025, 0.25, 0.5, 0.75, 0.975]},
        candidates={"ridge": {"steps": ["sklearn.impute.SimpleImputer", "sklearn.linear_model.Ridge"]}},
        benchmarks={"guess": "x"},
        calendar={
            "every": "day",
            "start": "2012-01-08",
            "folds": ["2012-03-04"],
            "freeze": "2012-03-18",
            "end": "2012-04-29",
            "stride": 3,
        },
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(featured_entities, "MOST_ENTITIES", 12)
        project.report = report_without_diagnostics(project)
    return project


@pytest.fixture
def page(page, shops):
    open_page(page, shops.report)
    yield page
    assert page.errors == page.outside == []


def test_history_runs_into_a_fan_over_all_horizons_for_any_shop(shops, page):
    assert page.locator("figure").first.get_attribute("id") == "chart-outlook"
    newest = shops.open().table("forecasts").query("origin == origin.max()")
    for shop in (SHOPS[5], SHOPS[1]):
        page.select_option("#entity", shop)
        known = sales().query("entity == @shop and period <= '2012-04-29'")["value"].tolist()
        assert list(drawn(page, "outlook", "history").values()) == known[-56:]
        for column in ("value", "q0.025"):
            ahead = newest.query("entity == @shop")[column].tolist()
            assert list(drawn(page, "outlook", column).values()) == pytest.approx([known[-1], *ahead], rel=1e-6)
    assert page.is_visible("#not-followed") and page.is_hidden("#followed") and page.is_hidden("#own-league")
    assert hover_text(page, "outlook", "2012-04-29") == ["Sun 29 Apr 2012", f"Known at the time: {known[-1]:,}"]
    colours = page.evaluate(f"{CHART.format('outlook')}.data.filter(t => t.fill === 'toself').map(t => t.fillcolor)")
    assert len(set(colours)) == 2


def test_a_shop_has_its_own_scores_beside_the_benchmarks(shops, page):
    page.select_option("#entity", SHOPS[7])
    league = shops.open().table("league", by="entity").query("entity == @SHOPS[7]")
    rows = cells(page, "#own-league")
    assert [row["Forecaster"].split()[0] for row in rows] == league["forecaster"].tolist() and len(rows) == 3
    assert [row["Score"] for row in rows] == [f"{score:,.2f}" for score in league["wis"]]


def test_days_with_no_forecast_are_a_gap(page):
    path = drawn(page, "forecasts-1", "value")
    assert [day for day, value in path.items() if value is None] == [
        "2012-03-28",
        "2012-03-31",
        "2012-04-03",
        "2012-04-06",
        "2012-04-09",
    ]
    band = page.evaluate(f"{CHART.format('forecasts-1')}.data.find(trace => trace.fill === 'toself').x")
    assert band.count(None) == 2 and "2012-04-03" not in band
    assert hover_text(page, "forecasts-1", "2012-04-03") == ["Tue 3 Apr 2012", "No value"]


def test_counts_are_whole_and_every_value_is_in_a_table_that_the_keyboard_opens(page):
    page.locator("#chart-outlook .values").press("Enter")
    rows = cells(page, "#chart-outlook")
    assert len(rows) == 56 + 9
    assert re.fullmatch(r"[\d,]+ to [\d,]+", rows[0]["95% range"]) and re.fullmatch(r"[\d,]+", rows[0]["Forecast"])


def test_one_freak_day_does_not_flatten_the_chart(page):
    def top():
        return page.evaluate(f"{CHART.format('outlook')}.layout.yaxis.range[1]")

    assert page.is_hidden("#chart-outlook .extremes")
    page.select_option("#entity", SHOPS[0])
    assert top() < 300_000 and page.is_visible("#chart-outlook .cut-note")
    page.locator("#chart-outlook .extremes").press("Enter")
    assert top() > 900_000


def test_back_restores_the_controls_and_the_charts_together(page):
    page.select_option("#entity", SHOPS[8])
    choose_horizon(page, 3)
    page.locator("#origin").press("Home")
    before = drawn(page, "forecasts-3", "value")
    page.goto("about:blank")
    page.go_back(wait_until="commit")
    page.wait_for_selector("body[data-drawn]")
    assert page.input_value("#entity") == SHOPS[8] and page.input_value("#horizon") == "3"
    assert page.inner_text(".of-horizon:visible figcaption span >> nth=0") == f"{SHOPS[8]}: 3 days ahead"
    assert drawn(page, "forecasts-3", "value") == before and page.inner_text("#known-on") == "2012-03-18"


def test_paper_gets_every_shop_and_a_phone_loses_nothing(page):
    assert page.inner_text("#found") == "The first 10 of 14 shops."
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(cells(page, "#ranking")) == 14
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    page.locator("#unfold").press("Enter")
    page.set_viewport_size({"width": 375, "height": 700})
    assert_nothing_is_cut(page, 375)


def test_it_prints_on_a_few_pages(page):
    assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf())) <= 5


def test_firefox_draws_goes_back_and_prints(shops, tmp_path):
    choose = """Object.assign(document.querySelector('{}'), {{value: '{}'}})
                .dispatchEvent(new Event('change', {{bubbles: true}}))"""
    history = f"{CHART.format('outlook')}.data.find(trace => trace.meta === 'history').y.at(-1)"
    with open_firefox(tmp_path) as firefox:
        firefox.goto(shops.report.as_uri())
        firefox.wait_until_drawn()
        firefox.evaluate(choose.format("#entity", SHOPS[8]))
        firefox.evaluate(choose.format("#horizon", 3))
        firefox.goto("about:blank")
        firefox.send("browsingContext.traverseHistory", delta=-1)
        firefox.wait_until_drawn()
        assert firefox.evaluate("['#entity', '#horizon'].map(id => document.querySelector(id).value)") == [
            SHOPS[8],
            "3",
        ]
        caption = "document.querySelector('.of-horizon:not([hidden]) figcaption span').innerText"
        assert firefox.evaluate(caption) == f"{SHOPS[8]}: 3 days ahead"
        assert (
            firefox.evaluate(history) == sales().query("entity == @SHOPS[8] and period == '2012-04-29'")["value"].item()
        )

        firefox.evaluate(
            "addEventListener('beforeprint', () => (window.printed = document.querySelector('#found').innerText))"
        )
        assert firefox.pdf().startswith(b"%PDF")
        assert firefox.evaluate("window.printed") == "14 shops."
