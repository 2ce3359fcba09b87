"""Rebuild a recorded forecast from the files that the archive held when it was made."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.forecasts import forecast, plan_forecasts
from knowable_pipeline.backtest.pending_forecasts import TOLERANCE
from knowable_pipeline.backtest.record import KEY, with_plain_texts
from knowable_pipeline.inputs.loading import load_study_facts
from knowable_pipeline.inputs.rescaling import withhold_rescaled
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.models.workers import Workers
from knowable_pipeline.results.documents import ARCHIVE_STATES
from knowable_pipeline.results.stored import Results, drop_lone_entity, origin_among
from knowable_pipeline.study.procedure import resolve_procedure
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.progress import tell
from knowable_vintages.store.folder import Store
from knowable_vintages.store.originals import read_original, write_original

_SHOWN = [*KEY, "reason", "recorded_at", "selection"]


def reproduce(results: Results, workers: Workers, origin: str, entity: str | None) -> pd.DataFrame:
    """Return the first recorded forecast for each horizon and entity, beside its rebuilt one."""
    cadence = results.study.calendar.cadence
    name = cadence.name(cadence.parse(origin))
    first = with_plain_texts(results.record(origin_among([name]))).drop_duplicates(KEY)
    if entity is not None and entity != results.study.entity:
        first = first[first["entity"] == entity]
        name = f"{entity!r} at {name}"
    if first.empty:
        origins = results.recorded_origins()
        span = f" Forecasts run from {origins[0]} to {origins[-1]}." if origins else ""
        raise InputError(f"No forecast is recorded for {name}.{span}")
    parts = []
    for _, rows in first.groupby(["selection", "archive"]):
        with tempfile.TemporaryDirectory() as folder:
            parts.append(_rebuild(rows, results, Path(folder), workers))
    return drop_lone_entity(pd.concat(parts).sort_values(["horizon", "entity"], ignore_index=True))


def _rebuild(rows: pd.DataFrame, results: Results, folder: Path, workers: Workers) -> pd.DataFrame:
    """Make again some forecasts of one selection and one state of the archive, in a scratch store in `folder`."""
    selection = results.require_selection(int(rows["selection"].iloc[0]))
    state = ARCHIVE_STATES.read(results.store)[rows["archive"].iloc[0]]
    answers = results.require_selection().answers
    sources = {}
    for name, keys in state.sources.items():
        # A state holds only a hash of a source's `prepare` code. The selection holds its files.
        code = {"prepare_files": selection.frozen_study.sources[name].prepare_files}
        sources[name] = {**code, **answers.get(name, {}), **keys}
    study = StudyFile.model_validate({**selection.study, "sources": sources, "folder": results.study.folder})
    archive = replace(results.archive, store=Store(folder), sources=dict(study.sources), timezone=study.timezone)
    _copy_originals(archive, results.store, state.receipts)
    procedure = resolve_procedure(study, archive, selection)
    origin = procedure.cadence.parse(rows["origin"].iloc[0])
    fitter = Fitter(procedure, workers)
    facts = withhold_rescaled(load_study_facts(archive, procedure), state.rescaled)
    inputs = Inputs.from_facts(facts, procedure, procedure.origins(procedure.start, origin))
    plans = plan_forecasts(inputs, selection, fitter, [origin])
    columns = inputs.kind.columns
    point = inputs.kind.point
    rebuilt = forecast(plans, inputs, fitter, "Refitting").set_index(KEY).reindex(columns=[*columns, "inputs"])
    rebuilt = rebuilt.reindex(rows.set_index(KEY).index).set_axis(rows.index)
    for versions in set(rows["versions"]) - {procedure.versions}:
        tell(f"It was made with {versions}, and is rebuilt with {procedure.versions}.")
    same = np.all(np.isclose(rebuilt[columns].astype(float), rows[columns], TOLERANCE, TOLERANCE), axis=1)
    if not same.all() and state.outdated_by:
        tell(f"It was made before {state.outdated_by}, which mended a rule that it rested on.")
    return rows[[*_SHOWN, point]].assign(
        rebuilt=rebuilt[point], same_inputs=rows["inputs"] == rebuilt["inputs"], same=same
    )


def _copy_originals(archive: Archive, store: Store, receipts: list[int]) -> None:
    """Fill an empty archive with the copies that these receipts of another store are for."""
    with archive.store.edit() as copy:
        for receipt in store.manifest().receipts:
            if receipt.number not in receipts:
                continue
            if receipt.forgotten_at:
                tell(f"{receipt.file} was held then but has been forgotten since, so it is left out.")
                continue
            write_original(archive.store, read_original(store, receipt))
            copy.receipts.append(receipt)
        for name in archive.sources:
            archive.rebuild(name)
