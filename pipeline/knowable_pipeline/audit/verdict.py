"""The audit's result, as it is stored and told."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd
from pydantic import BaseModel

from knowable_pipeline.audit.leaks import Leak
from knowable_vintages.errors import CheckFailed


class Verdict(BaseModel):
    status: Literal["passed", "failed", "not audited"]
    cutoffs: int
    reused: int
    refitted: int
    # The cutoffs that were also checked in a separate archive.
    separately: int = 0
    # For a large panel, how many entities the overlays covered, and of how many.
    sample: tuple[int, int] | None = None
    # How many updates have gone before, each with another sample.
    turn: int = 0
    partial: bool = False
    leaks: list[Leak] = []
    target_copies: list[str] = []
    notes: list[str] = []

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __str__(self) -> str:
        scope = f"{self.cutoffs} cutoff{'' if self.cutoffs == 1 else 's'}"
        if self.partial:
            scope += " (partial: not every origin)"
        headline = {
            "passed": f"Audit passed at {scope}: later releases changed nothing earlier.",
            "failed": f"Audit FAILED over {scope}.",
            "not audited": f"NOT AUDITED over {scope}: earlier facts changed nothing either, so nothing is proved.",
        }[self.status]
        if self.sample:
            size, entities = self.sample
            headline += (
                f" Each was checked on a rotating sample of {size:,} entities (the oldest by now on "
                f"{min(size * (self.turn + 1), entities):,}), and {self.separately} of them on all {entities:,}."
            )
        return "\n  ".join([headline, *map(str, self.leaks), *self.target_copies, *self.notes])

    def raise_unless_passed(self) -> None:
        if not self.passed:
            raise CheckFailed(f"{self}\nScores and the report are withheld until the audit passes.")


@dataclass(frozen=True)
class Audit:
    verdict: Verdict
    # `cutoff, passed, verdict, refitted`, and the `key`, `separate_key` and `moved` by which a verdict is reused.
    cutoffs: pd.DataFrame
    # What is proved and what is assumed about each series.
    sources: pd.DataFrame


@dataclass(frozen=True)
class Scope:
    """How far an audit goes."""

    reuse: bool = True
    only: tuple[int, ...] = ()
    refit_all: bool = False
