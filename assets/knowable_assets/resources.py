"""The study as its assets see it: their keys and partitions, and the way into its store."""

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

from knowable_assets.partitions import origin_partitions
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.digest import digest
from knowable_vintages.errors import CheckFailed, InputError

STUDY_TAG = "knowable/study"


def graph_shape(study: StudyFile) -> str:
    """Return a hash of what Dagster fixes when the code loads."""
    calendar = study.optional_calendar
    dates = calendar and (calendar.every, calendar.freeze, calendar.end, study.target.horizons)
    return digest({name: source.format for name, source in study.sources.items()}, study.timezone, dates)


def dagster_name(name: str) -> str:
    """Return a name as Dagster takes it: with only letters, digits and underscores."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return plain if plain == name else f"{plain}_{digest(name)[:4]}"


@dataclass
class StudyResource:
    """Gives a study's assets their keys, their partitions and a way into its store.

    `study` is as it was when the definitions loaded, and `reopen` gives it as it is now.
    """

    study: StudyFile
    reopen: Callable[[], Workspace]
    data: Path | None
    loaded_shape: str | None = None
    # Given by a caller in the same process, whose steps share what they work out.
    run: Run | None = None
    # What steps raised, for such a caller.
    errors: list[Exception] = field(default_factory=list)

    def key(self, *names: str) -> dg.AssetKey:
        """Return the key of one of the study's assets."""
        return dg.AssetKey([self.study.name, *names])

    def source_key(self, source: str) -> dg.AssetKey:
        """Return the key of a source's asset."""
        return self.key("source", dagster_name(source))

    def asset(self, key: dg.AssetKey, description: str, **options: Any) -> Callable[[Callable], dg.AssetsDefinition]:
        """Return the decorator for one of the study's assets."""
        if "partitions_def" in options:
            options["backfill_policy"] = dg.BackfillPolicy.single_run()
        group = self.study.name.replace("-", "_")
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # about backfill policies
            return dg.asset(key=key, description=description, group_name=group, output_required=False, **options)

    @cached_property
    def partitions(self) -> dict[str, dg.PartitionsDefinition]:
        """The study's partitions, by a stage's `partitions`."""
        return {
            "horizon": dg.StaticPartitionsDefinition([str(horizon) for horizon in self.study.target.horizons]),
            "origin": origin_partitions(self.study.calendar, self.study.timezone),
        }

    @contextmanager
    def step(self, reads_sources: bool = False) -> Iterator[Run]:
        """Yield a run under the frozen procedure, with the store locked. Bad input fails the step plainly."""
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
    """Return the shape that the code server first loaded. Its runs load the code again, and inherit this."""
    return os.environ.setdefault(f"KNOWABLE_LOADED_{dagster_name(study.name)}", graph_shape(study))
