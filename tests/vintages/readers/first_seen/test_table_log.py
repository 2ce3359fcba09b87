"""What the successive copies of a table show about its lag, and which file follows which."""

import pytest
import time_machine

from knowable import InputError
from tests.support import STUDY, invented_facts, tuples
from tests.vintages.ingesting import add_copy, ingest_on


def months(last, **revised):
    return "month,x\n" + "".join(f"2021-{m:02},{revised.get(f'm{m}', m)}\n" for m in range(1, last + 1))


def seen(project, day, text, name="in/t.csv", **settings):
    """The release days of each month's values, after an ingest on that day of 2021."""
    project.write(name, text)
    with time_machine.travel(f"2021-{day} 12:00 +0000"):
        project.archive(format="table", path="in", release_lag=1, **settings).ingest()
    found = {}
    for period, released in tuples(project.open().facts(), "period", "released"):
        found.setdefault(int(period[5:7]), []).append(released[5:])
    return found


@pytest.mark.parametrize(
    ("first_seen", "settings", "april", "may"),
    [
        ("06-05", {}, "10-02", "10-02"),
        ("05-31", {}, "05-31", "06-30"),
        ("06-10", {"posted_within": "10 days"}, "05-31", "06-30"),
        ("06-11", {"posted_within": "10 days"}, "10-02", "10-02"),
        ("08-31", {}, "10-02", "10-02"),
        ("09-01", {}, "05-31", "06-30"),
    ],
)
def test_a_row_that_a_fresh_copy_lacked_counts_from_the_day_seen(reader, first_seen, settings, april, may):
    seen(reader, first_seen, months(3), **settings)
    found = seen(reader, "10-02", months(5), **settings)
    assert (found[3], found[4], found[5]) == (["04-30"], [april], [may])


def test_an_unchanged_file_that_is_looked_at_again_shows_the_same(project):
    seen(project, "05-05", months(3))
    seen(project, "06-05", months(3))
    assert seen(project, "06-20", months(4))[4] == ["06-20"]


def test_a_hole_that_is_filled_later_came_late_but_older_history_did_not(reader):
    seen(reader, "06-05", "month,x\n2021-02,2\n2021-03,\n2021-04,4\n")
    found = seen(reader, "06-20", months(4))
    assert (found[1], found[3]) == (["02-28"], ["06-20"])


def test_a_row_just_posted_keeps_its_lag_beside_a_revision(reader):
    seen(reader, "05-05", months(3), posted_within="10 days")
    found = seen(reader, "06-05", months(4, m3=9), posted_within="10 days")
    assert (found[3], found[4]) == (["04-30", "06-05"], ["05-31"])


@pytest.mark.parametrize(("last", "is_gone"), [(4, False), (3, True)])
def test_a_download_under_a_new_name_is_the_next_copy(project, last, is_gone):
    seen(project, "05-05", months(3))
    if is_gone:
        (project.folder / "in/t.csv").unlink()
    assert seen(project, "05-20", months(last, m2=9), "in/may/t (1).csv")[2] == ["03-31", "05-20"]
    assert project.cli("verify").status == 0


def test_saving_the_earlier_download_again_undoes_no_revision(reader):
    seen(reader, "05-05", months(3))
    facts = seen(reader, "06-05", months(4, m2=9), "in/new.csv")
    assert seen(reader, "06-06", months(3) + "\n") == facts


@pytest.mark.parametrize("together", [True, False])
def test_otherwise_two_files_that_disagree_are_a_dispute(reader, together):
    if together:
        reader.write("in/t.csv", months(2))
    else:
        seen(reader, "05-05", months(3))
    with pytest.raises(InputError, match="Two files disagree about 'x' for 2021-02-01"):
        seen(reader, "05-20", months(3, m2=9), "in/other.csv")


@pytest.mark.parametrize("is_posted", [True, False])
def test_a_live_forecast_waits_for_a_file_as_long_as_it_may_take(project, is_posted):
    rates = invented_facts().query("series == 'x'").drop_duplicates("period")[["period", "value"]]
    source = {"format": "table", "path": "rates.csv", "release_lag": 0, "posted_within": "10 days"}
    project.small(through="2012-09-30", sources=STUDY["sources"] | {"rates": source}, features={"x": "x", "r": "rates"})

    def run(day, through):
        project.write("rates.csv", rates[rates["period"] <= through])
        with time_machine.travel(f"{day} 12:00 +0000"):
            project.open().run()
        return tuples(project.open().table("forecasts"), "origin", "age_r")[-1]

    assert run("2012-10-02", "2012-08") == ("2012-08", 0)
    assert (
        run("2012-10-06", "2012-09") == ("2012-09", 0) if is_posted else run("2012-10-11", "2012-08") == ("2012-09", 1)
    )
    assert project.open().table("history")["reason"].tolist() == ["backtest", "backtest", "live"]


def test_nor_does_saving_it_again_after_its_folder_has_moved(project):
    seen(project, "05-05", months(3))
    facts = seen(project, "06-05", months(4, m2=9), "in/new.csv")
    (project.folder / "in/moved").mkdir()
    for name in ("t.csv", "new.csv"):
        (project.folder / "in" / name).rename(project.folder / "in/moved" / name)
    ingest_on(project, "2021-06-06")
    assert seen(project, "06-07", months(3) + "\n", "in/moved/t.csv") == facts


def test_a_new_series_is_as_late_as_its_neighbours(reader):
    first = "month,x,y\n2021-02,1,\n2021-03,2,\n"
    seen(reader, "06-05", first)
    assert seen(reader, "07-05", first + "2021-04,3,7\n")[4] == ["07-05", "07-05"]


def test_a_period_that_had_not_ended_is_left_out(reader):
    assert list(seen(reader, "03-15", months(3, m3=48))) == [1, 2]
    seen(reader, "03-31", months(3, m3=90))
    assert seen(reader, "04-02", months(3, m3=100))[3] == ["04-30"]
    assert reader.open().facts()["value"].tolist() == [1, 2, 100]


def by_entity(project, day, rows, name="t.csv"):
    project.archive(format="table", path="in", release_lag=0)
    add_copy(project, f"2021-{day}", f"in/{name}", "entity,month,x\n" + rows)
    return {
        (who, month[5:7]): day[5:] for who, month, day in tuples(project.open().facts(), "entity", "period", "released")
    }


def test_an_entity_that_a_files_last_copy_lacked_counts_from_the_day_seen_but_another_files_does_not(reader):
    by_entity(reader, "02-05", "a,2021-01,0\n")
    assert by_entity(reader, "02-20", "a,2021-01,0\nb,2021-01,2\n")["b", "01"] == "02-20"
    assert by_entity(reader, "02-25", "c,2021-01,3\n", "c.csv")["c", "01"] == "01-31"


def test_one_entitys_lateness_or_revision_holds_back_no_other(reader):
    by_entity(reader, "02-05", "a,2020-12,0\na,2021-01,0\nb,2020-12,2\nc,2021-01,3\n")
    rows = "a,2020-12,0\nb,2020-12,2\n" + "".join(
        f"{who},2021-0{m},{x}\n" for who, x in zip("abc", "029", strict=True) for m in "12"
    )
    known = by_entity(reader, "03-05", rows)
    assert [known[who, "02"] for who in "abc"] == ["02-28", "03-05", "03-05"]


@pytest.mark.parametrize("format", ["table", "events"])
def test_two_periods_that_came_late_raise_a_question_whose_answers_both_hold(project, format):
    lag = {"table": "release_lag", "events": "settled_after"}[format]
    keys = {"format": format, "path": "t.csv", lag: 0}
    keys |= {"entity": "who", "time": "day", "series": {"x": "count"}} if format == "events" else {}

    def export(last):
        days = [f"a,2021-{month:02}-{day:02}\n" for month in range(1, last + 2) for day in (1, 15)]
        return months(last) if format == "table" else "who,day\n" + "".join(days[:-1])

    project.archive(**keys)
    ingest_on(project, "2021-02-03", "t.csv", export(1))
    for month, status in ((2, 0), (3, 2)):
        ingest_on(project, f"2021-{month + 1:02}-01")
        done = ingest_on(project, f"2021-{month + 1:02}-03", "t.csv", export(month))
        assert done.status == status
    assert "`posted_within: 3 days`" in done.err and f"`{lag}: 3 days`" in done.err
    for answer, released in (({"posted_within": "3 days"}, "2021-03-31"), ({lag: "3 days"}, "2021-04-03")):
        project.archive(**keys | answer)
        assert ingest_on(project, "2021-04-04").status == 0
        assert str(project.open().facts()["released"].max().date()) == released


def test_a_row_that_was_left_out_of_a_copy_on_its_due_day_counts_from_the_day_seen(reader):
    reader.archive(format="table", path="t.csv", release_lag="5 days", entity="e")
    text = "e,month,x\na,2024-01,1.5\nc,2024-01,2\na,2024-02,3\n"
    add_copy(reader, "2024-03-05", "t.csv", text)
    add_copy(reader, "2024-04-05", "t.csv", text + "c,2024-02,9.5\n")
    assert tuples(reader.open().facts(), "released", "value")[-1] == ("2024-04-05", 9.5)


def test_the_lag_that_is_offered_does_not_grow_while_the_question_waits(project):
    project.archive(format="table", path="t.csv", release_lag=0)
    for month in range(3, 9):
        text = "month,x\n" + "".join(f"2024-0{past},{past}\n" for past in range(1, month))
        ingest_on(project, f"2024-0{month}-01")
        asked = ingest_on(project, f"2024-0{month}-03", "t.csv", text)
    assert "`posted_within: 3 days`" in asked.err
