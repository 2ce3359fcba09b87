"""The result of a study's audit as it is stored and printed, and the options that say how far the audit goes."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import pandas as pd
from pydantic import BaseModel

from knowable_pipeline.audit.leaks import Leak
from knowable_vintages.calendar.periods import Step
from knowable_vintages.errors import CheckFailed, InputError

AuditStatus: TypeAlias = Literal["passed", "failed", "not audited"]


class AuditIncomplete(InputError):
    """Something needs the whole study's verdict, and some origins have not been audited."""

    def __init__(self, origins: str) -> None:
        super().__init__(f"The audit has yet to cover {origins}. Materialise those partitions of `audit` first.")


class Verdict(BaseModel):
    """Whether a study passed its audit, how much was checked, and what was found. The fields are the stored keys."""

    status: AuditStatus
    # How many cutoffs there are, how many kept an earlier verdict, and at how many a model was fitted afresh.
    cutoffs: int
    reused: int
    refitted: int
    # How many cutoffs were also checked in a separate archive.
    separately: int = 0
    # For a large panel, how many entities the overlays covered, and of how many.
    sample: tuple[int, int] | None = None
    # How many updates have gone before, each with another sample.
    turn: int = 0
    partial: bool = False
    # Where origins are audited a few at a time, those that are still to come, such as `2008-01 to 2008-03`.
    unaudited: str = ""
    leaks: list[Leak] = []
    target_copies: list[str] = []
    notes: list[str] = []

    @property
    def passed(self) -> bool:
        """Whether the audit passed."""
        return self.status == "passed"

    def __bool__(self) -> bool:
        """Be true only for a pass, so that `assert study.audit()` can fail."""
        return self.passed

    def __str__(self) -> str:
        scope = f"{self.cutoffs} cutoff{'' if self.cutoffs == 1 else 's'}"
        if self.partial:
            scope += " (partial: not every origin)"
        headline = {
            "passed": f"Audit passed at {scope}: later releases changed nothing earlier.",
            "failed": f"Audit FAILED over {scope}.",
            "not audited": f"NOT AUDITED over {scope}: earlier facts changed nothing either, so nothing is proved.",
        }[self.status]
        if self.unaudited:
            headline += f" Still to be audited: {self.unaudited}."
        elif self.sample:
            size, entities = self.sample
            headline += (
                f" Each was checked on a rotating sample of {size:,} entities (the oldest by now on "
                f"{min(size * (self.turn + 1), entities):,}), and {self.separately} of them on all {entities:,}."
            )
        return "\n  ".join([headline, *map(str, self.leaks), *self.target_copies, *self.notes])

    def raise_unless_passed(self) -> None:
        """Raise `CheckFailed`, with this verdict as its message, unless the audit passed."""
        if not self.passed:
            raise CheckFailed(f"{self}\nScores and the report are withheld until the audit passes.")


@dataclass(frozen=True)
class StudyAudit:
    """All that a study's audit gives: the verdict, a row for each cutoff, and a row for each series."""

    verdict: Verdict
    # `cutoff, passed, verdict, refitted`, and the `key`, `separate_key` and `moved` by which a verdict is reused.
    cutoffs: pd.DataFrame
    # What is proved and what is assumed about each series.
    sources: pd.DataFrame


@dataclass(frozen=True)
class AuditScope:
    """How far an audit goes."""

    # Whether earlier verdicts may be kept.
    reuse: bool = True
    # The cutoffs to check. Without any, every origin is one.
    only: tuple[Step, ...] = ()
    # Whether every cutoff gets a separate archive and fresh fits.
    refit_all: bool = False
