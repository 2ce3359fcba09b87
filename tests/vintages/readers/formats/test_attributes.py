import pytest

from knowable import InputError
from knowable_vintages.queries.stored import query_frame
from knowable_vintages.readers import categories
from knowable_vintages.readers.categories import category_code
from tests.support import tuples
from tests.vintages.ingesting import ingest_on

PLACES = "location,size\n01,5\n02,7\n"


def facts(study):
    study.ingest()
    return tuples(study.facts(), "series", "entity", "released", "value")


def test_unchanging_numbers_are_known_before_any_origin(project):
    assert project.read(PLACES, "attributes", unchanging=True) == [
        ("size", None, "1000-01-01", 5),
        ("size", None, "1000-01-01", 7),
    ]
    assert len(project.read(PLACES + "03,9\n", "attributes", unchanging=True)) == 3
    assert project.open().ingest()["frequency"].tolist() == ["timeless"]
    with pytest.raises(InputError, match="was 7.0 and is now 8.0"):
        project.read(PLACES.replace("7", "8"), "attributes", unchanging=True)


def test_a_column_dates_each_row(reader):
    reader.write("p.csv", "shop,known,size\na,2020-01-05,1\na,2020-03-05,2\nb,2020-02,3\n")
    assert facts(reader.archive(format="attributes", path="p.csv", entity="shop", released="known")) == [
        ("size", "a", "2020-01-05", 1),
        ("size", "a", "2020-03-05", 2),
        ("size", "b", "2020-02-29", 3),
    ]


def test_commits_date_the_copies_and_an_absent_entity_keeps_its_values(project, hub):
    hub.commit("2020-01-01", "location,name\n01,North\n")
    hub.commit("2020-02-03", PLACES)
    study = project.archive(format="attributes", git="hub", path="x.csv", series={"n": "size"}, release_lag="9 days")
    study.ingest()
    hub.commit("2020-02-10", "location,size\n01,5\n03,1\n")
    hub.commit("2020-02-17", "location,size\n01,6\n")
    assert facts(study) == [
        ("n", "01", "2020-02-12", 5),
        ("n", "01", "2020-02-26", 6),
        ("n", "02", "2020-02-12", 7),
        ("n", "03", "2020-02-19", 1),
    ]
    assert study.verify() == []
    hub.commit("2020-02-24", "location,area\n01,6\n")
    with pytest.raises(InputError, match="no column 'size'.*skip_commits"):
        study.ingest()


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (PLACES, {"unchanging": False}, "`unchanging: true`"),
        (PLACES + "03,large\n", {}, "row 4, column 'size': 'large' is not a number.*`text: "),
        (PLACES, {"text": ["sise"]}, "which `text` names. Did you mean 'size'"),
        (PLACES, {"series": "sise"}, "Did you mean 'size'"),
        (PLACES, {"frequency": "timeless"}, "frequency"),
        (PLACES + ",1\n", {}, "row 4, column 'location': an empty cell names no entity"),
        (PLACES + "01,1\n", {}, "two values for 'size' in '01'"),
        ("shop,size\na,1\n", {}, "Set `entity: shop`"),
    ],
)
def test_bad_attributes_are_refused(project, text, keys, message):
    with pytest.raises(InputError, match=message):
        project.read(text, "attributes", **{"unchanging": True} | keys)


def held_categories(project):
    return project.workspace().store.manifest().builds["s"].categories


def test_a_category_keeps_its_code_and_stays_listed(project, hub):
    hub.commit("2020-01-01", "location,plan,zip\na,monthly,02134\nb,None,\n")
    study = project.archive(format="attributes", git="hub", path="x.csv", text=["zip"])
    study.ingest()
    hub.commit("2020-02-01", "location,plan,zip\na,12,02134\nb,,\n")
    study.ingest()
    stored = query_frame(project.results().archive, None, "FROM stored_facts ORDER BY ALL")
    assert tuples(stored, "series", "entity", "released", "value") == [
        ("plan", "a", "2020-01-01", category_code("monthly")),
        ("plan", "a", "2020-02-01", category_code("12")),
        ("plan", "b", "2020-01-01", category_code("None")),
        ("plan", "b", "2020-02-01", None),
        ("zip", "a", "2020-01-01", category_code("02134")),
    ]
    assert held_categories(project) == {"plan": ["12", "None", "monthly"], "zip": ["02134"]}
    assert category_code("abc") == 0xBA7816BF8F01  # stored facts rest on it


def test_numbers_that_turn_to_text_are_asked_about(project, hub):
    hub.commit("2020-01-01", "location,tier\na,1\n")
    hub.commit("2020-02-01", "location,tier\na,gold\n")
    with pytest.raises(InputError, match="'gold' is not a number.*`text: "):
        project.archive(format="attributes", git="hub", path="x.csv").ingest()
    project.archive(format="attributes", git="hub", path="x.csv", text=["tier"]).ingest()
    assert held_categories(project) == {"tier": ["1", "gold"]}


def test_two_categories_with_one_code_are_refused(reader, monkeypatch):
    monkeypatch.setattr(categories, "category_code", len)
    with pytest.raises(InputError, match="'North' and 'South' get the same code"):
        reader.read("location,name\na,North\nb,South\n", "attributes", unchanging=True)


def test_the_last_release_of_a_day_counts(project):
    text = "entity,released,x\na,2020-01-01 17:00,2\na,2020-01-01 09:00,1\n"
    assert project.read(text, "attributes") == [("x", None, "2020-01-01", 2)]


@pytest.mark.parametrize(("other", "names"), [("18.0", ["17", "18"]), ("17.5", ["17.0", "17.5"])])
def test_codes_saved_as_decimals_are_the_same_entities(reader, other, names):
    reader.read(f"entity,x\n17.0,1\n{other},2\n", "attributes", unchanging=True)
    assert reader.open().facts()["entity"].tolist() == names


def plans(project, day, text=None, name="p.csv", **keys):
    """Ingest a copy on a day of 2024, and return a function from a day to each customer's plan as known then."""
    project.archive(format="attributes", path="in", entity="customer", **keys)
    done = ingest_on(project, f"2024-{day}", f"in/{name}", text)
    assert done.status == 0, done.err
    return lambda day: dict(tuples(project.open().as_of(day).reindex(columns=["entity", "text"]), "entity", "text"))


@pytest.mark.parametrize("name", ["p.csv", "march.csv"])
@pytest.mark.parametrize(
    "later",
    ["ann,gold,2023-01-01\nann,cancelled,2023-09-01\n", "ann,cancelled,2023-09-01\n", "ann,cancelled,2023-01-01\n"],
)
def test_a_row_that_an_earlier_copy_lacked_counts_from_the_day_seen(project, name, later):
    head = "customer,plan,since\n"
    plans(project, "01-10", head + "ann,gold,2023-01-01\n", released="since")
    known = plans(project, "03-10", head + later + "bob,gold,2023-05-01\ncyd,gold,2024-02-01\n", name, released="since")
    assert known("2024-01-31") == {"ann": "gold"}
    assert known("2024-03-09") == {"ann": "gold", "cyd": "gold"}
    assert known("2024-03-10") == {"ann": "cancelled", "bob": "gold", "cyd": "gold"}
    assert project.open().verify() == []


def test_a_late_row_of_old_history_does_not_displace_a_newer_one(project):
    head = "customer,plan,released\n"
    plans(project, "01-10", head + "ann,gold,2023-06-01\n")
    known = plans(project, "03-10", head + "ann,trial,2023-01-01\nann,gold,2023-06-01\n")
    assert (known("2023-02-01"), known("2024-03-10")) == ({}, {"ann": "gold"})


SPANS = "customer,plan,valid_from,valid_to\n"


def test_a_value_ends_after_valid_to_which_is_no_series(project):
    rows = "A,pro,2024-01-05,2024-03-31\nB,free,2024-01-05,2024-02-01\nB,pro,2024-02-01,9999-12-31\nC,pro,2024-01-05,\n"
    known = plans(project, "06-01", SPANS + rows)
    assert known("2024-03-31") == dict.fromkeys("ABC", "pro") and known("2024-04-01") == dict.fromkeys("BC", "pro")
    assert set(project.open().facts()["series"]) == {"plan"}
    with pytest.raises(InputError, match="never a series"):
        project.archive(format="attributes", path="in", entity="customer", series="valid_to").ingest()


def test_an_end_that_is_entered_late_or_moved_counts_from_the_day_seen(project):
    plans(project, "03-01", SPANS + "A,pro,2024-01-05,\nB,pro,2024-01-05,2024-03-31\n")
    known = plans(project, "03-20", SPANS + "A,pro,2024-01-05,2024-01-31\nB,pro,2024-01-05,2024-06-30\n")
    assert [list(known(f"2024-{day}")) for day in ("03-19", "03-20", "06-30", "07-01")] == [
        ["A", "B"],
        ["B"],
        ["B"],
        [],
    ]


def test_an_end_date_beside_a_start_date_ends_the_value_and_other_dates_are_no_series(reader):
    text = "customer,plan,start_date,end_date\nA,pro,2024-01-05,2024-03-31\n"
    facts = reader.read(text, "attributes", entity="customer", released="start_date")
    assert [(series, released) for series, _, released, _ in facts] == [("plan", "2024-01-05"), ("plan", "2024-04-01")]
    with pytest.raises(InputError, match="'cancelled' holds dates"):
        reader.read(text.replace("end_date", "cancelled"), "attributes", entity="customer", released="start_date")
