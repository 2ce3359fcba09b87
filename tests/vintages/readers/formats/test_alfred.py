import io
import zipfile
from datetime import date

import pytest

from knowable import InputError
from tests.support import tuples, view, workbook

BY_VINTAGE = "observation_date,G_20200210,G_20200310\n2019-12-01,1,\n2020-01-01,2,3\n"
BY_PERIOD = "period_start_date,G,realtime_start_date,realtime_end_date\n"


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return stream.getvalue()


@pytest.mark.parametrize(("layout", "december"), [("All Observations", None), ("New and Revised Observations Only", 1)])
@pytest.mark.parametrize("container", ["zip", "xlsx"])
def test_alfreds_readme_says_what_an_empty_cell_means(reader, layout, december, container):
    line = f"Output Format: Observations by Vintage Date, {layout}"
    one = [["observation_date", "G_20200210"], [date(2019, 12, 1), 1], [date(2020, 1, 1), 2]]
    two = [["observation_date", "G_20200310"], [date(2020, 1, 1), 3]]
    contents = {
        "zip": zipped({"README.txt": line, "G.txt": BY_VINTAGE.replace(",\n", ",.\n").replace(",", "\t")}),
        "xlsx": workbook(README=[[line]], One=one, Two=two),
    }
    reader.read(contents[container], "alfred", f"G.{container}")
    seen = view(reader.open(), "2020-03-10")
    assert (seen.get("2019-12-01"), seen["2020-01-01"]) == (december, 3)
    assert not reader.open().facts()["assumed"].any()


def test_alfred_columns_in_any_order_and_case_beside_remarks(reader):
    text = "Remarks,g_20200310,observation_date,g_20200210\nchecked,3,2020-01-01,2\n"
    assert reader.read(text, "alfred") == [("G", "2020-01-01", "2020-02-10", 2), ("G", "2020-01-01", "2020-03-10", 3)]


def test_a_zero_in_an_old_new_and_revised_workbook_is_asked_about(reader):
    rows = [["observation_date", "G_20200210", "G_20200310"], [date(2020, 1, 1), 2, 0]]
    contents = workbook(README=[["Output Format: New and Revised Observations Only"]], Data=rows)
    with pytest.raises(InputError, match="zero_withdraws"):
        reader.read(contents, "alfred", "G.xls")
    assert reader.read(contents, "alfred", "G.xls", zero_withdraws=True)[1][3] is None
    assert reader.read(contents, "alfred", "G.xls", zero_withdraws=False)[1][3] == 0


def test_a_zero_that_is_a_periods_only_entry_is_no_fact(reader):
    rows = [["observation_date", "G_20200210", "G_20200310"], [date(2019, 12, 1), None, 0], [date(2020, 1, 1), 2, 3]]
    contents = workbook(README=[["Output Format: New and Revised Observations Only"]], Data=rows)
    with pytest.raises(InputError, match="zero_withdraws"):
        reader.read(contents, "alfred", "G.xls")
    assert [fact[3] for fact in reader.read(contents, "alfred", "G.xls", zero_withdraws=True)] == [2, 3]


def test_real_time_periods_close_at_both_ends(reader):
    rows = "2020-01-01,1,2020-02-07,2020-03-05\n2020-01-01,2,2020-03-06,\n2020-02-01,5,2020-03-06,2020-04-02\n"
    assert [fact[1:] for fact in reader.read(BY_PERIOD + rows, "alfred")] == [
        ("2020-01-01", "2020-02-07", 1),
        ("2020-01-01", "2020-03-06", 2),
        ("2020-02-01", "2020-03-06", 5),
        ("2020-02-01", "2020-04-03", None),
    ]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_value_cut_by_two_download_windows_is_one_fact(project, order):
    windows = ["2020-01-01,50,2020-02-07,2020-06-30\n", "2020-01-01,50,2020-07-01,9999-12-31\n"]
    study = project.archive(format="alfred", path="in/*.csv")
    for place in order:
        project.write(f"in/{place}.csv", BY_PERIOD + windows[place])
        study.ingest()
    assert tuples(study.facts(), "released", "value") == [("2020-02-07", 50)]


def test_alfreds_initial_releases(reader):
    text = "period_start_date,G,realtime_start_date\n2020-01-01,1,2020-02-07\n2020-02-01,2,2020-03-06\n"
    reader.read(text, "alfred")
    assert view(reader.open(), "2020-03-06") == {"2020-01-01": 1, "2020-02-01": 2}
