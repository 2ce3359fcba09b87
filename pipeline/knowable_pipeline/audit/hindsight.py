"""The price of hindsight: the frozen selection, rerun on data that nobody had. Nothing here is stored."""

import pandas as pd

from knowable_pipeline.backtest.forecasts import forecast, plan_forecasts
from knowable_pipeline.backtest.record import KEY, scored
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.hindsight_facts import backdate_revisions
from knowable_pipeline.inputs.labels import Labels
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.selection import Selection
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar import clock
from knowable_vintages.errors import InputError
from knowable_vintages.queries.as_of import facts_as_of
from knowable_vintages.queries.facts import History

LARGEST_SHOWN = 3


def price_of_hindsight(
    honest: Inputs, outcomes: Labels, selection: Selection, forecasts: pd.DataFrame, fitter: Fitter
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the honest run's scores beside those of three runs with hindsight, and their largest differences.

    All are scored on the same rows: those with an outcome that every run forecasts.
    """
    scored_rows = scored(forecasts)
    if scored_rows.empty:
        raise InputError("No forecast has met its outcome yet, so there is nothing to compare.")
    origins = set(honest.procedure.cadence.steps_named(scored_rows["origin"]))
    shared_rows = scored_rows[[*KEY, *honest.kind.outcome_columns]]
    runs = {}
    for name, inputs in _inputs_of_each_run(honest, outcomes).items():
        plans = plan_forecasts(inputs, selection, fitter, origins)
        runs[name] = forecast(plans, inputs, fitter, name).set_index(KEY)
        shared_rows = shared_rows[shared_rows.set_index(KEY).index.isin(runs[name].index)]
    return _compare_runs({name: shared_rows.join(rows, on=KEY) for name, rows in runs.items()}, honest.kind)


def _inputs_of_each_run(honest: Inputs, outcomes: Labels) -> dict[str, Inputs]:
    """Return the honest inputs, and those with final values, with labels known as their periods end, and with both."""
    procedure = honest.procedure
    origins = honest.origins
    today = clock.today(procedure.timezone)

    def release_at_once(log: History) -> History:
        newest = facts_as_of(log, today)
        return History.from_ordered(newest.entity, newest.end, newest.end, newest.value)

    final_facts = backdate_revisions(honest.facts, today)
    final_features = build_features(final_facts, procedure, origins)
    early_labels = outcomes.map_logs(release_at_once)
    return {
        "honest": honest,
        "hindsight: final values": Inputs(procedure, final_facts, origins, final_features, honest.labels),
        "hindsight: labels at once": Inputs(procedure, honest.facts, origins, honest.features, early_labels),
        "hindsight: both": Inputs(procedure, final_facts, origins, final_features, early_labels),
    }


def _compare_runs(runs: dict[str, pd.DataFrame], kind: TargetKind) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row of scores for each horizon and run, and the forecasts that differ most from the honest ones."""
    scores = []
    differences = []
    for horizon, honest in runs["honest"].groupby("horizon"):
        honest_score = kind.score.overall(honest, kind.losses_in(honest))
        for name, all_rows in runs.items():
            rows = all_rows.loc[honest.index].assign(run=name, honest=honest[kind.point])
            rows["difference"] = rows[kind.point] - rows["honest"]
            largest = rows.loc[rows["difference"].abs().nlargest(LARGEST_SHOWN).index]
            largest_difference = largest["difference"].iloc[0]
            score = kind.score.overall(rows, kind.losses_in(rows))
            scores.append(
                {
                    "horizon": horizon,
                    "run": name,
                    "n": len(rows),
                    kind.score_name: score,
                    f"{kind.score_name}_change": score - honest_score,
                    kind.second_score: kind.other_metrics(rows)[kind.second_score],
                    "largest_difference": largest_difference,
                    "at_origin": largest["origin"].iloc[0] if largest_difference else "",
                }
            )
            differences.append(largest[largest["difference"] != 0])
    columns = ["horizon", "run", "origin", "entity", "honest", kind.point, "difference", "outcome"]
    return pd.DataFrame(scores), pd.concat([rows[columns] for rows in differences], ignore_index=True)
