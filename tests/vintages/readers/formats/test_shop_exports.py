"""Lists of orders as shop systems export them."""

import pytest

from knowable import InputError
from tests.support import tuples

ORDERS = """order,customer,day,amount
,,,USD
#1,ann,2020-01-05,$12.50
#1,ann,2020-01-05,"$1,000.00"
#2,,2020-01-20,$7.50
#3,ann,2020-02-03,$3.00
#4,bob,2020-02-29,($3.00)
"""
SERIES = {"lines": "count", "orders": {"distinct": "order"}, "spend": {"sum": "amount"}}


def figures(project, text, **keys):
    project.write("orders.csv", text)
    study = project.archive(format="events", path="orders.csv", time="day", series=SERIES, **keys)
    study.ingest()
    return tuples(study.as_of("2020-03-01").query("period < '2020-03'"), "series", "entity", "value")


def test_the_shops_totals_need_no_entity(project):
    found = [(series, value) for series, _, value in figures(project, ORDERS + "\nExported by the shop\n")]
    assert found == [("lines", 3), ("lines", 2), ("orders", 2), ("orders", 2), ("spend", 1020), ("spend", 0)]


def test_guests_are_asked_about_and_may_be_left_out(project):
    with pytest.raises(InputError, match="row 5.*`no_entity: skip`"):
        figures(project, ORDERS, entity="customer")
    found = figures(project, ORDERS, entity="customer", no_entity="skip")
    assert [value for *key, value in found if key == ["orders", "ann"]] == [1, 1]


def test_a_line_that_is_recorded_late_does_not_count_its_order_again(reader):
    text = "order,day,seen\n1,2020-01-05,2020-01-05\n1.0,2020-01-05,2020-02-10\n2,2020-01-31,2020-02-12\n"
    facts = reader.read(text, "events", time="day", recorded="seen", series={"n": {"distinct": "order"}})
    assert [fact[2:] for fact in facts] == [("2020-01-31", 1), ("2020-02-12", 2)]


@pytest.mark.parametrize(("ids", "count"), [("EU NA AS", 3), ("17 NA 18", 2), ("A-1 NA NULL", 1), ("NA NA NA", 0)])
def test_na_is_a_value_among_codes_and_a_blank_among_other_ids(reader, ids, count):
    text = "id,day\n{},2020-01-01\n{},2020-01-15\n{},2020-01-31\n".format(*ids.split())
    facts = reader.read(text, "events", time="day", series={"n": {"distinct": "id"}})
    assert [fact[-1] for fact in facts] == [count]


@pytest.mark.parametrize("row", [",,,$1020.00", "Total,,,$1020.00", ",,Total,$1020.00", "Total,,2020-02-29,$1020.00"])
def test_a_row_of_totals_is_named(project, row):
    with pytest.raises(InputError, match="row 8 .*a row of totals.*`no_entity: skip`"):
        figures(project, f"{ORDERS}{row}\n")
    assert figures(project, f"{ORDERS}{row}\n", no_entity="skip")[-2:] == [("spend", "", 1020), ("spend", "", 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ORDERS.replace("$7.50", "7.50 €"), "row 5.*another currency"),
        (ORDERS + "#5,cy,,$1.00\n", "row 8.*an empty cell is not a date"),
        (ORDERS + "cy,,,\n", "row 8"),
        (ORDERS + "Fay Do,hat,,\n", "row 8"),
        (ORDERS.replace(",,,USD", "A,ann,,"), "row 2"),
        (ORDERS.replace(",,,USD", "A,cy,,EUR 5"), "row 2"),
        (ORDERS.replace("#3", "5.61235E+12"), "row 6.*a spreadsheet has rounded"),
        ("order,day,amount,currency\n1,2020-01-05,5,usd\n2,2020-01-31,900,jpy\n", "several currencies.*`where"),
    ],
)
def test_what_cannot_be_added_up_is_refused(project, text, message):
    with pytest.raises(InputError, match=message):
        figures(project, text)


def test_two_files_in_two_currencies_are_refused(project):
    project.write("in/a.csv", "day,amount\n2020-01-31,$1.00\n")
    project.write("in/b.csv", "day,amount\n2020-02-01,£1.00\n")
    with pytest.raises(InputError, match="in £, but another file in"):
        project.archive(format="events", path="in", time="day", series={"spend": {"sum": "amount"}}).ingest()
