"""A next copy may add to the past only what is wholly new."""

import pytest
import time_machine

from knowable import InputError
from tests.support import HEADER, tuples, view
from tests.vintages.ingest.bare import bare_project  # noqa: F401

LOG = "".join(f"x,2021-0{month - 1},2021-0{month}-03,{month}\n" for month in range(2, 8))
MOVED = LOG.replace("2021-05-03", "2021-05-20")
SLIPPED = LOG + "x,2021-02,2021-05-03,9\n"


def copies(project, *logs, names=("log.csv",) * 3, **settings):
    for name, log in zip(names, logs, strict=False):
        project.write(f"in/{name}", HEADER + log)
        project.archive(format="releases", path="in", **settings).ingest()
    return project.open()


@pytest.mark.parametrize("names", [("log.csv", "log.csv"), ("july.csv", "august.csv")])
@pytest.mark.parametrize(
    ("log", "alteration"),
    [
        (MOVED, "moves 'x' for 2021-04-01 from 2021-05-03 to 2021-05-20"),
        (LOG.replace("2021-05-03", "2021-05-01"), "moves 'x' for 2021-04-01 from 2021-05-03 to 2021-05-01"),
        (LOG.replace("2021-07-03", "2021-07-20"), "moves 'x' for 2021-06-01"),
        (SLIPPED, "adds 'x' for 2021-02-01 to the vintage of 2021-05-03"),
        (LOG + "x,2021-02,2021-05-03,\n", "adds 'x' for 2021-02-01 to the vintage of 2021-05-03"),
    ],
)
def test_a_moved_release_or_a_slipped_value_is_refused(project, names, log, alteration):
    with pytest.raises(InputError, match=f"alters a vintage already released: it {alteration}"):
        copies(project, LOG, log, names=names)
    assert len(project.open().facts()) == 6


def test_with_corrections_accepted_they_are_applied_and_reported(project, capsys):
    study = copies(project, LOG, MOVED + "x,2021-02,2021-06-03,9\nx,2021-07,2021-08-03,8\n", corrections="accept")
    assert "2021-04-01" not in view(study, "2021-05-19") and view(study, "2021-06-03")["2021-02-01"] == 9
    assert capsys.readouterr().err.count("corrects a vintage") == 2
    facts = study.facts()
    assert copies(project, LOG, corrections="accept").facts().equals(facts)  # the older download again


@pytest.mark.parametrize(
    ("log", "facts"),
    [
        (LOG + "x,2021-02,2021-05-17,9\n", 7),
        (LOG + "y,2021-02,2021-05-03,9\n", 7),
        (LOG + "x,2020-12,2021-05-03,9\n", 7),
        (LOG + "x,2021-02,2021-05-03,3\n", 6),
        ("x,2021-01,2021-05-03,2\nx,2021-02,2021-05-03,3\n" + LOG[LOG.index("x,2021-04") :], 6),
        (LOG.replace("x,2021-04,2021-05-03,5", "x,2021-04,2021-08-03,5.5"), 7),
    ],
    ids=["missed release", "new series", "older history", "repeat", "later window", "newest values only"],
)
def test_what_alters_no_vintage_is_taken(project, log, facts):
    assert len(copies(project, LOG, log).facts()) == facts


def test_a_new_entity_is_taken(project):
    header, rows = "entity," + HEADER, ["a," + line for line in LOG.splitlines()]
    project.read(header + "\n".join(rows) + "\n")
    assert len(project.read(header + "\n".join([*rows, "b,x,2021-02,2021-05-03,9"]))) == 7


def test_todays_vintage_may_still_grow_and_a_scheduled_one_may_move(project):
    with time_machine.travel("2021-06-03 12:00 +0000"):
        study = copies(project, LOG, LOG.replace("07-03", "07-09") + "x,2021-02,2021-06-03,9\n")
    assert view(study, "2021-06-03")["2021-02-01"] == 9 and "2021-06-01" not in view(study, "2021-07-08")


@pytest.mark.parametrize("accept", [False, True])
def test_a_triangles_column_or_a_snapshot_that_gets_another_date(project, accept):
    triangle = ",2021-04-03,2021-05-03,2021-06-03\n2021-03,1,2,3\n"
    keys = {"corrections": "accept" if accept else "refuse"}
    sources = {
        "s": {"format": "triangle", "path": "t.csv"} | keys,
        "files": {"format": "snapshots", "path": "in"} | keys,
    }
    project.write("t.csv", triangle)
    snapshot = project.write("in/2021-05-03.csv", "month,x\n2021-03,1\n")
    project.archive(format="releases")
    project.edit(sources=sources).open().ingest()
    project.write("t.csv", triangle.replace("05-03", "05-20"))
    snapshot.rename(snapshot.with_name("2021-05-20.csv"))
    assert project.cli("ingest").err.count("moves the vintage of 2021-05-03") == 2
    expected = [("s", 1)] if accept else [("s", 2), ("x", 1)]
    assert tuples(project.open().as_of("2021-05-19"), "series", "value") == expected


EARLY = HEADER + LOG[: LOG.index("x,2021-05")]
TRIANGLE = "date,2021-03-03,2021-04-03,2021-05-03\n2021-02,1,1,1.5\n2021-03,,2,2\n2021-04,,,3\n"


@pytest.mark.parametrize(("format", "text"), [("releases", EARLY), ("triangle", TRIANGLE)])
def test_a_release_cannot_move_past_the_last_look(project, format, text):
    project.archive(format=format, path="f.csv")
    project.ingest_on("2021-05-10", "f.csv", text)
    with pytest.raises(InputError, match="alters a vintage"):
        project.ingest_on("2021-06-10", "f.csv", text.replace("05-03", "05-20"))


def test_a_new_release_may_restamp_an_unchanged_value(project):
    project.archive(format="releases", path="f.csv")
    project.ingest_on("2021-05-10", "f.csv", EARLY)
    restamped = EARLY.replace("05-03", "06-03") + "x,2021-05,2021-06-03,6\n"
    project.ingest_on("2021-06-10", "f.csv", restamped)
    assert view(project.open(), "2021-05-03")["2021-04-01"] == 5


@pytest.mark.parametrize("rest", [EARLY, EARLY.replace("x,2021-04,2021-05-03,5\n", "")], ids=["whole", "shorter"])
def test_a_vintage_is_closed_by_a_later_look_at_the_unchanged_file(project, rest):
    project.archive(format="releases", path="f.csv")
    project.ingest_on("2021-05-03", "f.csv", EARLY)
    project.ingest_on("2021-06-01")
    with pytest.raises(InputError, match="to the vintage of 2021-05-03"):
        project.ingest_on("2021-09-10", "f.csv", rest + "x,2021-03,2021-05-03,9\n")
