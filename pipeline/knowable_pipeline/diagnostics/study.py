"""Run the diagnostics on a study's features and labels.

Whatever could inform a choice uses only what was known at the freeze. `registry` is imported inside functions,
because it loads scikit-learn.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics.diagnosis import Diagnosis, OptionKeywords
from knowable_pipeline.inputs.features import newest_values
from knowable_pipeline.inputs.hindsight_facts import backdate_revisions
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.study.resolving import decode_categories
from knowable_pipeline.study.versions import code_version
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError

COLUMNS = ["name", "question", "findings", "charts", "key"]
MAX_ENTITIES = 2000
_MONITORING_QUESTION = "Has the data moved since the freeze?"


@dataclass(frozen=True)
class _StudyTables:
    """The feature rows, their labels and how far each value had been revised, all as of one origin."""

    rows: pd.DataFrame
    target: str
    revisions: pd.DataFrame
    split: str
    entity: str | None

    def diagnose(self, only: str | Sequence[str] | None = None, **options: Unpack[OptionKeywords]) -> list[Diagnosis]:
        """Run every part on these tables, or `only` some."""
        from knowable_pipeline.diagnostics.registry import diagnose_study

        return diagnose_study(
            self.rows,
            target=self.target,
            revisions=self.revisions,
            split=self.split,
            entity=self.entity,
            only=only,
            **options,
        )

    def cache_key(self) -> str:
        """Return a hash of all that the diagnoses depend on."""
        contents = [pd.util.hash_pandas_object(table).to_numpy() for table in (self.rows, self.revisions)]
        return digest(code_version(), list(self.rows), self.split, *contents)


def diagnose_as_of(
    inputs: Inputs, as_of: Step, horizon: int | None, only: str | Sequence[str] | None, options: OptionKeywords
) -> list[Diagnosis]:
    """Diagnose a study as it was known at one origin. The target is the label at `horizon`, or the shortest."""
    if horizon is None:
        horizon = inputs.procedure.horizons[0]
    return _tables_as_of(_limit_entities(inputs), as_of, horizon).diagnose(only, **options)


def study_diagnostics(inputs: Inputs, earlier: pd.DataFrame | None) -> pd.DataFrame:
    """Return the report's table of diagnostics, with a row for each part and one for monitoring.

    Rows of the `earlier` table are reused while their key holds, so a new origin redoes only the monitoring.
    """
    from knowable_pipeline.diagnostics.registry import PARTS, monitor_drift

    inputs = _limit_entities(inputs)
    procedure = inputs.procedure
    features = inputs.features
    if not len(features.during(procedure.start, procedure.freeze)):
        return pd.DataFrame(columns=COLUMNS)
    tables = _tables_as_of(inputs, procedure.freeze, procedure.horizons[0])
    key = tables.cache_key()
    rows = [] if earlier is None else earlier[earlier["key"] == key].to_numpy().tolist()
    if not rows:
        rows = [_report_row(diagnosis, PARTS[diagnosis.name].question, key) for diagnosis in tables.diagnose()]
    if features.origins[-1] > procedure.freeze:
        table = _feature_table(inputs, features.select(procedure.stored_names_at(procedure.horizons[0])))
        drift = monitor_drift(table, procedure.calendar.freeze, _entity_column(inputs))
        rows.append(_report_row(drift, _MONITORING_QUESTION, key=""))
    return pd.DataFrame(rows, columns=COLUMNS)


def _report_row(diagnosis: Diagnosis, question: str, key: str) -> list[object]:
    return [diagnosis.name, question, diagnosis.findings, json.dumps(diagnosis.charts), key]


def _limit_entities(inputs: Inputs) -> Inputs:
    """Cut a large panel to a fixed sample of its entities.

    The diagnostics would only sample it, so its revised features need not be worked out for all.
    """
    procedure = inputs.procedure
    compares_entities = any(tree.reads_across_entities for tree in procedure.outcomes.values())
    if len(inputs.facts.entities) <= MAX_ENTITIES or compares_entities:
        return inputs
    kept = np.sort(np.argsort(pd.util.hash_array(inputs.facts.entities))[:MAX_ENTITIES])
    facts = inputs.facts.for_entities(kept)
    return Inputs(procedure, facts, inputs.origins, inputs.features.for_entities(kept))


def _tables_as_of(inputs: Inputs, as_of: Step, horizon: int) -> _StudyTables:
    procedure = inputs.procedure
    cadence = procedure.cadence
    origins = inputs.origins[inputs.origins <= as_of]
    panel = inputs.features.during(procedure.start, as_of)
    if horizon not in procedure.horizons or not len(panel):
        raise InputError(f"The study has no origin by {cadence.name(as_of)}, or no horizon {horizon}.")
    panel = panel.select(procedure.stored_names_at(horizon))
    revisions = _revision_table(inputs, panel, origins, horizon)
    target = f"{procedure.target.series or inputs.kind.name} (horizon {horizon})"
    if target in procedure.features:
        target += "*"
    rows = _feature_table(inputs, panel).assign(**{target: inputs.labels_of(panel, horizon, origins[-1])})
    split = procedure.fold_starts[0]
    if not panel.origins[0] < split < panel.origins[-1]:
        split = panel.origins[len(panel) * 3 // 4]
    return _StudyTables(rows, target, revisions, cadence.name(split), _entity_column(inputs))


def _feature_table(inputs: Inputs, panel: Panel) -> pd.DataFrame:
    return decode_categories(_keyed_table(inputs, panel, panel.values), inputs.procedure.features)


def _revision_table(inputs: Inputs, panel: Panel, origins: np.ndarray, horizon: int) -> pd.DataFrame:
    """Return how far each numeric feature value had been revised by the last of the origins."""
    procedure = inputs.procedure
    stored = procedure.stored_names_at(horizon)
    columns = {name: procedure.columns[stored[name]] for name in panel.names}
    try:
        revised_facts = backdate_revisions(inputs.facts, procedure.cadence.as_of_day(origins[-1]))
        revised = newest_values(columns, revised_facts, procedure, origins).reindex_like(panel).values
    except InputError:  # a feature refuses some revised value, which the forecasts never see
        revised = np.full_like(panel.values, np.nan)
    categorical = [name for name, feature in procedure.features.items() if feature.categories]
    return _keyed_table(inputs, panel, revised - panel.values).drop(columns=categorical)


def _keyed_table(inputs: Inputs, panel: Panel, values: np.ndarray) -> pd.DataFrame:
    """Put values shaped like the panel's beside their origins and entities, without the auxiliary columns."""
    table = panel.table(values, inputs.procedure.cadence, inputs.facts.entities)
    return table.drop(columns=list(inputs.procedure.auxiliary_columns))


def _entity_column(inputs: Inputs) -> str | None:
    return "entity" if inputs.facts.is_panel else None
