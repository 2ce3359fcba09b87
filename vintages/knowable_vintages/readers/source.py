"""The base class of readers. A format overrides `read` or, if its files depend on each other, `read_all`."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.lags import Lag
from knowable_vintages.calendar.periods import Day, Frequency
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.parts import Part
from knowable_vintages.readers.source_keys import SourceKeys
from knowable_vintages.store.manifest import Receipt


class Source(SourceKeys):
    """Where a source's files are, and how to read them."""

    def read(self, file: File, context: ReadContext) -> Iterator[Part]:
        """Yield the facts in one file."""
        raise NotImplementedError

    def read_all(self, copies: Iterable[File], context: ReadContext) -> Iterator[Part]:
        """Yield the facts in all the kept copies, which come in the order that they were seen."""
        for file in context.files(copies):
            with context.in_copy(file.receipt):
                yield from self.read(file, context)

    def copies_read(self, receipts: list[Receipt], timezone: str) -> list[Receipt]:
        """Return the copies that count, in the order that they became public.

        Of one day's commits or queries, only the last counts.
        """

        def is_commit_or_query(receipt: Receipt) -> bool:
            return bool(receipt.commit) or (receipt.is_query and self.is_dated_by_query)

        if not any(map(is_commit_or_query, receipts)):
            return receipts
        wanted = [receipt for receipt in receipts if not (receipt.commit or "").startswith(tuple(self.skip_commits))]
        wanted.sort(key=lambda receipt: datetime.fromisoformat(receipt.public_since))
        last_of_day = {
            (r.file, clock.day_of(r.public_since, timezone)): r.number for r in wanted if is_commit_or_query(r)
        }
        counted = set(last_of_day.values())
        return [receipt for receipt in wanted if not is_commit_or_query(receipt) or receipt.number in counted]

    @property
    def lag(self) -> Lag | None:
        """For a source with no vintages, how long after a period's last day its value is due."""
        return None

    @property
    def is_plan(self) -> bool:
        """Whether its values are taken to be known before their periods end, and so are no outcomes."""
        return False

    def date_in_name(self, file: str) -> str:
        """Return the date in a file's name, if that dates it. Equal contents under another date are another vintage."""
        return ""

    def summaries(self, series: str) -> dict[str, str]:
        """Return how a series' days or weeks are summarised over a longer period, by that period's frequency."""
        return {"monthly": self.monthly, "weekly": self.weekly}

    def fills_with_zero(self, series: str) -> bool:
        """Tell whether a series' facts with no entity, all 0, stand for each entity that has none in that period."""
        return False

    def next_posting(self, last_end: Day, frequency: Frequency) -> range:
        """Return the days from when the next period's numbers are public until its file is late."""
        return range(0)
