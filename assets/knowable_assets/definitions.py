"""The definitions that Dagster loads: the studies in KNOWABLE_STUDIES, or else the bundled ones."""

import os

from knowable_assets.factory import build_definitions
from knowable_pipeline.stages.workspace import RunOptions
from knowable_pipeline.study.loading import BUNDLED

defs = build_definitions(
    list(filter(None, os.getenv("KNOWABLE_STUDIES", "").split(os.pathsep))) or BUNDLED,
    RunOptions.resolve(),
    switched_on=os.getenv("KNOWABLE_AUTOMATE") == "1",
)
