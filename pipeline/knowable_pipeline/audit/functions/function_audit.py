"""`knowable.audit`: read its arguments, settle what the origins mean, and run the trials."""

import inspect
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from knowable_pipeline.audit.functions.fact_frames import FactFrame
from knowable_pipeline.audit.functions.keyed_rows import Layout, Rows, layout_of
from knowable_pipeline.audit.functions.moments import starts
from knowable_pipeline.audit.functions.own_outcomes import own_outcome_leaks
from knowable_pipeline.audit.functions.timed_tables import ALONE, Known, Tables, TimedTables, common_zone, known_times
from knowable_pipeline.audit.functions.timetable import Cutoffs, Meaning, Timetable, chosen_cutoffs, possible_meanings
from knowable_pipeline.audit.functions.trials import Trials
from knowable_pipeline.audit.functions.verdicts import AuditResult, Findings, not_repeatable, result_of
from knowable_pipeline.audit.leaks import Leak
from knowable_pipeline.study.calendar import parse_decision_lag
from knowable_vintages.errors import InputError
from knowable_vintages.progress import tell, track

TOLERANCE = 1e-9
Function = Callable[..., pd.DataFrame | pd.Series]


def audit_function(
    function: Function,
    facts: pd.DataFrame | Mapping[str, pd.DataFrame],
    *,
    known: Known | None = None,
    origin: str | None = None,
    keys: str | Collection[str] | None = None,
    origins_mean: Meaning | None = None,
    ignore: str | Collection[str] = (),
    cutoffs: Cutoffs = None,
    tolerance: float = TOLERANCE,
    decision_lag: int | str = 0,
) -> AuditResult:
    """Check that nothing that became known after an origin can change that origin's rows.

    `facts` is a table, or tables by the names of the function's parameters. `known` names the column that says when
    each row became known; without it, the table has the columns series, period, released and value.
    `origin` and `keys` name the output's columns that say when a row is made and what it is about, if they cannot be
    inferred. A row may use what is known by the end of the instant, day, week, month or quarter that `origins_mean`,
    and `decision_lag` days more. `ignore` names outcome columns, which may come from the future.
    `cutoffs` names the origins to check, or says how many; the default is all.
    """
    lag = parse_decision_lag(decision_lag if isinstance(decision_lag, str) else f"{decision_lag} days")
    tables = _tables_of(facts, known)
    times = {} if known is None else known_times(tables, known)
    frame = FactFrame(facts) if known is None else None
    call = _caller(function, tables)

    began = time.monotonic()
    result = call(tables)
    columns = [name for table in tables.values() for name in (*table.columns, *table.index.names)]
    layout = layout_of(result, origin, None if keys is None else _names(keys), _names(ignore), columns)
    honest = layout.rows(result)
    seconds_a_call = time.monotonic() - began

    def rows_from(tables: Tables) -> Rows:
        return layout.rows(call(tables))

    zone = None if frame else common_zone(starts(honest.origins), times.values())
    futures = frame or TimedTables(tables, times, zone, layout.keys)
    readings = [
        Trials(rows_from, futures, honest, Timetable(meaning, lag, zone), tolerance, has_outcomes=bool(ignore))
        for meaning in possible_meanings(honest.origins, origins_mean)
    ]
    count = len(chosen_cutoffs(readings[0].timetable.cutoffs(honest.origins), cutoffs))
    if (seconds := 2 * count * seconds_a_call) > 5:
        tell(f"Auditing {count} cutoffs will take about {seconds:.0f} seconds. `cutoffs` picks fewer.")
    with_outcomes = replace(layout, left_out=[name for name in layout.left_out if name not in _names(ignore)])

    def own_outcomes(trials: Trials) -> Iterator[Leak]:
        return own_outcome_leaks(trials, lambda tables: with_outcomes.rows(call(tables)), _names(ignore))

    return _audit(readings, tables, cutoffs, layout, own_outcomes)


def _audit(
    readings: list[Trials],
    tables: Tables,
    cutoffs: Cutoffs,
    layout: Layout,
    own_outcomes: Callable[[Trials], Iterator[Leak]],
) -> AuditResult:
    """A pass counts under the strictest meaning of the origins, and a leak under the most lenient. Between, ask."""
    if unsteady := readings[0].unrepeatable_columns(tables):
        return not_repeatable(unsteady)
    doubt: tuple[Leak, Meaning | None] | None = None
    for trials in readings:
        findings = _sweep(trials, cutoffs, stop_at_a_leak=trials is not readings[-1])
        leaks = [leak for finding in findings.values() for leak in finding.leaks]
        if leaks and (unsteady := trials.unrepeatable_columns(tables)):
            return not_repeatable(unsteady)
        if doubt and not leaks:
            raise InputError(_question(*doubt, lenient=trials.timetable.meaning))
        if not leaks:
            break
        doubt = leaks[0], trials.timetable.meaning
    return result_of(trials, findings, layout, own_outcomes(trials))


def _sweep(trials: Trials, cutoffs: Cutoffs, stop_at_a_leak: bool) -> Findings:
    chosen = chosen_cutoffs(trials.timetable.cutoffs(trials.honest.origins), cutoffs)
    findings = {}
    for cutoff in track(chosen, "Auditing", len(chosen)):
        findings[cutoff] = trials.at(cutoff, cutoff.moment, trials.futures.names)
        if stop_at_a_leak and findings[cutoff].leaks:
            break
    return findings


def _question(leak: Leak, strict: Meaning | None, lenient: Meaning | None) -> str:
    return (
        f"What do the origins mean? At {leak.first_origin}, {leak.column!r} uses data from later in that {lenient}. "
        f"If a row is made once its {lenient} is over, that is sound: write origins_mean={lenient!r}. "
        f"If it is made at the {strict} that it is dated, that is a leak: write origins_mean={strict!r}."
    )


def _names(given: str | Collection[str]) -> list[str]:
    return [given] if isinstance(given, str) else [str(name) for name in given]


def _tables_of(facts: pd.DataFrame | Mapping[str, pd.DataFrame], known: Known | None) -> Tables:
    tables = dict(facts) if isinstance(facts, Mapping) else {ALONE: facts}
    for name, table in tables.items():
        if not isinstance(table, pd.DataFrame) or table.columns.has_duplicates:
            raise InputError(f"Give {name} as a pandas DataFrame in which no two columns have one name.")
    if ALONE not in tables and known is None:
        raise InputError("Name the column that says when each row became known, as in known={'orders': 'created_at'}.")
    if ALONE in tables and isinstance(known, Mapping):
        raise InputError("With one table, `known` is the name of one column, as in known='created_at'.")
    return tables


def _caller(function: Function, names: Collection[str]) -> Callable[[Tables], pd.DataFrame | pd.Series]:
    """The function gets copies, which it may change: by name if it has those parameters, or else in one dict."""
    if ALONE in names:
        return lambda tables: function(tables[ALONE].copy())
    signature = inspect.signature(function)
    with suppress(TypeError):
        signature.bind(**dict.fromkeys(names))
        return lambda tables: function(**{name: table.copy() for name, table in tables.items()})
    with suppress(TypeError):
        signature.bind(names)
        return lambda tables: function({name: table.copy() for name, table in tables.items()})
    raise InputError(
        f"Name the tables after the function's parameters, {list(signature.parameters)}, not {list(names)}."
    )
