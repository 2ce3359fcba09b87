"""A study's asset jobs. One job cannot mix partitions, so there is one by origin and one by horizon."""

import dagster as dg
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition as AssetJob

from knowable_assets.names import STUDY_TAG, all_keys, asset_key, definition_name
from knowable_pipeline.stages.batches import HORIZON_ASSETS
from knowable_pipeline.study.study_file import StudyFile


def update_job(study: StudyFile) -> AssetJob:
    """Return the job that makes an origin's partition, from the sources to the report."""
    by_horizon = _horizon_keys(study)
    return dg.define_asset_job(
        definition_name(study, "update"),
        [key for key in all_keys(study) if key not in by_horizon],
        description="Refreshes the sources. Under the frozen selection, it then forecasts, audits, scores and reports.",
        tags={STUDY_TAG: study.name},
    )


def freeze_job(study: StudyFile) -> AssetJob:
    """Return the job that validates the candidates and chooses among them, by horizon."""
    return dg.define_asset_job(
        definition_name(study, "freeze"),
        _horizon_keys(study),
        description="Validates the candidates and chooses among them. With the last horizon, the study is frozen.",
        tags={STUDY_TAG: study.name},
    )


def _horizon_keys(study: StudyFile) -> list[dg.AssetKey]:
    return [asset_key(study, stage.name) for stage in HORIZON_ASSETS]
