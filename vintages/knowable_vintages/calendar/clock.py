"""The one place that asks what time it is."""

from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from knowable_vintages.calendar.periods import Day, to_day


def _known_zone(zone: str) -> str:
    try:
        return ZoneInfo(zone).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{zone!r} is not a time zone. Write it like America/New_York.") from None


ZoneName = Annotated[str, AfterValidator(_known_zone)]


def now(timezone: str) -> datetime:
    """Return the present moment in a time zone."""
    return datetime.now(ZoneInfo(timezone))


def today(timezone: str) -> Day:
    """Return the present day in a time zone."""
    return to_day(now(timezone).date())


def timestamp(timezone: str) -> str:
    """Return the present moment as ISO text."""
    return now(timezone).isoformat(timespec="seconds")


def timestamp_of(seconds: int) -> str:
    """Write seconds since 1970 as ISO text, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def day_of(timestamp: str, timezone: str) -> Day:
    """Return the day on which a moment falls in a time zone."""
    return to_day(datetime.fromisoformat(timestamp).astimezone(ZoneInfo(timezone)).date())


def midnight(day: str, timezone: str) -> str:
    """Return the moment at which a day begins in a time zone, as ISO text."""
    return datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(timezone)).isoformat()
