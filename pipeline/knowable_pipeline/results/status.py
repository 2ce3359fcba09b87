"""How a study stands today."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.results.health import late_series
from knowable_pipeline.results.stored import Results, without_lone_entity
from knowable_pipeline.results.summary import newest_forecasts
from knowable_pipeline.results.tables import series
from knowable_pipeline.study.schedule import next_turn
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text

MOST_SHOWN = 5


@dataclass(frozen=True)
class Status:
    # The newest origin that has a forecast, its as-of day, and the days since.
    origin: str | None
    as_of: str | None
    age_days: int | None
    forecasts: pd.DataFrame
    # `series, source, newest_release, last_period, late`
    series: pd.DataFrame
    audit: str
    next_run: str | None
    # How the study file differs from the frozen procedure, if it does.
    study_file: str | None


def status_of(results: Results, file_problem: str | None) -> Status:
    study = results.study
    today = clock.today(results.study.timezone)
    origin = as_of = age = None
    newest = pd.DataFrame()
    if results.selection and len(results.record()):
        kind = kind_of(study)
        newest = newest_forecasts(results, results.forecasts(results.selection), MOST_SHOWN)
        newest = without_lone_entity(newest.drop(columns=np.setdiff1d(kind.columns, kind.brief_columns)))
    if len(newest):
        origin = newest["origin"].iloc[0]
        day = int(study.calendar.cadence.as_of_day(study.calendar.cadence.parse(origin)))
        as_of = day_text(day)
        age = today - day
    verdict = results.verdict()
    turn = next_turn(study, clock.now("UTC")) if results.selection else None
    return Status(
        origin,
        as_of,
        age,
        newest,
        _series(results),
        str(verdict or "Not audited yet."),
        turn.isoformat() if turn else None,
        file_problem,
    )


def _series(results: Results) -> pd.DataFrame:
    columns = ["series", "source", "newest_release", "last_period"]
    if not results.archive.builds():
        return pd.DataFrame(columns=[*columns, "late"])
    table = series(results.archive, results.procedure.series if results.selection else None)[columns]
    table.loc[table["newest_release"] < "1001", "newest_release"] = None  # what is `unchanging` has none
    late = [
        name for source, rows in table.groupby("source") for name in late_series(results, source, list(rows["series"]))
    ]
    return table.assign(late=table["series"].isin(late))
