import pandas as pd
import pytest

from knowable import InputError
from knowable_pipeline.stages import graph
from tests.support import HEADER, RIDGE, STUDY, tuples


def test_a_benchmark_must_be_a_probability(project):
    project.small(benchmarks={"percent": "x"}).open().ingest()
    with pytest.raises(InputError, match="Benchmark 'percent'.*not a probability"):
        project.output(graph.BENCHMARK_FORECASTS)


@pytest.mark.parametrize("form", ["expression", "forecast"])
def test_a_benchmark_is_scored_only_while_it_is_issued(project, form):
    issued = "".join(
        f"b,2012-{month + ahead:02},2012-{month:02}-15,0.3\n" for month in (6, 7, 8) for ahead in (0, 1, 2, 3)
    )
    project.write("b.csv", HEADER + issued)
    sources = STUDY["sources"] | {"b": {"format": "releases", "path": "b.csv", "projections": True}}
    project.small(through="2013-03-31", sources=sources, benchmarks={"b": {form: "b"}}).open().ingest()
    (outside,) = project.output(graph.BENCHMARK_FORECASTS)
    assert outside.forecasts["origin"].tolist() == ["2012-06", "2012-07", "2012-08"]


def test_an_outside_forecast_is_read_at_the_period_that_the_label_is_about(project):
    project.write("b.csv", HEADER + "b,2012-07,2012-07-15,0.1\nb,2012-08,2012-07-15,0.2\nb,2012-09,2012-08-15,0.4\n")
    sources = STUDY["sources"] | {"b": {"format": "releases", "path": "b.csv", "projections": True}}
    project.small(
        sources=sources, benchmarks={"b": {"forecast": "b"}, "late": {"forecast": "b", "from": "2012-08"}}
    ).open().ingest()
    assert [found.forecasts["probability"].tolist() for found in project.output(graph.BENCHMARK_FORECASTS)] == [
        [0.2, 0.4],
        [0.4],
    ]


NUMBER = {"kind": "number", "series": "x", "horizons": [1], "quantiles": [0.1, 0.5, 0.9]}
HUB = {"format": "hubverse", "path": "hub", "made_before_reference": "3 days", "series": {"*": {"target": "x"}}}
FULL = {"0.1": 10, "0.5": 20, "0.9": 30}
# The origins 2020-05-16 and 2020-05-23 are the first to see what is released on these days.
FIRST, SECOND = "2020-05-20", "2020-05-27"


def beside(project, source, benchmarks, **changes):
    """A weekly panel of a number, with the further source `b`."""
    sources = STUDY["sources"] | {"b": source}
    keys = {"sources": sources, "target": NUMBER, "candidates": {"ridge": RIDGE}, "benchmarks": benchmarks}
    return project.panel(**keys | changes)


def read(project):
    project.open().ingest()
    return {found.name: found for found in project.output(graph.BENCHMARK_FORECASTS)}


def submit(project, model, reference, values, locations=("01",), ends=("2020-05-23", "2020-05-30")):
    rows = [
        (reference, "x", end, location, *((level, "") if level.isalpha() else ("quantile", level)), value)
        for location in locations
        for end in ends
        for level, value in values.items()
    ]
    columns = ["reference_date", "target", "target_end_date", "location", "output_type", "output_type_id", "value"]
    project.write(f"hub/{reference}-{model}.csv", pd.DataFrame(rows, columns=columns))


def keys(benchmark):
    return tuples(benchmark.forecasts, "origin", "entity")


def test_the_wildcard_is_a_forecast_for_each_model_while_it_submits(project):
    submit(project, "A-v1.2", "2020-05-23", FULL, ["01", "02"])
    submit(project, "A-v1.2", "2020-05-30", FULL, ["01"])
    submit(project, "B_once", "2020-05-23", FULL)
    submit(project, "listed", "2020-05-23", FULL)
    benchmarks = {
        "listed": {"forecast": "2 * listed"},
        "*": {"source": "b", "note": "A team."},
        "by hand": {"forecast": "`A-v1.2`"},
    }
    found = read(beside(project, HUB, benchmarks))
    assert list(found) == ["listed", "A-v1.2", "B_once", "by hand"]
    assert keys(found["A-v1.2"]) == [("2020-05-16", "01"), ("2020-05-16", "02"), ("2020-05-23", "01")]
    assert keys(found["B_once"]) == [("2020-05-16", "01")] and found["B_once"].note == "A team."
    pd.testing.assert_frame_equal(found["A-v1.2"].forecasts, found["by hand"].forecasts)
    assert tuples(found["listed"].forecasts, "q0.1", "q0.9") == [(20, 60)]

    late = read(project.edit(benchmarks={"*": {"source": "b", "from": "2020-05-23"}}))
    assert keys(late["A-v1.2"]) == [("2020-05-23", "01")]
    assert not keys(read(project.edit(benchmarks={"*": {"source": "b", "from": "2021-01-02"}}))["A-v1.2"])


def test_odd_models_are_explained_and_pass_the_audit(project):
    submit(project, "full", "2020-05-23", FULL | {"0.99": 40})
    submit(project, "narrow", "2020-05-23", {"0.25": 15, "0.5": 20, "0.9": 30})
    submit(project, "tails", "2020-05-23", {"0.1": 10, "0.9": 30})
    submit(project, "samples", "2020-05-23", {"sample": 1})
    submit(project, "grows", "2020-05-23", {"mean": 7})
    submit(project, "grows", "2020-05-30", FULL)
    submit(project, "joins", "2020-06-27", FULL, ends=["2020-06-27"])
    found = read(beside(project, HUB, {"*": {"source": "b"}}))
    assert {name: (len(one.forecasts), one.note) for name, one in found.items()} == {
        "full": (1, ""),
        "grows": (2, "Forecasts with no quantiles, taken as the same at every level: 1."),
        "joins": (1, ""),
        "narrow": (0, "Forecasts not scored, for lack of q0.1: 1."),
        "samples": (0, "It has no forecast for the study's origins, entities and horizons."),
        "tails": (0, "Forecasts not scored, for lack of a median or mean, q0.5: 1."),
    }
    assert tuples(found["grows"].forecasts, "q0.1", "q0.9") == [(7, 7), (10, 30)]
    done = project.cli("run")
    assert done.status == 0 and "Audit passed" in done.out, done.err


def test_a_model_may_lack_the_studys_one_entity(project):
    submit(project, "here", "2020-05-23", FULL)
    submit(project, "elsewhere", "2020-05-23", FULL, ["02"])
    found = read(beside(project, HUB, {"*": {"source": "b"}}, entities=None, entity="01", features={"level": "x"}))
    assert [len(found[name].forecasts) for name in ("here", "elsewhere")] == [1, 0]


@pytest.mark.parametrize(
    ("benchmarks", "message"),
    [
        ({"*": {"source": "fact"}}, "no source 'fact'. Did you mean 'facts'"),
        ({"*": {"source": "facts"}}, "'facts' has no models"),
        ({"all": {"source": "b"}}, "go together"),
        ({"*": "x"}, "go together"),
        ({"*": {"source": "b", "forecast": "x"}}, "give either"),
    ],
)
def test_a_bad_wildcard_is_refused(project, benchmarks, message):
    submit(project, "a", "2020-05-23", FULL)
    with pytest.raises(InputError, match=message):
        read(beside(project, HUB, benchmarks))


def projections(*rows):
    return pd.DataFrame([("b", *row) for row in rows], columns=["series", "entity", "period", "released", "value"])


def test_a_forecast_must_be_issued_for_its_period_and_an_expression_for_its_entity(project):
    rows = projections(
        *[(entity, "2020-05-30", FIRST, 1) for entity in ("01", "02", "03")],
        ("01", "2020-05-30", "2020-05-26", 1),
        ("01", "2020-05-30", SECOND, 1),
        ("02", "2020-06-06", SECOND, 2),
    )
    project.write("b.csv", rows)
    source = {"format": "releases", "path": "b.csv", "projections": True, "frequency": "weekly"}
    benchmarks = {
        "plain": {"forecast": "b"},
        "with context": {"forecast": "b + lag(x, 1)"},
        "lagged": {"forecast": "lag(b, 1)"},
        "either": {"forecast": "coalesce(b, lag(b, 1))"},
        "newest": {"expression": "b"},
    }
    found = read(beside(project, source, benchmarks))
    assert keys(found["plain"]) == keys(found["with context"]) == keys(found["either"]) == [("2020-05-23", "01")]
    assert keys(found["lagged"]) == []
    project.write("b.csv", pd.concat([rows, projections(("03", "2020-05-23", SECOND, 3))]))
    found = read(project.edit(sources=STUDY["sources"] | {"b": source | {"corrections": "accept"}}))
    assert keys(found["plain"]) == [("2020-05-23", "01")]
    assert keys(found["lagged"]) == keys(found["newest"]) == [("2020-05-23", "03")]


@pytest.mark.parametrize("other", [("2020-05-30", SECOND, 2), ("2020-06-06", SECOND, 2)], ids=["revises", "adds"])
@pytest.mark.parametrize("layout", ["snapshots", "releases"])
def test_a_snapshot_issues_its_unchanged_numbers_and_not_those_of_entities_that_it_lacks(project, layout, other):
    first = projections(*[(entity, "2020-05-30", FIRST, 1) for entity in ("01", "02", "03")])
    second = projections(("01", "2020-05-30", SECOND, 1), ("02", *other))
    source = {"format": layout, "path": "b", "projections": True, "frequency": "weekly"}
    beside(project, source | ({"snapshots": True} if layout == "releases" else {}), {"b": {"forecast": "b"}})
    for day, rows in ((FIRST, first), (SECOND, second)):
        project.write(f"b/{day}.csv", rows if layout == "releases" else rows.drop(columns="released"))
        found = read(project)
    assert [entity for _, entity in keys(found["b"])] == (["01", "02"] if other[0] == "2020-05-30" else ["01"])
    assert project.open().verify() == []


def test_a_survey_issues_an_unchanged_number_once_a_quarter(project):
    project.write("spf.csv", "YEAR,QUARTER,P2,P3\n2012,2,0.2,0.2\n2012,3,0.2,0.2\n")
    sources = STUDY["sources"] | {"b": {"format": "spf", "path": "spf.csv"}}
    found = read(project.small(sources=sources, benchmarks={"b": {"forecast": "P"}}))
    assert found["b"].forecasts["origin"].tolist() == ["2012-05", "2012-08"]
