"""`knowable.audit`: read its arguments, settle what the origins mean, and run the trials."""

import inspect
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

import pandas as pd

from knowable_pipeline.audit.functions.deadlines import (
    Cutoff,
    DeadlineRule,
    OriginMeaning,
    WantedCutoffs,
    choose_cutoffs,
    possible_meanings,
)
from knowable_pipeline.audit.functions.fact_table import FactTablePerturber
from knowable_pipeline.audit.functions.moments import start_times
from knowable_pipeline.audit.functions.output_rows import FunctionOutput, infer_layout
from knowable_pipeline.audit.functions.perturber import ONLY_TABLE, Perturber, Tables
from knowable_pipeline.audit.functions.result import AuditResult, conclude, not_repeatable
from knowable_pipeline.audit.functions.timed_tables import (
    KnownColumns,
    TimedTablesPerturber,
    column_names,
    common_zone,
    read_known_times,
)
from knowable_pipeline.audit.functions.trials import CutoffFinding, FunctionTrials
from knowable_pipeline.audit.leaks import Leak
from knowable_pipeline.study.calendar import parse_decision_lag
from knowable_vintages.errors import InputError
from knowable_vintages.progress import tell, track

TOLERANCE = 1e-9
# An audit that will take more seconds than this says so.
_LONG_WAIT = 5


def audit_function(
    function: Callable[..., FunctionOutput],
    facts: pd.DataFrame | Mapping[str, pd.DataFrame],
    *,
    known: KnownColumns | None = None,
    origin: str | None = None,
    keys: str | Collection[str] | None = None,
    origins_mean: OriginMeaning | None = None,
    ignore: str | Collection[str] = (),
    cutoffs: WantedCutoffs = None,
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

    By default `origin` is the column or index level of that name, or else the only index level of times, or else the
    only such column. `keys` are the other index levels, and then as many columns of text or ids as it takes. Rows that
    share their keys are compared as a set. In `known`, a date is its midnight and a period its end. Times without a
    zone are in the origins' zone, or else the tables'.

    A row with no value does not count, nor does a column that is empty or zero so far. If the function needs the later
    rows, they are thinned by half, or else given other values from their own columns. A table of facts is blanked.
    """
    lag = parse_decision_lag(decision_lag if isinstance(decision_lag, str) else f"{decision_lag} days")
    tables = _check_tables(facts, known)
    outcomes = _as_list(ignore)
    # Either form of input is checked before the function is called. Timed tables get their perturber afterwards,
    # since it needs the output's keys and zone.
    perturber: Perturber | None = FactTablePerturber(tables[ONLY_TABLE]) if known is None else None
    known_times = {} if known is None else read_known_times(tables, known)
    call = _bind(function, tables)

    began = time.monotonic()
    output = call(tables)
    input_columns = [name for table in tables.values() for name in column_names(table)]
    layout = infer_layout(output, origin, None if keys is None else _as_list(keys), outcomes, input_columns)
    honest = layout.read(output)
    seconds_a_call = time.monotonic() - began

    zone = None
    if perturber is None:
        zone = common_zone(start_times(honest.origins), known_times.values())
        perturber = TimedTablesPerturber(tables, known_times, zone, layout.keys)
    trials_by_meaning = [
        FunctionTrials(call, layout, perturber, honest, DeadlineRule(meaning, lag, zone), tolerance, outcomes)
        for meaning in possible_meanings(honest.origins, origins_mean)
    ]
    count = len(choose_cutoffs(trials_by_meaning[0].cutoffs, cutoffs))
    seconds = 2 * count * seconds_a_call
    if seconds > _LONG_WAIT:
        tell(f"Auditing {count} cutoffs will take about {seconds:.0f} seconds. `cutoffs` picks fewer.")
    return _try_each_meaning(trials_by_meaning, tables, cutoffs)


def _try_each_meaning(trials_by_meaning: list[FunctionTrials], tables: Tables, cutoffs: WantedCutoffs) -> AuditResult:
    """Audit under each meaning of the origins, from the strictest, until one shows no leak.

    A pass counts under the strictest meaning, and a leak under the most lenient. In between, the user is asked.
    """
    if columns := trials_by_meaning[0].unrepeatable_columns(tables):
        return not_repeatable(columns)
    stricter_leak: Leak | None = None
    stricter_meaning = None
    for trials in trials_by_meaning:
        findings = _check_cutoffs(trials, cutoffs, stop_at_a_leak=trials is not trials_by_meaning[-1])
        leaks = [leak for finding in findings.values() for leak in finding.leaks]
        if not leaks:
            if stricter_leak:
                raise InputError(_ask_what_origins_mean(stricter_leak, stricter_meaning, trials.rule.meaning))
            break
        if columns := trials.unrepeatable_columns(tables):
            return not_repeatable(columns)
        stricter_leak = leaks[0]
        stricter_meaning = trials.rule.meaning
    return conclude(trials, findings)


def _check_cutoffs(trials: FunctionTrials, wanted: WantedCutoffs, stop_at_a_leak: bool) -> dict[Cutoff, CutoffFinding]:
    cutoffs = choose_cutoffs(trials.cutoffs, wanted)
    findings = {}
    for cutoff in track(cutoffs, "Auditing", len(cutoffs)):
        findings[cutoff] = trials.check(cutoff, cutoff.moment, trials.perturber.names)
        if stop_at_a_leak and findings[cutoff].leaks:
            break
    return findings


def _ask_what_origins_mean(leak: Leak, strict: OriginMeaning | None, lenient: OriginMeaning | None) -> str:
    return (
        f"What do the origins mean? At {leak.first_origin}, {leak.column!r} uses data from later in that {lenient}. "
        f"If a row is made once its {lenient} is over, that is sound: write origins_mean={lenient!r}. "
        f"If it is made at the {strict} that it is dated, that is a leak: write origins_mean={strict!r}."
    )


def _as_list(names: str | Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _check_tables(facts: pd.DataFrame | Mapping[str, pd.DataFrame], known: KnownColumns | None) -> Tables:
    """Return the tables by name, having checked that they are DataFrames and that `known` suits their number."""
    tables = dict(facts) if isinstance(facts, Mapping) else {ONLY_TABLE: facts}
    for name, table in tables.items():
        if not isinstance(table, pd.DataFrame) or table.columns.has_duplicates:
            raise InputError(f"Give {name} as a pandas DataFrame in which no two columns have one name.")
    if ONLY_TABLE not in tables and known is None:
        raise InputError("Name the column that says when each row became known, as in known={'orders': 'created_at'}.")
    if ONLY_TABLE in tables and isinstance(known, Mapping):
        raise InputError("With one table, `known` is the name of one column, as in known='created_at'.")
    return tables


def _bind(function: Callable[..., FunctionOutput], names: Collection[str]) -> Callable[[Tables], FunctionOutput]:
    """Return a way to call the function on tables of these names.

    It gets copies, which it may change: by name if it has those parameters, or else in one dict.
    """
    if ONLY_TABLE in names:
        return lambda tables: function(tables[ONLY_TABLE].copy())
    signature = inspect.signature(function)
    with suppress(TypeError):
        signature.bind(**dict.fromkeys(names))
        return lambda tables: function(**_copy_tables(tables))
    with suppress(TypeError):
        signature.bind(names)
        return lambda tables: function(_copy_tables(tables))
    raise InputError(
        f"Name the tables after the function's parameters, {list(signature.parameters)}, not {list(names)}."
    )


def _copy_tables(tables: Tables) -> Tables:
    return {name: table.copy() for name, table in tables.items()}
