"""What all of a study's assets have in common: their group, their resource and their backfill policy."""

import warnings
from collections.abc import Callable
from typing import Any

import dagster as dg

from knowable_assets.names import definition_name
from knowable_assets.session import Session
from knowable_pipeline.study.study_file import StudyFile


def resource_key(study: StudyFile) -> str:
    """Return the key of a study's resource."""
    return definition_name(study, "study")


def study_asset(
    study: StudyFile, key: dg.AssetKey, description: str, **options: Any
) -> Callable[[Callable], dg.AssetsDefinition]:
    """Return the decorator for one of a study's assets."""
    if "partitions_def" in options:
        options["backfill_policy"] = dg.BackfillPolicy.single_run()
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # about backfill policies
        return dg.asset(
            key=key,
            description=description,
            group_name=study.name.replace("-", "_"),
            required_resource_keys={resource_key(study)},
            output_required=False,
            **options,
        )


def session_of(context: dg.AssetExecutionContext, study: StudyFile) -> Session:
    """Return what the study's resource gives this run."""
    return getattr(context.resources, resource_key(study))
