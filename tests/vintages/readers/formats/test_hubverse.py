import io

import pandas as pd
import pytest

from knowable import InputError
from knowable_vintages.ingest.format_detection import detect_format
from knowable_vintages.queries.stored import stored_vintages
from tests.support import STUDY, tuples

HEADER = "reference_date,location,horizon,target,target_end_date,output_type,output_type_id,value\n"
CASES = {"m": {"target": "cases"}}


def output(day="2020-01-11", median=5):
    return HEADER + (
        f"{day},01,0,cases,{day},quantile,0.025,1\n"
        f"{day},01,0,cases,{day},quantile,0.50,{median}\n"
        f"{day},01,0,cases,{day},mean,NA,6\n"
        f"{day},01,0,deaths,{day},mean,NA,2\n"
        f"{day},01,0,trend,{day},pmf,up,0.25\n"
        f"{day},01,0,trend,{day},pmf,down,unread\n"
        f"{day},01,NA,peak,NA,quantile,0.5,9\n"
    )


def test_quantiles_means_and_categories_become_series(project):
    series = CASES | {"d": {"target": "deaths"}, "up": {"target": "trend", "output_type_id": "up"}}
    assert project.read(
        output().replace("cases", "Cases", 1), "hubverse", series=series, made_before_reference="3 days"
    ) == [
        (name, "2020-01-11", "2020-01-08", value)
        for name, value in [("d", 2), ("m", 5), ("m.q0.025", 1), ("m.q0.5", 5), ("up", 0.25)]
    ]
    assert set(project.open().ingest()["frequency"]) == {"weekly"}


def test_each_reference_date_is_a_snapshot_and_a_files_newest_copy_counts(project, hub):
    study = project.archive(format="hubverse", git="hub", path="out/*.csv", series=CASES)
    hub.commit("2020-01-12", output(), "out/2020-01-11-model.csv")
    study.ingest()
    hub.commit("2020-01-19", output("2020-01-18", 7), "out/2020-01-18-model.csv")
    study.ingest()
    hub.commit("2020-02-01", "broken", "out/2020-01-11-model.csv")
    hub.commit("2020-03-01", output(median=4), "out/2020-01-11-model.csv")
    study.ingest()
    assert tuples(study.facts().query("series == 'm'"), "entity", "period", "released", "value") == [
        ("01", "2020-01-11", "2020-01-11", 4),
        ("01", "2020-01-11", "2020-01-18", None),
        ("01", "2020-01-18", "2020-01-18", 7),
    ]
    assert study.verify() == []


def test_a_file_that_is_overwritten_each_week_loses_no_reference_date(project):
    for text in (output(), output("2020-01-18", 7), output("2020-01-18", 8)):
        facts = project.read(text, "hubverse", series=CASES)
    assert [value for series, *_, value in facts if series == "m"] == [5, None, 8]


def test_the_format_is_recognised_and_the_targets_are_offered(project):
    assert detect_format(project.write("2020-01-11-model.csv", output()), True) == "hubverse"
    with pytest.raises(InputError, match="`series.*Choose from: cases, deaths"):
        project.read(output(), "hubverse")


@pytest.mark.parametrize(
    ("text", "picked", "message"),
    [
        (output(), {"target": "case"}, "Did you mean 'cases'"),
        (output(), {"target": "trend", "output_type_id": "upp"}, "Did you mean 'up'"),
        (output().replace("unread", "1"), {"target": "trend"}, "`output_type_id`. Choose from: up, down"),
        (output(), {"target": "peak"}, "row 8, column 'target_end_date'"),
        (output().replace("0.025", "2.5"), {"target": "cases"}, "row 2, .* not a quantile's level"),
        (output().replace("0.025", "0.5"), {"target": "cases"}, "row 3: a second value"),
        (output().replace("11,mean", "12,mean"), {"target": "cases"}, "not weeks apart"),
    ],
)
def test_bad_model_output_is_refused(reader, text, picked, message):
    with pytest.raises(InputError, match=message):
        reader.read(text, "hubverse", series={"m": picked})


def test_a_target_matches_whatever_its_kind_of_space(reader):
    text = HEADER + "2020-01-11,01,0,new\N{NO-BREAK SPACE}cases,2020-01-11,mean,NA,6\n"
    assert reader.read(text, "hubverse", series={"m": {"target": "new cases"}})[0][3] == 6


def test_two_models_in_a_file_are_not_taken_for_one(reader):
    text = (
        "model_id,"
        + HEADER
        + "a,2020-01-04,01,0,cases,2020-01-04,mean,NA,1\nb,2020-01-11,01,0,cases,2020-01-11,mean,NA,2\n"
    )
    with pytest.raises(InputError, match="several models.*`where: {model_id: a}`"):
        reader.read(text, "hubverse", series=CASES)
    assert [fact[3] for fact in reader.read(text, "hubverse", series=CASES, where={"model_id": "b"})] == [2]


def test_a_month_is_not_taken_for_a_week(reader):
    with pytest.raises(InputError, match="Set `frequency`"):
        reader.read(HEADER + "2020-01-11,01,0,cases,2020-02,mean,NA,6\n", "hubverse", series=CASES)


EACH = {"*": {"target": "cases"}}


def point(day, value, kind="mean"):
    return HEADER + f"{day},01,0,cases,2020-01-25,{kind},NA,{value}\n"


def test_the_wildcard_names_a_series_for_each_model_that_has_the_target(project):
    project.write("out/A-v1.2/2020-01-11-A-v1.2.csv", output())
    frame = pd.read_csv(io.StringIO(point("2020-01-11", 3)), dtype={"location": str})
    project.write("out/B_x-y/2020-01-11-B_x-y.snappy.parquet", frame.to_parquet())
    project.write("out/C/2020-01-11-C.csv", output().replace("cases", "other"))
    project.write("out/all/2020-01-11-ignored.csv", pd.concat([frame.assign(model_id=name) for name in "DE"]))
    study = project.archive(format="hubverse", path="out/*/20*", series=EACH)
    study.ingest()
    assert dict(tuples(study.facts(), "series", "value")) == {
        **{"A-v1.2": 5, "A-v1.2.q0.025": 1, "A-v1.2.q0.5": 5},
        **{"B_x-y": 3, "D": 3, "E": 3},
    }


@pytest.mark.parametrize("order", [[[0, 1, 2, 3]], [[0], [1], [2], [3]], [[3], [2], [1], [0]], [[1, 2], [0, 3]]])
def test_a_models_file_withdraws_only_its_own_values_in_whatever_order_files_come(project, order):
    files = [
        ("2020-01-11-a.csv", output()),
        ("2020-01-11-b.csv", point("2020-01-11", 2)),
        ("2020-01-18-a.csv", point("2020-01-18", 7)),
        ("2020-01-25-b.csv", point("2020-01-25", 2)),
    ]
    study = project.archive(format="hubverse", path="out", series=EACH)
    for together in order:
        for number in together:
            project.write(f"out/{files[number][0]}", files[number][1])
        study.ingest()
    assert dict(tuples(study.as_of("2020-01-18"), "series", "value")) == {"a": 7, "b": 2}
    vintages = stored_vintages(project.results().archive, ["a", "b"])
    assert tuples(vintages, "series", "released") == sorted((name[11], name[:10]) for name, _ in files)
    assert study.verify() == []


def test_a_model_with_no_median_or_only_samples_does_not_stop_the_others(project):
    project.write("out/2020-01-11-mean.csv", output().replace("0.50", "0.9"))
    project.write("out/2020-01-11-samples.csv", point("2020-01-11", 1, "sample"))
    study = project.archive(format="hubverse", path="out", series=EACH)
    done = project.cli("ingest")
    assert done.status == 0 and "no quantile, median or mean of 'cases' by samples" in done.err
    assert dict(tuples(study.facts(), "series", "value")) == {"mean": 6, "mean.q0.025": 1, "mean.q0.9": 5}
    assert "samples" in project.results().archive.catalog()


def test_a_models_name_that_another_source_has_is_refused_until_it_is_prefixed(project):
    project.write("2020-01-11-x.csv", point("2020-01-11", 1))
    hub = {"format": "hubverse", "path": "2020-01-11-x.csv", "series": EACH}
    with pytest.raises(InputError, match="both give the series 'x'"):
        project.small(sources=STUDY["sources"] | {"hub": hub}).open().ingest()
    hub["series"] = {"hub.*": EACH["*"]}
    assert "hub.x" in set(project.edit(sources=STUDY["sources"] | {"hub": hub}).open().ingest()["series"])


@pytest.mark.parametrize(
    ("name", "text", "series", "message"),
    [
        ("2020-01-11.csv", output(), EACH, "does not say which model"),
        ("2020-01-11-a.q0.5.csv", output(), EACH, "another model's quantile"),
        ("f.csv", "model_id," + point(",2020-01-11", 1), EACH, "row 2.*names no model"),
        ("2020-01-11-a.csv", output(), {"*": {"target": "case"}}, "Did you mean 'cases'"),
        ("2020-01-11-a.csv", output(), {"*": {"target": "trend"}}, "Pick one category"),
        ("2020-01-11-a.csv", output(), EACH | CASES, "only one"),
    ],
)
def test_bad_input_for_the_wildcard_is_refused(project, name, text, series, message):
    with pytest.raises(InputError, match=message):
        project.read(text, "hubverse", name, series=series)
