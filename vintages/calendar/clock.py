"""The one place that asks what time it is."""

from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from vintages.calendar.periods import to_day


def _known_zone(zone: str) -> str:
    try:
        return ZoneInfo(zone).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{zone!r} is not a time zone. Write it like America/New_York.") from None


ZoneName = Annotated[str, AfterValidator(_known_zone)]


def now(timezone: str) -> datetime:
    return datetime.now(ZoneInfo(timezone))


def today(timezone: str) -> int:
    return to_day(now(timezone).date())


def timestamp(timezone: str) -> str:
    return now(timezone).isoformat(timespec="seconds")


def timestamp_of(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def day_of(timestamp: str, timezone: str) -> int:
    return to_day(datetime.fromisoformat(timestamp).astimezone(ZoneInfo(timezone)).date())


def midnight(day: str, timezone: str) -> str:
    return datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(timezone)).isoformat()
