import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowable import InputError
from knowable_vintages.calendar.cadence import Months
from knowable_vintages.calendar.periods import day_text, parse_day, parse_month, period_start
from knowable_vintages.queries.as_of import as_of_views, last_release_by, series_released_by
from knowable_vintages.queries.loading import load_facts
from tests.support import HEADER, tuples, view
from tests.vintages.ingest.bare import BareProject, bare_project  # noqa: F401


def test_a_value_is_unknown_before_its_release_and_unrevised_before_its_revision(project):
    project.read(HEADER + "x,2020-03,2020-04-12,50\nx,2020-03,2021-04-12,55\n")
    study = project.open()
    assert view(study, "2020-03-31") == {}
    assert view(study, "2020-04-30") == {"2020-03-01": 50}
    assert view(study, "2021-04-12") == {"2020-03-01": 55}


def test_each_day_sees_one_row_with_its_release_date(project):
    project.read(HEADER + "q,2020Q1,2020-04-30,10\nq,2020Q1,2020-05-29,11\nq,2020Q1,2020-06-25,12\n")
    seen = [
        tuples(project.open().as_of(day), "value", "released") for day in ("2020-05-28", "2020-05-29", "2020-06-01")
    ]
    assert seen == [[(10, "2020-04-30")], [(11, "2020-05-29")], [(11, "2020-05-29")]]


@pytest.mark.parametrize(("snapshots", "november_stays"), [(True, False), (False, True)])
def test_a_row_absent_from_a_snapshot_is_withdrawn_but_not_from_a_change_log(project, snapshots, november_stays):
    rows = [f"x,{month},2020-02-15,1" for month in ("2019-11", "2019-12", "2020-01")]
    rows += [f"x,{month},2020-03-15,1" for month in ("2019-12", "2020-01", "2020-02")]
    project.read(HEADER + "\n".join(rows), snapshots=snapshots)
    assert "2019-11-01" in view(project.open(), "2020-02-29")
    assert ("2019-11-01" in view(project.open(), "2020-03-31")) == november_stays


def test_a_blank_withdraws_a_value_and_is_otherwise_no_fact(project):
    facts = project.read(HEADER + "x,2020-01,2020-02-01,1\nx,2020-01,2020-03-01,\nx,2020-02,2020-03-01,\n")
    assert facts == [("x", "2020-01-01", "2020-02-01", 1), ("x", "2020-01-01", "2020-03-01", None)]
    filled_in = project.read(HEADER + "x,2020-02,2020-03-01,7\n")
    assert filled_in == [*facts, ("x", "2020-02-01", "2020-03-01", 7)]


@pytest.mark.parametrize("snapshots", [True, False])
def test_two_files_that_disagree_are_both_named_and_duplicates_collapse(project, snapshots):
    for name in ("a", "b"):
        project.write(f"in/{name}.csv", HEADER + "x,2020-01,2020-02-01,1\n")
    study = project.archive(format="releases", path="in", snapshots=snapshots, corrections="accept")
    study.ingest()
    assert len(study.facts()) == 1
    project.write("in/c.csv", HEADER + "x,2020-01,2020-02-01,2\n")
    before = project.files()
    with pytest.raises(
        InputError, match=r"Two files disagree about 'x' for 2020-01-01.*in/c.csv has 2.0 and in/b.csv has 1.0"
    ):
        study.ingest()
    assert project.files() == before


@pytest.mark.parametrize("snapshots", [True, False])
def test_backdated_revisions_are_refused_unless_accepted_and_then_the_newest_copy_wins(project, snapshots, capsys):
    old = HEADER + "x,2020-01,2020-02-01,1\n"
    new = HEADER + "x,2020-01,2020-02-01,2\nx,2020-01,2020-03-01,3\n"
    project.read(old, snapshots=snapshots)
    before = project.files()
    with pytest.raises(
        InputError, match="alters a vintage.*'x' for 2020-01-01, released 2020-02-01, was 1.0 and is now 2.0"
    ):
        project.read(new, snapshots=snapshots)
    assert project.files() == before
    accepted = project.read(new, snapshots=snapshots, corrections="accept")
    assert [fact[3] for fact in accepted] == [2, 3]
    assert "corrects a vintage" in capsys.readouterr().err
    assert project.read(old, snapshots=snapshots, corrections="accept") == accepted


def test_two_sources_cannot_give_one_series(project):
    project.read(HEADER + "x,2020-01,2020-02-01,1\n")
    project.edit(sources={name: {"format": "releases", "path": "file.csv"} for name in ("s", "twin")})
    with pytest.raises(InputError, match="'s' and 'twin' both give the series 'x'"):
        project.open().ingest()


def test_a_late_file_makes_a_repeated_value_matter(project):
    project.write("in/a.csv", HEADER + "x,2020-01,2020-02-01,1\nx,2020-01,2020-04-01,1\n")
    study = project.archive(format="releases", path="in")
    study.ingest()
    assert len(study.facts()) == 1
    project.write("in/b.csv", HEADER + "x,2020-01,2020-03-01,2\n")
    study.ingest()
    assert study.facts()["value"].tolist() == [1, 2, 1]


def test_a_release_counts_from_its_own_day(project):
    project.read(HEADER + "x,2020-01,2020-02-10,1\ny,2020-01,2020-02-20,1\n")
    archive = project.open().archive
    before, first, second = map(parse_day, ["2020-02-09", "2020-02-10", "2020-02-20"])
    assert [last_release_by(archive, day) for day in (before, first, second - 1, second)] == [
        None,
        first,
        first,
        second,
    ]
    assert last_release_by(archive, second, ["x"]) == first
    assert [series_released_by(archive, day) for day in (before, first, second)] == [set(), {"x"}, {"x", "y"}]


PERIODS = ["2019-10", "2019-11", "2019-12"]
DAYS = ["2020-01-05", "2020-01-31", "2020-02-01", "2020-03-10", "2020-04-30"]
CELLS = st.tuples(st.sampled_from("ab"), st.sampled_from(["01", "NA"]), st.sampled_from(PERIODS))
VINTAGES = st.dictionaries(
    st.sampled_from(DAYS), st.dictionaries(CELLS, st.sampled_from([1, 2, None]), min_size=1), min_size=1
)


def plain_loop(vintages, day, snapshots):
    known = {}
    for released in sorted(vintages):
        if released <= day:
            named = {cell[:2] for cell in vintages[released]} if snapshots else set()
            known = {cell: value for cell, value in known.items() if cell[:2] not in named} | vintages[released]
    return {(series, entity, f"{period}-01"): value for (series, entity, period), value in known.items() if value}


@given(VINTAGES, st.booleans(), st.randoms())
def test_any_order_of_arrival_agrees_with_a_plain_loop(vintages, snapshots, random):
    with tempfile.TemporaryDirectory() as folder:
        project = BareProject(Path(folder))
        study = project.archive(format="releases", absent="missing", path="in", snapshots=snapshots)
        for day in random.sample(sorted(vintages), len(vintages)):
            rows = [f"{','.join(cell)},{day},{value or ''}" for cell, value in vintages[day].items()]
            project.write(f"in/{day}.csv", "\n".join(["series,entity,period,released,value", *rows]))
            study.ingest()
        at_once = project.open(home=project.folder / "at once")
        at_once.ingest()
        assert study.facts().equals(at_once.facts())
        for day in DAYS:
            rows = tuples(study.as_of(day), "series", "entity", "period", "value")
            assert {row[:3]: row[3] for row in rows} == plain_loop(vintages, day, snapshots)
        if ("a", "01") in tuples(study.facts(), "series", "entity"):
            facts, days = load_facts(study.archive, ["a"], "01"), np.array(list(map(parse_day, DAYS)))
            found = as_of_views(facts, ["a"], Months(), days, np.full(len(days), parse_month("2019-12")), 3)["a"]
            # So many days are answered by the range join, and a few without it.
            many = as_of_views(facts, ["a"], Months(), np.tile(days, 2), np.full(10, parse_month("2019-12")), 3)[
                "a"
            ].in_order()
            for part in ("rows", "columns"):
                assert getattr(many, part).tolist() == 2 * getattr(found, part).tolist()
            cells = zip(found.day_indices, period_start(found.facts.end, "monthly"), found.facts.value, strict=True)
            assert {(DAYS[k], day_text(p)): v for k, p, v in cells} == {
                (day, cell[2]): value
                for day in DAYS
                for cell, value in plain_loop(vintages, day, snapshots).items()
                if cell[:2] == ("a", "01")
            }
