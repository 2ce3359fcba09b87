"""The table of diagnostics, and the functions that run them. A new one is a file in `parts` and a line here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.data.preparing import prepare
from knowable_pipeline.diagnostics.data.times import Split
from knowable_pipeline.diagnostics.diagnosis import MIN_ROWS, CannotRun, Diagnosis, DiagnosticOptions, OptionKeywords
from knowable_pipeline.diagnostics.parts import artefacts, dependence, imputation, order, stability, strata
from knowable_pipeline.diagnostics.parts.drift import part as drift
from knowable_pipeline.diagnostics.parts.trust import part as trust
from knowable_vintages.errors import InputError, suggest


@dataclass(frozen=True)
class Part:
    """One diagnostic: its function, the columns of its table, and the question that it answers."""

    run: Callable[[Dataset, DiagnosticOptions], Diagnosis]
    columns: Sequence[str]
    question: str


PARTS = {
    "dependence": Part(dependence.run, dependence.COLUMNS, "Which columns follow from the others?"),
    "artefacts": Part(artefacts.run, artefacts.COLUMNS, "Are gaps and oddities random?"),
    "order": Part(order.run, order.COLUMNS, "Does the order of the rows give anything away?"),
    "trust": Part(trust.run, trust.COLUMNS, "When should a series not be believed?"),
    "imputation": Part(imputation.run, imputation.COLUMNS, "Does filling gaps with a model pay?"),
    "drift": Part(drift.run, drift.COLUMNS, "Do the test rows differ from the training rows?"),
    "strata": Part(strata.run, strata.COLUMNS, "Does every fold get its share of rare targets?"),
    "stability": Part(stability.run, stability.COLUMNS, "Which features matter throughout?"),
}
# Finding the thread pools takes longer than a small part does.
_THREADS = ThreadpoolController()


class TableKeywords(OptionKeywords, total=False):
    """The options, with the keywords that name a table's special columns and its first test row."""

    target: str | None
    time: str | None
    entity: str | None
    split: Split | None


def diagnose(
    table: pd.DataFrame, *, only: str | Sequence[str] | None = None, **keywords: Unpack[TableKeywords]
) -> list[Diagnosis]:
    """Run every part on a table, or `only` some."""
    target = keywords.pop("target", None)
    time = keywords.pop("time", None)
    entity = keywords.pop("entity", None)
    split = keywords.pop("split", None)
    options = _parse_options(keywords)
    return _run_parts(prepare(table, target, time, split, entity, options), only, options)


def diagnose_study(
    known: pd.DataFrame,
    *,
    target: str,
    revisions: pd.DataFrame,
    split: str,
    entity: str | None = None,
    only: str | Sequence[str] | None = None,
    **keywords: Unpack[OptionKeywords],
) -> list[Diagnosis]:
    """Diagnose the feature rows and labels in `known`, which has one row for each `origin` and any `entity`.

    `revisions` holds how far each feature value had been revised, and `split` is the first fold's origin.
    """
    options = _parse_options(keywords)
    data = prepare(known, target, "origin", split, entity, options)
    key_names = ["origin"] if entity is None else ["origin", entity]
    keys = known[key_names].iloc[data.table_rows]
    if entity is not None:
        # Joining a whole large panel would take longer than diagnosing its sample.
        revisions = revisions[revisions[entity].isin(keys[entity].unique())]
    aligned = keys.merge(revisions, how="left", on=key_names, validate="one_to_one").select_dtypes("number")
    revised_names = [feature.name for feature in data.features if feature.name in aligned]
    sizes = {name: aligned[name].to_numpy(float, na_value=np.nan) for name in revised_names}
    return _run_parts(replace(data, revisions=sizes), only, options)


def monitor_drift(features: pd.DataFrame, freeze: str, entity: str | None = None) -> Diagnosis:
    """Test whether feature rows from the freeze on differ from those before it."""
    (diagnosis,) = diagnose(features, time="origin", split=freeze, entity=entity, only="drift")
    caveat = "This is monitoring: it looks past the freeze, so nothing in the study is chosen by it."
    return replace(diagnosis, name="monitoring", findings=[*diagnosis.findings, caveat])


def _parse_options(keywords: OptionKeywords) -> DiagnosticOptions:
    for name in keywords:
        if name not in OptionKeywords.__annotations__:
            raise InputError(f"The diagnostics have no option {name!r}. {suggest(name, TableKeywords.__annotations__)}")
    return DiagnosticOptions(**keywords)


def _run_parts(data: Dataset, only: str | Sequence[str] | None, options: DiagnosticOptions) -> list[Diagnosis]:
    if isinstance(only, str):
        only = [only]
    names = list(PARTS if only is None else only)
    for name in names:
        if name not in PARTS:
            raise InputError(f"There is no diagnostic {name!r}. {suggest(name, PARTS)}")
    # The matrices are small: more threads only wait for each other, and change the last digits.
    with _THREADS.limit(limits=1):
        results = [_run_or_explain(name, data, options) for name in names]
    if results:
        # What was decided about the table as a whole is said once.
        results[0].findings.extend(data.notes)
    return results


def _run_or_explain(name: str, data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    """Run a part. If it cannot run, return an empty table and the reason."""
    try:
        if len(data) < MIN_ROWS:
            raise CannotRun(f"the table has too few rows ({len(data)}, and it needs {MIN_ROWS})")
        return PARTS[name].run(data, options)
    except CannotRun as reason:
        return Diagnosis(name, pd.DataFrame(columns=list(PARTS[name].columns)), [f"Not run: {reason}."])
