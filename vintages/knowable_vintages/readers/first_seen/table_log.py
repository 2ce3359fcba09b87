"""Turn the successive copies of a table with no vintages into a change log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from knowable_vintages.readers.conflicts import Claim, settle
from knowable_vintages.readers.context import KEY, LINE, Copy, ReadContext
from knowable_vintages.readers.first_seen.rules import NEVER, Ingest, LatePeriods, takes_place_of


@dataclass(frozen=True)
class TableCopy:
    """One copy of a table. Its `rows` are released at their lag, and `contents` is a hash of its bytes."""

    copy: Copy
    contents: int
    rows: pd.DataFrame
    fresh_until: int

    @cached_property
    def last_end(self) -> int:
        return int(self.rows["end"].max()) if len(self.rows) else NEVER


def _differs(values: pd.Series, others: pd.Series) -> np.ndarray:
    """Saving a table again can cost a number its last binary digits. That is no revision."""
    return ~np.isclose(values, others, rtol=1e-14, atol=0)


class TableLog:
    """The facts of a table, as its copies are added in the order that they were seen."""

    def __init__(self, reading: ReadContext) -> None:
        self.reading = reading
        self.copies: list[TableCopy] = []
        self.older_downloads: dict[str, TableCopy] = {}
        self.late_periods = LatePeriods()
        # Besides the facts, `copy_number` is the place in `copies` of the last copy that gave each value.
        self.log = pd.DataFrame()
        # For each series and entity: its `first` period, the `copy_number` that speaks for it, and the last day that
        # someone `looked` at such a copy while it was fresh.
        self.coverage = pd.DataFrame(columns=[*LINE, "first", "copy_number", "looked"]).set_index(LINE).astype(int)

    def add(self, ingest: Ingest, together: list[TableCopy]) -> None:
        """Take the copies that one ingest brought."""
        self.older_downloads |= {table.copy.file: table for table in together if self._is_older_download(table)}
        together = [table for table in together if len(table.rows) and not self._is_older_download(table)]
        if not together:
            return
        copy_numbers = range(len(self.copies), len(self.copies) + len(together))
        news = [
            self._news(table).assign(copy_number=copy_number)
            for copy_number, table in zip(copy_numbers, together, strict=True)
        ]
        self.copies += together
        rows = self._agreed(pd.concat(news, ignore_index=True))
        for copy_number in copy_numbers:
            self._take_over_coverage(copy_number, copy_numbers.start)
        self.log = self._with_later_rows(rows, ingest) if len(self.log) else rows
        self._note_looks(copy_numbers, ingest)

    def _last_of_its_name(self, table: TableCopy) -> TableCopy | None:
        return next((held for held in reversed(self.copies) if held.copy.file == table.copy.file), None)

    def _is_older_download(self, table: TableCopy) -> bool:
        """An earlier, shorter download that turns up again is no revision back to its values."""
        if not any(held.contents == table.contents for held in self.copies):
            return False
        return table.last_end < (self._last_of_its_name(table) or self.copies[-1]).last_end

    def _news(self, table: TableCopy) -> pd.DataFrame:
        """The rows that the file did not hold before. Saving it again must not undo another file's revisions."""
        before = self._last_of_its_name(table) or self.older_downloads.get(table.copy.file)
        receipts = self.reading.receipts
        if before is None or receipts[before.copy.receipt].is_gone_by(receipts[table.copy.receipt]):
            return table.rows
        values_before = table.rows[KEY].merge(before.rows, on=KEY, how="left")["value"]
        spanned = before.rows["end"].between(table.rows["end"].min(), table.last_end)
        if values_before.count() < spanned.sum():
            self._note_rewrite(table, before)
        return table.rows[_differs(table.rows["value"], values_before)]

    def _note_rewrite(self, table: TableCopy, earlier: TableCopy) -> None:
        """Note a copy that could stand in for an earlier one. A recent window, or a file of some entities, cannot."""
        reaches_as_far_back = table.rows["end"].min() <= earlier.rows["end"].min()
        ours, theirs = (pd.MultiIndex.from_frame(one.rows[LINE].drop_duplicates()) for one in (table, earlier))
        if reaches_as_far_back and (takes_place_of(table.copy, earlier.copy, self.reading) or theirs.isin(ours).all()):
            self.reading.note_rewrite(table.copy, earlier.copy)

    def _settle(self, rows: pd.DataFrame) -> None:
        """Refuse these values of one fact, or note which of them wins."""
        claims = [
            Claim(self.copies[copy_number].copy, self.copies[copy_number].last_end, value)
            for copy_number, value in zip(rows["copy_number"], rows["value"], strict=True)
        ]
        claims.sort(key=lambda claim: claim.standing, reverse=True)
        series, entity, period, released = rows.iloc[0][[*KEY, "released"]]
        accept = self.reading.source.corrections == "accept"
        self.reading.notes.append(settle((series, entity), period, released, claims, accept))

    def _agreed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Merge one ingest's rows. Values that differ are conflicts, not revisions."""
        rows = rows.iloc[
            np.argsort([-self.copies[copy_number].last_end for copy_number in rows["copy_number"]], kind="stable")
        ]
        is_disputed = _differs(rows["value"], rows.groupby(KEY)["value"].transform("first"))
        for key in rows[is_disputed].drop_duplicates("copy_number")[KEY].to_numpy():
            self._settle(rows[(rows[KEY] == key).all(axis=1)])
        return rows.drop_duplicates(KEY)

    def _take_over_coverage(self, copy_number: int, first_of_ingest: int) -> None:
        """Give this copy the series and entities of the copies that it replaces, also those that it lacks."""
        if self.coverage.empty:
            return
        table = self.copies[copy_number]
        is_shared = self.coverage.index.isin(pd.MultiIndex.from_frame(table.rows[LINE].drop_duplicates()))
        replaced = {held for held in self.coverage.loc[is_shared, "copy_number"].unique() if held < first_of_ingest}
        replaced |= {
            held for held in range(first_of_ingest) if takes_place_of(table.copy, self.copies[held].copy, self.reading)
        }
        self.coverage.loc[self.coverage["copy_number"].isin(replaced), "copy_number"] = copy_number

    def _follows(self, table: TableCopy, held: TableCopy) -> bool:
        """Whether a copy is the next one of a file that was held, under whatever name."""
        receipt = self.reading.receipts[table.copy.receipt]
        is_overwritten = any(
            r.file == receipt.file and r.ingest < receipt.ingest for r in self.reading.receipts.values()
        )
        return is_overwritten or table.last_end > held.last_end or takes_place_of(table.copy, held.copy, self.reading)

    def _with_later_rows(self, rows: pd.DataFrame, ingest: Ingest) -> pd.DataFrame:
        newest = self.log.drop_duplicates(KEY, keep="last")[[*KEY, "value", "copy_number"]]
        rows = rows.merge(newest, on=KEY, how="left", suffixes=("", "_held"))
        is_new = rows["value_held"].isna()
        is_changed = self._revisions(rows, ~is_new & _differs(rows["value"], rows["value_held"]))
        self.reading.revised_tables.update(rows.loc[is_changed, "series"])

        may_revise = [k for k, table in enumerate(self.copies) if table.copy.receipt in self.reading.may_revise]
        is_beside_revision = is_changed.groupby([rows["copy_number"], rows["entity"]]).transform("any")
        is_beside_revision |= rows["copy_number"].isin(may_revise)
        is_late = self._late_rows(rows[is_new], ingest).reindex(rows.index, fill_value=False)
        rows["known"] = ingest.known_from(rows["released"].to_numpy(), is_late | is_changed, is_beside_revision)
        self._note_late_periods(rows[is_new], is_late[is_new], ingest)

        rows["released"] = rows["known"]
        log = pd.concat([self.log, rows.loc[is_new | is_changed, self.log.columns]], ignore_index=True)
        self._note_copy_numbers(log, rows[~is_new & ~_differs(rows["value"], rows["value_held"])])
        return log.drop_duplicates([*KEY, "released"], keep="last")

    def _revisions(self, rows: pd.DataFrame, differs: pd.Series) -> pd.Series:
        """Which of the rows that differ from the held value revise it. The others are conflicts between files."""
        is_revision = differs.copy()
        for (copy_number, held), changed in rows[differs].groupby(["copy_number", "copy_number_held"]):
            table = self.copies[copy_number]
            earlier = self.copies[int(held)]
            if self._follows(table, earlier):
                self._note_rewrite(table, earlier)
            else:
                row = changed[:1]
                self._settle(pd.concat([row, row.assign(copy_number=int(held), value=row["value_held"])]))
                is_revision[changed.index] = False
        return is_revision

    def _note_copy_numbers(self, log: pd.DataFrame, confirmed: pd.DataFrame) -> None:
        copy_numbers = log[KEY].merge(confirmed[[*KEY, "copy_number"]], on=KEY, how="left")["copy_number"]
        log["copy_number"] = copy_numbers.fillna(log["copy_number"]).astype(int)

    def _late_rows(self, new: pd.DataFrame, ingest: Ingest) -> pd.Series:
        """Which new rows a fresh copy lacked after their lag. An entity's other new rows are then as late."""
        own = new[LINE].join(self.coverage, on=LINE)
        # An entity that a file's earlier copy lacked altogether was looked for along with the rest of its series.
        of_series = self.coverage.groupby(["copy_number", "series"])["looked"].max()
        looked = own["looked"].fillna(
            new[["copy_number", "series"]].join(of_series, on=["copy_number", "series"])["looked"]
        )
        is_awaited = looked.notna() & ~(new["period"] <= own["first"])  # older history was never missing
        # A copy that had the period for others should have had this row, even if it was seen on the day it was due.
        periods_held = pd.MultiIndex.from_frame(self.log[["series", "period"]].drop_duplicates())
        was_left_out = pd.MultiIndex.from_frame(new[["series", "period"]]).isin(periods_held) & (
            looked == new["released"]
        )
        looked = looked + was_left_out
        overdue = ingest.days_overdue(new["released"].to_numpy(), looked.where(is_awaited, NEVER).to_numpy("int64"))
        days = pd.Series(overdue, new.index)
        for series, most in days[days > 0].groupby(new["series"]).max().items():
            self.reading.note_overdue(str(series), int(most))
        is_late = is_awaited & (days.groupby([new["series"], new["entity"]]).transform("max") > 0)
        # A late copy shows that its source was behind, even if it is itself too old to count as fresh.
        self.coverage.loc[self.coverage.index.isin(pd.MultiIndex.from_frame(new.loc[is_late, LINE])), "looked"] = (
            ingest.seen
        )
        # A new series has no record of its own, so it is as late as the rest of its copy.
        return is_late | (looked.isna() & is_late.groupby([new["copy_number"], new["end"]]).transform("any"))

    def _note_late_periods(self, new: pd.DataFrame, is_late: pd.Series, ingest: Ingest) -> None:
        """Only a period that came late for all its entities casts doubt on the source's lag."""
        is_next = new["end"] > self.log.groupby("series")["end"].max().reindex(new["series"]).to_numpy()
        periods = new[is_next].assign(is_late=is_late).groupby("end")[["released", "known", "is_late"]].min()
        due = periods["released"].to_numpy()
        known = periods["known"].to_numpy()
        self.late_periods.note(ingest, periods.index.to_numpy(), due, known, bool(periods["is_late"].any()))

    def _note_looks(self, copy_numbers: range, ingest: Ingest) -> None:
        found = [
            self.copies[copy_number]
            .rows.groupby(LINE)["period"]
            .min()
            .to_frame("first")
            .assign(copy_number=copy_number, looked=NEVER)
            for copy_number in copy_numbers
        ]
        coverage = (
            pd.concat([self.coverage, *found])
            .groupby(LINE)
            .agg({"first": "min", "copy_number": "max", "looked": "max"})
        )
        fresh_until = np.array([table.fresh_until for table in self.copies])[coverage["copy_number"].to_numpy("int64")]
        self.coverage = coverage.assign(looked=np.maximum(coverage["looked"], ingest.last_look(fresh_until)))
