import json
import shutil

import pytest

from knowable import InputError
from knowable_pipeline.study.loading import find_study, load_study
from knowable_pipeline.study.scaffold import study_schema
from knowable_pipeline.study.selection import study_as_json
from knowable_pipeline.study.study_file import StudyFile
from tests.support import ROOT, WEEKLY, cli

LAB = find_study("lab").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("features:", "featurs:", "line 12: unknown key 'featurs'. Did you mean 'features'"),
        ("seed:", "sed:", "line 8: sources.economy: unknown key 'sed'. Did you mean 'seed'"),
        ("simulation", "simulaton", "Did you mean 'simulation'"),
        ("noise: noise", "market: noise", "line 15: the key 'market' is given twice"),
        ("noise: noise", "noise: [", "line 1[6-8]"),
        ("noise: noise", "noise: lag(noise)", "line 15: features.noise: .*a whole number"),
        ("freeze: 2015-01", "freeze: 2012-01", "must rise"),
        ("freeze: 2015-01", "freeze: soon", "calendar.freeze: 'soon' is not a month"),
        ("  freeze: 2015-01\n", "", "`freeze` is missing"),
        ("name: lab", "name: ../lab", "a name is up to 64 letters"),
        ("name: lab", "name: lab\ntimezone: Mars", "not a time zone"),
        ("noise: noise", "noise: gone.py:f", "cannot read .*gone.py"),
    ],
)
def test_a_bad_study_file_names_the_place_and_the_mend(project, old, new, message):
    with pytest.raises(InputError, match=message):
        load_study(project.write("study.yaml", LAB.replace(old, new)))


def test_yaml_is_read_as_people_mean_it(project):
    text = "\ufeff" + LAB.replace("C: 1,", "C: 1e-3,").replace("noise: noise", "no: noise") + "entity: 01\n"
    study = load_study(project.write("study.yaml", text.replace("\n", "\r\n")))
    assert (study.entity, list(study.features)[2]) == ("01", "no")
    assert study.candidates["logistic"].steps[1]["sklearn.linear_model.LogisticRegression"]["C"] == 0.001


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/study.schema.json").read_text()) == json.loads(study_schema())


def test_two_study_files_cannot_share_a_name_but_a_moved_one_keeps_its_store(project):
    assert project.small().cli("ingest").status == 0
    other = shutil.copy(project.path, project.folder / "other.yaml")
    refused = cli("ingest", other, "--home", project.home)
    assert refused.status == 2 and "both named 'small'" in refused.err
    project.path.unlink()
    assert cli("ingest", other, "--home", project.home).status == 0
    assert len(json.loads(cli("show", other, "receipts", "--home", project.home, "--format", "json").out)) == 1


@pytest.mark.parametrize("name", ["1.10", "01", "1e3", "10"])
def test_an_entity_is_the_text_as_typed(project, name):
    assert load_study(project.write("study.yaml", LAB + f"entity: {name}\n")).entity == name
    study = load_study(project.write("study.yaml", LAB + f"entities: [{name}]\nalerts: {{miss_cost: 2.50}}\n"))
    assert (study.entities, study.alerts.miss_cost) == ([name], 2.5)


NUMBER = {"kind": "number", "series": "x", "horizons": [1]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"calendar": WEEKLY | {"folds": ["2020-04-05"]}},
            "2020-04-05 in `folds` is no origin.*2020-04-04 and 2020-04-11",
        ),
        ({"calendar": WEEKLY | {"start": "2020-01"}}, "calendar.start: .*not a day"),
        ({"calendar": WEEKLY | {"decision_lag": "7 days"}}, "from 0 to 6 days"),
        (
            {"calendar": {"every": "quarter", "start": "2010-01", "folds": ["2011-01"], "freeze": "2012-01"}},
            "multiples of 3",
        ),
        ({"entities": "some"}, "write `all`, a list"),
        ({"entity": "01"}, "`entity` or `entities`"),
        ({"features": {"f": "3"}}, "names no series"),
        ({"target": {"expression": {"1": "x > 0"}, "horizons": [1, 2]}}, "none for horizon 2"),
        ({"target": {"expression": "x >", "horizons": [1]}}, "target.expression: .*expected a series"),
        ({"target": NUMBER | {"quantiles": [0.9, 0.1]}}, "levels must rise"),
        ({"target": NUMBER, "alerts": {"miss_cost": 3}}, "need `above` or `below`"),
        ({"candidates": {"a": {"steps": ["b.C"], "learns": {"power": 0.5}}}}, "not for `kind: event`"),
        ({"candidates": {"a": {"steps": ["b.C"], "features": ["levl"]}}}, "Did you mean 'level'"),
        ({"define": {f"d{k + 1}": f"d{k} + d{k}" for k in range(40)}}, "more than the limit"),
    ],
)
def test_bad_weeks_panels_and_numbers_are_refused(project, changes, message):
    with pytest.raises(InputError, match=message):
        load_study(project.panel(**changes).path)


def test_a_weekly_max_age_survives_being_frozen(project):
    for given, kept in (({"max_age": 6}, 6), ({"max_age": None}, 26)):
        assert StudyFile.model_validate(study_as_json(load_study(project.panel(**given).path))).max_age == kept
