import pytest

from knowable import InputError
from knowable_vintages.store.folder import Store
from tests.support import HEADER
from tests.vintages.ingest.bare import bare_project  # noqa: F401

QUARTERS = ["x,2020-01-01,2020-04-10,1\n", "x,2020-04-01,2020-07-10,2\n", "x,2020-07-01,2020-10-10,3\n"]
AUGUST = "x,2020-08-01,2020-11-10,4\n"


def rows(periods, released):
    return "".join(f"x,{period},{released},1\n" for period in periods.split())


def last_change(project):
    return Store(project.home / "small").manifest().changes[-1]


@pytest.mark.parametrize("is_one_ingest", [True, False])
@pytest.mark.parametrize(
    ("early", "late", "message"),
    [
        ("".join(QUARTERS), AUGUST, "quarterly by what was released up to 2020-10-10, .* monthly"),
        ("".join(QUARTERS), rows("2020-11-01 2021-02-01 2021-05-01", "2021-07-01"), "quarterly .* monthly"),
        (
            rows("2020-01-04 2020-01-11 2020-01-18", "2020-01-22"),
            rows("2020-01-26 2020-02-02 2020-02-09", "2020-02-12"),
            "weekly .* daily",
        ),
    ],
)
def test_later_facts_do_not_overturn_a_settled_frequency(project, early, late, message, is_one_ingest):
    study = project.archive(format="releases", path="in")
    project.write("in/early.csv", HEADER + early)
    if not is_one_ingest:
        study.ingest()
    project.write("in/late.csv", HEADER + late)
    with pytest.raises(InputError, match=f"{message}.*`frequency`"):
        study.ingest()


def test_the_answer_changes_the_series_from_its_first_release(project):
    project.read(HEADER + "".join(QUARTERS))
    project.read(HEADER + "".join(QUARTERS) + AUGUST, frequency="monthly")
    change = last_change(project)
    assert change.since == change.causes["a change in its `frequency` (source s)"] == "2020-04-10"


def test_a_file_that_overturns_a_guess_changes_the_series_from_its_first_release(project):
    study = project.archive(format="releases", path="in")
    project.write("in/early.csv", HEADER + "".join(QUARTERS[:2]))
    study.ingest()
    assert study.archive.catalog()["x"].frequency == "quarterly"
    project.write("in/late.csv", HEADER + AUGUST)
    study.ingest()
    assert study.archive.catalog()["x"].frequency == "monthly"
    change = last_change(project)
    assert (change.since, change.causes) == ("2020-04-10", {"in/late.csv": "2020-04-10"})
