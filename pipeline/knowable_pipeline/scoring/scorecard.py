"""Score the audited forecasts. Backtests and live forecasts are scored apart."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import KEY, backtests, current_forecasts, live_forecasts, scored, with_outcomes
from knowable_pipeline.inputs.labels import Labels, label_table
from knowable_pipeline.inputs.panel import texts
from knowable_pipeline.scoring.benchmarks import Outside, benchmark_scores
from knowable_pipeline.scoring.episodes import episode_beginnings, episode_table, false_alarm_table
from knowable_pipeline.scoring.metrics import all_metrics
from knowable_pipeline.scoring.skipped import skipped_rows
from knowable_pipeline.study.freeze import Selection
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import last_day, parse_day, parse_month
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.packed_keys import paired, unpaired
from knowable_vintages.queries.as_of import holds_on
from knowable_vintages.queries.facts import Facts


@dataclass(frozen=True)
class Scorecard:
    scores: pd.DataFrame
    benchmarks: pd.DataFrame
    episodes: pd.DataFrame
    false_alarms: pd.DataFrame
    skipped: pd.DataFrame


def labels_to_score(outcomes: Labels, origins: np.ndarray, day: int) -> pd.DataFrame:
    """Those of the test period. Where there are events, with the origin at which each one's episode `began`."""
    kind = kind_of(outcomes.procedure)
    cadence = outcomes.procedure.cadence
    is_tested = origins >= outcomes.procedure.freeze
    table = label_table(outcomes, origins[is_tested], day)
    if not kind.has_events or table.empty:
        return table.assign(began=pd.Series(dtype="str"))
    began = [
        episode_beginnings(kind.happened(labels))[is_tested][~np.isnan(labels[is_tested])]
        for (labels,) in outcomes.as_of(np.array([day]), origins).values()
    ]
    return table.assign(began=texts(cadence.names(origins), np.concatenate(began)))


def score(
    record: pd.DataFrame,
    labels: pd.DataFrame,
    selection: Selection,
    alike: dict[int, Selection],
    outcomes: Labels,
    outside: list[Outside],
    origins: np.ndarray,
    archive: Archive,
    facts: Facts,
) -> Scorecard:
    """`alike` has the selections that have this one's target, by number."""
    procedure = outcomes.procedure
    kind = kind_of(outcomes.procedure)
    forecasts = current_forecasts(
        record, selection.number, list(alike), procedure.cadence.name(origins[-1]), labels, kind
    )
    tested = backtests(forecasts)
    live = with_outcomes(live_forecasts(record, list(alike)), labels, kind)
    benchmarks = benchmark_scores(outside, scored(tested), kind)
    if len(scored(live)):
        of_live = benchmark_scores(outside, scored(live), kind).query("n > 0")
        benchmarks = pd.concat([benchmarks, of_live.assign(benchmark=of_live["benchmark"] + " (live)")])
        benchmarks = benchmarks.sort_values("horizon", kind="stable", ignore_index=True)
    scores = []
    episodes = {}
    false_alarms = {}
    for horizon, threshold in selection.thresholds.items():
        rows, live_rows = (table[table["horizon"] == horizon] for table in (tested, live))
        metrics = all_metrics(rows, kind, threshold)
        if len(scored(live_rows)):
            metrics |= _live_metrics(live_rows, kind, alike, selection.number)
        for row in benchmarks[benchmarks["horizon"] == horizon].to_dict("records"):
            metrics[f"benchmark_{kind.score_name}:{row['benchmark']}"] = row[kind.score_name]
        scores += [(horizon, name, float(value)) for name, value in metrics.items()]
        episodes[horizon], false_alarms[horizon] = _alert_tables(rows, labels, horizon, threshold, outcomes, archive)
    table = pd.DataFrame(scores, columns=["horizon", "metric", "value"])
    skipped = skipped_rows(facts, procedure, origins, forecasts)
    return Scorecard(table, benchmarks, _stacked(episodes), _stacked(false_alarms), skipped)


def _live_metrics(rows: pd.DataFrame, kind: TargetKind, alike: dict[int, Selection], current: int) -> dict[str, float]:
    """Of one horizon. Each forecast alerted, or did not, by the threshold of the selection that made it."""
    horizon = rows["horizon"].iloc[0]
    thresholds = rows["selection"].map({number: made.thresholds.get(horizon) for number, made in alike.items()})
    metrics = {f"live_{name}": value for name, value in all_metrics(rows, kind, thresholds).items()}
    earlier = scored(rows).groupby("selection").size().drop(current, errors="ignore")
    return metrics | {f"live_n:selection {number}": count for number, count in earlier.items()}


def _alert_tables(
    rows: pd.DataFrame, labels: pd.DataFrame, horizon: int, threshold: float, outcomes: Labels, archive: Archive
) -> tuple[pd.DataFrame, pd.DataFrame]:
    procedure = outcomes.procedure
    kind = kind_of(outcomes.procedure)
    if not kind.has_events:
        return pd.DataFrame(columns=["entity"]), pd.DataFrame(columns=["entity"])
    rows = rows.assign(loss=kind.losses_in(rows), baseline_loss=kind.losses_in(rows, kind.baseline_columns))
    alerts = scored(kind.as_events(rows, threshold))[
        [*KEY, "outcome", "probability", "alerted", "loss", "baseline_loss"]
    ]
    alerts = alerts.sort_values(["entity", "origin"], ignore_index=True)
    alerts = alerts.merge(labels[[*KEY, "began"]], on=KEY, how="left")
    announced = partial(_announced, outcomes, horizon, archive)
    bounds = partial(_bounds, outcomes, horizon)
    episodes = episode_table(alerts, announced, procedure.cadence, bounds)
    episodes["skill_without"] = 1 - kind.score(1 - episodes["skill_without"])
    return episodes, false_alarm_table(alerts, procedure.cadence.every)


def _stacked(by_horizon: dict[int, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(by_horizon, names=["horizon"]).reset_index(level=0).reset_index(drop=True)


def _bounds(
    outcomes: Labels, horizon: int, entities: pd.Series, first: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and last step of each episode. With `within`, an event may lie anywhere in a label's reach."""
    procedure = outcomes.procedure
    if not (procedure.target.within and procedure.target.kind == "event") or not len(entities):
        return first + horizon, last + horizon
    log = outcomes.facts.history(outcomes.trees[horizon].name)
    log = log.pick(holds_on(log, clock.today(procedure.timezone)) & (log.value == 1))
    events = np.sort(paired(log.entity, procedure.cadence.step_of(log.end)))
    codes = pd.Index(outcomes.facts.entities).get_indexer(entities)
    starts = np.searchsorted(events, paired(codes, first + 1))
    ends = np.searchsorted(events, paired(codes, outcomes.periods.covered(last, horizon)[0].max(axis=0)), "right") - 1
    return unpaired(events[starts])[1], unpaired(events[ends])[1]


def _announced(outcomes: Labels, horizon: int, archive: Archive, entities: pd.Series, steps: np.ndarray) -> np.ndarray:
    """The day that each of these events became official, or NaN: a chronology's peak, or else its first label."""
    procedure = outcomes.procedure
    log = outcomes.facts.history(outcomes.trees[horizon].name)
    log = log.pick(kind_of(procedure).happened(log.value))
    cells = paired(procedure.cadence.step_of(log.end), log.entity)
    days = log.released
    if (series := procedure.outcomes[horizon].name) and not outcomes.facts.is_panel:
        peaks = archive.builds()[archive.catalog()[series].source].announcements
        peak_steps = procedure.cadence.step_of(last_day(np.array(list(map(parse_month, peaks)), int)))
        cells = np.append(paired(peak_steps, 0), cells)
        days = np.append(list(map(parse_day, peaks.values())), days)
    distinct, first = np.unique(cells, return_index=True)
    asked = paired(steps, pd.Index(outcomes.facts.entities).get_indexer(entities))
    return pd.Series(days[first], distinct).reindex(asked).to_numpy(float)
