import numpy as np
import pandas as pd
import pytest

from knowable import InputError
from tests.support import tuples
from tests.vintages.ingesting import add_copy, ingest_on

KEYS = {"format": "events", "entity": "who", "time": "day", "series": {"n": "count"}}
HEAD = "who,day,paid\n"
ORDERS = HEAD + "a,2021-01-05,10\na,2021-01-05,10\nb,2021-01-20,5\na,2021-03-09,7\nb,2021-04-02,1\n"


def facts(project, series="n", common=False):
    """With months and days of 2021."""
    rows = tuples(project.open().facts(), "series", "entity", "period", "released", "value")
    return [
        (entity, period[5:7], released[5:], value)
        for name, entity, period, released, value in rows
        if name == series and (entity == "") == common
    ]


def seen(project, day, text, name="e.csv", **keys):
    project.archive(path="in", **KEYS | keys)
    add_copy(project, f"2021-{day}", f"in/{name}", text)
    return facts(project)


def test_complete_periods_have_figures_and_a_common_zero(project):
    assert seen(project, "04-05", ORDERS) == [("a", "01", "01-31", 2), ("a", "03", "03-31", 1), ("b", "01", "01-31", 1)]
    assert facts(project, common=True) == [("", "01", "01-31", 0), ("", "02", "02-28", 0), ("", "03", "03-31", 0)]
    assert seen(project, "06-05", ORDERS, complete_through="2021-05-31", settled_after="3 days")[-1] == (
        "b",
        "04",
        "05-03",
        1,
    )
    assert facts(project, common=True)[-1] == ("", "05", "06-03", 0) and project.open().verify() == []


def test_an_event_that_was_recorded_late_takes_no_period_from_the_past(reader):
    text = "who,day,keyed\na,2021-04-01,2021-04-01\na,2021-04-28,2021-04-28\n"
    before = seen(reader, "05-01", text, recorded="keyed", complete_through="2021-04-30")
    text += "a,2021-04-29,2021-05-10\na,2021-05-20,2021-05-20\n"
    after = seen(reader, "06-01", text, recorded="keyed", complete_through="2021-05-31")
    assert before == [("a", "04", "04-30", 2)] and after[:2] == [*before, ("a", "04", "06-01", 3)]


def test_nor_does_a_late_event_on_a_day_that_the_list_is_usually_closed(reader):
    text = HEAD + "".join(f"a,{day:%F},1\n" for day in pd.bdate_range("2021-05-01", "2021-07-31"))
    before = seen(reader, "08-01", text, complete_through="2021-07-31")
    after = seen(reader, "08-05", text + "a,2021-07-31,1\na,2021-08-03,1\n", complete_through="2021-08-03")
    assert before[-1] == ("a", "07", "07-31", 22) and after == [*before, ("a", "07", "08-05", 23)]


def test_a_list_with_no_complete_period_has_no_facts(reader):
    assert seen(reader, "02-01", HEAD + "a,2021-01-30,1\n") == []


def test_runs_of_spaces_separate_columns(reader):
    text = " who  day paid\r\n 001 20210105  1.50 \r\n\r\n 001 20210201   2\r\n"
    assert seen(reader, "02-05", text, series={"n": {"sum": "paid"}}) == [("001", "01", "01-31", 1.5)]


def test_weeks_end_on_the_day_named(reader):
    text = HEAD + "a,2021-01-02,1\na,2021-01-03,1\na,2021-01-09,1\na,2021-01-10,1\n"
    assert [fact[2:] for fact in seen(reader, "02-05", text, frequency="weekly", week_ends="saturday")] == [
        ("01-02", 1),
        ("01-09", 2),
    ]


def test_an_entity_begins_with_its_first_event_whatever_its_figure(project):
    text = "who,day,paid,kind\na,2021-01-05,0.1,x\na,2021-01-06,0.2,x\na,2021-01-07,-0.3,x\n"
    text += "a,2021-02-07,0,x\nb,2021-02-07,?,y\n"
    series = {"n": {"sum": "paid", "where": {"kind": "x"}}, "top": {"max": "paid", "where": {"kind": ["x", "z"]}}}
    assert seen(project, "04-05", text, series=series, complete_through="2021-02-28", unchanging=["kind"]) == [
        ("a", "01", "01-31", 0),
        ("b", "02", "02-28", 0),
    ]
    assert facts(project, "top") == [("a", "01", "01-31", 0.2), ("a", "02", "02-28", 0), ("b", "02", "02-28", None)]
    source = project.results().archive.sources["s"]
    assert source.fills_with_zero("n") and not source.fills_with_zero("top") and not facts(project, "top", common=True)


def test_every_view_is_a_group_by_of_the_events_recorded_by_then(reader):
    random, start = np.random.default_rng(0), pd.Timestamp("2021-01-01")
    events = pd.DataFrame({"who": random.integers(0, 25, 300).astype(str), "paid": random.integers(-3, 4, 300) / 10})
    events["day"] = start + pd.to_timedelta(random.uniform(0, 120, 300), "D").round("s")
    events["known"] = (events["day"] + pd.to_timedelta(random.integers(0, 50, 300), "D")).dt.normalize()
    series = {"count": "count"} | {kind: {kind: "paid"} for kind in ("sum", "mean", "min", "max")}
    seen(reader, "09-01", events, series=series, recorded="known", complete_through="2021-04-30")
    events["period"] = events["day"].dt.strftime("%Y-%m-01")
    for day in ("2021-01-31", "2021-03-15", "2021-08-01"):
        known = events[(events["known"] <= day) & (events["day"].dt.normalize() + pd.offsets.MonthEnd(0) <= day)]
        view = reader.open().as_of(day).query("entity != ''")
        for kind in series:
            stored = {
                (who, period): v for who, period, v in tuples(view[view["series"] == kind], "entity", "period", "value")
            }
            expected = known.groupby(["who", "period"])["paid"].agg(kind).to_dict()
            zeros = dict.fromkeys(expected, 0) if kind == "sum" else {}
            assert zeros | stored == pytest.approx(expected)
            assert {who for who, _ in stored} == set(known["who"])


def test_many_times_with_a_zone_fall_on_their_days(reader):
    times = pd.date_range("2021-01-31 17:00", periods=180, freq="min", tz="Etc/GMT+5")
    text = pd.DataFrame({"who": "a", "day": times})
    assert seen(reader, "03-05", text, complete_through="2021-02-28") == [
        ("a", "01", "01-31", 120),
        ("a", "02", "02-28", 60),
    ]


def test_a_later_copy_revises_on_the_day_seen(reader):
    series = {"n": "count", "mean": {"mean": "paid"}}
    seen(reader, "04-05", ORDERS, series=series)
    later = ORDERS.replace("b,2021-01-20", "c,2021-02-20") + "a,2021-05-01,1\n"
    assert seen(reader, "05-02", later, series=series)[2:] == [
        ("b", "01", "01-31", 1),
        ("b", "01", "05-02", 0),
        ("b", "04", "05-02", 1),
        ("c", "02", "05-02", 1),
    ]
    assert ("b", "01", "05-02", None) in facts(reader, "mean")
    before = facts(reader)
    assert seen(reader, "05-03", ORDERS, series=series) == before  # the older download again


def test_a_recent_window_revises_the_part_of_a_period_that_it_covers(reader):
    before = seen(reader, "04-05", ORDERS)
    window = HEAD + "b,2021-01-20,5\nb,2021-01-25,5\na,2021-03-09,7\nb,2021-04-02,1\n"
    assert seen(reader, "04-06", window) == [*before, ("b", "01", "04-06", 2)]


def test_files_that_follow_each_other_are_one_list(reader):
    seen(reader, "02-15", HEAD + "a,2021-01-05,1\na,2021-02-10,1\n", "1.csv")
    assert seen(reader, "03-02", HEAD + "a,2021-02-20,1\na,2021-03-01,1\n", "2.csv")[1] == ("a", "02", "02-28", 2)


def test_downloads_that_overlap_count_no_event_twice(reader):
    reader.write("in/old.csv", ORDERS.partition("a,2021-03")[0])
    assert [fact[3] for fact in seen(reader, "04-05", ORDERS)] == [2, 1, 1]


@pytest.mark.parametrize("together", [True, False])
def test_files_of_different_events_on_the_same_days_are_refused(project, together):
    project.archive(path="in", **KEYS)
    project.write("in/north.csv", ORDERS)
    if not together:
        ingest_on(project, "2021-04-05")
    refused = ingest_on(project, "2021-04-06", "in/south.csv", HEAD + "y,2021-01-02,1\nz,2021-04-04,1\n")
    assert refused.status == 2 and "give different events for the days from 2021-01-05" in refused.err


@pytest.mark.parametrize(("posted_within", "released"), [("0 days", "05-09"), ("10 days", "04-30")])
def test_moving_complete_through_completes_no_earlier_copy(reader, posted_within, released):
    before = seen(reader, "05-03", ORDERS, complete_through="2021-03-31")
    after = seen(
        reader, "05-09", ORDERS + "b,2021-04-20,1\n", complete_through="2021-04-30", posted_within=posted_within
    )
    assert after == [*before, ("b", "04", released, 2)]


def test_an_event_in_the_future_completes_nothing(project):
    project.archive(path="e.csv", **KEYS)
    assert (
        "row 7: the event is dated after" in ingest_on(project, "2021-09-01", "e.csv", ORDERS + "a,2031-01-01,1\n").err
    )
    assert len(facts(project, common=True)) == 3


@pytest.mark.parametrize(
    ("row", "keys", "message"),
    [
        (",2021-01-01,1", {}, "row 7, column 'who': an empty cell names no entity"),
        ("a,,1", {}, "row 7, column 'day': an empty cell is not a date"),
        ("a,2021Q1,1", {}, "spans several periods"),
        ("a,2021-01-01,free", {"series": {"n": {"sum": "paid"}}}, "row 7, column 'paid': 'free' is not a number"),
        ("", {"series": {"n": {"sum": "payd"}}}, "Did you mean 'paid'"),
        ("", {"series": {"n": "paid"}}, "'paid' is no series"),
        ("", {"series": {"n": {"sum": "paid", "max": "paid"}}}, "only one of"),
        ("", {"frequency": "weekly"}, "`week_ends"),
        ("", {"release_lag": 1}, "`settled_after`"),
        ("", {"complete_through": "2999-01-01"}, "still to come"),
    ],
)
def test_bad_events_are_refused(project, row, keys, message):
    with pytest.raises(InputError, match=message):
        project.read(f"{ORDERS}{row}\n", **KEYS | keys)


def test_a_month_that_is_held_back_is_pointed_out_unless_events_say_when_they_were_recorded(project):
    first, more = "who,day,rec\na,2021-01-05,2021-01-05\n", "a,2021-01-02,2021-02-20\na,2021-02-03,2021-02-03\n"
    for keys, released in (({}, "03-01"), ({"recorded": "rec"}, "02-28")):
        project.home = project.folder / released
        seen(project, "02-01", first, complete_through="2021-01-31", **keys)
        project.archive(path="in", **KEYS, complete_through="2021-02-28", **keys)
        said = ingest_on(project, "2021-03-01", "in/e.csv", first + more).err
        assert facts(project)[-1] == ("a", "02", released, 1)
        assert ("counts only from 2021-03-01" in said) == (not keys)
