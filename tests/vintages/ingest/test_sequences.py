"""Random sequences of things that happen to a change log's file, against a model of the rules."""

import hashlib
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from knowable import InputError
from knowable_vintages.ingest.forget import choose_copy, forget
from tests.support import HEADER, view
from tests.vintages.ingest.bare import BareProject

PERIODS = st.sampled_from(["2019-10-01", "2019-11-01", "2019-12-01"])
VALUES = st.sampled_from([1.25, 2.25, 3.25])


def text(rows):
    return HEADER + "".join(f"x,{period[:7]},{released},{value}\n" for released, period, value in rows)


class ChangeLog(RuleBasedStateMachine):
    """The model: the archive knows every row of every copy that it took and has not forgotten."""

    @initialize()
    def start(self):
        self.folder = tempfile.TemporaryDirectory()
        self.project, self.day, self.name = BareProject(Path(self.folder.name)), 1, "in/0.csv"
        self.rows, self.copies, self.forgotten = [("2020-01-01", "2019-10-01", 1.25)], [], set()
        self.cut = {}
        self.study = self.project.archive(format="releases", path="in")
        self.arrive(self.rows)

    def teardown(self):
        self.folder.cleanup()

    def arrive(self, rows):
        self.project.write(self.name, text(rows))
        self.study.ingest()
        self.rows = rows
        if text(rows) not in self.forgotten:
            self.copies.append(rows)

    def with_release(self, period, value):
        self.day += 1
        return [*self.rows, (f"2020-01-{self.day:02}", period, value)]

    @rule(period=PERIODS, value=VALUES)
    def new_copy(self, period, value):
        self.arrive(self.with_release(period, value))

    @rule()
    def rename(self):
        (self.project.folder / self.name).unlink()
        self.name = self.name.replace(".csv", "0.csv")
        self.arrive(self.rows)

    @precondition(lambda self: self.rows in self.copies)
    @rule()
    def revise_a_released_value(self):
        *rest, (released, period, value) = self.rows
        self.project.write(self.name, text([*rest, (released, period, value + 10)]))
        with pytest.raises(InputError):
            self.study.ingest()
        self.project.write(self.name, text(self.rows))

    @rule(period=PERIODS, value=VALUES, lost=st.integers(2, 5))
    def cut_short(self, period, value, lost):
        rows = self.with_release(period, value)
        self.project.write(self.name, cut := text(rows)[:-lost])
        self.study.ingest()
        self.arrive(rows)
        self.cut[text(rows)] = cut

    @precondition(lambda self: len({text(rows) for rows in self.copies}) > 1)
    @rule()
    def forget_the_newest(self):
        wrong = text(self.copies[-1])
        archive = self.study.archive
        for contents in filter(None, (self.cut.get(wrong), wrong)):
            sha256 = hashlib.sha256(contents.encode()).hexdigest()
            forget(archive, choose_copy(archive.sources["s"], archive.store.manifest().active_receipts("s"), sha256))
        self.forgotten.add(wrong)
        self.copies = [rows for rows in self.copies if text(rows) != wrong]

    @rule()
    def reopen(self):
        self.study = self.project.open()
        assert self.study.verify() == []

    @invariant()
    def views_agree(self):
        known = sorted({row for rows in self.copies for row in rows})
        for day in {f"2020-01-{day:02}" for day in (1, (self.day + 1) // 2, self.day)}:
            assert view(self.study, day) == {period: value for released, period, value in known if released <= day}


TestChangeLog = ChangeLog.TestCase
TestChangeLog.settings = settings(max_examples=8, stateful_step_count=8)
