import io

import pandas as pd
import pyarrow.parquet as pq
import pytest

from knowable import InputError
from knowable_vintages.files.parquet import as_parquet
from tests.support import tuples


def read(project, frame):
    return project.read(as_parquet(frame), "table", release_lag=0)


def test_an_unnamed_index_of_texts_is_kept(reader):
    assert read(reader, pd.DataFrame({"x": [1]}, ["2020-01"])) == [("x", "2020-01-01", "2020-01-31", 1)]


def test_fiscal_quarters_across_keep_their_own_months(reader):
    frame = pd.DataFrame([[1, 2, 3]], ["x"], pd.period_range("2020Q1", periods=3, freq="Q-MAR"))
    assert read(reader, frame)[0] == ("x", "2019-04-01", "2019-06-30", 1)


def test_a_duration_is_no_number(reader):
    with pytest.raises(InputError, match="'2 days' is not a number"):
        read(reader, pd.DataFrame({"date": ["2020-01"], "x": pd.to_timedelta(["2D"])}))


def test_fiscal_quarters_in_a_dataframe_keep_their_months(project):
    frame = pd.DataFrame({"period": pd.period_range("2020-01", periods=3, freq="Q-JUN"), "released": "2021-01-01"})
    project.archive(format="releases")
    view = project.open(sources={"s": frame.assign(value=1)}).as_of(pd.Timestamp("2021-01-01"), ["s"])
    assert tuples(view, "period") == [("2020-01-01",), ("2020-04-01",), ("2020-07-01",)]


def test_missing_text_stays_missing():
    periods = pd.PeriodIndex(["2020-01", None], freq="M")
    frame = pd.DataFrame({"mixed": [1, None], "name": ["a", float("nan")], "month": periods}).astype({"mixed": object})
    assert pq.read_table(io.BytesIO(as_parquet(frame))).to_pylist() == [
        {"mixed": "1.0", "name": "a", "month": "2020-01"},
        {"mixed": None, "name": None, "month": None},
    ]
