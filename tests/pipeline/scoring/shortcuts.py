"""Ways to a study's scores and report that leave out the stages a test is not about."""

import pandas as pd

from knowable_pipeline.report.study_page import render_report
from knowable_pipeline.scoring.scorecard import score_forecasts
from knowable_pipeline.stages import graph


def unaudited_scorecard(project):
    """Score the forecasts that `project.backtest()` has recorded."""
    stages = project.stages()
    results = stages.results
    inputs = stages.output(graph.INPUTS)
    return score_forecasts(
        results.record(),
        stages.output(graph.SCORED_LABELS),
        results.selection,
        {results.selection.number: results.selection},
        stages.output(graph.OUTCOMES),
        stages.output(graph.BENCHMARK_FORECASTS),
        inputs.origins,
        results.archive,
        inputs.facts,
    )


def run_to_scores(project):
    """Forecast, audit and score, and store all that. Return the stages."""
    project.open().ingest()
    stages = project.stages(preview=False)
    for stage in (graph.LABELS, graph.SELECTION, graph.FORECASTS, graph.LEAGUE):
        stages.bring_up_to_date(stage)
    return stages


def report_without_diagnostics(project):
    """Run the study as far as its scores, and return the path of a report of them."""
    stages = run_to_scores(project)
    earlier = (graph.INPUTS, graph.SCORES, graph.LEAGUE, graph.RECORDED_FORECASTS, graph.SCORED_LABELS, graph.AUDIT)
    benchmarks = stages.output(graph.BENCHMARK_FORECASTS)
    diagnostics = pd.DataFrame(columns=["name", "charts"])
    pages = render_report(stages.results, *map(stages.output, earlier), diagnostics, benchmarks, [])
    return [project.write(path, page) for path, page in pages.items()][-1]
