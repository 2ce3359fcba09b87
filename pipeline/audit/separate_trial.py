"""The second trial. It shares no loading, no overlay and no calendar with the run that it checks.

The stored facts that were released by a cutoff are copied to an archive of their own, and the study's inputs are
made from that, from the start.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.audit.cutoffs import Used, fit_differences, label_differences, row_differences
from pipeline.audit.leaks import Leak
from pipeline.backtest.validation import validation_inputs
from pipeline.inputs.features import build_features
from pipeline.inputs.labels import build_labels
from pipeline.inputs.loading import facts_of
from pipeline.inputs.training import Inputs
from pipeline.inputs.windows import batches
from pipeline.models.fitting import Fitter
from pipeline.study.dates import Calendar
from vintages.calendar.periods import SETTLING_PERIODS, frequency_from_spacing
from vintages.ingest.archive import Archive
from vintages.queries.facts import Facts
from vintages.store.folder import Store, describe_file

SEPARATE = ", in a separate archive"


def as_of_day(calendar: Calendar, origin: int) -> date:
    """Worked out from the study file's text, on purpose without `Cadence`."""
    if calendar.every == "week":
        first = date.fromisoformat(calendar.start)
        weeks = origin - (first - date(1970, 1, 1)).days // 7
        last_day = first + timedelta(weeks=weeks)
    else:
        years, month = divmod(origin + 1, 12)
        last_day = date(1970 + years, month + 1, 1) - timedelta(days=1)
    return last_day + timedelta(days=int(calendar.decision_lag.split()[0]))


def separate_leaks(honest: Inputs, archive: Archive, fitter: Fitter, used: Used) -> Iterator[Leak]:
    procedure = honest.procedure
    with TemporaryDirectory() as folder:
        cut = _archive_until(archive, procedure.sources, as_of_day(procedure.calendar, used.origin), Path(folder))
        facts = facts_of(cut, procedure, checked=False)
    facts = facts.withholding({name: series.withheld for name, series in honest.facts.series.items()})
    leaks = _leaks(honest, facts, fitter, used) if len(facts.entities) else []
    del facts  # a refit needs the room
    if not leaks and any(fit.forecasts is not None for fit in used.fits):
        leaks = list(fit_differences(honest, fitter, used))
    yield from (replace(leak, stage=leak.stage + SEPARATE) for leak in leaks)


def _leaks(honest: Inputs, facts: Facts, fitter: Fitter, used: Used) -> list[Leak]:
    procedure, origins = honest.procedure, honest.origins[honest.origins <= used.origin]
    if leaks := list(_in_rows(honest, facts, origins)):
        return leaks
    # The rows have proved the same, so a second copy of them need not be held.
    rows = honest.features.during(origins[0], used.origin)
    codes = pd.Index(facts.entities).get_indexer(honest.facts.entities).astype("int32")
    rows = replace(rows, entities=codes[rows.entities])
    is_freeze = used.origin == procedure.freeze
    other = Inputs(procedure, facts, origins, rows, build_labels(facts, procedure), looks_ahead=is_freeze)
    leaks = [*label_differences(honest, other, used.origin), *fit_differences(other, fitter, used, refit=False)]
    if is_freeze and not leaks and validation_inputs(other, fitter) != validation_inputs(honest, fitter):
        return [Leak("selection", "validation forecasts", procedure.calendar.freeze, procedure.calendar.folds[0])]
    return leaks


def _in_rows(honest: Inputs, facts: Facts, origins: np.ndarray) -> Iterator[Leak]:
    procedure, places = honest.procedure, pd.Index(honest.facts.entities).get_indexer(facts.entities)
    for batch in batches(len(origins), len(facts.entities) * len(procedure.columns)):
        some = origins[batch]
        theirs = build_features(facts, procedure, some)
        theirs = replace(theirs, entities=places[theirs.entities])
        yield from row_differences(honest.features.during(some[0], some[-1]), theirs, procedure.cadence, origins[-1])


def _archive_until(archive: Archive, sources: dict[str, list[str]], day: date, folder: Path) -> Archive:
    builds, store = archive.builds(), Store(folder / "store")
    with store.edit() as manifest:
        for source, series in sources.items():
            build = builds[source].model_copy(update={"receipts": []}, deep=True)
            for part in (part for part in ("repeats", "vintages", "facts") if getattr(build, part)):
                table = pq.ParquetFile(archive.store.checked(getattr(build, part))).read()
                table = table.filter((pc.field("released") <= day) & pc.field("series").isin(series))
                pq.write_table(table, path := store.scratch() / part)
                setattr(build, part, store.adopt(describe_file(path), part, source))
            periods = table.filter(pc.field("value").is_valid()).group_by(["series", "period"]).aggregate([])
            build.frequencies |= _frequencies(periods.to_pandas(date_as_object=False), build.inferred)
            manifest.builds[source] = build
    return replace(archive, store=store, sources={source: archive.sources[source] for source in sources})


def _frequencies(periods: pd.DataFrame, inferred: list[str]) -> dict:
    """What the spacing of the dates showed then."""
    found = {}
    for name, dates in periods[periods["series"].isin(inferred)].groupby("series")["period"]:
        days = np.sort(dates.to_numpy("M8[D]").astype("int64"))
        if len(days) >= SETTLING_PERIODS and (frequency := frequency_from_spacing(days)):
            found[name] = frequency
    return found
