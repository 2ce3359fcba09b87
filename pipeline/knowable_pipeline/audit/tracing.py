"""Trace a study's leak to the later releases behind it."""

from collections.abc import Sequence
from dataclasses import replace

from knowable_pipeline.audit.leaks import Leak, trace
from knowable_pipeline.audit.overlay import Overlay, domains_of
from knowable_pipeline.audit.overlay_trial import ROWS, TRIALS, labels_column, training_hash
from knowable_pipeline.audit.separate_trial import SEPARATE
from knowable_pipeline.inputs.training import Inputs
from knowable_vintages.digest import digest
from knowable_vintages.queries.facts import Facts


def with_cause(leak: Leak, inputs: Inputs) -> Leak:
    if leak.stage.endswith(SEPARATE):  # no overlay shows these
        return leak
    facts = inputs.facts
    procedure = inputs.procedure
    origin = procedure.cadence.parse(leak.cutoff)
    domains = domains_of(facts)

    def result(other: Facts) -> str:
        return _hash_of_what_leaked(leak, Inputs.from_facts(other, procedure, inputs.origins), origin)

    def probe(day: int, series: Sequence[str]) -> bool:
        return any(result(Overlay(facts, domains, day, trial, series)) != honest for trial in TRIALS)

    if (honest := result(facts)) != result(facts):
        return replace(leak, repeatable=False)
    last_release = max(int(day) for name in facts.series for day in facts.vintages(name)[-1:])
    return trace(leak, probe, int(procedure.cadence.as_of_day(origin)), last_release, list(facts.series))


def _hash_of_what_leaked(leak: Leak, inputs: Inputs, origin: int) -> str:
    if leak.stage == "features":
        rows = inputs.features.at(origin)
        return digest(rows.entities if leak.column == ROWS else rows.values[:, rows.names.index(leak.column)])
    horizon = next(horizon for horizon in inputs.procedure.horizons if labels_column(horizon) == leak.column)
    if leak.stage == "labels":
        return digest(inputs.known_at(origin)[horizon])
    return training_hash(inputs, origin, horizon)
