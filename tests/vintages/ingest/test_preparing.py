import pytest

from knowable import InputError
from knowable_pipeline.study.selection import Selection, study_as_json
from knowable_vintages.ingest.verify import store_problems
from tests.support import invented_facts

CODE = """import pandas as pd
from helper import SCALE

def tidy(path):
    facts = pd.read_json(path)
    return facts.assign(value=facts["value"].where(facts["series"] == "event", facts["value"] * SCALE))
"""


@pytest.fixture
def prepared(project):
    project.write("facts.json", invented_facts().to_json())
    project.write("mine.py", CODE)
    project.write("helper.py", "SCALE = 1\n")
    return project.small(sources={"facts": {"format": "releases", "path": "facts.json", "prepare": "mine.py:tidy"}})


def first(project):
    return project.open().as_of("2010-02-28", "x")["value"][0]


def test_an_edit_rereads_the_kept_copies(prepared):
    prepared.open().ingest()
    before = first(prepared)
    prepared.write("helper.py", "SCALE = 2\n")
    prepared.open().ingest()
    assert first(prepared) == 2 * before == 2 * invented_facts()["value"][0]
    results = prepared.results()
    assert store_problems(results.store, "UTC", lambda: [results.archive]) == prepared.open().verify() == []


def test_its_code_is_frozen(prepared):
    results = prepared.results()
    unused = {"made_at": "2013-01-01", "reason": "", "candidates": {}, "thresholds": {}, "validation_inputs": ""}
    selection = Selection(number=1, study=study_as_json(results.study), sources={"facts": ["x", "event"]}, **unused)
    with results.store.edit() as manifest:
        manifest.documents["selections"] = [selection.model_dump(mode="json")]
    prepared.write("helper.py", "# A comment changes nothing.\nSCALE = 1\n")
    prepared.workspace().check_refreeze(None)
    prepared.write("helper.py", "SCALE = 2\n")
    with pytest.raises(InputError, match="sources.facts.prepare: its code has changed"):
        prepared.workspace().check_refreeze(None)
    assert prepared.results().study.sources["facts"].prepare_files["helper.py"] == "SCALE = 1\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", r"failed on facts.json: ZeroDivisionError.*mine.py, line 2"),
        ("None", "must return a pandas DataFrame"),
    ],
)
def test_a_function_that_fails_is_named(prepared, body, message):
    prepared.write("mine.py", f"def tidy(path):\n    return {body}\n")
    with pytest.raises(InputError, match=message):
        prepared.open().ingest()
    assert not prepared.results().store.manifest().receipts
