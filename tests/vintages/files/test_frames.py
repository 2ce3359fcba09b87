import pandas as pd
import pytest

from knowable import InputError
from knowable_vintages.files.frames import as_parquet


def read(project, frame):
    return project.read(as_parquet(frame), "table", release_lag=0)


def test_an_unnamed_index_of_texts_is_kept(project):
    assert read(project, pd.DataFrame({"x": [1]}, ["2020-01"])) == [("x", "2020-01-01", "2020-01-31", 1)]


def test_fiscal_quarters_across_keep_their_own_months(project):
    frame = pd.DataFrame([[1, 2, 3]], ["x"], pd.period_range("2020Q1", periods=3, freq="Q-MAR"))
    assert read(project, frame)[0] == ("x", "2019-04-01", "2019-06-30", 1)


def test_a_duration_is_no_number(project):
    with pytest.raises(InputError, match="'2 days' is not a number"):
        read(project, pd.DataFrame({"date": ["2020-01"], "x": pd.to_timedelta(["2D"])}))
