"""Files as people save and type them."""

import gzip
import io
import json
import re
import subprocess
import tarfile
import zipfile
from datetime import date

import openpyxl
import pandas as pd
import pytest

from knowable import InputError
from tests.support import HEADER, KNOWABLE, tuples, workbook
from tests.vintages.readers.in_memory import InMemoryProject

SAMPLES = {
    "releases": (HEADER + "x,2020-01-01,2020-02-13,1234.5\nx,2020-02-01,2020-03-05,-2.25\n", {}),
    "table": ("date,x\n2020-01-31,1234.5\n2020-02-29,-2.25\n", {"release_lag": 1}),
    "chronology": (
        "kind,month,announced\npeak,2001-03,2001-11-26\ntrough,2001-11,2003-07-07\n",
        {"quiet_months": 12, "complete_through": "2003-12-31"},
    ),
}


def dates_as(pattern):
    return lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)", pattern, text)


def in_header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


FORMS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "capitals": in_header(str.upper),
    "padded": lambda text: text.replace(",", " , "),
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "empty rows": lambda text: text.replace("\n", "\n\n", 2) + ",,,\n  \n",
    "title": lambda text: "My data, by month\nDate,2024-01-05\n\n" + text,
    "day first": dates_as(r"\3/\2/\1"),
    "month first": dates_as(r"\2/\3/\1"),
    "dotted": dates_as(r"\3.\2.\1"),
    "with a time": dates_as(r"\1/\2/\3 00:00:00"),
    "thousands": lambda text: text.replace("1234.5", '"1,234.5"').replace("-2.25", "\N{MINUS SIGN}2.25"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "workbook": lambda text: workbook(
        Notes=[["About"]], Data=[["Title"], [], *(row.split(",") for row in text.split())]
    ),
}


@pytest.mark.parametrize("format", SAMPLES)
def test_every_form_gives_the_same_facts(format):
    text, settings = SAMPLES[format]
    settings = settings | {"series": "x"}
    clean = InMemoryProject().read(text, format, **settings)
    assert len(clean) >= 2
    for name, change in FORMS.items():
        assert InMemoryProject().read(change(text), format, **settings) == clean, name


@pytest.mark.parametrize(
    ("row", "message", "setting", "fact"),
    [
        (
            b"x,2020-01,03/04/2020,1",
            "day first or month first.*date_format",
            {"date_format": "%d/%m/%Y"},
            ("x", "2020-04-03", 1),
        ),
        (b"x,2020-01,43924,1", "date_format: excel", {"date_format": "excel"}, ("x", "2020-04-03", 1)),
        (b'x,2020-01,2020-04-03,"1,234"', "decimal mark unclear", {"decimal": "."}, ("x", "2020-04-03", 1234)),
        (b"\xe9,2020-01,2020-04-03,1", "not UTF-8.*encoding", {"encoding": "cp1252"}, ("é", "2020-04-03", 1)),
    ],
)
def test_an_ambiguous_file_names_the_setting_that_settles_it(reader, row, message, setting, fact):
    with pytest.raises(InputError, match=message):
        reader.read(HEADER.encode() + row)
    assert [(f[0], f[2], f[3]) for f in reader.read(HEADER.encode() + row, **setting)] == [fact]


def test_a_point_may_group_thousands_in_a_file_with_semicolons(reader):
    with pytest.raises(InputError, match="'1.234' leaves the decimal mark unclear"):
        reader.read("date;x\n2020-01;1.234\n2020-02;987\n", "table", release_lag=0)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (HEADER + "x,2020-01,2020-02-30,1\n", "row 2, column 'released'.*not a day"),
        (HEADER + "x,2020-01,2020-02-03,inf\n", "not a finite number"),
        (HEADER + "\nx,2020-01,2020-02-03,1\n \nTotal,,,1\n", "row 5 looks like a row of totals"),
        (HEADER + 'x,2020-01,2020-02-03,1\n"x,2020-02,2020-03-03,1\nx,2020-03,2020-04-03,1\n', "row 3"),
        ('date,released,value,note\n2020-01,2020-02-03,1,"open\n2020-02,2020-03-03,2,ok\n', "row 2: a quote is never"),
        ("date,released,value,state\n2020-01,2020-02-03,1,NY\n2020-01,2020-02-04,5,CA\n", "`entity: state`"),
        ("quarter,released,value\n2020-4,2021-02-03,1\n", "reads as a month"),
        ("series,period,value\nx,2020-01,1\n", "which column is `released`"),
        (workbook(A=[[1]])[:300], "cannot be unpacked"),
        (b"PAR1 cut short", "not readable Parquet"),
    ],
)
def test_a_broken_file_is_refused_by_place(reader, contents, message):
    with pytest.raises(InputError, match=f"Source 's': file.csv.*{message}"):
        reader.read(contents)


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "date", 1
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def zip_of_zeros():
    with (
        zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed,
        packed.open("a.csv", "w") as member,
    ):
        for _ in range(520):
            member.write(bytes(2**20))
    return stream.getvalue()


def sparse_snapshot():
    rows = (f"2020-01-01,{k},{date.fromordinal(700_000 + k)},1\n" for k in range(30_000))
    return "as_of,location,date,observation\n" + "".join(rows)


def huge_tar_member():
    (member := tarfile.TarInfo("a.csv")).size = 2**33
    return gzip.compress(member.tobuf())


def test_input_past_a_limit_is_refused_under_a_memory_cap(project):
    files = {
        "a.xlsx": far_cell(),
        "a.csv": sparse_snapshot(),
        "a.zip": zip_of_zeros(),
        "a.tar.gz": huge_tar_member(),
        "a.csv.gz": gzip.compress(bytes(2**20)) * 4000,
    }
    sources = {}
    for number, (name, contents) in enumerate(files.items()):
        project.write(name, contents)
        sources[f"s{number}"] = {"format": "releases", "path": name}
    project.write("study.yaml", json.dumps({"name": "small", "sources": sources}))
    capped = ["sh", "-c", 'ulimit -d 2000000; exec "$@"', "sh"]
    command = [KNOWABLE, "ingest", project.path, "--home", project.home]
    done = subprocess.run([*capped, *command], capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert re.findall(r"Source '(\w+)': .*limit of", done.stderr) == list(sources), done.stderr


def test_excel_lock_files_and_notes_in_a_folder_are_passed_over(project):
    for name in ("~$a.xlsx", ".hidden.csv", "README.txt", "b.csv.part"):
        project.write(f"in/{name}", "junk")
    project.write("in/a.csv", HEADER + "x,2020-01,2020-02-01,1\n")
    assert len(project.archive(format="releases", path="in").facts()) == 1


@pytest.mark.parametrize("path", ["**a.csv", "~nobody-by-this-name/a.csv"])
def test_an_unusable_path_is_bad_input(project, path):
    with pytest.raises(InputError, match="Source 's'"):
        project.archive(format="releases", path=path).ingest()


def test_parquet_workbooks_and_dataframes_give_the_same_facts_as_csv(project):
    expected = project.read(HEADER + "x,2020-01,2020-02-03,1.5\nx,2020-02,2020-03-03,2\n")
    frame = pd.DataFrame({"series": "x", "period": pd.to_datetime(["2020-01-01", "2020-02-01"]), "value": [1.5, 2]})
    frame["released"] = [date(2020, 2, 3), date(2020, 3, 3)]
    for name, contents in (
        ("a.parquet", frame.to_parquet()),
        ("a.xlsx", workbook(A=[list(frame), *frame.to_numpy().tolist()])),
    ):
        project.home = project.folder / f"home of {name}"
        assert project.read(contents, name=name) == expected
    project.home = project.folder / "home of the frame"
    project.archive(format="releases")
    study = project.open(sources={"s": frame.assign(period=frame["period"].dt.to_period("M"))})
    assert tuples(study.facts(), "series", "period", "released", "value") == expected
