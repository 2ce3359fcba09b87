import pytest

from knowable import InputError
from knowable_pipeline.stages import graph
from tests.support import HEADER, STUDY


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
