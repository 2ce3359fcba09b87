import json
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from knowable import InputError
from knowable_pipeline.results.tables import TABLES
from knowable_vintages.store import folder
from tests.support import HEADER, KNOWABLE, Project


def start(project, command, *before):
    arguments = [*before, KNOWABLE, command, project.path, "--home", project.home]
    return subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def assert_recovers(project, undisturbed):
    project.open().table("receipts")
    project.open().table("history")
    done = project.cli("run")
    assert done.status == 0, done.err
    assert project.tables() == undisturbed.tables()
    assert len(project.open().table("history")) == len(undisturbed.open().table("history"))


def test_a_killed_run_leaves_a_store_that_the_next_run_completes(ran, tmp_path, request):
    """Each run is killed a seeded moment after a seeded stage begins. `make test KILLS=50` tries more."""
    for seed in range(request.config.getoption("kills")):
        chance, project = random.Random(seed), Project(tmp_path / str(seed)).small()
        command = "ingest" if seed % 3 == 1 else "run"
        with start(project, command) as process:
            stage = chance.randrange(7) if command == "run" else 0
            for _ in range(stage):
                process.stderr.readline()
            while not (project.home / ("small" if command == "ingest" else ".dagster")).exists():
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.15 if command == "ingest" else 0.7))
            process.kill()
        assert_recovers(project, ran)


@pytest.mark.parametrize(("command", "blocks"), [("ingest", 1), ("run", 2000)])
def test_a_full_disk_is_a_clear_error_and_loses_nothing(ran, tmp_path, command, blocks):
    """A cap on the size of files stands in for it: the first stops the facts, the second the report."""
    project = Project(tmp_path / "full").small()
    process = start(project, command, "sh", "-c", f'ulimit -f {blocks}; exec "$@"', "sh")
    errors = process.communicate()[1]
    assert process.returncode == 2 and "free space" in errors and "Traceback" not in errors, errors
    assert_recovers(project, ran)


def test_two_runs_at_once_beside_a_reader(ran, tmp_path):
    project = Project(tmp_path / "twice").small()
    runs = [start(project, "run") for _ in range(2)]
    while any(run.poll() is None for run in runs):
        assert len(project.open().table("history")) in (0, 6)
        time.sleep(0.1)
    assert [(run.communicate()[1].count("Traceback"), run.returncode) for run in runs] == [(0, 0)] * 2
    assert project.tables() == ran.tables()


def test_a_reader_never_sees_half_a_write(project):
    project.write("in/0.csv", HEADER + "x,2020-01,2021-01-01,0\nx,2020-02,2021-01-01,0\n")
    study = project.archive(format="releases", path="in")
    study.ingest()

    def write():
        for k in range(2, 12):
            project.write(f"in/{k}.csv", HEADER + f"x,2020-01,2021-{k:02}-01,{k}\nx,2020-02,2021-{k:02}-01,{k}\n")
            study.ingest()

    with ThreadPoolExecutor() as threads:
        writer = threads.submit(write)
        while not writer.done():
            first, second = study.as_of("2022-01-01")["value"]
            assert first == second
        writer.result()


@pytest.mark.parametrize(
    "pattern", ["facts/*", "vintages/*", "tables/features*", "tables/history*", "spare/validation*"]
)
def test_a_damaged_parquet_file_is_named_and_rebuilt(ran, pattern):
    names = ["facts", "features", "history", "validation", "scores"]
    before, (path,) = ran.tables(names), (ran.home / "small").glob(pattern)
    sound = path.read_bytes()
    path.write_bytes(sound[:50] + b"rot" + sound[53:])
    shutil.rmtree(ran.folder / "data")
    mended = ran.edit(sources={"facts": {"format": "releases"}}).cli("run")
    assert mended.status == 0 and path.name in mended.err
    assert ran.tables(names) == before and path.read_bytes() == sound


def test_a_damaged_original_is_named_and_replaced_from_the_file_at_hand(ran):
    before = ran.tables(["facts"])
    for path in [*(ran.home / "small").glob("originals/*"), *(ran.home / "small").glob("facts/*")]:
        path.write_bytes(b"rot")
    with pytest.raises(InputError, match="kept copy of data/facts.csv"):
        ran.open().facts()
    ran.open().ingest()
    assert ran.tables(["facts"]) == before


def test_the_manifest_has_a_spare_and_a_newer_format_is_refused(ran):
    before, path = ran.tables(), ran.home / "small/manifest.json"
    manifest = json.loads(path.read_text())
    path.write_text("{rot")
    assert ran.tables() == before
    path.write_text(json.dumps(manifest | {"format_version": 4}))
    refused = ran.cli("run")
    assert refused.status == 2 and "format version 4" in refused.err


def test_a_missing_source_is_an_error_that_loses_nothing(ran):
    before = ran.tables()
    shutil.rmtree(ran.folder / "data")
    failed = ran.cli("run")
    assert failed.status == 2 and "Source 'facts'" in failed.err and "does not exist" in failed.err
    assert ran.tables() == before


def test_looking_things_up_loads_neither_dagster_nor_scikit_learn(ran):
    script = """
import sys
from knowable.cli import app
for arguments in (["as-of", sys.argv[1], "2012-01-31"], *(["show", sys.argv[1], table] for table in sys.argv[3:])):
    app([*arguments, "--home", sys.argv[2]], standalone_mode=False)
assert not {"dagster", "sklearn"} & set(sys.modules)
import knowable
knowable.open(sys.argv[1], home=sys.argv[2]).run()
assert "dagster" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, ran.path, ran.home, *TABLES], check=True, stdout=subprocess.DEVNULL)


def test_a_read_only_store_can_be_verified_and_forecast_from(ran, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK or not str(path).startswith(str(ran.home)))
    monkeypatch.setattr(folder, "FileLock", None)
    before = ran.files()
    assert ran.cli("verify").status == ran.cli("forecast", "--as-of", "2012-11-15").status == 0
    assert "is read-only" in ran.cli("ingest").err and ran.files() == before


def test_verify_rebuilds_the_facts_of_a_source_with_prepare(project):
    project.write("scale.txt", "1")
    scale = f"float(open({str(project.folder / 'scale.txt')!r}).read())"
    project.write(
        "mine.py", f"import pandas as pd\ndef read(path):\n    return pd.read_csv(path).assign(value={scale})\n"
    )
    project.read(HEADER + "x,2020-01,2020-02-03,1\n", prepare="mine.py:read")
    assert project.cli("verify").status == 0
    project.write("scale.txt", "2")
    assert "is not what the originals" in project.cli("verify").err
