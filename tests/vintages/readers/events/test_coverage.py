"""Which days a list of events speaks for, and what its later copies may do to them."""

import numpy as np
import pandas as pd
import pytest
import time_machine
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks.silences import KINDS, is_asked_about, simulated
from knowable import InputError
from tests.support import tuples
from tests.vintages.ingesting import add_copy, ingest_on
from tests.vintages.readers.in_memory import InMemoryProject

KEYS = {"format": "events", "path": "in", "entity": "who", "time": "day", "series": {"n": "count"}}


def daily(first, last, who="ann"):
    return pd.DataFrame({"who": who, "day": pd.date_range(first, last).strftime("%Y-%m-%d")})


def totals(project, day="2026-12-31"):
    """All entities' events by period, as known on a day."""
    view = project.open().as_of(day)
    return {str(period)[:7]: int(n) for period, n in view.groupby("period")["value"].sum().items()}


@pytest.mark.parametrize(
    ("files", "keys", "silence", "answer", "expected"),
    [
        (
            [daily("2024-01-01", "2024-01-31"), daily("2024-03-01", "2024-04-01")],
            {},
            "2024-02-01 to 2024-02-29",
            "uncovered: [2024-02-01..2024-02-29]",
            {"2024-01": 31, "2024-03": 31},
        ),
        (
            [daily("2024-01-01", "2024-01-31"), daily("2024-03-01", "2024-04-01")],
            {},
            "2024-02-01 to 2024-02-29",
            "quiet: [2024-02-01..2024-02-29]",
            {"2024-01": 31, "2024-02": 0, "2024-03": 31},
        ),
        (
            [daily("2024-01-29", "2024-03-01")],
            {},
            "2024-01-01 to 2024-01-28",
            "complete_from: 2024-01-29",
            {"2024-02": 29},
        ),
        (
            [daily("2024-03-01", "2024-04-10")],
            {"complete_through": "2024-06-30"},
            "2024-04-11 to 2024-06-30",
            "complete_through: 2024-04-10",
            {"2024-03": 31},
        ),
        (
            [pd.concat([daily("2024-03-01", "2024-04-10"), daily("2026-04-10", "2026-04-10")])],
            {},
            "2024-04-11 to 2026-04-09",
            "complete_through: 2024-04-10",
            {"2024-03": 31},
        ),
        (
            [pd.concat([daily("2022-03-05", "2022-03-05"), daily("2024-03-01", "2024-04-10")])],
            {},
            "2022-03-06 to 2024-02-29",
            "complete_from: 2024-03-01",
            {"2024-03": 31},
        ),
        (
            [daily("2024-03-01", "2024-04-07"), daily("2024-04-15", "2024-06-01")],
            {},
            "2024-04-08 to 2024-04-14",
            "uncovered: [2024-04-08..2024-04-14]",
            {"2024-03": 31, "2024-05": 31},
        ),
    ],
)
def test_an_implausible_silence_is_asked_about_with_the_line_to_paste(reader, files, keys, silence, answer, expected):
    for number, events in enumerate(files):
        reader.write(f"in/{number}.csv", events)
    with pytest.raises(InputError, match=f"no event from {silence}") as asked:
        reader.archive(**KEYS | keys).ingest()
    assert f"`{answer}`" in str(asked.value)
    reader.archive(**KEYS | keys | yaml.load(answer, yaml.BaseLoader)).ingest()
    assert totals(reader) == expected


def test_all_the_silences_and_a_changing_column_are_asked_about_at_once(project):
    for month in (1, 3, 5):
        project.write(f"in/{month}.csv", daily(f"2024-{month}-01", f"2024-{month}-31").assign(status="paid"))
    with pytest.raises(InputError) as asked:
        project.archive(**KEYS, where={"status": "paid"}).ingest()
    assert "`unchanging: [status]`" in str(asked.value)
    assert "`quiet: [2024-02-01..2024-02-29, 2024-04-01..2024-04-30]`" in str(asked.value)


def test_a_missing_file_that_comes_later_counts_from_the_day_seen(reader):
    reader.write("in/jan.csv", daily("2024-01-01", "2024-01-31"))
    reader.archive(**KEYS, uncovered=["2024-02"])
    add_copy(reader, "2024-04-02", "in/mar.csv", daily("2024-03-01", "2024-04-01"))
    reader.archive(**KEYS)
    add_copy(reader, "2024-04-20", "in/feb.csv", daily("2024-02-01", "2024-02-29"))
    assert "2024-02" not in totals(reader, "2024-04-19") and totals(reader, "2024-04-20")["2024-02"] == 29


@pytest.mark.parametrize("kind", KINDS)
def test_honest_lists_are_seldom_asked_about(kind):
    assert sum(is_asked_about(simulated(kind, seed)) for seed in range(40)) == 0


MONTHLY = "who,day\n" + "".join(f"ann,2024-{month:02}-01\n" for month in range(1, 5))


@pytest.mark.parametrize(
    ("name", "copy", "named"),
    [
        ("e.csv", "who,day\nann,2024-04-01\nann,2024-05-01\nbob,2023-04-17\n", "2023-04-17 in row 4"),
        ("south.csv", "who,day\nzoe,2023-12-30\nann,2024-04-01\nzoe,2024-05-01\n", "2023-12-30 in row 2"),
    ],
)
def test_a_copy_that_would_wipe_out_a_period_is_refused_until_it_is_accepted(project, name, copy, named):
    project.archive(**KEYS)
    ingest_on(project, "2024-04-02", "in/e.csv", MONTHLY)
    before = project.files()
    refused = ingest_on(project, "2024-05-02", f"in/{name}", copy)
    assert refused.status == 2 and "would remove 1 of the 1 events" in refused.err and named in refused.err
    assert project.files() == before
    with time_machine.travel("2024-05-03 12:00 +0000"):
        assert project.cli("accept", "s", name).status == 0
    assert (totals(project, "2024-05-02")["2024-01"], totals(project)["2024-01"]) == (1, 0)
    assert project.open().verify() == []


def test_a_stray_row_cannot_empty_some_days_of_a_period_either(project):
    project.archive(**KEYS)
    ingest_on(project, "2024-03-21", "in/e.csv", daily("2024-02-01", "2024-03-20"))
    window = pd.concat([daily("2024-03-08", "2024-03-08"), daily("2024-03-15", "2024-03-21")])
    assert "6 of the 6 events from 2024-03-09 to 2024-03-14" in ingest_on(project, "2024-03-22", "in/e.csv", window).err


@pytest.mark.parametrize(
    ("every", "hours", "pattern"), [(1, 168, "%F %T"), (1, 168, "%F"), (7, 168, "%F %T"), (1, 40, "%F %T")]
)
def test_exports_that_begin_and_end_at_noon_lose_no_event(reader, every, hours, pattern):
    mornings = pd.date_range("2024-02-01 09:00", "2024-02-20", freq="D")
    times = mornings.union(mornings + pd.Timedelta(hours=6))
    reader.archive(**KEYS, frequency="weekly", week_ends="wednesday")
    for noon in pd.date_range("2024-02-01 12:00", "2024-02-15 12:00", freq=f"{every}D"):
        window = times[(times > noon - pd.Timedelta(hours=hours)) & (times <= noon)]
        add_copy(reader, noon.date(), "in/e.csv", pd.DataFrame({"who": "ann", "day": window.strftime(pattern)}))
    assert reader.open().as_of("2024-03-01").query("entity == 'ann'")["value"].tolist() == [14, 14]


@pytest.mark.parametrize("keys", [{"settled_after": "30 days"}, {"unchanging": ["Status"]}])
def test_a_column_in_where_must_be_settled_or_unchanging(reader, keys):
    reader.write("in/e.csv", daily("2024-01-01", "2024-02-01").assign(status="refunded"))
    refunds = KEYS | {"series": {"n": {"count": True, "where": {"status": "refunded"}}}}
    with pytest.raises(InputError, match="`settled_after: 30 days`.*`unchanging: .status.`"):
        reader.archive(**refunds).ingest()
    reader.archive(**refunds | keys).ingest()
    assert totals(reader) == {"2024-01": 31}


@given(st.integers(0, 1000))
@example(488)  # a long window that begins at noon on the list's first day
def test_overlapping_copies_give_what_was_known_on_each_day(seed):
    """The model: a month has the events that had been exported by then, from the first export that outlasts it."""
    random = np.random.default_rng(seed)
    project = InMemoryProject()
    start = pd.Timestamp("2024-01-01")
    events = pd.DataFrame({"who": random.choice(list("abcd"), 900)})
    events["day"] = start + pd.to_timedelta(np.sort(random.uniform(0, 120, 900)), "D").round("s")
    events["entered"] = events["day"] + pd.to_timedelta(random.choice([0, 6], 900, p=[0.95, 0.05]), "D")
    project.archive(**KEYS, posted_within="0 days")
    exported, now, expected = np.zeros(900, bool), start, {}
    for number in range(5):
        reach = pd.Timedelta(days=random.choice([40, 200]))
        now = (now + pd.Timedelta(days=random.integers(15, 25))).normalize() + pd.Timedelta(hours=12)
        is_in = (events["entered"] <= now) & (events["day"] > now - reach)
        name = "in/e.csv" if seed % 2 else f"in/{number}.csv"
        add_copy(project, now.date(), name, events.loc[is_in, ["who", "day"]])
        exported |= is_in
        known = events[exported].assign(period=events["day"].dt.strftime("%Y-%m-01"))
        expected[now.date()] = known[known["period"] < known["period"].max()].value_counts(["who", "period"]).to_dict()
    for day, counts in expected.items():
        view = tuples(project.open().as_of(day).query("entity != ''"), "entity", "period", "value")
        ended = {(who, period): n for who, period, n in view if period < f"{day:%Y-%m}-01"}
        assert ended == counts


@pytest.mark.parametrize(("last", "days"), [("2024-03-31", "D"), ("2024-03-29", "B")])
def test_an_export_that_is_seen_after_its_months_end_closes_it(reader, last, days):
    reader.archive(**KEYS)
    orders = pd.DataFrame({"who": "ann", "day": pd.date_range("2024-01-01", last, freq=days)})
    add_copy(reader, "2024-04-03", "in/e.csv", orders)
    assert list(totals(reader)) == ["2024-01", "2024-02", "2024-03"]


def test_a_new_export_can_remove_an_event_of_its_first_or_last_day(reader):
    reader.archive(**KEYS, changes="revisions")
    orders = daily("2024-01-01", "2024-01-31")
    add_copy(reader, "2024-02-03", "in/e.csv", pd.concat([orders, orders.iloc[[0, -1]]]))
    add_copy(reader, "2024-02-05", "in/e.csv", orders)
    assert totals(reader) == {"2024-01": 31}


def test_the_halves_of_a_day_are_told_apart_by_their_ids(reader):
    reader.archive(**KEYS)
    orders = pd.concat([daily("2024-01-01", "2024-01-31")] * 2).sort_values("day").assign(order_id=range(62))
    add_copy(reader, "2024-01-16", "in/a.csv", orders[:31])
    add_copy(reader, "2024-02-01", "in/b.csv", orders[31:])
    assert totals(reader) == {"2024-01": 62}
