"""Reconstruct each series from the others and follow the error: when should it not be believed?"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics import figures
from knowable_pipeline.diagnostics.columns import Column
from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import FEWEST_ROWS, LEVEL, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.phrases import counted, foremost, listed
from knowable_pipeline.diagnostics.reconstruction import Rebuilder, Reconstruction
from knowable_pipeline.diagnostics.spans import LEAST_RATIO, Span, error_ratio, stuck_spans
from knowable_vintages.progress import track

COLUMNS = ("column", "start", "end", "rows", "fault", "error_ratio", "p_value", "other_suspects")
FAULTS = {
    "high": "runs above what the others imply",
    "low": "runs below what the others imply",
    "erratic": "strays on both sides of what the others imply",
    "stuck": "is stuck at one value",
}


@dataclass(frozen=True)
class Fault:
    column: Column
    span: Span
    kind: str
    ratio: float
    other_suspects: tuple[str, ...] = ()


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    notes = []
    if data.layout.is_panel:
        data = _mean_entity(data)
        notes.append("This followed each series' mean over the entities. To check one entity, diagnose its rows alone.")
    series = [c for c in data.features if not c.levels and c.known.sum() >= FEWEST_ROWS]
    if not series:
        raise CannotRun(f"it needs a numeric feature with values at {FEWEST_ROWS} times")
    rebuilder = Rebuilder(data, options)
    # Each series is searched twice: for errors and for stuck values.
    tests = 2 * len(series)
    rebuilt = {}
    faults = []
    for column in track(series, "Trust", len(series)):
        rebuilt[column.name] = result = rebuilder.reconstruct(column)
        stuck = [span for span in stuck_spans(column.values) if span.p_value * tests <= LEVEL]
        faults += [Fault(column, s, "stuck", error_ratio(result.errors[s.rows])) for s in stuck]
        for span in result.spans(options.generator()):
            if span.p_value * tests <= LEVEL and not any(span.overlaps(other) for other in stuck):
                errors = result.errors[span.rows]
                faults.append(Fault(column, span, _kind(errors), error_ratio(errors)))
    faults = _without_echoes(faults, rebuilt, rebuilder)
    faults.sort(key=lambda f: -np.log1p(np.nan_to_num(f.ratio, nan=1)) * (f.span.stop - f.span.start))

    records = []
    for fault in faults:
        labels = data.labels[fault.span.rows]
        place = (fault.column.name, labels[0], labels[-1], len(labels))
        records.append((*place, fault.kind, fault.ratio, fault.span.p_value * tests, ", ".join(fault.other_suspects)))
    checked = pd.DataFrame(
        [(name, r.reliable, ", ".join(r.witnesses) if r.reliable else "") for name, r in rebuilt.items()],
        columns=["column", "checked", "reconstructed_from"],
    )
    findings = _findings(faults, checked, data) + notes
    if len(data) > options.max_rows:
        findings.append(
            f"The models learnt from a sample of {options.max_rows:,} rows. "
            f"Errors were followed through all {len(data):,}."
        )
    shown = list(dict.fromkeys(f.column.name for f in faults)) or checked["column"][checked["checked"]].iloc[:1]
    charts = []
    for name in [name for name in shown if rebuilt[name].witnesses][:4]:
        title = f"{name} less its reconstruction"
        shaded = [f.span.rows for f in faults if f.column.name == name]
        charts.append(figures.through_time(title, "Usual errors", data.labels, rebuilt[name].errors, shaded))
    return Diagnosis("trust", pd.DataFrame(records, columns=COLUMNS), findings, charts, {"columns": checked})


def _mean_entity(data: Dataset) -> Dataset:
    """A column that no entity ever changes is left out: its mean would look stuck."""
    moving = []
    for column in data.features:
        steps = np.diff(data.layout.end_to_end(column.values))
        if not column.levels and np.nan_to_num(steps).any():
            moving.append(column)
    means = data.by_origin(moving)
    return replace(means, features=[column for column in means.features if column.varies])


def _kind(errors: np.ndarray) -> str:
    above = (errors[~np.isnan(errors)] > 0).mean()
    if above > 0.85:
        return "high"
    return "low" if above < 0.15 else "erratic"


def _without_echoes(faults: list[Fault], rebuilt: dict[str, Reconstruction], rebuilder: Rebuilder) -> list[Fault]:
    """A faulty series spoils the reconstruction of those that lean on it. Keep the source of the trouble.

    A series is cleared if it looks right once a suspect witness is left out. When two clear each
    other, the one that behaves more oddly by itself is named, with the other as a suspect.
    """
    reconstruct = cache(rebuilder.reconstruct)

    def cleared(fault: Fault, by: Fault) -> bool:
        if fault.kind == "stuck" or by.column.name not in rebuilt[fault.column.name].witnesses:
            return False
        retry = reconstruct(fault.column, without=by.column.name)
        return not retry.reliable or error_ratio(retry.errors[fault.span.rows]) < LEAST_RATIO

    kept = []
    for fault in faults:
        rivals = [other for other in faults if other.span.overlaps(fault.span) and cleared(fault, other)]
        mutual = [other for other in rivals if cleared(other, fault)]
        if len(mutual) == len(rivals) and all(_oddness(fault) >= _oddness(other) for other in mutual):
            kept.append(replace(fault, other_suspects=tuple(dict.fromkeys(o.column.name for o in mutual))))
    return kept


def _oddness(fault: Fault) -> float:
    """How unusual the series' own level, roughness and jumps in and out are during the span."""
    span = fault.span
    values = fault.column.encoded[:, 0]
    moves = np.nan_to_num(np.diff(values, prepend=np.nan, append=np.nan))
    moves = moves / (moves.std() + 1e-9)
    jumps = (moves[span.start] - moves[span.stop]) ** 2 / 8
    return float(np.nanmean(values[span.rows] ** 2) + np.mean(moves[span.rows] ** 2) + jumps)


def _findings(faults: list[Fault], checked: pd.DataFrame, data: Dataset) -> list[str]:
    sentences = []
    for fault in faults:
        size = "" if fault.kind == "stuck" else f", by {fault.ratio:.0f} times its usual error"
        doubt = f" The fault could instead lie in {listed(fault.other_suspects)}." if fault.other_suspects else ""
        when = data.span(fault.span.start, fault.span.stop - 1)
        sentences.append(f"Distrust {fault.column.name} from {when}: it {FAULTS[fault.kind]}{size}.{doubt}")
    all_clear = "No span to distrust: no series is stuck, or is shown to stray from the others for long."
    findings = foremost(sentences) or [all_clear]
    at_once = np.zeros(len(data), dtype=int)
    for fault in faults:
        at_once[fault.span.rows] += fault.kind != "stuck"
    if at_once.max() >= 4:
        findings.append(
            f"{at_once.max()} series stray at once around {data.labels[at_once.argmax()]}, which suggests "
            "a common cause, such as an upheaval or a change in how they are measured."
        )
    if at_once.any():
        findings.append("A span shows that a series left its usual relation to the others, but not why.")
    if sum(data.wanders(column) for column in data.features) > max(1, len(data.features) / 4):
        findings.append("Many series trend or wander, which makes them poor witnesses. Diagnose their changes too.")
    if any(fault.kind == "stuck" for fault in faults):
        findings.append("A value that is held on purpose, such as a policy rate, also counts as stuck.")
    if unchecked := list(checked.loc[~checked["checked"], "column"]):
        findings.append(
            f"The others say too little about {counted(len(unchecked), 'column')}, which could be checked "
            f"only for stuck values: {listed(unchecked)}."
        )
    return findings
