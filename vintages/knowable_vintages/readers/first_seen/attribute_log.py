"""Turn the successive copies of a table of attributes, whose rows state their own dates, into a change log."""

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import Day, day_text
from knowable_vintages.readers.conflicts import RepeatedFact
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.first_seen.rules import NEVER, Ingest, replaces
from knowable_vintages.readers.parts import SERIES_KEY, Changes, Copy, unequal

_FACT_KEY = [*SERIES_KEY, "released"]


class AttributeLog:
    """The facts of dated attributes, as their copies are added in the order that they were seen."""

    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self.copies: list[Copy] = []
        # The history as the newest copies state it, and as it was known.
        self.stated = pd.DataFrame()
        self.log = pd.DataFrame()
        self.last_checked = NEVER

    def add(self, ingest: Ingest, together: list[Changes]) -> None:
        """Add the copies that one ingest brought. Their rows also have the `last` day on which each holds."""
        rows = _merge_ingest(together)
        if not self.copies:
            self.stated = rows
            self.log = _add_withdrawals(self.stated)
        else:
            before = _add_withdrawals(self.stated)
            expected = [table.rows["entity"] for table in together if self._follows_a_copy(table)]
            self.stated = pd.concat([self._still_stated(together), rows]).drop_duplicates(_FACT_KEY, keep="last")
            self.log = self._updated_log(before, _add_withdrawals(self.stated), expected, ingest)
        self.copies += [table.copy for table in together]
        self.last_checked = Day(int(ingest.last_check()))

    def _overwrites(self, table: Changes) -> bool:
        return any(replaces(table.copy, earlier, self.context) for earlier in self.copies)

    def _follows_a_copy(self, table: Changes) -> bool:
        """Tell whether an earlier copy should have held this one's rows. A file of other entities is a first copy."""
        return self._overwrites(table) or bool(table.rows["entity"].isin(self.stated["entity"]).any())

    def _still_stated(self, together: list[Changes]) -> pd.DataFrame:
        """Drop what a file's next copy restates: each entity's rows from its first on, and all that was scheduled."""
        rows = self.stated
        for table in filter(self._overwrites, together):
            firsts = table.rows.groupby(SERIES_KEY)["released"].min().clip(upper=self.last_checked + 1)
            rows = rows[~(rows["released"] >= rows[SERIES_KEY].join(firsts, on=SERIES_KEY)["released"])]
        return rows

    def _updated_log(
        self, before: pd.DataFrame, now: pd.DataFrame, expected: list[pd.Series], ingest: Ingest
    ) -> pd.DataFrame:
        """Return the log with the new changes. From the day seen on, it is as the newest copies state it."""
        compared = now.merge(
            before[[*_FACT_KEY, "value"]], on=_FACT_KEY, how="left", suffixes=("", "_before"), indicator=True
        )
        is_new = (compared["_merge"] == "left_only").to_numpy()
        news = now[is_new | unequal(compared["value"].to_numpy(), compared["value_before"].to_numpy())]
        was_expected = news["entity"].isin(pd.concat(expected) if expected else [])
        overdue = ingest.days_overdue(news["released"].to_numpy(), np.where(was_expected, self.last_checked, NEVER))
        is_past = now["released"] <= ingest.seen
        on_the_day = self.log[SERIES_KEY].drop_duplicates().assign(value=np.nan)
        on_the_day = pd.concat([on_the_day, now[is_past]]).drop_duplicates(SERIES_KEY, keep="last")
        pieces = [
            self.log[self.log["released"] < ingest.seen],
            news[overdue == 0],
            on_the_day.assign(released=ingest.seen, assumed=True),
            now[now["released"] >= ingest.seen],
        ]
        return _drop_unchanged(pd.concat(pieces, ignore_index=True).drop_duplicates(_FACT_KEY, keep="last"))


def _merge_ingest(together: list[Changes]) -> pd.DataFrame:
    """Merge one ingest's rows. Of one day's the last counts, and without times two values are a conflict."""
    rows = pd.concat([table.rows.assign(file=table.copy.file) for table in together], ignore_index=True)
    if rows["moment"].notna().any():
        rows = rows[~(rows["moment"] < rows.groupby(_FACT_KEY)["moment"].transform("max"))]
    # Of two spans that begin on one day, the one that goes on took the other's place.
    ends = rows["last"].fillna(np.inf)
    if rows["last"].notna().any():
        rows = rows[ends == ends.groupby([rows[key] for key in _FACT_KEY]).transform("max")]
    rows = rows.drop_duplicates([*_FACT_KEY, "value"])
    if (is_clash := rows.duplicated(_FACT_KEY, keep=False)).any():
        first, second = rows[is_clash].sort_values(_FACT_KEY, kind="stable")[:2].to_dict("records")
        raise RepeatedFact(
            f"{first['file']}, row {first['line']} and {second['file']}, row {second['line']} give two values for "
            f"{first['series']!r} in {first['entity']!r} from {day_text(first['released'])}. Remove one.",
            receipt=together[-1].copy.receipt,
        )
    return rows[[*_FACT_KEY, "value", "assumed", "last"]]


def _add_withdrawals(stated: pd.DataFrame) -> pd.DataFrame:
    """Return the rows in order, with a withdrawal after each value that ends with none to follow."""
    rows = stated.sort_values("released", kind="stable")
    following = rows.groupby(SERIES_KEY)["released"].shift(-1)
    ended = rows[rows["last"].notna() & ~(following <= rows["last"] + 1)]
    withdrawals = ended.assign(released=ended["last"].astype("int64") + 1, value=np.nan)
    return pd.concat([rows, withdrawals], ignore_index=True).drop(columns="last").sort_values("released", kind="stable")


def _drop_unchanged(log: pd.DataFrame) -> pd.DataFrame:
    log = log.sort_values("released", kind="stable")
    return log[unequal(log["value"].to_numpy(), log.groupby(SERIES_KEY)["value"].shift().to_numpy())]
