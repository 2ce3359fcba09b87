"""Turn the successive copies of a table with no vintages into a change log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import Day
from knowable_vintages.readers.conflicts import Claim, settle
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.first_seen.rules import NEVER, Ingest, LatePeriods, replaces
from knowable_vintages.readers.parts import PERIOD_KEY, SERIES_KEY, Copy


@dataclass(frozen=True)
class TableCopy:
    """One copy of a table. Its `rows` are released at their lag, and `contents` is a hash of its bytes."""

    copy: Copy
    contents: int
    rows: pd.DataFrame
    fresh_until: int

    @cached_property
    def last_end(self) -> int:
        """The last day of the newest period."""
        return int(self.rows["end"].max()) if len(self.rows) else NEVER

    @property
    def series_keys(self) -> pd.MultiIndex:
        """The distinct pairs of series and entity."""
        return pd.MultiIndex.from_frame(self.rows[SERIES_KEY].drop_duplicates())


def _differs(values: pd.Series, others: pd.Series) -> np.ndarray:
    """Tell where values differ by more than the last binary digits, which saving a table again can change."""
    return ~np.isclose(values, others, rtol=1e-14, atol=0, equal_nan=True)


def _is_among(keys: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """Tell which of these keys some of the rows have."""
    return pd.MultiIndex.from_frame(keys).isin(pd.MultiIndex.from_frame(rows[keys.columns]))


class TableLog:
    """The facts of a table, as its copies are added in the order that they were seen."""

    def __init__(self, context: ReadContext, is_plan: bool) -> None:
        self.context = context
        self.is_plan = is_plan
        self.copies: list[TableCopy] = []
        self.older_downloads: dict[str, TableCopy] = {}
        self.late_periods = LatePeriods()
        # Besides the facts, `copy_number` is the index in `copies` of the last copy that gave each value.
        self.log = pd.DataFrame()
        # For each series and entity: its `first` period, the `copy_number` that speaks for it, and the last day that
        # such a copy was `last_checked` while it was fresh.
        columns = [*SERIES_KEY, "first", "copy_number", "last_checked"]
        self.coverage = pd.DataFrame(columns=columns).set_index(SERIES_KEY).astype(int)

    def add(self, ingest: Ingest, together: list[TableCopy]) -> None:
        """Add the copies that one ingest brought."""
        self.older_downloads |= {table.copy.file: table for table in together if self._is_older_download(table)}
        together = [table for table in together if len(table.rows) and not self._is_older_download(table)]
        if not together:
            return
        copy_numbers = range(len(self.copies), len(self.copies) + len(together))
        news = [
            self._new_rows(table).assign(copy_number=copy_number)
            for copy_number, table in zip(copy_numbers, together, strict=True)
        ]
        if self.is_plan and len(self.log):
            news += [
                self._cancelled_rows(table, together, ingest.seen).assign(copy_number=copy_number)
                for copy_number, table in zip(copy_numbers, together, strict=True)
            ]
        self.copies += together
        rows = self._merge_ingest(pd.concat(news, ignore_index=True))
        for copy_number in copy_numbers:
            self._take_over_coverage(copy_number, copy_numbers.start)
        self.log = self._extended_log(rows, ingest) if len(self.log) else rows
        self._note_checks(copy_numbers, ingest)

    def _last_of_its_name(self, table: TableCopy) -> TableCopy | None:
        return next((earlier for earlier in reversed(self.copies) if earlier.copy.file == table.copy.file), None)

    def _is_older_download(self, table: TableCopy) -> bool:
        """Tell whether a copy is an earlier, shorter download that has turned up again, and so is no revision."""
        if not any(earlier.contents == table.contents for earlier in self.copies):
            return False
        latest = self._last_of_its_name(table) or self.copies[-1]
        undoes_an_edit = self.is_plan and replaces(table.copy, latest.copy, self.context)
        return table.last_end < latest.last_end and not undoes_an_edit

    def _new_rows(self, table: TableCopy) -> pd.DataFrame:
        """Return the rows that the file did not hold before. Saving it again must not undo another file's revisions."""
        before = self._last_of_its_name(table) or self.older_downloads.get(table.copy.file)
        receipts = self.context.receipts
        if before is None or receipts[before.copy.receipt].is_gone_by(receipts[table.copy.receipt]):
            return table.rows
        values_before = table.rows[PERIOD_KEY].merge(before.rows, on=PERIOD_KEY, how="left")["value"]
        spanned = before.rows["end"].between(table.rows["end"].min(), table.last_end)
        if values_before.count() < spanned.sum():
            self._note_rewrite(table, before)
        return table.rows[_differs(table.rows["value"], values_before)]

    def _cancelled_rows(self, table: TableCopy, together: list[TableCopy], seen: Day) -> pd.DataFrame:
        """Return a withdrawal for each period to come that a copy of a plan drops, such as a promotion.

        Under a new name it may be only the next instalment, so it speaks only for its own entities and periods.
        """
        planned = self.log.drop_duplicates(PERIOD_KEY, keep="last").dropna(subset="value")
        planned = planned[planned["end"] >= seen]
        numbers = planned["copy_number"].to_numpy()
        has_same_name = np.array([earlier.copy.file == table.copy.file for earlier in self.copies])[numbers]
        is_replaced = np.array([replaces(table.copy, earlier.copy, self.context) for earlier in self.copies])[numbers]
        is_covered = _is_among(planned[SERIES_KEY], table.rows) & (planned["end"] >= table.rows["end"].min())
        is_kept = _is_among(planned[PERIOD_KEY], pd.concat([other.rows for other in together]))
        return planned[(has_same_name | (is_replaced & is_covered)) & ~is_kept].assign(value=np.nan)

    def _note_rewrite(self, table: TableCopy, earlier: TableCopy) -> None:
        """Note a copy that could stand in for an earlier one. A recent window, or a file of some entities, cannot."""
        reaches_as_far_back = table.rows["end"].min() <= earlier.rows["end"].min()
        has_all_series = earlier.series_keys.isin(table.series_keys).all()
        if reaches_as_far_back and (replaces(table.copy, earlier.copy, self.context) or has_all_series):
            self.context.rewrites.add((table.copy.receipt, earlier.copy.receipt))

    def _settle(self, rows: pd.DataFrame) -> None:
        """Refuse these values of one fact, or note which of them wins."""
        claims = [
            Claim(self.copies[copy_number].copy, self.copies[copy_number].last_end, value)
            for copy_number, value in zip(rows["copy_number"], rows["value"], strict=True)
        ]
        claims.sort(key=lambda claim: claim.precedence, reverse=True)
        series, entity, period, released = rows.iloc[0][[*PERIOD_KEY, "released"]]
        accept = self.context.accepts_corrections
        self.context.notes.append(settle((series, entity), period, released, claims, accept))

    def _merge_ingest(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Merge one ingest's rows. Values that differ are conflicts, not revisions."""
        last_ends = np.array([table.last_end for table in self.copies])[rows["copy_number"].to_numpy()]
        rows = rows.iloc[np.argsort(-last_ends, kind="stable")]
        is_disputed = _differs(rows["value"], rows.groupby(PERIOD_KEY)["value"].transform("first"))
        for key in rows[is_disputed].drop_duplicates("copy_number")[PERIOD_KEY].to_numpy():
            self._settle(rows[(rows[PERIOD_KEY] == key).all(axis=1)])
        return rows.drop_duplicates(PERIOD_KEY)

    def _take_over_coverage(self, copy_number: int, first_of_ingest: int) -> None:
        """Give this copy the series and entities of the copies that it replaces, also those that it lacks."""
        if self.coverage.empty:
            return
        table = self.copies[copy_number]
        is_shared = self.coverage.index.isin(table.series_keys)
        replaced = {
            earlier for earlier in self.coverage.loc[is_shared, "copy_number"].unique() if earlier < first_of_ingest
        }
        replaced |= {
            earlier
            for earlier in range(first_of_ingest)
            if replaces(table.copy, self.copies[earlier].copy, self.context)
        }
        self.coverage.loc[self.coverage["copy_number"].isin(replaced), "copy_number"] = copy_number

    def _follows(self, table: TableCopy, earlier: TableCopy) -> bool:
        """Tell whether a copy is the next one of an earlier file, under whatever name."""
        receipt = self.context.receipts[table.copy.receipt]
        is_overwritten = any(
            r.file == receipt.file and r.ingest < receipt.ingest for r in self.context.receipts.values()
        )
        return is_overwritten or table.last_end > earlier.last_end or replaces(table.copy, earlier.copy, self.context)

    def _extended_log(self, rows: pd.DataFrame, ingest: Ingest) -> pd.DataFrame:
        """Return the log with a later ingest's new and revised rows, each released when it could be known."""
        newest = self.log.drop_duplicates(PERIOD_KEY, keep="last")[[*PERIOD_KEY, "value", "copy_number"]]
        rows = rows.merge(newest, on=PERIOD_KEY, how="left", suffixes=("", "_before"))
        is_new = rows["copy_number_before"].isna()
        is_changed = self._revisions(rows, ~is_new & _differs(rows["value"], rows["value_before"]))
        self.context.revised_tables.update(rows.loc[is_changed, "series"])

        may_revise = [k for k, table in enumerate(self.copies) if table.copy.receipt in self.context.may_revise]
        is_beside_revision = is_changed.groupby([rows["copy_number"], rows["entity"]]).transform("any")
        is_beside_revision |= rows["copy_number"].isin(may_revise)
        is_late = self._late_rows(rows[is_new], ingest).reindex(rows.index, fill_value=False)
        rows["known"] = ingest.known_from(rows["released"].to_numpy(), is_late | is_changed, is_beside_revision)
        self._note_late_periods(rows[is_new], is_late[is_new], ingest)

        rows["released"] = rows["known"]
        log = pd.concat([self.log, rows.loc[is_new | is_changed, self.log.columns]], ignore_index=True)
        self._credit_confirming_copies(log, rows[~is_new & ~_differs(rows["value"], rows["value_before"])])
        return log.drop_duplicates([*PERIOD_KEY, "released"], keep="last")

    def _revisions(self, rows: pd.DataFrame, differs: pd.Series) -> pd.Series:
        """Tell which of the rows that differ from the log revise it. The others are conflicts between files."""
        is_revision = differs.copy()
        for _, changed in rows[differs].groupby(["copy_number", "copy_number_before"]):
            table = self.copies[changed["copy_number"].iloc[0]]
            earlier_number = int(changed["copy_number_before"].iloc[0])
            earlier = self.copies[earlier_number]
            if self._follows(table, earlier):
                self._note_rewrite(table, earlier)
            else:
                row = changed[:1]
                self._settle(pd.concat([row, row.assign(copy_number=earlier_number, value=row["value_before"])]))
                is_revision[changed.index] = False
        return is_revision

    def _credit_confirming_copies(self, log: pd.DataFrame, confirmed: pd.DataFrame) -> None:
        """Put each fact of the log down to the latest copy that repeats its value."""
        matched = log[PERIOD_KEY].merge(confirmed[[*PERIOD_KEY, "copy_number"]], on=PERIOD_KEY, how="left")
        log["copy_number"] = matched["copy_number"].fillna(log["copy_number"]).astype(int)

    def _late_rows(self, new: pd.DataFrame, ingest: Ingest) -> pd.Series:
        """Tell which new rows a fresh copy lacked after their lag. An entity's other new rows are then as late."""
        own = new[SERIES_KEY].join(self.coverage, on=SERIES_KEY)
        # An entity that a file's earlier copy lacked altogether was looked for along with the rest of its series.
        of_series = self.coverage.groupby(["copy_number", "series"])["last_checked"].max()
        with_series = new[["copy_number", "series"]].join(of_series, on=["copy_number", "series"])
        last_checked = own["last_checked"].fillna(with_series["last_checked"])
        is_older_history = new["period"] <= own["first"]
        if self.is_plan:  # an entity's first row may be just its first promotion
            is_older_history &= new["end"] < np.minimum(self.log["end"].min(), last_checked)
        is_awaited = last_checked.notna() & ~is_older_history
        # A copy that had the period for others should have had this row, even if it was seen on the day it was due.
        others_had_it = _is_among(new[["series", "period"]], self.log[["series", "period"]].drop_duplicates())
        was_left_out = others_had_it & (last_checked == new["released"])
        last_checked = last_checked + was_left_out
        overdue = ingest.days_overdue(
            new["released"].to_numpy(), last_checked.where(is_awaited, NEVER).to_numpy("int64")
        )
        days = pd.Series(overdue, new.index)
        for series, most in days[days > 0].groupby(new["series"]).max().items():
            self.context.note_overdue(str(series), int(most))
        is_late = is_awaited & (days.groupby([new["series"], new["entity"]]).transform("max") > 0)
        # A late copy shows that its source was behind, even if it is itself too old to count as fresh.
        has_late_row = self.coverage.index.isin(pd.MultiIndex.from_frame(new.loc[is_late, SERIES_KEY]))
        self.coverage.loc[has_late_row, "last_checked"] = ingest.seen
        # A new series has no record of its own, so it is as late as the rest of its copy.
        return is_late | (last_checked.isna() & is_late.groupby([new["copy_number"], new["end"]]).transform("any"))

    def _note_late_periods(self, new: pd.DataFrame, is_late: pd.Series, ingest: Ingest) -> None:
        """Note the periods that came late for all their entities. Only those cast doubt on the source's lag."""
        is_next = new["end"] > self.log.groupby("series")["end"].max().reindex(new["series"]).to_numpy()
        periods = new[is_next].assign(is_late=is_late).groupby("end")[["released", "known", "is_late"]].min()
        due = periods["released"].to_numpy()
        known = periods["known"].to_numpy()
        self.late_periods.note(ingest, periods.index.to_numpy(), due, known, bool(periods["is_late"].any()))

    def _note_checks(self, copy_numbers: range, ingest: Ingest) -> None:
        """Add these copies' series to `coverage`, and count this ingest's checks for each copy that is still fresh."""
        found = []
        for copy_number in copy_numbers:
            firsts = self.copies[copy_number].rows.groupby(SERIES_KEY)["period"].min()
            found.append(firsts.to_frame("first").assign(copy_number=copy_number, last_checked=NEVER))
        by_series = pd.concat([self.coverage, *found]).groupby(SERIES_KEY)
        coverage = by_series.agg({"first": "min", "copy_number": "max", "last_checked": "max"})
        fresh_until = np.array([table.fresh_until for table in self.copies])[coverage["copy_number"].to_numpy("int64")]
        self.coverage = coverage.assign(
            last_checked=np.maximum(coverage["last_checked"], ingest.last_check(fresh_until))
        )
