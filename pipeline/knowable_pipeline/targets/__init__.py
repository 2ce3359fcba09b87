"""All that differs between kinds of target: how to check labels, fit, combine, score and draw."""

from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets.event import Event
from knowable_pipeline.targets.kind import TargetKind
from knowable_pipeline.targets.number import Number

KINDS: dict[str, type[TargetKind]] = {"event": Event, "number": Number}


def kind_of(study: Procedure | StudyFile) -> TargetKind:
    return KINDS[study.target.kind](study.target, study.alerts)
