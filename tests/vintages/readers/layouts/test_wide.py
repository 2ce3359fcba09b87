"""What the formats with a column for each vintage share."""

import pytest

from knowable import InputError

BY_VINTAGE = "observation_date,G_20200210,G_20200310\n2019-12-01,1,\n2020-01-01,2,3\n"


@pytest.mark.parametrize(("format", "heading"), [("rtdsm", "G20M2"), ("alfred", "G_20200229")])
def test_a_row_of_units_under_vintages(reader, format, heading):
    assert reader.read(f"date,{heading}\n,tonnes\n2020-01,1\n", format) == [("G", "2020-01-01", "2020-02-29", 1)]


@pytest.mark.parametrize("format", ["alfred", "triangle"])
def test_an_empty_cell_that_could_mean_either_is_asked_about(reader, format):
    text = BY_VINTAGE.replace("G_", "") if format == "triangle" else BY_VINTAGE
    with pytest.raises(InputError, match="2019-12-01 is empty.*`empty: unchanged` or `empty: absent`"):
        reader.read(text, format)
    assert len(reader.read(text, format, empty="unchanged")) == 3
    assert len(reader.read(text, format, empty="absent")) == 4


@pytest.mark.parametrize("format", ["alfred", "rtdsm", "triangle"])
def test_a_table_of_periods_alone_is_refused(reader, format):
    with pytest.raises(InputError, match="has no vintage columns such as"):
        reader.read("date,remarks\n2020-01,checked\n", format)
