"""Where a table is, among titles, notes and other tables."""

import pytest

from knowable import InputError
from tests.support import workbook
from tests.vintages.ingesting import table_values


def as_workbook(text):
    return workbook(A=[line.split(",") for line in text.splitlines()])


@pytest.mark.parametrize("saved", [str, as_workbook])
def test_one_of_several_tables_between_titles_and_notes(reader, saved):
    text = "About, this\n\n,a\n201912,1\n202001,2\n\nYearly\nDate,a,b\n2019,3,4\n\n1) A note\nUpdated:,2021-01-05\n"
    with pytest.raises(InputError, match="2 tables, with headers in rows 3, 8.*`table: 1`"):
        table_values(reader, saved(text))
    assert table_values(reader, saved(text), table=1) == [("a", "2019-12-01", 1), ("a", "2020-01-01", 2)]
    assert table_values(reader, saved(text), table=2) == [("a", "2019-01-01", 3), ("b", "2019-01-01", 4)]
    with pytest.raises(InputError, match="no table 3"):
        table_values(reader, saved(text), table=3)


@pytest.mark.parametrize("saved", [str, as_workbook])
def test_stacked_headings(reader, saved):
    text = ",Date,Real,Total\nDate,Fraction,Price,Price\n2020-01,0.5,1,2\n,,estimated,\n"
    assert [series for series, *_ in table_values(reader, saved(text))] == ["Fraction", "Real Price", "Total Price"]


def test_labels_under_the_header_and_mixed_line_ends(reader):
    text = "Title,GDP\nCode,ABMI\nRelease date,30-06-2024\n2019,100\n2019 Q1,25\r2019 Q2,26\rA note\n"
    assert [fact[2] for fact in table_values(reader, text, period="Title", frequency="quarterly")] == [25, 26]


def test_an_empty_line_inside_a_cell_ends_no_table(reader):
    assert len(table_values(reader, 'date,x,note\n2020-01,1,"one\n\ntwo"\n2020-02,2,"three\nfour"\n')) == 2
