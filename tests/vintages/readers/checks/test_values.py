"""Values that may not mean what they seem to."""

import pytest

from knowable import InputError
from tests.vintages.ingesting import table_values


@pytest.mark.parametrize(("heading", "one", "other"), [("freq", "M", "Q"), ("unit", "EUR", "USD")])
def test_rows_of_two_kinds_are_no_revisions_of_each_other(reader, heading, one, other):
    text = f"date,released,{heading},value\n2020-01-01,2020-02-03,{one},1\n2020-01-01,2020-04-03,{other},3\n"
    with pytest.raises(InputError, match=f"`where: {{{heading}: {one}}}`"):
        reader.read(text)
    with pytest.raises(InputError, match=f"no row fits `where`.*{one}, {other}"):
        reader.read(text, where={heading: "none"})
    assert [fact[3] for fact in reader.read(text, where={heading: one})] == [1]


@pytest.mark.parametrize("mark", ["-99.99", "-999", "9999", ":", "X"])
@pytest.mark.parametrize(("format", "heading"), [("table", "x"), ("triangle", "2020-05-01")])
def test_marks_for_no_value_are_asked_about(reader, mark, format, heading):
    text = f"date,{heading}\n2020-01,-3.5\n2020-02,{mark}\n2020-03,20\n"
    with pytest.raises(InputError, match=f'row 3.*`missing: \\["?{mark}"?\\]`'):
        reader.read(text, format, release_lag=0)
    assert [fact[3] for fact in reader.read(text, format, release_lag=0, missing=[mark])] == [-3.5, 20]


@pytest.mark.parametrize(("other", "keys"), [(1, {"missing": []}), (800, {})])
def test_nines_may_be_real(reader, other, keys):
    assert table_values(reader, f"date,x\n2020-01,{other}\n2020-02,999\n", **keys)[1][2] == 999
