"""Run the `trust` diagnostic: find each series' faults, decide which series is to blame, and word the findings."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.diagnostics.data.columns import Column
from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import ALPHA, MIN_ROWS, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.parts.trust.reconstruction import Reconstruction, Reconstructor
from knowable_pipeline.diagnostics.parts.trust.spans import MIN_ERROR_RATIO, SuspectSpan, error_ratio, find_stuck_spans
from knowable_pipeline.diagnostics.phrases import first_sentences, join_names
from knowable_pipeline.scoring.sentences import counted
from knowable_vintages.progress import track

COLUMNS = ("column", "start", "end", "rows", "fault", "error_ratio", "p_value", "other_suspects")
FAULT_PHRASES = {
    "high": "runs above what the others imply",
    "low": "runs below what the others imply",
    "erratic": "strays on both sides of what the others imply",
    "stuck": "is stuck at one value",
}
MAX_CHARTS = 4


@dataclass(frozen=True)
class SeriesFault:
    """A span in which one series should not be believed."""

    column: Column
    span: SuspectSpan
    # A key of `FAULT_PHRASES`.
    kind: str
    error_ratio: float
    # The series that could be at fault instead.
    other_suspects: tuple[str, ...] = ()

    @property
    def severity(self) -> float:
        """A measure that grows with the span's length and with its error."""
        return float(np.log1p(np.nan_to_num(self.error_ratio, nan=1)) * self.span.length)


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    """Reconstruct each series from the others, and report the spans in which it strays or is stuck."""
    notes = []
    if data.index.is_panel:
        data = _average_moving_columns(data)
        notes.append("This followed each series' mean over the entities. To check one entity, diagnose its rows alone.")
    series = [column for column in data.features if not column.categories and column.known.sum() >= MIN_ROWS]
    if not series:
        raise CannotRun(f"it needs a numeric feature with values at {MIN_ROWS} times")
    if len(data) > options.max_rows:
        notes.append(
            f"The models learnt from a sample of {options.max_rows:,} rows. "
            f"Errors were followed through all {len(data):,}."
        )
    reconstructor = Reconstructor(data, options)
    # Each series is searched twice: for errors and for stuck values.
    test_count = 2 * len(series)
    reconstructions = {}
    faults = []
    for column in track(series, "Trust", len(series)):
        reconstructions[column.name] = reconstructor.reconstruct(column)
        faults += _find_faults(column, reconstructions[column.name], test_count, options.new_rng())
    faults = _assign_blame(faults, reconstructions, reconstructor)
    faults.sort(key=lambda fault: fault.severity, reverse=True)

    table = pd.DataFrame([_table_row(fault, data, test_count) for fault in faults], columns=COLUMNS)
    checked = pd.DataFrame(
        [
            (name, result.reliable, ", ".join(result.predictors) if result.reliable else "")
            for name, result in reconstructions.items()
        ],
        columns=["column", "checked", "reconstructed_from"],
    )
    findings = _findings(faults, reconstructions, data) + notes
    return Diagnosis("trust", table, findings, _draw(faults, reconstructions, data), {"columns": checked})


def _average_moving_columns(data: Dataset) -> Dataset:
    """Average a panel over its entities. A column that no entity ever changes is left out: it would look stuck."""
    moving = []
    for column in data.features:
        changes = np.diff(data.index.stack_entities(column.values))
        if not column.categories and np.nan_to_num(changes).any():
            moving.append(column)
    means = data.average_entities(moving)
    return replace(means, features=[column for column in means.features if column.varies])


def _find_faults(
    column: Column, reconstruction: Reconstruction, test_count: int, rng: np.random.Generator
) -> list[SeriesFault]:
    """Return the significant spans in which a column is stuck, and then the others in which it strays."""
    stuck = [span for span in find_stuck_spans(column.values) if span.p_value * test_count <= ALPHA]
    faults = [SeriesFault(column, span, "stuck", error_ratio(reconstruction.errors[span.rows])) for span in stuck]
    for span in reconstruction.find_spans(rng):
        if span.p_value * test_count <= ALPHA and not any(span.overlaps(other) for other in stuck):
            errors = reconstruction.errors[span.rows]
            faults.append(SeriesFault(column, span, _classify(errors), error_ratio(errors)))
    return faults


def _classify(errors: np.ndarray) -> str:
    share_above = (errors[~np.isnan(errors)] > 0).mean()
    if share_above > 0.85:
        return "high"
    return "low" if share_above < 0.15 else "erratic"


def _assign_blame(
    faults: list[SeriesFault], reconstructions: dict[str, Reconstruction], reconstructor: Reconstructor
) -> list[SeriesFault]:
    """Drop the faults that only echo another: a faulty series spoils the reconstruction of those that lean on it.

    A series is cleared if it looks right once a suspect predictor is left out. When two clear each
    other, the one that behaves more oddly by itself is named, with the other as a suspect.
    """
    reconstruct = cache(reconstructor.reconstruct)

    def explains(cause: SeriesFault, effect: SeriesFault) -> bool:
        if effect.kind == "stuck" or cause.column.name not in reconstructions[effect.column.name].predictors:
            return False
        retry = reconstruct(effect.column, without=cause.column.name)
        return not retry.reliable or error_ratio(retry.errors[effect.span.rows]) < MIN_ERROR_RATIO

    kept = []
    for fault in faults:
        causes = [other for other in faults if other.span.overlaps(fault.span) and explains(other, fault)]
        if all(explains(fault, other) and _oddness(fault) >= _oddness(other) for other in causes):
            kept.append(replace(fault, other_suspects=tuple(dict.fromkeys(other.column.name for other in causes))))
    return kept


def _oddness(fault: SeriesFault) -> float:
    """Measure how unusual the series' own level, roughness and jumps in and out are during the span."""
    span = fault.span
    values = fault.column.encoded[:, 0]
    moves = np.nan_to_num(np.diff(values, prepend=np.nan, append=np.nan))
    moves = moves / (moves.std() + 1e-9)
    jumps = (moves[span.start] - moves[span.stop]) ** 2 / 8
    return float(np.nanmean(values[span.rows] ** 2) + np.mean(moves[span.rows] ** 2) + jumps)


def _table_row(fault: SeriesFault, data: Dataset, test_count: int) -> dict[str, object]:
    return {
        "column": fault.column.name,
        "start": data.row_names[fault.span.start],
        "end": data.row_names[fault.span.stop - 1],
        "rows": fault.span.length,
        "fault": fault.kind,
        "error_ratio": fault.error_ratio,
        "p_value": fault.span.p_value * test_count,
        "other_suspects": ", ".join(fault.other_suspects),
    }


def _draw(faults: list[SeriesFault], reconstructions: dict[str, Reconstruction], data: Dataset) -> list[charts.Chart]:
    """Chart the errors of the worst series or, if none has a fault, of the first that could be checked."""
    names = list(dict.fromkeys(fault.column.name for fault in faults))
    if not names:
        names = [name for name, result in reconstructions.items() if result.reliable][:1]
    reconstructed = [name for name in names if reconstructions[name].predictors]
    figures = []
    for name in reconstructed[:MAX_CHARTS]:
        title = f"{name} less its reconstruction"
        errors = reconstructions[name].errors
        shaded = [fault.span.rows for fault in faults if fault.column.name == name]
        figures.append(charts.line_along_rows(title, "Usual errors", data.row_names, errors, shaded))
    return figures


def _describe(fault: SeriesFault, data: Dataset) -> str:
    when = data.name_span(fault.span.start, fault.span.stop - 1)
    size = "" if fault.kind == "stuck" else f", by {fault.error_ratio:.0f} times its usual error"
    doubt = f" The fault could instead lie in {join_names(fault.other_suspects)}." if fault.other_suspects else ""
    return f"Distrust {fault.column.name} from {when}: it {FAULT_PHRASES[fault.kind]}{size}.{doubt}"


def _findings(faults: list[SeriesFault], reconstructions: dict[str, Reconstruction], data: Dataset) -> list[str]:
    findings = first_sentences([_describe(fault, data) for fault in faults])
    if not faults:
        findings.append("No span to distrust: no series is stuck, or is shown to stray from the others for long.")
    straying_count = np.zeros(len(data), dtype=int)
    for fault in faults:
        straying_count[fault.span.rows] += fault.kind != "stuck"
    if straying_count.max() >= 4:
        findings.append(
            f"{straying_count.max()} series stray at once around {data.row_names[straying_count.argmax()]}, which "
            "suggests a common cause, such as an upheaval or a change in how they are measured."
        )
    if straying_count.any():
        findings.append("A span shows that a series left its usual relation to the others, but not why.")
    if sum(data.wanders(column) for column in data.features) > max(1, len(data.features) / 4):
        findings.append("Many series trend or wander, which makes them poor witnesses. Diagnose their changes too.")
    if any(fault.kind == "stuck" for fault in faults):
        findings.append("A value that is held on purpose, such as a policy rate, also counts as stuck.")
    if unchecked := [name for name, result in reconstructions.items() if not result.reliable]:
        findings.append(
            f"The others say too little about {counted(len(unchecked), 'column')}, which could be checked "
            f"only for stuck values: {join_names(unchecked)}."
        )
    return findings
