"""The table of parts, and running them on a table or a study. A new part is one file and one line here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from knowable_pipeline.diagnostics import artefacts, dependence, drift, imputation, order, stability, strata, trust
from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import FEWEST_ROWS, CannotRun, Diagnosis, DiagnosticOptions, OptionKeywords
from knowable_pipeline.diagnostics.preparing import prepare
from knowable_pipeline.diagnostics.timeline import Split
from knowable_vintages.errors import InputError, suggest


@dataclass(frozen=True)
class Part:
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


class Keywords(OptionKeywords, total=False):
    target: str | None
    time: str | None
    entity: str | None
    split: Split | None


def diagnose(
    table: pd.DataFrame, *, only: str | Sequence[str] | None = None, **keywords: Unpack[Keywords]
) -> list[Diagnosis]:
    """Run every part, or `only` some."""
    target = keywords.pop("target", None)
    time = keywords.pop("time", None)
    entity = keywords.pop("entity", None)
    split = keywords.pop("split", None)
    options = _options(keywords)
    return _run_parts(prepare(table, target, time, split, entity, options), only, options)


def diagnose_study(
    known: pd.DataFrame,
    *,
    target: str,
    revisions: pd.DataFrame,
    split: str,
    entity: str | None = None,
    only: str | Sequence[str] | None = None,
    **options: Unpack[OptionKeywords],
) -> list[Diagnosis]:
    """Diagnose the feature rows and labels in `known`, which has one row for each `origin` and any `entity`.

    `revisions` holds how far each feature value had been revised, and `split` is the first fold's origin.
    """
    checked = _options(options)
    data = prepare(known, target, "origin", split, entity, checked)
    keys = known[["origin"] if entity is None else ["origin", entity]].iloc[data.rows]
    if entity is not None:
        # Joining a whole large panel would take longer than diagnosing its sample.
        revisions = revisions[revisions[entity].isin(keys[entity].unique())]
    aligned = keys.merge(revisions, how="left", on=list(keys), validate="one_to_one").select_dtypes("number")
    sizes = {c.name: aligned[c.name].to_numpy(float, na_value=np.nan) for c in data.features if c.name in aligned}
    return _run_parts(replace(data, revisions=sizes), only, checked)


def monitor_drift(features: pd.DataFrame, freeze: str, entity: str | None = None) -> Diagnosis:
    """Whether feature rows from the freeze on differ from those before it."""
    (found,) = diagnose(features, time="origin", split=freeze, entity=entity, only="drift")
    caveat = "This is monitoring: it looks past the freeze, so nothing in the study is chosen by it."
    return replace(found, name="monitoring", findings=[*found.findings, caveat])


def _options(keywords: OptionKeywords) -> DiagnosticOptions:
    for name in keywords:
        if name not in OptionKeywords.__annotations__:
            raise InputError(f"The diagnostics have no option {name!r}. {suggest(name, Keywords.__annotations__)}")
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
        results = [_run(name, data, options) for name in names]
    if results:
        # What was decided about the table as a whole is said once.
        results[0].findings.extend(data.notes)
    return results


def _run(name: str, data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    try:
        if len(data) < FEWEST_ROWS:
            raise CannotRun(f"the table has too few rows ({len(data)}, and it needs {FEWEST_ROWS})")
        return PARTS[name].run(data, options)
    except CannotRun as reason:
        return Diagnosis(name, pd.DataFrame(columns=PARTS[name].columns), [f"Not run: {reason}."])
