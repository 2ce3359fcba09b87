"""That a report, in a real browser, says what the study's tables say."""

import re

import pandas as pd
import pytest

CHART = "document.querySelector('#chart-{} .chart')"


def open_page(page, path):
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-drawn]", timeout=120_000)


def drawn(page, chart, column):
    """The trace that shows a column, as its values by period."""
    trace = f"{CHART.format(chart)}.data.find(trace => trace.meta === '{column}')"
    return dict(zip(*page.evaluate(f"[{trace}.x, {trace}.y]"), strict=True))


def cells(page, table):
    """A table's rows, each as its text by heading."""
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    headings, *rows = page.eval_on_selector_all(f"{table} tr", script)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def hover_text(page, chart, period):
    """What the pointer shows over a period."""
    page.locator(f"#chart-{chart} .chart").scroll_into_view_if_needed()
    place = """([chart, period]) => {
        const element = document.querySelector(`#chart-${chart} .chart`);
        const { xaxis } = element._fullLayout;
        const { left, top } = element.getBoundingClientRect();
        return [left + xaxis._offset + xaxis.d2p(period), top + 100];
    }"""
    page.mouse.move(0, 0)
    page.wait_for_selector(".hovertext", state="detached")
    page.mouse.move(*page.evaluate(place, [chart, period]))
    page.wait_for_selector(".hovertext")
    return page.locator(".hovertext .line").all_text_contents()


def assert_shows(text, value):
    """To as many decimals as the text has."""
    if pd.isna(value):
        assert text in ("undefined", "withheld")
        return
    digits, scale = text.removesuffix("%").replace(",", ""), 100 if text.endswith("%") else 1
    assert float(digits) == pytest.approx(scale * value, abs=0.50001 * 10 ** -len(digits.partition(".")[2]))


def assert_nothing_is_cut(page, width):
    page.wait_for_function(f"document.documentElement.scrollWidth <= {width}")
    page.wait_for_function(
        """[...document.querySelectorAll('.chart')].filter(chart => chart.checkVisibility())
           .every(chart => chart.layout?.width === chart.clientWidth)"""
    )
    cut = "all => all.filter(table => table.scrollWidth > table.clientWidth).map(table => table.ariaLabel)"
    assert page.eval_on_selector_all(".scroll", cut) == []


def assert_report_agrees(page, study, path):
    assert path.stat().st_size < 10_000_000
    open_page(page, path)
    _assert_scores_agree(page, study)
    _assert_forecasts_agree(page, study)
    page.locator(".of-horizon .chart").first.hover()
    assert re.search("as of|No value|As now known", page.wait_for_selector(".hovertext").text_content())
    size = page.viewport_size
    page.set_viewport_size({"width": 375, "height": 700})
    assert_nothing_is_cut(page, 375)
    page.set_viewport_size(size)
    assert page.errors == page.outside == []


def _marked(page, selector, *names):
    script = "(all, names) => all.map(cell => [...names.map(name => cell.dataset[name]), cell.textContent])"
    return page.eval_on_selector_all(selector, script, list(names))


def _assert_scores_agree(page, study):
    scores = study.table("scores").set_index(["horizon", "metric"])["value"]
    metrics = _marked(page, "[data-metric]", "metric", "horizon")
    assert len(metrics) >= 12 * scores.index.levshape[0]
    for metric, horizon, text in metrics:
        assert_shows(text, scores.get((int(horizon), metric)))
    selection, shown = study.table("selection"), dict(_marked(page, "[data-validation]", "validation"))
    score = next(name for name in ("brier", "wis", "rmse") if name in selection)
    for row in selection.to_dict("records"):
        assert_shows(shown[f"{row['horizon']} {row['candidate']}"], row[score])


def _assert_forecasts_agree(page, study):
    forecasts = study.table("forecasts")
    point = "probability" if "probability" in forecasts else "value"
    # A forecast that the current selection made live is shown as it was made.
    is_live = forecasts["live_selection"].fillna(0) == len(study.table("selections"))
    forecasts = forecasts.assign(
        official=forecasts[point].mask(is_live, forecasts["live"]), entity=forecasts.get("entity", "")
    )
    newest = forecasts[forecasts["origin"] == forecasts["origin"].max()].set_index(["horizon", "entity"])["official"]
    shown = _marked(page, ":is(#ranking, #outlook, .cards) [data-forecast]", "forecast", "entity")
    first = shown[0][1]
    assert {int(horizon) for horizon, entity, _ in shown if entity == first} == set(newest[:, first].index)
    for horizon, entity, text in shown:
        assert_shows(text, newest[int(horizon), entity])
    for horizon, rows in forecasts[forecasts["entity"] == first].groupby("horizon", sort=True):
        choose_horizon(page, horizon)
        path = [value for value in drawn(page, f"forecasts-{horizon}", point).values() if value is not None]
        assert path == pytest.approx(rows["official"].tolist(), rel=1e-6)
    choose_horizon(page, forecasts["horizon"].min())


def choose_horizon(page, horizon):
    if page.is_visible("select#horizon"):
        page.select_option("#horizon", str(horizon))
    elif page.is_visible("#horizon"):
        page.check(f"#horizon [value='{horizon}']")
    page.wait_for_function(f"{CHART.format(f'forecasts-{horizon}')}.data")
