"""The kinds of target, `Event` and `Number`. Each says how its labels are checked, fitted, scored and shown."""

from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets.event import Event
from knowable_pipeline.targets.kind import TargetKind
from knowable_pipeline.targets.number import Number

KINDS: dict[str, type[TargetKind]] = {kind.name: kind for kind in (Event, Number)}


def kind_of(study: Procedure | StudyFile) -> TargetKind:
    """Return the kind of a study's target, set up with its target, alerts and main score."""
    return KINDS[study.target.kind](study.target, study.alerts, study.select_by, study.model_candidates)
