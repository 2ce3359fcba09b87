"""`knowable.forecast`: write a study of one table, run it, and return the forecast from the table's end."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from knowable.notebook import open_study
from knowable.result import Result
from knowable_pipeline.proposal.options import Options
from knowable_pipeline.proposal.proposing import propose
from knowable_pipeline.proposal.study_text import study_text
from knowable_pipeline.proposal.wording import as_keyword, reworded
from knowable_pipeline.stages.final_forecast import final_forecast
from knowable_pipeline.stages.workspace import RunOptions, open_workspace
from knowable_pipeline.study.scaffold import study_name, write_study
from knowable_vintages.connectors.local import read_file
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.files.parquet import as_frame, as_parquet
from knowable_vintages.store.folder import Store

_TABLE_FILE = "table.parquet"


def forecast(
    table: pd.DataFrame | str | Path,
    *,
    target: str,
    horizon: int | Sequence[int],
    time: str | list[str] | None = None,
    entity: str | list[str] | None = None,
    known_ahead: str | list[str] | None = None,
    home: str | Path | None = None,
    workers: int | None = None,
    **options: Any,
) -> Result:
    """Forecast a column of a table or a file, with a backtest and an audit. `options` are further keys of a study."""
    options |= {"time": time, "entity": entity, "known_ahead": known_ahead}
    file, contents = _as_file(table, keeps_zones="timezone" in options)
    with reworded(as_keyword, {_TABLE_FILE: "the table"}):
        wanted = Options.parse(target, horizon, options)
        name = study_name(str(wanted.study_keys.get("name", target)))
        if home is None:
            home = tempfile.mkdtemp(prefix="knowable-")
            atexit.register(shutil.rmtree, home, ignore_errors=True)
        else:  # so that a call on other data, or with other options, does not meet a study that is frozen
            name += f"-{digest(contents, repr(wanted))[:8]}"
        run_options = RunOptions.resolve(home, workers=workers)
        folder = run_options.home / f"{name}.study"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(contents)
        proposal = propose(name, folder, file, Store(run_options.home / name), wanted)
        path = write_study(folder, study_text(proposal.keys))
        study = open_study(path, home=run_options.home, workers=workers)
        workspace = open_workspace(path, run_options)
        workspace.ingest_untouched_sources()
        study.run()
        rows = final_forecast(workspace, proposal.timeline.last_origin)
    return Result.of(study, workspace, proposal.timeline.in_own_periods(rows, wanted))


def _as_file(table: object, keeps_zones: bool) -> tuple[str, bytes]:
    """Return the name and the contents of the table's file. Without their zones, times fall on their local days."""
    if not isinstance(table, str | Path):
        frame = as_frame(table)
        if frame.empty:
            raise InputError("The table is empty.")
        return _TABLE_FILE, as_parquet(frame if keeps_zones else _in_local_time(frame))
    path = Path(table).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    return path.name, read_file(path)


def _in_local_time(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.tz_localize(None) if isinstance(frame.index, pd.DatetimeIndex) else frame.copy(deep=False)
    for name in frame.select_dtypes("datetimetz"):
        frame[name] = frame[name].dt.tz_localize(None)
    return frame
