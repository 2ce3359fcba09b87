"""The table of parts, and running them on a user's table. A new part is one file and one line here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from pipeline.diagnostics import artefacts, dependence, drift, imputation, order, stability, strata, trust
from pipeline.diagnostics.dataset import Dataset, prepare
from pipeline.diagnostics.diagnosis import FEWEST_ROWS, CannotRun, Diagnosis, Options
from vintages.errors import InputError, suggest


@dataclass(frozen=True)
class Part:
    run: Callable[[Dataset, Options], Diagnosis]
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


def diagnose(
    table: pd.DataFrame,
    *,
    target: str | None = None,
    time: str | None = None,
    split: Any = None,
    only: str | Sequence[str] | None = None,
    **options: Any,
) -> list[Diagnosis]:
    """Run every part, or `only` some. The other keywords are the fields of `Options`."""
    return run_parts(prepare(table, target, time, split), only, options)


def run_parts(data: Dataset, only: str | Sequence[str] | None, options: dict[str, Any]) -> list[Diagnosis]:
    names = list(PARTS) if only is None else [only] if isinstance(only, str) else list(only)
    for name in names:
        if name not in PARTS:
            raise InputError(f"There is no diagnostic {name!r}. {suggest(name, PARTS)}")
    keywords = [field.name for field in fields(Options)]
    for keyword in options:
        if keyword not in keywords:
            raise InputError(f"The diagnostics have no option {keyword!r}. {suggest(keyword, keywords)}")
    chosen = Options(**options)
    # The matrices are small: more threads only wait for each other, and change the last digits.
    with threadpool_limits(1):
        results = [_run(name, data, chosen) for name in names]
    # What was decided about the table as a whole is said once.
    return [replace(first, findings=first.findings + data.notes) for first in results[:1]] + results[1:]


def _run(name: str, data: Dataset, options: Options) -> Diagnosis:
    try:
        if len(data) < FEWEST_ROWS:
            raise CannotRun(f"the table has too few rows ({len(data)}, and it needs {FEWEST_ROWS})")
        return PARTS[name].run(data, options)
    except CannotRun as reason:
        return Diagnosis(name, pd.DataFrame(columns=list(PARTS[name].columns)), [f"Not run: {reason}."])
