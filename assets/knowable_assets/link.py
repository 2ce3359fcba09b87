"""What ties a study's Dagster definitions to the study: names, partitions, and the way into its store."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import dagster as dg

from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.calendar import Calendar
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar.periods import parse_day
from knowable_vintages.digest import digest
from knowable_vintages.errors import CheckFailed, InputError

STUDY_TAG = "knowable/study"


def graph_shape(study: StudyFile) -> str:
    """A hash of what Dagster fixes when the code loads."""
    calendar = study.optional_calendar
    dates = calendar and (calendar.every, calendar.freeze, calendar.end, study.target.horizons)
    return digest({name: source.format for name, source in study.sources.items()}, study.timezone, dates)


def plain_name(name: str) -> str:
    """Dagster takes only letters, digits and underscores in a name."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return plain if plain == name else f"{plain}_{digest(name)[:4]}"


def _origin_partitions(calendar: Calendar, timezone: str) -> dg.PartitionsDefinition:
    cadence = calendar.cadence
    first = calendar.cadence.parse(calendar.freeze)
    start = cadence.partition_key(first)
    end = calendar.end and cadence.partition_key(cadence.parse(calendar.end) + cadence.stride)
    if calendar.every == "month":
        return dg.MonthlyPartitionsDefinition(start, end_date=end, timezone=timezone)
    # These windows begin on the day that names the origin, so the newest origin's has not ended when it is forecast.
    schedule = cadence.cron(first, parse_day(start) - cadence.last_day(first), 0)
    return dg.TimeWindowPartitionsDefinition(
        start=start, end=end, fmt="%Y-%m-%d", cron_schedule=schedule, timezone=timezone, end_offset=1
    )


@dataclass
class Link:
    """`study` is as it was when the definitions loaded, and `reopen` gives it as it is now."""

    study: StudyFile
    reopen: Callable[[], Workspace]
    data: Path | None
    loaded_shape: str | None = None
    # Given by a caller in the same process, whose steps share what they work out.
    run: Run | None = None
    # What steps raised, for such a caller.
    errors: list[Exception] = field(default_factory=list)

    def key(self, *names: str) -> dg.AssetKey:
        return dg.AssetKey([self.study.name, *names])

    def source_key(self, source: str) -> dg.AssetKey:
        return self.key("source", plain_name(source))

    def asset(self, key: dg.AssetKey, description: str, **options: Any) -> Callable[[Callable], dg.AssetsDefinition]:
        if "partitions_def" in options:
            options["backfill_policy"] = dg.BackfillPolicy.single_run()
        group = self.study.name.replace("-", "_")
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # about backfill policies
            return dg.asset(key=key, description=description, group_name=group, output_required=False, **options)

    @cached_property
    def partitions(self) -> dict[str, dg.PartitionsDefinition]:
        horizons = dg.StaticPartitionsDefinition([str(horizon) for horizon in self.study.target.horizons])
        return {"horizon": horizons, "origin": _origin_partitions(self.study.calendar, self.study.timezone)}

    @contextmanager
    def step(self, reads_sources: bool = False) -> Iterator[Run]:
        """The study under its frozen procedure, with the store locked. Bad input fails the step plainly."""
        try:
            workspace = self.reopen()
            with workspace.working():
                yield self.run or self._new_run(workspace, reads_sources)
        except Exception as error:
            self.errors.append(error)
            if isinstance(error, InputError | CheckFailed):
                raise dg.Failure(str(error), allow_retries=False) from None
            raise

    def _new_run(self, workspace: Workspace, reads_sources: bool) -> Run:
        if reads_sources:
            workspace.adopt_answers()
        if graph_shape(workspace.results().study) != self.loaded_shape:
            raise InputError(
                "The study's sources, horizons or dates have changed. Reload the definitions, and launch again."
            )
        workspace.claim()
        return Run(RunContext(workspace.results(), workspace.workers))


def remember_shape(study: StudyFile) -> str:
    """The shape that the code server first loaded. Its runs load the code again, and inherit this."""
    return os.environ.setdefault(f"KNOWABLE_LOADED_{plain_name(study.name)}", graph_shape(study))
