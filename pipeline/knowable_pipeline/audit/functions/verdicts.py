"""From the findings at each cutoff to a verdict, with notes on what it does not cover."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from knowable_pipeline.audit.functions.examples import with_example
from knowable_pipeline.audit.functions.keyed_rows import Layout
from knowable_pipeline.audit.functions.moments import holds_times
from knowable_pipeline.audit.functions.timetable import Cutoff, Timetable
from knowable_pipeline.audit.functions.trials import ROWS, Finding, Trials
from knowable_pipeline.audit.leaks import Leak, first_few_traced, worst_of_each

Findings = dict[Cutoff, Finding]


@dataclass(frozen=True, repr=False)
class AuditResult:
    """True only when the audit passed, so that `assert knowable.audit(...)` is a whole test."""

    verdict: Literal["passed", "leak", "not repeatable", "not audited"]
    cutoffs: int
    partial: bool
    leaks: list[Leak] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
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
    note = f"Two identical calls differ in {', '.join(columns)}. Seed its randomness, and audit again."
    return AuditResult("not repeatable", 0, False, notes=[note])


def result_of(trials: Trials, findings: Findings, layout: Layout, own_outcomes: Iterable[Leak]) -> AuditResult:
    cutoffs = list(findings)
    checked = sum(finding.checked for finding in findings.values())
    partial = checked < len(trials.timetable.cutoffs(trials.honest.origins))
    notes = list(_weaker_trials(trials, list(findings.values())))
    if found := [leak for finding in findings.values() for leak in finding.leaks]:
        by_name = {cutoff.name: cutoff for cutoff in cutoffs}
        leaks = first_few_traced(worst_of_each(found), lambda leak: trials.traced(leak, by_name[leak.cutoff]))
        leaks[0] = with_example(trials, leaks[0], by_name[leaks[0].cutoff])
        if any(leak.column == ROWS for leak in leaks):
            notes.append(f"{ROWS!r} means that later data decides which rows there are, such as who is listed.")
        return AuditResult("leak", checked, partial, leaks, [*notes, _reading(layout, trials.timetable)])

    if leaks := worst_of_each(list(own_outcomes)):
        return AuditResult("leak", checked, partial, leaks, notes)

    futures = trials.futures
    last = cutoffs[-1]
    moved = trials.columns_moved_by(futures.controls(last.moment), last)
    unmoved = [name for name in trials.honest.values if name not in moved]
    blind_spots = list(futures.blind_spots(cutoffs[0].moment))
    had_a_future = futures.always_altered or trials.last_known() > cutoffs[0].moment
    if not checked or not had_a_future:
        return AuditResult("not audited", checked, partial, notes=notes + blind_spots)
    if len(unmoved) == trials.honest.values.shape[1]:
        notes.append("Its output does not depend on the facts that it is given, so nothing is proved.")
        return AuditResult("not audited", checked, partial, notes=notes + blind_spots)

    notes += [f"Column {name!r} never changed when the facts did, so nothing is proved about it." for name in unmoved]
    fragile = {
        name
        for cutoff in (cutoffs[len(cutoffs) // 2], last)
        for name in trials.columns_moved_by([futures.supposed(cutoff.moment)], cutoff)
    }
    notes += [f"Column {name!r} would leak if {futures.supposition}." for name in sorted(fragile)]
    if layout.origin != "origin" and any(holds_times(column) for _, column in trials.honest.values.items()):
        notes.append(_reading(layout, trials.timetable))
    return AuditResult("passed", checked, partial, notes=notes + blind_spots)


def _weaker_trials(trials: Trials, findings: list[Finding]) -> Iterator[str]:
    failed = f"The function failed (first with {trials.first_error})"
    if count := sum(not finding.checked for finding in findings):
        yield f"{failed} in every trial at {count} cutoffs, which are not checked."
    if count := sum(finding.checked and not finding.deleted for finding in findings):
        yield f"{failed} without the later facts at {count} cutoffs, so there they were only altered."
    needy = [finding for finding in findings if finding.checked and not (finding.reproduced or finding.thinned)]
    if needy and not trials.futures.always_altered:
        yield (
            f"At {len(needy)} cutoffs some origins need later rows to exist. For those, nothing is proved about when "
            f"the later rows came, nor about: {', '.join(trials.futures.never_altered()) or 'their index'}."
        )


def _reading(layout: Layout, timetable: Timetable) -> str:
    """How the output was understood, which is the first thing to doubt in a leak, or where it has other dates."""
    zone = f" in {timetable.zone}" if timetable.zone else ""
    keys = f", and matched by {layout.keys}" if layout.keys else ""
    return f"Rows were dated by the {timetable.meaning or 'period'} of {layout.origin!r}{zone}{keys}."
