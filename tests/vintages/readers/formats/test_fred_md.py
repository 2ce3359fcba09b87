import io
import tarfile

import pytest

from knowable import InputError

MD = "sasdate,S&P 500,IP\nTransform:,5,2\n5/1/2020,10,1\n6/1/2020,11,3\n7/1/2020,12,\n"


@pytest.mark.parametrize("text", [MD, MD + ",,\n", MD.replace("/2020", "/20")])
@pytest.mark.parametrize("name", ["2020-08.csv", "FRED-MD_2020m08.csv", "2020-08-MD.csv", "FRED-MD-2020m8.csv"])
def test_fred_md_keeps_its_ragged_last_row(reader, text, name):
    assert reader.read(text, "fred-md", name)[-1] == ("S&P 500", "2020-07-01", "2020-08-31", 12)


def test_a_series_that_leaves_fred_md_is_withdrawn_even_when_its_vintage_comes_late(project):
    without = "sasdate,IP\nTransform:,2\n5/1/2020,1\n"
    study = project.archive(format="fred-md", path="md")
    for month, text in (("07", without), ("09", without), ("08", MD)):
        project.write(f"md/2020-{month}.csv", text)
        study.ingest()
    assert [set(study.as_of(f"2020-{month}")["series"]) for month in ("07", "08", "09")] == [
        {"IP"},
        {"IP", "S&P 500"},
        {"IP"},
    ]


def test_fred_qd_in_a_tar_archive(reader):
    text = b"sasdate,GDP\nfactors,1\ntransform,5\n3/1/59,10\n6/1/59,11\n"
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:xz") as tar:
        (member := tarfile.TarInfo("qd/FRED-QD_2019m3.csv")).size = len(text)
        tar.addfile(member, io.BytesIO(text))
    assert [fact[1] for fact in reader.read(stream.getvalue(), "fred-md", "qd.tar.xz")] == ["1959-01-01", "1959-04-01"]


def test_a_reissue_of_fred_md_wins_only_where_corrections_are_accepted(project):
    project.write("md/2020-rev-08-md.csv", MD.replace("12,", "13,"))
    project.write("md/2020-08-md.csv", MD)
    with pytest.raises(InputError, match="Two files disagree"):
        project.archive(format="fred-md", path="md").ingest()
    assert project.archive(format="fred-md", path="md", corrections="accept").facts()["value"].iloc[-1] == 13


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("current.csv", MD, "no vintage in its name"),
        ("2020-08.csv", MD.replace(",IP", ""), "row 2: 3 cells, but the header has 2"),
        ("2020-06.csv", MD, "before its period has ended"),
    ],
)
def test_unsound_fred_md_files_are_refused(reader, name, text, message):
    with pytest.raises(InputError, match=message):
        reader.read(text, "fred-md", name)
