import pandas as pd
import pytest

from knowable_pipeline.diagnostics.data.files import read_frame
from knowable_pipeline.diagnostics.data.preparing import prepare
from knowable_vintages.errors import InputError
from knowable_vintages.files.parse_options import ParseOptions

MONTHS = pd.date_range("2000-01-01", periods=30, freq="MS")
HOURS = pd.date_range("2020-10-24 02:00", periods=30, freq="h")


@pytest.mark.parametrize(
    ("times", "written", "stated"),
    [
        (HOURS, "%Y-%m-%dT%H:%M", None),
        (HOURS, "%d.%m.%Y %H:%M", None),
        (HOURS, "%d/%m/%y %Hh", "%d/%m/%y %Hh"),
        (MONTHS, "%d%b%y", "%d%b%y"),
    ],
)
def test_a_files_times_order_its_rows_and_an_undated_row_is_left_out(tmp_path, times, written, stated):
    table = pd.DataFrame({"t": [*times.strftime(written), ""], "x": range(31)})
    table[::-1].to_csv(tmp_path / "t.csv", index=False)
    table, _ = read_frame(tmp_path / "t.csv", ParseOptions(date_format=stated), None, "t")
    data = prepare(table, time="t")
    assert list(data.features[0].values) == list(range(30))
    assert data.notes == ["Left out for having no t: 1 row."]


def test_a_files_entities_are_names(tmp_path):
    (tmp_path / "t.csv").write_text("place,t,x\nNA,1,2\n007,1,3\n7,1,4\n,1,5\n")
    table, _ = read_frame(tmp_path / "t.csv", ParseOptions(), None, "t", "place")
    assert list(table.place.dropna()) == ["NA", "007", "7"]


def test_advice_for_a_study_file_is_followed_by_the_commands_option(tmp_path):
    (tmp_path / "t.csv").write_text("t,x\n01/02/2020,1\n01/03/2020,2\n")
    with pytest.raises(InputError, match="day first or month first.* give `date_format` as `--date-format`"):
        read_frame(tmp_path / "t.csv", ParseOptions(), None, "t")
