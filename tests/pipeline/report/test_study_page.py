"""The report's four cases, in a real browser: an event or a number, for one entity or many."""

import csv
import re

import numpy as np
import pandas as pd
import pytest
import time_machine
from axe_playwright_python.sync_playwright import Axe

from knowable_pipeline.report import featured_entities
from knowable_pipeline.report.charts import diagnostic_charts, result_charts
from knowable_pipeline.results.documents import LOOKS, Look
from knowable_pipeline.stages import graph
from tests.pipeline.scoring.shortcuts import report_without_diagnostics
from tests.report_checks import assert_nothing_is_cut, assert_report_agrees, cells, drawn, hover_text, open_page
from tests.support import invented_facts

RIDGE = {"ridge": ["sklearn.impute.SimpleImputer", "sklearn.linear_model.Ridge"]}
MARKUP = "</script><script>alert(1)</script><b>it's"
NAMES = {"a": MARKUP, "b": "=1+1", "c": "Twin", "d": "Twin"}


def revised_facts(periods, entities=("",)):
    """`x` comes five days after its period, and is 1 higher from 40 days later. Later entities are higher."""
    random, rows = np.random.default_rng(2), []
    for place, entity in enumerate(entities):
        for period in periods:
            x, end = round(random.normal(10 + place, 2), 2), period.end_time.normalize()
            name = str(end.date()) if period.freqstr.startswith("W") else str(period)
            rows += [("x", entity, name, str((end + pd.Timedelta(days=d)).date()), x + (d > 5)) for d in (5, 45)]
    return pd.DataFrame(rows, columns=["series", "entity", "period", "released", "value"])


def panel(project, periods, **changes):
    project.write("names.csv", pd.DataFrame({"entity": list(NAMES), "name": list(NAMES.values())}))
    sources = {
        "facts": {"format": "releases", "path": "data"},
        "names": {"format": "attributes", "path": "names.csv", "unchanging": True, "text": ["name"]},
    }
    return project.small(revised_facts(periods, NAMES), sources=sources, entities="all", entity_names="name", **changes)


def run(project, page):
    path = report_without_diagnostics(project)
    study = project.open()
    assert_report_agrees(page, study, path)
    return study


def exported_charts(stages):
    return result_charts(stages.results, stages.output(graph.INPUTS), stages.output(graph.BENCHMARK_FORECASTS), None)


def charts_on(page):
    return set(page.eval_on_selector_all("figure", "all => all.map(figure => figure.id.slice(6))"))


def assert_usable(page):
    """With everything unfolded: by axe's rules, on a phone and on paper."""
    page.set_viewport_size({"width": 375, "height": 700})
    page.eval_on_selector_all("details:not(#diagnostics)", "all => all.forEach(details => details.open = true)")
    assert_nothing_is_cut(page, 375)
    found = Axe().run(page, {"exclude": [".chart > *"]})
    assert found.violations_count == 0, found.generate_report()
    page.set_viewport_size({"width": 690, "height": 950})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert_nothing_is_cut(page, 690)
    assert page.errors == page.outside == []


def saved(page, button):
    with page.expect_download() as download:
        page.locator(button).first.press("Enter")
    return download.value.path()


def csv_rows(page, button):
    return list(csv.DictReader(saved(page, button).read_text("utf-8-sig").splitlines()))


def test_an_event_with_odd_names_a_stale_series_and_a_live_forecast_of_an_earlier_selection(project, page):
    facts = invented_facts()
    stops = facts.query("series == 'x' and period < '2012-06'").assign(series=MARKUP)
    project.small(
        pd.concat([facts, stops]),
        title=MARKUP,
        target={"series": "event", "horizons": [1], "label": MARKUP},
        features={"level": "x", f"<i>{MARKUP}": f"`{MARKUP}`"},
        max_age=12,
        benchmarks={MARKUP: "0 * x"},
        alerts={"miss_cost": 1000},
    )
    with time_machine.travel("2013-01-02"):
        project.backtest()
        project.edit(features={"step": "change(x, 1)", "stops": f"`{MARKUP}`"})
        LOOKS.write(project.results().store, [Look(freeze="2012-10", procedure="another")])
        path = project.open().run(refreeze="a new idea")
    page.clock.set_fixed_time("2013-01-10T12:00")
    assert_report_agrees(page, project.open(), path)

    assert page.inner_text("h1") == MARKUP and page.locator("script").count() == 3
    assert MARKUP in page.locator(".legendtext").all_text_contents()
    assert f"The probability of {MARKUP}" in page.inner_text(".lead")
    assert "(10 days ago). It is a backtest" in page.inner_text(".lead") and page.is_hidden("#overdue")
    assert page.inner_text("#status").startswith("Alert.")
    assert re.match("The model has been chosen 2 times.* 1 look", page.inner_text("#looks"))

    page.locator("#origin").press("End")
    page.locator("#all-forecasts summary").press("Enter")
    page.wait_for_selector("#forecast-table td")
    places = [page.inner_text(place) for place in (".card", "#replay-table", "#forecast-table tbody tr")]
    for text in [*places, saved(page, "#save-csv").read_text()]:
        assert f"stale: {MARKUP}" in text and "the live number, under selection 1, was" in text
    assert saved(page, ".save").read_bytes().startswith(b"\x89PNG")
    page.get_by_role("link", name="release dates").press("Enter")
    assert "As the file states" in page.inner_text("#date-table")
    stages = project.stages()
    assert {*exported_charts(stages), *diagnostic_charts(stages.output(graph.DIAGNOSTICS)), "replay"} == charts_on(page)
    assert_usable(page)


def test_a_quarterly_number_shows_what_was_known_at_each_origin(project, page):
    project.small(
        revised_facts(pd.period_range("2000Q1", "2012Q4", freq="Q")).drop(columns="entity"),
        features={"level": "x"},
        target={"kind": "number", "series": "x", "horizons": [0, 3], "release": "first", "unit": "<i>tons"},
        candidates=RIDGE,
        calendar={"every": "quarter", "start": "2005-01", "folds": ["2008-01"], "freeze": "2011-01"},
    )
    study = run(project, page)
    assert "<i>tons" in page.inner_text(".lead") and page.is_visible("#overdue")
    outlook = cells(page, "#outlook-table")
    assert all(re.fullmatch(r"20\d\d Q[1-4]", row["For"]) for row in outlook) and len(outlook) == 2
    past = study.table("forecasts").query("horizon == 0 and origin < origin.max()").dropna(subset="outcome")
    assert outlook[0]["Typical error"] == f"± {(past['value'] - past['outcome']).abs().mean():.2f}"
    assert "1 quarter ahead" in page.inner_text("#horizon")
    first, now = (drawn(page, "forecasts-0", column)["2011-06"] for column in ("first_published", "now_known"))
    assert first == pytest.approx(study.table("forecasts").query("origin == '2011-04'")["outcome"].iloc[0])
    assert now == pytest.approx(first + 1)

    assert hover_text(page, "forecasts-0", "2011-06")[0] == "2011 Q2"

    page.locator("#origin").press("Home")
    for day in ("2011-01-31", "2011-04-30", "2011-07-31"):
        assert page.inner_text("#known-on") == day
        then = list(drawn(page, "replay", "then").values())
        assert then == pytest.approx(study.as_of(day)["value"].tolist()[-24:])
        page.keyboard.press("ArrowRight")
    assert list(drawn(page, "replay", "value")) == ["2011-12", "2012-03"]
    page.get_by_role("button", name="−1 quarter").press("Enter")
    assert page.inner_text("#known-on") == "2011-07-31" and page.is_hidden("#rebased")
    assert_usable(page)
    page.get_by_role("link", name="x", exact=True).click()
    assert page.wait_for_selector("body[data-drawn]") and page.title().startswith("Revisions of x")


def test_many_events_are_ranked_and_named_and_only_the_first_are_followed(project, page, monkeypatch):
    monkeypatch.setattr(featured_entities, "MOST_ENTITIES", 3)
    target = {"expression": "x > 12", "horizons": [1]}
    months = pd.period_range("2010-01", "2012-12", freq="M")
    study = run(panel(project, months, target=target, alerts={"top": 1}, entity_label="branch"), page)
    newest = study.table("forecasts").query("origin == origin.max()").sort_values("probability", ascending=False)
    names = NAMES | {"c": "Twin (c)", "d": "Twin (d)"}
    assert page.locator("#ranking button").all_inner_texts() == [names[entity] for entity in newest["entity"][:3]]
    assert "Alert for 1 of 4 branches" in page.inner_text("#status")
    assert page.locator("#ranking .badge").count() == 1
    (alert,) = csv_rows(page, "#save-alerts")
    assert (alert["rank"], alert["entity"]) == ("1", newest["entity"].iloc[0])
    assert [row["entity"] for row in csv_rows(page, "#save-newest")] == newest["entity"].tolist()

    last = newest.iloc[-1]
    page.fill("#search", f" {names[last['entity']].upper()}")
    ((name, forecast),) = (row.values() for row in cells(page, "#ranking"))
    assert name == f"4{names[last['entity']]}" and forecast == f"{last['probability']:.1%}"
    page.fill("#search", "nobody")
    assert page.inner_text("#found") == "No branches for “nobody”."
    page.fill("#search", "")

    page.locator("#ranking button").nth(1).press("Enter")
    second = newest["entity"].iloc[1]
    own = study.table("forecasts").query("entity == @second")["probability"].tolist()
    assert list(drawn(page, "forecasts-1", "probability").values()) == pytest.approx(own, rel=1e-6)
    assert page.inner_text("#chart-replay figcaption").startswith(names[second])
    assert_usable(page)


def test_many_weekly_numbers_have_fans_coverage_and_a_safe_csv(project, page):
    panel(
        project,
        pd.period_range("2012-03-03", "2012-12-29", freq="W-SAT"),
        target={"kind": "number", "series": "x", "horizons": [1, 2], "quantiles": [0.025, 0.25, 0.5, 0.75, 0.975]},
        candidates=RIDGE,
        alerts={"below": 5},
        calendar={"every": "week", "start": "2012-07-07", "folds": ["2012-09-08"], "freeze": "2012-11-03"},
    )
    forecasts = run(project, page).table("forecasts")
    assert page.inner_text("#status").startswith("No alert.") and "95% range held" in page.inner_text("#record")
    page.select_option("#entity", label=MARKUP)
    own = forecasts.query("entity == 'a' and horizon == 1")
    assert list(drawn(page, "forecasts-1", "q0.975").values()) == pytest.approx(own["q0.975"].tolist(), rel=1e-6)

    rows = csv_rows(page, "#save-csv")
    assert {row["name"] for row in rows} == {MARKUP, "'=1+1", "Twin (c)", "Twin (d)"}
    assert [float(row["value"]) for row in rows] == pytest.approx(forecasts["value"].tolist(), rel=1e-6)

    charts = exported_charts(project.stages())
    assert {*charts, "replay"} == charts_on(page) and "coverage" in charts
    assert_usable(page)


def test_only_a_forecast_made_in_time_is_called_live_and_it_is_scored_apart(project):
    with time_machine.travel("2012-08-02"):
        first = report_without_diagnostics(project.small(through="2012-07-31", entity_names="nickname")).read_text()
    assert "It was made live." in first and "No backtest forecast has met its outcome yet" in first
    assert "which is no text attribute" in first
    later = report_without_diagnostics(project.small()).read_text()
    assert "It is a backtest" in later and "In 1 live forecast: " in later and 'data-metric="live_brier"' in later


def test_the_typical_error_takes_in_live_forecasts(project, page):
    keys = {"target": {"kind": "number", "series": "x", "horizons": [1]}, "candidates": RIDGE}
    with time_machine.travel("2012-08-02"):
        project.small(through="2012-07-31", **keys).open().run()
    past = run(project.small(**keys), page).table("forecasts").dropna(subset="outcome")
    assert past["live"].notna().sum() == 1
    error = (past["live"].fillna(past["value"]) - past["outcome"]).abs().mean()
    assert cells(page, "#outlook-table")[0]["Typical error"] == f"± {error:.3g}"


@pytest.mark.parametrize("is_refrozen", [False, True])
def test_an_origin_that_was_live_counts_once_in_the_record_of_alerts(project, is_refrozen):
    keys = {"target": {"kind": "number", "series": "x", "horizons": [1]}, "candidates": RIDGE, "alerts": {"above": -99}}
    with time_machine.travel("2012-08-02"):
        project.small(through="2012-07-31", **keys).open().run()
    if is_refrozen:
        keys["features"] = {"step": "change(x, 1)"}
    study = project.small(**keys).open()
    report = study.run(refreeze="a new idea" if is_refrozen else None).read_text()
    assert "In 1 live forecast" in report
    assert f"of {study.table('forecasts')['outcome'].count()} events" in re.search("Alerts caught [^<]*", report)[0]


def test_a_tie_for_the_last_alert_is_told(project, page):
    target = {"expression": "x > 12", "horizons": [1]}
    months = pd.period_range("2010-01", "2012-12", freq="M")
    panel(project, months, target=target, alerts={"top": 1})
    project.edit(candidates={"same": ["sklearn.dummy.DummyClassifier"]})
    run(project, page)
    assert "Another 3 tie for the last place" in page.inner_text("#status")


def test_a_study_with_nothing_to_forecast_says_so(project):
    project.small(eligible="time_of_year() < 0.5")
    assert "There is no forecast yet" in project.open().run().read_text()


def test_the_league_on_the_page_is_the_stored_one(project, page):
    target = {"kind": "number", "series": "x", "horizons": [1]}
    challengers = {"theta": {"model": "knowable.Theta"}}
    league = run(project.small(target=target, candidates=RIDGE, challengers=challengers), page).table("league")
    assert_usable(page)
    rows = pd.DataFrame(cells(page, "#league-table"))
    roles = {"selected": "our forecast", "baseline": "the baseline", "challenger": "a challenger"}
    assert rows["Forecaster"].tolist() == (league["forecaster"] + " " + league["role"].map(roles)).tolist()
    assert rows["Forecasts"].astype(int).tolist() == league["n"].tolist() and len(league) == 3
    assert rows["Score"].astype(float).tolist() == pytest.approx(league["rmse"].tolist(), abs=0.005)
    assert rows["Relative"].astype(float).tolist() == pytest.approx(league["relative"].tolist(), abs=0.005)


def test_the_note_on_base_years_shows_only_where_the_series_has_been_rescaled(project, page):
    first = revised_facts(pd.period_range("2008-01", "2012-12", freq="M")).drop(columns="entity").iloc[::2]
    first = first[first["released"] < "2012-12-20"]
    rebased = first.assign(released="2012-12-20", value=first["value"] * 1.3)
    project.small(
        pd.concat([first, rebased]), target={"kind": "number", "series": "x", "horizons": [1]}, candidates=RIDGE
    )
    open_page(page, report_without_diagnostics(project))
    page.locator("#origin").press("Home")
    assert page.is_visible("#rebased")
