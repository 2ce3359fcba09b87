import pytest

from knowable import InputError
from knowable_vintages.ingest.format_detection import detect_format
from tests.support import view

LEVELS = "YEAR,QUARTER,G1,G2,G3,GA\n2019,4,#N/A,#N/A,#N/A,#N/A\n2020,1,10,11,12,99\n2020,2,20,21,#N/A,99\n"


def test_each_survey_is_a_snapshot_known_at_the_end_of_its_middle_month(reader):
    assert {series for series, *_ in reader.read(LEVELS, "spf")} == {"G"}
    study = reader.open()
    assert view(study, "2020-02-28") == {}
    assert view(study, "2020-02-29") == {"2019-10-01": 10, "2020-01-01": 11, "2020-04-01": 12}
    assert view(study, "2020-05-31") == {"2020-01-01": 20, "2020-04-01": 21}


def test_chances_of_a_fall_start_with_the_surveys_own_quarter(reader):
    facts = reader.read("YEAR,QUARTER,RECESS1,RECESS2\n2020,4,15,25\n", "spf", series="fall")
    assert facts == [("fall", "2020-10-01", "2020-11-30", 15), ("fall", "2021-01-01", "2020-11-30", 25)]


def test_the_format_is_recognised(project):
    assert detect_format(project.write("mean.csv", "YEAR,QUARTER,G1,G2,G3,G4\n2020,1,1,2,3,4\n"), False) == "spf"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEVELS.replace("2020,2", "2020,1"), "row 4 repeats a survey"),
        (LEVELS.replace("2020,2", "2020,5"), "row 4, column 'QUARTER'"),
        (LEVELS.replace("2020,2", ",2"), "row 4, column 'YEAR'"),
        (LEVELS.replace("G3", "G7"), "'G7' is not one of the six quarters"),
        ("YEAR,QUARTER,GA\n2020,1,1\n", "no columns such as RGDP1"),
    ],
)
def test_other_layouts_are_refused(reader, text, message):
    with pytest.raises(InputError, match=message):
        reader.read(text, "spf")
