import json

import pandas as pd
import pytest

from knowable_vintages.store.folder import describe_file
from tests.support import HEADER

LOG = HEADER + "x,2020-01,2020-02-01,1\n"


def cut_short(project, pattern):
    path = next((project.home / "small").glob(pattern))
    path.write_bytes(path.read_bytes()[:-5])
    return path


def test_an_original_that_is_cut_short_is_restored_from_the_source(project):
    project.read(LOG)
    before, path = project.files(), cut_short(project, "originals/*")
    assert "Restored it from file.csv" in project.cli("ingest").err
    assert path.read_bytes() == before[path]


def test_an_original_that_cannot_be_restored_is_named_at_each_run(ran):
    path = cut_short(ran, "originals/*")
    ran.edit(sources={"facts": {"format": "releases"}})
    for command in ("ingest", "run", "run"):
        assert f"{path} is damaged or missing. It is the kept copy of data/facts.csv" in ran.cli(command).err


def test_verify_passes_a_sound_store(ran):
    assert ran.cli("verify").status == 0


@pytest.mark.parametrize(
    "pattern", ["originals/*", "facts/*", "vintages/*", "repeats/*", "tables/scores*", "spare/hist*", "*spare.json"]
)
def test_verify_names_a_damaged_file_and_a_mend_that_works(ran, pattern):
    path = cut_short(ran, pattern)
    failed = ran.cli("verify")
    assert failed.status == 1 and str(path) in failed.err
    ran.open().run()
    assert ran.open().verify() == []


def test_verify_finds_facts_that_the_originals_do_not_give(project):
    project.read(LOG)
    (path,) = (project.home / "small").glob("facts/*")
    pd.read_parquet(path).assign(value=3.0).to_parquet(path)
    for file in (project.home / "small").glob("manifest*"):
        manifest = json.loads(file.read_text())
        manifest["builds"]["s"]["facts"] |= describe_file(path).model_dump(exclude={"path"})
        file.write_text(json.dumps(manifest))
    failed = project.cli("verify")
    assert failed.status == 1 and "is not what the originals of source 's' give" in failed.err


def test_there_is_nothing_to_verify_before_an_ingest(project):
    assert project.small().cli("verify").status == 2
