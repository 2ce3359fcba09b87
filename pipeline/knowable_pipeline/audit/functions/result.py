"""The result of a function's audit: a verdict from each cutoff's findings, with notes on what it does not cover."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

from knowable_pipeline.audit.functions.deadlines import Cutoff
from knowable_pipeline.audit.functions.examples import add_example
from knowable_pipeline.audit.functions.moments import holds_times
from knowable_pipeline.audit.functions.own_outcomes import find_own_outcome_leaks
from knowable_pipeline.audit.functions.trials import ROWS, CutoffFinding, FunctionTrials
from knowable_pipeline.audit.leaks import Leak, merge_leaks, trace_first_few


@dataclass(frozen=True, repr=False)
class AuditResult:
    """The result of `knowable.audit`.

    It is true only when the audit passed, so that `assert knowable.audit(...)` is a whole test.
    """

    verdict: Literal["passed", "leak", "not repeatable", "not audited"]
    cutoffs: int
    partial: bool
    leaks: list[Leak] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether the audit passed."""
        return self.verdict == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        heading = f"Audit: {self.verdict}"
        if self.cutoffs:
            heading += " at 1 cutoff" if self.cutoffs == 1 else f" at {self.cutoffs} cutoffs"
            heading += " (partial)" if self.partial else ""
        return "\n  ".join([f"{heading}.", *map(str, self.leaks), *self.notes])


def not_repeatable(columns: list[str]) -> AuditResult:
    """Return the result for a function in whose output these columns differ from one call to the next."""
    note = f"Two identical calls differ in {', '.join(columns)}. Seed its randomness, and audit again."
    return AuditResult("not repeatable", 0, False, notes=[note])


def conclude(trials: FunctionTrials, findings: dict[Cutoff, CutoffFinding]) -> AuditResult:
    """Return the result that the findings support.

    Leaks are traced. Without any, the function passes only if its own outcomes move no feature, and the controls show
    that it reads its tables.
    """
    perturber = trials.perturber
    cutoffs = list(findings)
    checked = sum(finding.checked for finding in findings.values())
    partial = checked < len(trials.cutoffs)
    notes = list(_notes_on_weaker_trials(trials, findings.values()))

    if leaks := _explained_leaks(trials, findings):
        if any(leak.column == ROWS for leak in leaks):
            notes.append(f"{ROWS!r} means that later data decides which rows there are, such as who is listed.")
        return AuditResult("leak", checked, partial, leaks, [*notes, _note_on_layout(trials)])
    if leaks := merge_leaks(find_own_outcome_leaks(trials)):
        return AuditResult("leak", checked, partial, leaks, notes)

    blind_spots = list(perturber.blind_spots(cutoffs[0].moment))
    has_future = perturber.always_alters or perturber.last_known > cutoffs[0].moment
    if not checked or not has_future:
        return AuditResult("not audited", checked, partial, notes=notes + blind_spots)
    columns = list(trials.honest.values.columns)
    moved = trials.columns_moved_by(perturber.controls(cutoffs[-1].moment), cutoffs[-1])
    unmoved = [name for name in columns if name not in moved]
    if unmoved == columns:
        notes.append("Its output does not depend on the facts that it is given, so nothing is proved.")
        return AuditResult("not audited", checked, partial, notes=notes + blind_spots)

    notes += [f"Column {name!r} never changed when the facts did, so nothing is proved about it." for name in unmoved]
    notes += [f"Column {name!r} would leak if {perturber.hypothesis}." for name in _fragile_columns(trials, cutoffs)]
    if trials.layout.origin != "origin" and any(holds_times(trials.honest.values[name]) for name in columns):
        notes.append(_note_on_layout(trials))
    return AuditResult("passed", checked, partial, notes=notes + blind_spots)


def _explained_leaks(trials: FunctionTrials, findings: dict[Cutoff, CutoffFinding]) -> list[Leak]:
    """Return one leak for each column: the first few with their causes, and the very first with an example."""
    cutoff_named = {cutoff.name: cutoff for cutoff in findings}
    leaks = merge_leaks(leak for finding in findings.values() for leak in finding.leaks)
    leaks = trace_first_few(leaks, lambda leak: trials.trace(leak, cutoff_named[leak.cutoff]))
    if leaks:
        leaks[0] = add_example(trials, leaks[0], cutoff_named[leaks[0].cutoff])
    return leaks


def _fragile_columns(trials: FunctionTrials, cutoffs: list[Cutoff]) -> list[str]:
    """List the columns that the hypothetical future changes, at the middle cutoff or the last."""
    columns = set()
    for cutoff in {cutoffs[len(cutoffs) // 2], cutoffs[-1]}:
        columns.update(trials.columns_moved_by([trials.perturber.hypothetical(cutoff.moment)], cutoff))
    return sorted(columns)


def _notes_on_weaker_trials(trials: FunctionTrials, findings: Collection[CutoffFinding]) -> Iterator[str]:
    """Yield a note on each way in which some cutoffs were checked less than fully."""
    failed = f"The function failed (first with {trials.first_error})"
    checked = [finding for finding in findings if finding.checked]
    if count := len(findings) - len(checked):
        yield f"{failed} in every trial at {count} cutoffs, which are not checked."
    if count := sum(not finding.deleted for finding in checked):
        yield f"{failed} without the later facts at {count} cutoffs, so there they were only altered."
    count = sum(not finding.is_proved_by_deletion for finding in checked)
    if count and not trials.perturber.always_alters:
        unaltered = ", ".join(trials.perturber.unaltered_columns()) or "their index"
        yield (
            f"At {count} cutoffs some origins need later rows to exist. For those, nothing is proved about when "
            f"the later rows came, nor about: {unaltered}."
        )


def _note_on_layout(trials: FunctionTrials) -> str:
    """Say how the output was understood, which is the first thing to doubt in a leak, or where it has other dates."""
    zone = f" in {trials.rule.zone}" if trials.rule.zone else ""
    keys = f", and matched by {trials.layout.keys}" if trials.layout.keys else ""
    return f"Rows were dated by the {trials.rule.meaning or 'period'} of {trials.layout.origin!r}{zone}{keys}."
