"""Episodes, which are an entity's unbroken runs of the event, and how the alerts met them.

The tables here have `entity, origin, outcome` for one horizon, ordered by entity and then origin.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import KEY, scored
from knowable_pipeline.inputs.labels import Labels
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Step, last_day, parse_day, parse_month
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.packed_keys import pack_keys, unpack_keys
from knowable_vintages.queries.as_of import holds_on
from knowable_vintages.queries.facts import EVER

# Given entities and steps, it returns the day on which each event became official, or NaN.
AnnouncementFinder = Callable[[pd.Series, np.ndarray], np.ndarray]
# Given entities, and the first and last origins of their runs, it returns the first and last step of each episode.
BoundsFinder = Callable[[pd.Series, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def alert_tables(
    forecasts: pd.DataFrame, labels: pd.DataFrame, horizon: int, threshold: float, outcomes: Labels, archive: Archive
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of episodes and the table of false alarms for one horizon's forecasts."""
    cadence = outcomes.procedure.cadence
    kind = kind_of(outcomes.procedure)
    if not kind.has_events:
        return pd.DataFrame(columns=["entity"]), pd.DataFrame(columns=["entity"])
    forecasts = forecasts.assign(loss=kind.losses_in(forecasts), baseline_loss=kind.baseline_losses_in(forecasts))
    columns = [*KEY, "outcome", "probability", "alerted", "loss", "baseline_loss"]
    rows = scored(kind.as_events(forecasts, threshold))[columns].sort_values(["entity", "origin"], ignore_index=True)
    rows = rows.merge(labels[[*KEY, "began"]], on=KEY, how="left")
    has_stride = outcomes.procedure.calendar.stride > 1
    passed_over = _events_passed_over(rows, labels, horizon, kind) if has_stride else None
    find_announcements = partial(_announcement_days, outcomes, horizon, archive)
    episodes = episode_table(
        rows, find_announcements, cadence, partial(_episode_bounds, outcomes, horizon), passed_over
    )
    episodes["skill_without"] = 1 - (1 - episodes["skill_without"]) ** kind.score.power
    return episodes, false_alarm_table(rows, "origin" if has_stride else cadence.every)


def _events_passed_over(rows: pd.DataFrame, labels: pd.DataFrame, horizon: int, kind: TargetKind) -> pd.DataFrame:
    """Return the labels that a stride passes over, of the episodes that these rows have a part of."""
    events = labels[(labels["horizon"] == horizon) & kind.happened(labels["outcome"].to_numpy(float))]
    events = events.merge(rows.loc[rows["outcome"] == 1, ["entity", "began"]].drop_duplicates())
    is_forecast = events.set_index(KEY).index.isin(rows.set_index(KEY).index)
    return events.loc[~is_forecast, [*KEY, "began"]].assign(outcome=1.0, loss=0.0, baseline_loss=0.0)


def episode_beginnings(happened: np.ndarray) -> np.ndarray:
    """Return, by origin and entity, the position of the origin at which the event's unbroken run began."""
    positions = np.arange(len(happened), dtype="int32")[:, None]
    goes_on = happened & np.pad(happened[:-1], ((1, 0), (0, 0)))
    return np.maximum.accumulate(np.where(goes_on, 0, positions), axis=0)


def episode_table(
    rows: pd.DataFrame,
    find_announcements: AnnouncementFinder,
    cadence: Cadence,
    find_bounds: BoundsFinder,
    passed_over: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """List the episodes, each with its first alert and how far that led the start and the announcement.

    `rows` are scored forecasts, with `began`, `alerted`, `loss` and `baseline_loss`. A lead is negative for a delay.
    The events that were `passed_over` count only towards an episode's end and length.
    """
    rows = rows.assign(alert_since=_alert_beginnings(rows))
    events = rows[rows["outcome"] == 1]
    if passed_over is not None and len(passed_over):
        events = pd.concat([events, passed_over]).sort_values(["entity", "origin"])
    episodes = events.groupby(["entity", "began"], as_index=False).agg(
        last=("origin", "last"),
        length=("origin", "size"),
        first_alert=("alert_since", "first"),
        loss=("loss", "sum"),
        baseline_loss=("baseline_loss", "sum"),
    )
    entities = episodes["entity"]
    start, end = find_bounds(entities, cadence.steps_named(episodes["began"]), cadence.steps_named(episodes["last"]))
    has_alert = episodes["first_alert"].notna()
    first_alert = cadence.steps_named(episodes["first_alert"].where(has_alert, episodes["last"]))
    announced = find_announcements(entities, start)
    is_announced = ~np.isnan(announced)
    announced = np.nan_to_num(announced).astype("int64")
    other_losses = rows["loss"].sum() - episodes["loss"]
    other_baseline_losses = rows["baseline_loss"].sum() - episodes["baseline_loss"]
    columns = {
        "entity": entities,
        "start": cadence.names(start),
        "end": cadence.names(end),
        f"{cadence.every}s": episodes["length"],
        "first_alert": episodes["first_alert"],
        "lead": np.where(has_alert, start - first_alert, np.nan),
        "announced": pd.Series(announced.astype("M8[D]").astype(str), episodes.index, "str").where(is_announced),
        "lead_on_announcement": np.where(has_alert & is_announced, cadence.step_of(announced) - first_alert, np.nan),
        "skill_without": 1 - other_losses / other_baseline_losses.where(other_baseline_losses > 1e-12),
    }
    types = {"start": "str", "end": "str", "lead": "Int64", "lead_on_announcement": "Int64"}
    return pd.DataFrame(columns).astype(types)


def false_alarm_table(rows: pd.DataFrame, period: str) -> pd.DataFrame:
    """List the unbroken runs of false alarms, and say whether each adjoins an episode."""
    is_event = rows["outcome"] == 1
    is_next = _is_next_origin(rows)
    rows = rows.assign(
        follows=is_event.shift(fill_value=False) & is_next,
        precedes=(is_event & is_next).shift(-1, fill_value=False),
    )
    alarms = rows.groupby(run_numbers(rows, rows["alerted"] & ~is_event)).agg(
        entity=("entity", "first"),
        first_origin=("origin", "first"),
        last_origin=("origin", "last"),
        **{f"{period}s": ("origin", "size")},
        highest_probability=("probability", "max"),
        follows=("follows", "first"),
        precedes=("precedes", "last"),
    )
    sides = [alarms.pop("follows").to_numpy(bool), alarms.pop("precedes").to_numpy(bool)]
    return alarms.assign(when=np.select(sides, ["after an episode", "before an episode"], "on its own"))


def run_numbers(rows: pd.DataFrame, flags: pd.Series) -> pd.Series:
    """Return, for each flagged row, the serial number of the unbroken run that it is in."""
    goes_on = flags.shift(fill_value=False) & _is_next_origin(rows)
    return (flags & ~goes_on).cumsum()[flags]


def _is_next_origin(rows: pd.DataFrame) -> pd.Series:
    """Tell whether each row has the entity of the row before it, one origin later."""
    codes, origins = pd.factorize(rows["origin"], sort=True)
    days = np.array(list(origins), "M8[D]").astype("int64")
    # Months differ in length, but none is half as long again as another.
    longest_step = 1.5 * np.diff(days).min(initial=92)
    is_next = pd.Series(days[codes], rows.index).diff() < longest_step
    return is_next & (rows["entity"] == rows["entity"].shift())


def _alert_beginnings(rows: pd.DataFrame) -> pd.Series:
    """Return the origin from which each alert counts: its own, or the first of the false alarms that led into it."""
    false_alarm_runs = run_numbers(rows, rows["alerted"] & (rows["outcome"] != 1))
    run_beginnings = rows.groupby(false_alarm_runs)["origin"].transform("first").shift()
    follows_a_run = run_beginnings.notna() & _is_next_origin(rows)
    return rows["origin"].mask(follows_a_run, run_beginnings).where(rows["alerted"])


def _episode_bounds(
    outcomes: Labels, horizon: int, entities: pd.Series, first: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and last step of each episode, given the first and last origin whose label shows it."""
    procedure = outcomes.procedure
    if not kind_of(procedure).labels_any_period or not len(entities):
        return first + horizon, last + horizon
    # The event may lie anywhere in a label's reach, so it is looked up.
    log = outcomes.facts.history(outcomes.trees[horizon].name)
    log = log.pick(holds_on(log, clock.today(procedure.timezone)) & (log.value == 1))
    events = np.sort(pack_keys(log.entity, procedure.cadence.step_of(log.end)))
    codes = pd.Index(outcomes.facts.entities).get_indexer(entities)
    last_covered = outcomes.periods.covered(last, horizon)[0].max(axis=0)
    starts = np.searchsorted(events, pack_keys(codes, first + 1))
    ends = np.searchsorted(events, pack_keys(codes, last_covered), "right") - 1
    return unpack_keys(events[starts])[1], unpack_keys(events[ends])[1]


def _announcement_days(
    outcomes: Labels, horizon: int, archive: Archive, entities: pd.Series, steps: np.ndarray
) -> np.ndarray:
    """Return the day on which each event became official, or NaN.

    That is the day on which a chronology announced its peak, or else the first on which its label showed it.
    """
    procedure = outcomes.procedure
    first_day = procedure.cadence.first_day(Step(int(steps.min()))) if len(steps) else EVER
    log = outcomes.facts.history(outcomes.trees[horizon].name, first_day)
    log = log.pick(kind_of(procedure).happened(log.value))
    cells = pack_keys(procedure.cadence.step_of(log.end), log.entity)
    days = log.released
    series = procedure.outcomes[horizon].name
    if series and not outcomes.facts.is_panel:
        peaks = archive.builds()[archive.catalog()[series].source].announcements
        peak_steps = procedure.cadence.step_of(last_day(np.array(list(map(parse_month, peaks)), int)))
        cells = np.append(pack_keys(peak_steps, 0), cells)
        days = np.append(list(map(parse_day, peaks.values())), days)
    distinct, first = np.unique(cells, return_index=True)
    wanted = pack_keys(steps, pd.Index(outcomes.facts.entities).get_indexer(entities))
    return pd.Series(days[first], distinct).reindex(wanted).to_numpy(float)
