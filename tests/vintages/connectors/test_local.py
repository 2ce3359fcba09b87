import pytest

from tests.support import HEADER


@pytest.mark.parametrize("path", [".", "**/*"])
def test_a_store_inside_the_sources_folder_is_not_read(project, path):
    project.write("f.csv", HEADER + "x,2021-01,2021-02-03,1\n")
    study = project.archive(format="releases", path=path)
    study.ingest()
    study.ingest()
    assert study.table("receipts")["file"].tolist() == ["f.csv"]
