"""Turn the successive copies of a table of attributes, whose rows state their own dates, into a change log."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import day_text
from knowable_vintages.errors import InputError
from knowable_vintages.readers.context import LINE, Copy, ReadContext, unequal
from knowable_vintages.readers.first_seen.rules import NEVER, Ingest, takes_place_of

ROW = [*LINE, "released"]


@dataclass(frozen=True)
class AttributeCopy:
    """`rows` have `series, entity, released, value, assumed` and the `last` day on which each value holds."""

    copy: Copy
    rows: pd.DataFrame


class AttributeLog:
    """The facts of dated attributes, as their copies are added in the order that they were seen."""

    def __init__(self, reading: ReadContext) -> None:
        self.reading = reading
        self.copies: list[Copy] = []
        # The history as the newest copies state it, and as it was known.
        self.stated = pd.DataFrame()
        self.log = pd.DataFrame()
        self.looked = NEVER

    def add(self, ingest: Ingest, together: list[AttributeCopy]) -> None:
        """Take the copies that one ingest brought."""
        rows = _agreed(together)
        if not self.copies:
            self.stated = rows
            self.log = _changes(self.stated)
        else:
            before = _changes(self.stated)
            expected = [table.rows["entity"] for table in together if self._follows_a_copy(table)]
            self.stated = pd.concat([self._still_stated(together), rows]).drop_duplicates(ROW, keep="last")
            self.log = self._by_sight(before, _changes(self.stated), expected, ingest)
        self.copies += [table.copy for table in together]
        self.looked = int(ingest.last_look())

    def _overwrites(self, table: AttributeCopy) -> bool:
        return any(takes_place_of(table.copy, held, self.reading) for held in self.copies)

    def _follows_a_copy(self, table: AttributeCopy) -> bool:
        """Whether an earlier copy should have held this one's rows. A file of other entities is a first copy."""
        return self._overwrites(table) or bool(table.rows["entity"].isin(self.stated["entity"]).any())

    def _still_stated(self, together: list[AttributeCopy]) -> pd.DataFrame:
        """Drop what a file's next copy restates: each entity's rows from its first on, and all that was scheduled."""
        held = self.stated
        for table in filter(self._overwrites, together):
            firsts = table.rows.groupby(LINE)["released"].min().clip(upper=self.looked + 1)
            held = held[~(held["released"] >= held[LINE].join(firsts, on=LINE)["released"])]
        return held

    def _by_sight(
        self, before: pd.DataFrame, now: pd.DataFrame, expected: list[pd.Series], ingest: Ingest
    ) -> pd.DataFrame:
        """The log, with the changes that were news. From the day seen on, it is as the newest copies state it."""
        compared = now.merge(before[[*ROW, "value"]], on=ROW, how="left", suffixes=("", "_before"), indicator=True)
        is_news = (compared["_merge"] == "left_only") | unequal(compared["value"], compared["value_before"])
        news = now[is_news.to_numpy()]
        was_expected = news["entity"].isin(pd.concat(expected) if expected else [])
        overdue = ingest.days_overdue(news["released"].to_numpy(), np.where(was_expected, self.looked, NEVER))
        is_past = now["released"] <= ingest.seen
        on_the_day = self.log[LINE].drop_duplicates().assign(value=np.nan)
        on_the_day = pd.concat([on_the_day, now[is_past]]).drop_duplicates(LINE, keep="last")
        pieces = [
            self.log[self.log["released"] < ingest.seen],
            news[overdue == 0],
            on_the_day.assign(released=ingest.seen, assumed=True),
            now[now["released"] >= ingest.seen],
        ]
        return _without_repeats(pd.concat(pieces, ignore_index=True).drop_duplicates(ROW, keep="last"))


def _agreed(together: list[AttributeCopy]) -> pd.DataFrame:
    """Merge one ingest's rows. Of one day's the last counts, and without times two values are a conflict."""
    rows = pd.concat([table.rows.assign(file=table.copy.file) for table in together], ignore_index=True)
    if rows["moment"].notna().any():
        rows = rows[~(rows["moment"] < rows.groupby(ROW)["moment"].transform("max"))]
    # Of two spans that begin on one day, the one that goes on took the other's place.
    ends = rows["last"].fillna(np.inf)
    if rows["last"].notna().any():
        rows = rows[ends == ends.groupby([rows[key] for key in ROW]).transform("max")]
    rows = rows.drop_duplicates([*ROW, "value"])
    if (is_clash := rows.duplicated(ROW, keep=False)).any():
        first, second = rows[is_clash].sort_values(ROW, kind="stable")[:2].itertuples()
        raise InputError(
            f"{first.file}, row {first.line} and {second.file}, row {second.line} give two values for {first.series!r} "
            f"in {first.entity!r} from {day_text(first.released)}. Remove one, or keep one kind of row with `where`.",
            asks={"where": None},
            receipt=together[-1].copy.receipt,
        )
    return rows[[*ROW, "value", "assumed", "last"]]


def _changes(stated: pd.DataFrame) -> pd.DataFrame:
    """The rows in order, with a withdrawal after each value that ends with none to follow."""
    rows = stated.sort_values("released", kind="stable")
    following = rows.groupby(LINE)["released"].shift(-1)
    ended = rows[rows["last"].notna() & ~(following <= rows["last"] + 1)]
    withdrawals = ended.assign(released=ended["last"].astype("int64") + 1, value=np.nan)
    return pd.concat([rows, withdrawals], ignore_index=True).drop(columns="last").sort_values("released", kind="stable")


def _without_repeats(log: pd.DataFrame) -> pd.DataFrame:
    log = log.sort_values("released", kind="stable")
    return log[unequal(log["value"], log.groupby(LINE)["value"].shift())]
