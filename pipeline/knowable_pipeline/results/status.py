"""What `knowable status` shows: the newest forecast, the state of each series, the audit and the next run."""

from dataclasses import dataclass

import pandas as pd

from knowable_pipeline.results.health import late_series
from knowable_pipeline.results.stored import Results, TableName
from knowable_pipeline.results.summary import brief_forecasts
from knowable_pipeline.results.tables import series
from knowable_pipeline.study.schedule import next_scheduled_time
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text


@dataclass(frozen=True)
class Status:
    """How a study stands today."""

    # The newest origin that has a forecast, its as-of day, and the days since.
    origin: str | None
    as_of: str | None
    age_days: int | None
    forecasts: pd.DataFrame
    # Each forecaster's live score beside its backtest's. It is empty until a live forecast has met its outcome.
    live: pd.DataFrame
    # `series, source, newest_release, last_period, late`
    series: pd.DataFrame
    audit: str
    next_run: str | None
    # How the study file differs from the frozen procedure, if it does.
    study_file: str | None


def study_status(results: Results, file_problem: str | None) -> Status:
    """Gather the status of a study. `file_problem` says how its file differs from the frozen procedure."""
    study = results.study
    forecasts = pd.DataFrame()
    if results.selection and TableName.HISTORY in results.store.manifest().tables:
        forecasts = brief_forecasts(results, results.selection)
    origin = as_of = age_days = None
    if len(forecasts):
        cadence = study.calendar.cadence
        origin = forecasts["origin"].iloc[0]
        day = cadence.as_of_day(cadence.parse(origin))
        as_of = day_text(day)
        age_days = clock.today(study.timezone) - day
    next_run = next_scheduled_time(study, clock.now("UTC")) if results.selection else None
    verdict = results.verdict()
    live = results.store.load(TableName.LIVE_SCORES)
    return Status(
        origin=origin,
        as_of=as_of,
        age_days=age_days,
        forecasts=forecasts,
        live=pd.DataFrame() if live is None else live,
        series=_series_table(results),
        audit="Not audited yet." if verdict is None else str(verdict),
        next_run=next_run.isoformat() if next_run else None,
        study_file=file_problem,
    )


def _series_table(results: Results) -> pd.DataFrame:
    columns = ["series", "source", "newest_release", "last_period"]
    if not results.archive.builds():
        return pd.DataFrame(columns=[*columns, "late"])
    table = series(results.archive, results.procedure.series if results.selection else None)[columns]
    late = []
    for source, rows in table.groupby("source"):
        late += late_series(results, str(source), list(rows["series"]))
    # What is `unchanging` is dated before any origin, and has no release to show.
    releases = table["newest_release"].mask(table["newest_release"] < "1001")
    return table.assign(newest_release=releases, late=table["series"].isin(late))
