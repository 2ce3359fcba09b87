"""Build the Dagster definitions for a list of studies."""

import re
from collections.abc import Sequence
from pathlib import Path

import dagster as dg

from knowable_assets.asset_decorator import resource_key
from knowable_assets.jobs import freeze_job, update_job
from knowable_assets.names import dagster_name
from knowable_assets.reloading import note_loaded
from knowable_assets.resources import StudyResource
from knowable_assets.schedule import has_schedule, origin_schedule
from knowable_assets.sensor import stale_sensor
from knowable_assets.stage_assets import study_assets
from knowable_pipeline.stages.workspace import RunOptions
from knowable_pipeline.study.loading import find_study
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.progress import tell


def definitions(
    *studies: str | Path,
    home: str | Path | None = None,
    data: str | Path | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    switched_on: bool = False,
) -> dg.Definitions:
    """Return definitions for a code location. Schedules and sensors start stopped, unless `switched_on`."""
    if not studies:
        raise InputError("Name at least one study: a file, or a bundled name.")
    return build_definitions(list(map(str, studies)), RunOptions.resolve(home, data, workers, cluster), switched_on)


def build_definitions(studies: Sequence[str], options: RunOptions, switched_on: bool = False) -> dg.Definitions:
    """Return the definitions of these studies. One that does not load hides no other."""
    parts = []
    names = set()
    for study in dict.fromkeys(studies):
        try:
            resource = StudyResource(
                study=str(find_study(study)),
                home=str(options.home),
                data=str(options.data) if options.data else None,
                workers=options.workers,
                cluster=options.cluster,
            )
            loaded = resource.workspace().results().study
            if (name := loaded.name.replace("-", "_")) in names:
                raise InputError(
                    f"Another of these studies is also named {loaded.name!r}, counting - and _ as alike, as Dagster "
                    "does. Change `name`."
                )
            names.add(name)
            note_loaded(loaded)
            parts.append(_study_definitions(loaded, resource, switched_on))
        except InputError as error:
            tell(f"Cannot load {study}: {error}")
            parts.append(_broken_study(study, str(error)))
    return dg.Definitions.merge(dg.Definitions(executor=dg.in_process_executor), *parts)


def _study_definitions(study: StudyFile, resource: StudyResource, switched_on: bool) -> dg.Definitions:
    update = update_job(study)
    jobs = [update, freeze_job(study)] if study.forecasts else [update]
    return dg.Definitions(
        study_assets(study),
        resources={resource_key(study): resource},
        jobs=jobs,
        schedules=[origin_schedule(study, resource, update, switched_on)] if has_schedule(study) else [],
        sensors=[stale_sensor(study, resource, jobs, switched_on)],
    )


def _broken_study(study: str, problem: str) -> dg.Definitions:
    """Return an asset that shows a study's error in the UI, beside the studies that do load."""
    path = Path(study).resolve()
    key = [
        "broken_studies",
        f"{dagster_name(path.parent.name)}_{digest(study)[:4]}",
        re.sub(r"[^\w.-]", "_", path.name, flags=re.ASCII),
    ]
    quoted = "\n".join(f"    {line}" for line in problem.splitlines())

    @dg.asset(
        key=key,
        group_name="broken_studies",
        description=f"Mend this study, then reload the definitions.\n\n{quoted}",
    )
    def broken() -> None:
        raise dg.Failure(problem)

    return dg.Definitions([broken])
