"""The price of hindsight: the frozen selection, rerun on data that nobody had. Nothing here is stored."""

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.forecasts import forecast, plan_forecasts
from knowable_pipeline.backtest.record import KEY, scored
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.hindsight_facts import with_later_values
from knowable_pipeline.inputs.labels import Labels
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.freeze import Selection
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar import clock
from knowable_vintages.errors import InputError
from knowable_vintages.queries.as_of import held_on
from knowable_vintages.queries.facts import History

LARGEST_SHOWN = 3


def price_of_hindsight(
    honest: Inputs, outcomes: Labels, selection: Selection, forecasts: pd.DataFrame, fitter: Fitter
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Scores on the rows that the honest run scores, and the largest differences."""
    procedure = honest.procedure
    origins = honest.origins
    rows = scored(forecasts)
    if rows.empty:
        raise InputError("No forecast has met its outcome yet, so there is nothing to compare.")
    today = clock.today(procedure.timezone)
    final_facts = with_later_values(honest.facts, today)
    revised = build_features(final_facts, procedure, origins)

    def known_at_once(log: History) -> History:
        held = held_on(log, today)
        return History.of_ordered(held.entity, held.end, held.end, held.value)

    worlds = {
        "honest": honest,
        "hindsight: final values": Inputs(procedure, final_facts, origins, revised, honest.labels),
        "hindsight: labels at once": Inputs(
            procedure, honest.facts, origins, honest.features, outcomes.with_logs(known_at_once)
        ),
        "hindsight: both": Inputs(procedure, final_facts, origins, revised, outcomes.with_logs(known_at_once)),
    }
    wanted = rows[[*KEY, "outcome"]]
    results = {}
    for run, inputs in worlds.items():
        plans = plan_forecasts(inputs, selection, fitter, set(procedure.cadence.steps_named(rows["origin"])))
        results[run] = forecast(plans, inputs, fitter, run).set_index(KEY)
        wanted = wanted[wanted.set_index(KEY).index.isin(results[run].index)]
    return _compare({run: wanted.join(made, on=KEY) for run, made in results.items()}, honest.kind)


def _compare(results: dict[str, pd.DataFrame], kind: TargetKind) -> tuple[pd.DataFrame, pd.DataFrame]:
    scores = []
    largest = []
    for horizon, honest in results["honest"].groupby("horizon"):
        for run, rows in results.items():
            rows = rows.loc[honest.index].assign(run=run, honest=honest[kind.point])
            rows["difference"] = rows[kind.point] - rows["honest"]
            top = rows.loc[rows["difference"].abs().nlargest(LARGEST_SHOWN).index]
            score, honest_score = (kind.score(np.mean(kind.losses_in(part))) for part in (rows, honest))
            scores.append(
                {
                    "horizon": horizon,
                    "run": run,
                    "n": len(rows),
                    kind.score_name: score,
                    f"{kind.score_name}_change": score - honest_score,
                    kind.second_score: kind.scores(rows)[kind.second_score],
                    "largest_difference": top["difference"].iloc[0],
                    "at_origin": top["origin"].iloc[0] if top["difference"].iloc[0] else "",
                }
            )
            largest.append(top[top["difference"] != 0])
    columns = ["horizon", "run", "origin", "entity", "honest", kind.point, "difference", "outcome"]
    return pd.DataFrame(scores), pd.concat(largest, ignore_index=True)[columns]
