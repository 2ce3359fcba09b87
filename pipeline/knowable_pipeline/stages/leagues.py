"""Give the league that a user asks for: the stored one, or one that is split, live or judged by another release."""

from dataclasses import replace

import pandas as pd

from knowable_pipeline.inputs.labels import Labels, build_logged_labels, label_table
from knowable_pipeline.inputs.loading import load_study_facts
from knowable_pipeline.inputs.rescaling import withhold_rescaled
from knowable_pipeline.results.stored import TableName
from knowable_pipeline.scoring.league import Split
from knowable_pipeline.scoring.other_leagues import benchmark_league
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.previews import preview
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.target import standard_release
from knowable_vintages.errors import InputError


def league(
    workspace: Workspace, by: Split | None = None, release: str | None = None, live: bool = False
) -> pd.DataFrame:
    """Return a study's league, perhaps split `by` a key, against one `release`, or of `live` forecasts alone."""
    if by not in (None, "horizon", "entity", "origin"):
        raise InputError(f"The league can be split by horizon, entity or origin, not by {by!r}.")
    results = workspace.results()
    if results.study.only_scores and live:
        raise InputError(f"{results.study.name} has no candidates, so it makes no live forecasts.")
    if not results.study.only_scores:
        results.require_selection()
        results.require_audit()
        if not (by or release or live):
            return results.table(TableName.LEAGUE)
    with preview(workspace) as run:
        labels = _labels(run, release)
        if results.study.only_scores:
            return benchmark_league(run.output(graph.BENCHMARK_FORECASTS), run.output(graph.OUTCOMES), labels, by)
        recorded = run.output(graph.RECORDED_FORECASTS)
        return recorded.live_league(labels, by) if live else recorded.league(labels, by)


def _labels(run: Run, release: str | None) -> pd.DataFrame:
    """Return the test origins' labels at a release, by default the target's own."""
    origins = run.results.procedure.test_origins(run.context.origins)
    if not release or standard_release(release) == run.results.procedure.target.release:
        return label_table(run.output(graph.OUTCOMES), origins, run.context.label_day)
    labels = label_table(_judged_by(run, standard_release(release)), origins, run.context.label_day)
    # An earlier release may have been out by the origin, and then it is nothing to forecast.
    cadence = run.results.procedure.cadence
    as_of_days = cadence.as_of_day(cadence.steps_named(labels["origin"])).astype("M8[D]")
    return labels[labels["released"].to_numpy("M8[D]") > as_of_days]


def _judged_by(run: Run, release: str) -> Labels:
    """Return the outcomes at another release than the target's own."""
    procedure = run.results.procedure
    procedure = replace(procedure, target=procedure.target.model_copy(update={"release": release}))
    facts = withhold_rescaled(load_study_facts(run.results.archive, procedure), run.output(graph.RESCALED))
    return build_logged_labels(facts, procedure)
