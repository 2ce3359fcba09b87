"""The first trial, at every cutoff: lay other futures over the facts, and compare the inputs that they give."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from knowable_pipeline.audit.leaks import Leak
from knowable_pipeline.audit.overlay import Overlay, Trial, domains_of
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.labels import build_labels
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import Facts
from knowable_vintages.readers.context import unequal

TRIALS: tuple[Trial, ...] = ("deleted", "altered")
ROWS = "which entities have a row"


@dataclass(frozen=True)
class CutoffResult:
    leaks: list[Leak] = field(default_factory=list)
    # The features that the control changed, or failing any, "" for the labels.
    moved: list[str] = field(default_factory=list)


def labels_column(horizon: int) -> str:
    return f"horizon {horizon}"


def rebuild(honest: Inputs, facts: Facts, origin: int) -> Inputs:
    """Make one origin's rows and labels from other facts. Earlier rows were checked at their own cutoffs."""
    procedure = honest.procedure
    features = honest.features
    rows = [features.during(procedure.start, origin - 1), build_features(facts, procedure, np.array([origin]))]
    panel = Panel.joined(features.names, rows, sum(map(len, rows)))
    return Inputs(procedure, facts, honest.origins, panel, build_labels(facts, procedure), looks_ahead=False)


def check_cutoffs(honest: Inputs, cutoffs: list[int]) -> list[CutoffResult]:
    facts = honest.facts
    cadence = honest.procedure.cadence
    results = []
    domains = domains_of(facts)
    for cutoff in cutoffs:
        day = cadence.as_of_day(cutoff)
        leaks = list[Leak]()
        for trial in TRIALS:
            other = rebuild(honest, Overlay(facts, domains, day, trial), cutoff)
            leaks += row_differences(honest.features.at(cutoff), other.features.at(cutoff), cadence, cutoff)
            leaks += label_differences(honest, other, cutoff)
        if _may_begin_a_fit(honest.procedure, cutoff):
            leaks += _training_differences(honest, other, cutoff)
        results.append(CutoffResult(leaks, _moved(honest, Overlay(facts, domains, day, "control"), cutoff)))
    return results


def _may_begin_a_fit(procedure: Procedure, origin: int) -> bool:
    first = procedure.fold_starts[0] if procedure.calendar.refit_every else procedure.freeze
    return origin >= first or origin in procedure.fold_starts


def _moved(honest: Inputs, control: Overlay, cutoff: int) -> list[str]:
    try:
        other = rebuild(honest, control, cutoff)
        ours, theirs = honest.features.at(cutoff), other.features.at(cutoff)
        if moved := [leak.column for leak in row_differences(ours, theirs, honest.procedure.cadence, cutoff)]:
            return moved
        return [""] if any(label_differences(honest, other, cutoff)) else []
    except InputError:
        return [""]  # the other past is one that a feature refuses, so it was read


def row_differences(ours: Panel, theirs: Panel, cadence: Cadence, at: int) -> Iterator[Leak]:
    cutoff = cadence.name(at)
    if not (np.array_equal(ours.entities, theirs.entities) and np.array_equal(ours.origins, theirs.origins)):
        yield Leak("features", ROWS, cutoff, cutoff)
    theirs = theirs.for_keys_of(ours)
    differs = unequal(ours.values, theirs.values) | unequal(ours.ages, theirs.ages)
    for column in np.flatnonzero(differs.any(axis=0)):
        origin = ours.origins[differs[:, column].argmax()]
        changes = ours.values[:, column] - theirs.values[:, column]
        yield Leak("features", ours.names[column], cutoff, cadence.name(origin), largest(changes))


def label_differences(honest: Inputs, other: Inputs, at: int) -> Iterator[Leak]:
    """Compare the labels known at an origin. `other` may have fewer entities."""
    cadence = honest.procedure.cadence
    places = slice(None)
    if other.facts.entities is not honest.facts.entities:
        places = pd.Index(honest.facts.entities).get_indexer(other.facts.entities)
    for horizon, labels in honest.known_at(at).items():
        known = labels[:, places]
        rebuilt = other.known_at(at)[horizon]
        if (changed := unequal(known, rebuilt).any(axis=1)).any():
            origin = cadence.name(honest.origins[changed.argmax()])
            yield Leak("labels", labels_column(horizon), cadence.name(at), origin, largest(known - rebuilt))


def training_hash(inputs: Inputs, origin: int, horizon: int) -> str:
    """Hash an origin's training sets, in each way that a candidate trains."""
    recipes = {tuple(recipe.ways): recipe for recipe in inputs.procedure.recipes.values()}.values()
    sets = [inputs.training_set(origin, horizon, recipe) for recipe in recipes]
    return digest(
        *(part for one in sets for part in (one.fingerprint, one.rows.entities, one.label_delays, one.minimum))
    )


def _training_differences(honest: Inputs, other: Inputs, at: int) -> Iterator[Leak]:
    cutoff = honest.procedure.cadence.name(at)
    for horizon in honest.procedure.horizons:
        if training_hash(honest, at, horizon) != training_hash(other, at, horizon):
            yield Leak("training set", labels_column(horizon), cutoff, cutoff)


def largest(changes: np.ndarray) -> float | None:
    return float(np.nan_to_num(np.abs(changes)).max(initial=0)) or None
