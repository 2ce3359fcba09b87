"""The diagnostics of a study. What could inform a choice uses only what was known at the freeze."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics.diagnosis import Diagnosis, OptionKeywords
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.hindsight_facts import with_later_values
from knowable_pipeline.inputs.labels import build_labels
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.study.expressions import ACROSS
from knowable_pipeline.study.resolving import with_categories
from knowable_pipeline.study.versions import code_version
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError

COLUMNS = ["name", "question", "findings", "charts", "key"]
MOST_ENTITIES = 2000
_MONITORING = "Has the data moved since the freeze?"


@dataclass(frozen=True)
class _Known:
    """The feature rows, their labels and how far each value had been revised, all as of one origin."""

    rows: pd.DataFrame
    target: str
    revisions: pd.DataFrame
    split: str
    entity: str | None

    def diagnose(self, only: str | Sequence[str] | None = None, **options: Unpack[OptionKeywords]) -> list[Diagnosis]:
        from knowable_pipeline.diagnostics.registry import diagnose_study  # it loads scikit-learn

        return diagnose_study(
            self.rows,
            target=self.target,
            revisions=self.revisions,
            split=self.split,
            entity=self.entity,
            only=only,
            **options,
        )


def _table(inputs: Inputs, panel: Panel, cells: np.ndarray) -> pd.DataFrame:
    return panel.table(cells, inputs.procedure.cadence, inputs.facts.entities).drop(columns=list(inputs.procedure.aids))


def _entity(inputs: Inputs) -> str | None:
    return "entity" if inputs.facts.is_panel else None


def _of_few_entities(inputs: Inputs) -> Inputs:
    """The diagnostics would only sample a large panel, so its revised features are not worked out for all."""
    if len(inputs.facts.entities) <= MOST_ENTITIES:
        return inputs
    places = np.sort(np.argsort(pd.util.hash_array(inputs.facts.entities))[:MOST_ENTITIES])
    rows = inputs.features.pick(np.isin(inputs.features.entities, places))
    facts = inputs.facts.of_some(places)
    rows = replace(rows, entities=np.searchsorted(places, rows.entities))
    is_across = any(tree.forms.intersection(ACROSS) for tree in inputs.procedure.outcomes.values())
    return (
        inputs
        if is_across
        else Inputs(inputs.procedure, facts, inputs.origins, rows, build_labels(facts, inputs.procedure))
    )


def _known_at(inputs: Inputs, as_of: int, horizon: int) -> _Known:
    procedure = inputs.procedure
    origins = inputs.origins[inputs.origins <= as_of]
    panel = inputs.features.during(procedure.start, as_of)
    cadence = procedure.cadence
    if horizon not in procedure.horizons or not len(panel):
        raise InputError(f"The study has no origin by {cadence.name(as_of)}, or no horizon {horizon}.")
    try:
        later = build_features(with_later_values(inputs.facts, cadence.as_of_day(origins[-1])), procedure, origins)
        revised = later.for_keys_of(panel).values
    except InputError:  # a feature refuses some revised value, which the forecasts never see
        revised = np.full_like(panel.values, np.nan)
    target = f"{procedure.target.series or inputs.kind.name} (horizon {horizon})"
    if target in procedure.features:
        target += "*"
    rows = with_categories(_table(inputs, panel, panel.values), procedure.features).assign(
        **{target: inputs.labels_of(panel, horizon, origins[-1])}
    )
    split = procedure.fold_starts[0]
    if not panel.origins[0] < split < panel.origins[-1]:
        split = panel.origins[len(panel) * 3 // 4]
    of_text = [name for name, feature in procedure.features.items() if feature.categories]
    return _Known(
        rows,
        target,
        _table(inputs, panel, revised - panel.values).drop(columns=of_text),
        cadence.name(split),
        _entity(inputs),
    )


def diagnose_as_of(
    inputs: Inputs, as_of: int, horizon: int | None, only: str | Sequence[str] | None, options: OptionKeywords
) -> list[Diagnosis]:
    horizon = inputs.procedure.horizons[0] if horizon is None else horizon
    return _known_at(_of_few_entities(inputs), as_of, horizon).diagnose(only, **options)


def study_diagnostics(inputs: Inputs, earlier: pd.DataFrame | None) -> pd.DataFrame:
    """A row for each part. When an origin is added, only monitoring is redone."""
    from knowable_pipeline.diagnostics.registry import PARTS, monitor_drift

    inputs = _of_few_entities(inputs)
    procedure = inputs.procedure
    features = inputs.features
    if not len(features.during(procedure.start, procedure.freeze)):
        return pd.DataFrame(columns=COLUMNS)
    known = _known_at(inputs, procedure.freeze, procedure.horizons[0])
    contents = (pd.util.hash_pandas_object(table).to_numpy() for table in (known.rows, known.revisions))
    key = digest(code_version(), list(known.rows), known.split, *contents)
    rows = [] if earlier is None else earlier[earlier["key"] == key].to_numpy().tolist()
    rows = rows or [[d.name, PARTS[d.name].question, d.findings, json.dumps(d.charts), key] for d in known.diagnose()]
    if features.origins[-1] > procedure.freeze:
        drift = monitor_drift(
            with_categories(_table(inputs, features, features.values), procedure.features),
            procedure.calendar.freeze,
            entity=_entity(inputs),
        )
        rows.append([drift.name, _MONITORING, drift.findings, json.dumps(drift.charts), ""])
    return pd.DataFrame(rows, columns=COLUMNS)
