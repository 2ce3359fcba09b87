import shlex
import shutil

from tests.support import cli, view
from tests.vintages.ingesting import ingest_on

SNAPSHOT = "month,x\n2021-03,1\n"


def vintages(project):
    return project.open().ingest()["vintages"].tolist()


def test_of_two_snapshots_with_the_same_bytes_only_the_one_named_is_forgotten(project):
    for day in ("2021-05-04", "2021-06-04"):
        project.write(f"in/{day}.csv", SNAPSHOT)
    project.archive(format="snapshots", path="in").ingest()
    assert "Name one: in/2021-05-04.csv@" in project.cli("forget", "s", project.open().table("receipts")["hash"][0]).err
    assert project.cli("forget", "s", "2021-05-04.csv").status == 0
    assert (view(project.open(), "2021-06-03"), view(project.open(), "2021-06-04")) == ({}, {"2021-03-01": 1})

    project.write("in/2021-07-04.csv", SNAPSHOT)
    told = [project.cli("ingest").err for _ in range(2)]
    assert all("skipping in/2021-05-04.csv" in text for text in told) and vintages(project) == [2]
    take_back = told[0].split("`knowable ")[1].split("`")[0].replace("STUDY", str(project.path))
    taken = cli(*shlex.split(take_back), "--home", project.home)
    assert taken.status == 0 and "damaged" not in taken.err
    assert view(project.open(), "2021-05-04") == {"2021-03-01": 1}
    assert "skipping" not in project.cli("ingest").err and project.cli("verify").status == 0


def test_a_copy_cannot_be_taken_back_without_its_file(project):
    path = project.write("in/2021-05-04.csv", SNAPSHOT)
    project.archive(format="snapshots", path="in").ingest()
    project.cli("forget", "s", path.name)
    path.unlink()
    before = project.files()
    refused = project.cli("forget", "s", path.name, "--undo")
    assert refused.status == 2 and "put that file back" in refused.err and project.files() == before
    assert "damaged" not in refused.err


def test_several_lost_originals_are_dropped_together(project):
    paths = [project.write(f"in/2021-0{month}-04.csv", SNAPSHOT.replace(",1", f",{month}")) for month in "456"]
    project.archive(format="snapshots", path="in").ingest()
    shutil.rmtree(project.home / "small/originals")
    for path in paths[:2]:
        path.unlink()
    project.cli("ingest")
    advice = project.cli("forget", "s", paths[0].name).err.split("`knowable forget STUDY ")[-1].split("`")[0]
    assert project.cli("forget", *advice.split()).status == 0
    assert project.open().verify() == [] and project.open().facts()["value"].tolist() == [6]


def test_forgetting_a_copy_may_not_backdate_a_later_ones_revisions(project):
    project.archive(format="table", path="t.csv", release_lag=0)
    ingest_on(project, "2021-04-05", "t.csv", SNAPSHOT)
    ingest_on(project, "2021-04-20", "t.csv", SNAPSHOT.replace(",1", ",2"))
    first = project.open().table("receipts")["hash"][0]
    refused = project.cli("forget", "s", first)
    assert refused.status == 2 and "first seen on 2021-04-20 would count from 2021-03-31" in refused.err
    assert view(project.open(), "2021-04-01") == {"2021-03-01": 1}
    assert project.cli("forget", "s", first, "--backdate").status == 0
    assert view(project.open(), "2021-04-01") == {"2021-03-01": 2}
