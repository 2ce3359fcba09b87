import csv
import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.study.loading import BUNDLED, find_study, load_study
from tests.support import HEADER, KNOWABLE, Project, cli, workbook

FILES = {
    "long.csv": ("releases", HEADER + "x,2020-01,2020-02-03,1\n"),
    "G.csv": ("alfred", "observation_date,G_20200210\n2020-01-01,2\n"),
    "t.csv": ("triangle", "month,2020-02-10,2020-03-10\n2020-01,1,2\n"),
    "e.xlsx": ("rtdsm", workbook(E=[["DATE", "E20M2"], ["2020:01", 1]])),
    "md/2020-02.csv": ("fred-md", "sasdate,IP\nTransform:,5\n1/1/2020,1\n"),
    "md/2020-03.csv": ("fred-md", "sasdate,IP\nTransform:,5\n1/1/2020,2\n"),
    "sales 2020-02-05.csv": ("snapshots", "month,sales\n2020-01,1\n"),
    "sales 2020-03-05.csv": ("snapshots", "month,sales\n2020-01,2\n"),
}


def test_two_commands_lead_from_files_to_an_as_of_view(project):
    paths = [project.write(name, contents) for name, (_, contents) in FILES.items()]
    made = cli("init", project.folder / "2020 study", "--from", *paths)
    assert made.status == 0 and "Next: knowable validate '" in made.out
    new = Project(project.folder / "2020 study")
    formats = [source.format for source in new.results().study.sources.values()]
    assert formats == list(dict.fromkeys(format for format, _ in FILES.values()))
    rows = json.loads(new.cli("as-of", "2020-02-29", "--format", "json").out)
    assert {row["series"]: row["value"] for row in rows} == {"x": 1, "G": 2, "t": 1, "E": 1, "IP": 1, "sales": 1}
    assert new.cli("validate").status == 0
    assert "already exists" in cli("init", new.folder, "--like", "lab").err


def test_init_says_exactly_what_is_left_to_declare(project):
    table, unclear = (
        project.write("rates.csv", "date,rate\n2020-01,1\n"),
        project.write("u.csv", HEADER + "x,2020-01,03/04/2020,1\n"),
    )
    made = cli("init", project.folder, "--from", table, unclear).out
    assert "rate (monthly)" in made and "Set `release_lag`" in made and "Set `date_format" in made
    assert "release_lag" in project.cli("ingest").err
    text = (
        project.path.read_text()
        .replace("# release_lag", "release_lag")
        .replace("  u:\n", '  u:\n    date_format: "%d/%m/%Y"\n')
    )
    project.write("study.yaml", text)
    assert project.cli("ingest").status == 0
    project.write("study.yaml", text.replace("\n# ", "\n").replace("To forecast", "# To forecast"))
    assert project.results().study.forecasts


def test_init_like_copies_a_bundled_study_under_a_new_name(tmp_path):
    assert "knowable validate" in cli("init", tmp_path / "recession", "--like", "recession").out
    assert Project(tmp_path / "recession").results().study.name == "my_recession"
    assert (tmp_path / "recession/nber.csv").is_file()


def test_odd_names_stay_text_in_sql_paths_and_csv(tmp_path):
    project, names = (
        Project(tmp_path / "it's [a] folder=1"),
        ["=1+1", "a'); DROP TABLE facts; --", '../x "y"', "@z\x1b[2J"],
    )
    project.write(
        "=my 'file' [1].csv",
        pd.DataFrame({"series": names, "period": "2020-01", "released": "2020-02-01", "value": -1}),
    )
    project.small(
        sources={"../it's a/source": {"format": "releases", "path": "=my 'file' [1].csv"}},
        features={},
        target=None,
        candidates={},
        calendar=None,
    )
    assert project.cli("run").status == 0
    for name in names:
        assert [row["series"] for row in json.loads(project.cli("as-of", "2020-02", name, "--format", "json").out)] == [
            name
        ]
    exported = list(csv.DictReader(io.StringIO(project.cli("as-of", "2020-02", "--format", "csv").out)))
    assert [row["series"][0] for row in exported] == [".", "'", "'", "a"] and {row["value"] for row in exported} == {
        "-1.0"
    }
    assert ",'=my" in project.cli("show", "receipts", "--format", "csv").out
    assert "\x1b" not in project.cli("as-of", "2020-02").out
    assert [path.parent.name for path in project.home.rglob("*it_s*")] and not list(tmp_path.glob("*source*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["as-of", "yesterday"], "is not a day"),
        (["as-of", "2012-01-31", "evnt"], "Did you mean 'event'"),
        (["show", "forcasts"], "Did you mean 'forecasts'"),
        (["show", "forecasts", "--selection", "4"], "no selection 4"),
        (["reproduce", "2001-01"], "No forecast is recorded"),
        (["forget", "fcts"], "Did you mean 'facts'"),
        (["forget", "facts", "nothing.csv"], "No receipt"),
        (["audit", "--cutoff", "1999-01"], "not an origin"),
        (["run", "--refreeze", " "], "needs a reason"),
        (["run", "--data", "nowhere"], "needs a folder"),
        (["diagnose", "--only", "drfit"], "Did you mean 'drift'"),
    ],
)
def test_bad_input_exits_2_with_the_mend(ran, arguments, message):
    refused = ran.cli(*arguments)
    assert (refused.status, refused.out if arguments[0] != "forget" else "") == (2, "") and message in refused.err


def test_progress_bars_go_to_a_terminal_and_results_to_standard_output(ran):
    ours, theirs = pty.openpty()
    command = [KNOWABLE, "audit", ran.path, "--home", ran.home, "--format", "json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        drawn = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                drawn += chunk
        assert json.load(process.stdout)["status"] == "passed"
    os.close(ours)
    assert b"Auditing" in drawn


def test_diagnose_reads_a_file_as_people_save_it(project):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"Month": pd.period_range("2000-01", periods=240, freq="M").strftime("%b %Y")})
    table = table.assign(a=random.normal(size=240), b=random.normal(size=240) + 3 * (table.index >= 180), code="01")
    path = project.write("t.csv", "My table\n\n" + table.to_csv(index=False, sep=";", decimal=","))
    (row,) = json.loads(
        cli("diagnose", path, "--time", "month", "--split", "2015-01", "--only", "drift", "--format", "json").out
    )
    assert (row["drifted"], row["columns"], row["test_rows"]) == (True, "b", 60)
    assert "--encoding" in cli("diagnose", project.write("t.csv", b"a,b\n\xe9,1\n")).err


def test_a_studys_diagnostics_see_nothing_after_the_freeze(project):
    before = project.small().cli("diagnose", "--format", "json").out
    project.write("data/later.csv", HEADER + "x,2011-03,2012-08-01,99\nevent,2011-03,2012-08-01,1\n")
    project.open().ingest()
    assert project.cli("diagnose", "--format", "json").out == before and len(json.loads(before)) == 8
    assert "test period" in project.cli("diagnose", "--as-of", "2012-09").err
    assert project.cli("diagnose", "--as-of", "2012-03", "--format", "json").out not in (before, "")


def test_every_public_name_imports_beside_a_users_files_named_like_our_folders(project):
    for name in ("pipeline", "assets", "vintages"):
        project.write(f"{name}.py", "MINE = True")
    script = "from knowable import *; import assets as a, pipeline as p, vintages as v; print(a.MINE, p.MINE, v.MINE)"
    done = subprocess.run([sys.executable, "-c", script], cwd=project.folder, capture_output=True, text=True)
    assert done.stdout == "True True True\n", done.stderr


@pytest.mark.parametrize("name", BUNDLED)
def test_every_bundled_study_can_be_copied(tmp_path, name):
    assert cli("init", tmp_path / "mine", "--like", name).status == 0
    copy, original = (load_study(find_study(study)) for study in (tmp_path / "mine/study.yaml", name))
    assert copy.features == original.features and copy.sources == original.sources
