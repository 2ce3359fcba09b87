import pytest

from knowable import InputError
from tests.support import workbook

LAYOUTS = {
    "releases": lambda cell: [
        ["period", "released", "value"],
        ["2021-01", "2021-02-03", 1],
        ["2021-01", "2021-03-03", cell],
    ],
    "triangle": lambda cell: [["month", "2021-02-03", "2021-03-03"], ["2020-12", 5, 5], ["2021-01", 1, cell]],
    "rtdsm": lambda cell: [["DATE", "X21M2", "X21M3"], ["2020:12", 5, 5], ["2021:01", 1, cell]],
}


@pytest.mark.parametrize("format", LAYOUTS)
@pytest.mark.parametrize(("cell", "named"), [("#REF!", "#REF!"), ("#DIV/0!", "#DIV/0!"), ("=1+1", "a formula with no")])
def test_a_broken_cell_withdraws_nothing(project, format, cell, named):
    with pytest.raises(InputError, match=f"a.xlsx, cell C3 holds {named}"):
        project.read(workbook(Data=LAYOUTS[format](cell)), format, "a.xlsx")


def test_not_even_a_value_from_another_file(project):
    project.write("in/2021-02-03.xlsx", workbook(Data=[["month", "x"], ["2020-12", 5], ["2021-01", 1]]))
    study = project.archive(format="snapshots", path="in")
    study.ingest()
    project.write("in/2021-03-03.xlsx", workbook(Data=[["month", "x"], ["2020-12", 5], ["2021-01", "#VALUE!"]]))
    with pytest.raises(InputError, match="2021-03-03.xlsx, cell B3 holds #VALUE!"):
        study.ingest()


@pytest.mark.parametrize("format", ["releases", "rtdsm"])
def test_not_available_still_means_no_value(reader, format):
    assert reader.read(workbook(Data=LAYOUTS[format]("#N/A")), format, "a.xlsx")[-1][3] is None


def test_a_broken_cell_where_there_never_was_a_value_is_none(project):
    rows = [["month", "2021-02-03", "2021-03-03"], ["2020-12", "#DIV/0!", "#DIV/0!"], ["2021-01", 1, 2]]
    assert [fact[3] for fact in project.read(workbook(Data=rows), "triangle", "a.xlsx")] == [1, 2]


@pytest.mark.parametrize(
    ("rows", "cell"),
    [
        ([["date", "x", "y"], ["2021-01", 1, 2], ["=A2", "=B2", "=C2"]], "A3"),
        ([["date", "x", "#REF!"], ["2021-01", 1, "#REF!"], ["2021-02", 2, "#REF!"]], "C2"),
    ],
)
def test_a_whole_row_or_column_of_broken_cells_withdraws_nothing(project, rows, cell):
    project.write("in/2021-04-04.xlsx", workbook(a=[["date", "x", "y"], ["2021-01", 1, 2], ["2021-02", 2, 3]]))
    project.archive(format="snapshots", path="in").ingest()
    project.write("in/2021-05-04.xlsx", workbook(a=rows))
    with pytest.raises(InputError, match=f"cell {cell} holds"):
        project.open().ingest()
