"""Find the day on which a written time falls, and ask for the time zone where that is unclear."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.calendar.periods import Day, first_day, month_of, to_day
from knowable_vintages.errors import BadCell
from knowable_vintages.files.parse_options import ParseOptions

_TIME = re.compile(
    r"[ t](?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)? ?"
    r"(?:(?P<zone>(?:utc|gmt)?(?P<sign>[+-])(?P<hours>[01]\d):?(?P<minutes>[0-5]\d)?|z|utc|gmt)(?!\w)|$)",
    re.IGNORECASE,
)
_ZONE_NAME = re.compile(
    r"\b([A-Z]{2,4}T|[ECMP]T|UTC|Z|MSK|MES?Z|Eastern|Central|Mountain|Pacific|[A-Z][a-z]+/[A-Z]\w+)\b"
)
_NAMES_OF_UTC = ("UTC", "GMT", "Z")
# Where several zones fit, a question offers one of these.
_FAMILIAR_ZONES = (
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "Europe/London",
    "Europe/Berlin",
    "Europe/Athens",
    "Europe/Moscow",
    "Asia/Dubai",
    "Asia/Kolkata",
    "Asia/Bangkok",
    "Asia/Shanghai",
    "Asia/Tokyo",
    "Australia/Sydney",
    "Pacific/Auckland",
)
# One zone's midnights fall at a few times in UTC: in summer, in winter, and under its older rules.
_MOST_TIMES_OF_MIDNIGHT = 4
_SHORTEST_MONTH_DAYS = 28
_NOON = 12


def move_to_zone(texts: Sequence[str], days: Sequence[Day], options: ParseOptions, are_periods: bool) -> list[Day]:
    """Move one column's `days`, which are the dates as written in its `texts`, to the days on which their times fall.

    Programs store a plain date as a midnight: a period's in any zone, and other dates' in UTC or the source's zone.
    A column of nothing else stays on its days.
    """
    pattern = options.date_format or ""
    # Patterns are slow, and a time with no zone stays on its day.
    has_zone = options.source_timezone or "%z" in pattern.lower() or _name_in_pattern(pattern)
    written = {
        position: moment
        for position, (text, day) in enumerate(zip(texts, days, strict=True))
        if (moment := _written_time(text, day, pattern if has_zone else None))
    }
    if _are_plain_dates(written.values(), are_periods):
        return list(days)
    if options.source_timezone:
        source_zone = ZoneInfo(options.source_timezone)
        moments = {
            position: moment.replace(tzinfo=moment.tzinfo or source_zone) for position, moment in written.items()
        }
        are_dates = (are_periods and not options.lists_events) or _are_midnights(moments.values(), source_zone)
        zone = source_zone if are_dates else ZoneInfo(options.timezone)
    else:
        zone = ZoneInfo(options.timezone)
        moments = {position: moment for position, moment in written.items() if moment.tzinfo}
        _ask_about_abbreviation(texts, {position: written[position] for position in written.keys() - moments}, options)
        if _are_plain_dates(moments.values(), are_periods):
            return list(days)
        if are_periods and not _are_midnights(moments.values(), zone):
            _ask_about_midnights(moments, zone)
    return [_day_in(moments[position], zone) if position in moments else day for position, day in enumerate(days)]


def _written_time(text: str, day: Day, date_format: str | None) -> datetime | None:
    """Return the time that a text states on its day, with a zone only if the text gives the offset."""
    midnight = datetime(1970, 1, 1) + timedelta(days=day)
    if midnight.year == datetime.max.year:  # it stands for no end
        return None
    match = _TIME.search(text)
    if date_format and not (match and match["zone"]) and (moment := _time_by_format(text, midnight, date_format)):
        return moment
    if not match:
        return None
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].lower() == "pm" else 0)
    # Only a colon or a zone tells a time from the year in `5 March 2024`.
    if not match["zone"] and ":" not in match[0]:
        return None
    moment = midnight + timedelta(hours=hour, minutes=int(match["minute"]), seconds=float(match["second"] or 0))
    offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    return moment.replace(tzinfo=timezone(-offset if match["sign"] == "-" else offset)) if match["zone"] else moment


def _time_by_format(text: str, midnight: datetime, date_format: str) -> datetime | None:
    with suppress(ValueError, re.error):
        if date_format == "excel" and "." in text:
            return midnight + timedelta(seconds=round(float(text) % 1 * 86400))
        if re.search("%[HIXz]", date_format):
            moment = datetime.combine(midnight, datetime.strptime(text, date_format).timetz())
            is_utc = not moment.tzinfo and _zone_name(text, date_format) in _NAMES_OF_UTC
            return moment.replace(tzinfo=UTC) if is_utc else moment
    return None


def _zone_name(text: str, date_format: str) -> str | None:
    """Return the name, such as EST, that a pattern spells out or reads from the text."""
    if "%Z" in date_format:
        with suppress(ValueError, re.error):
            return time.strptime(text, date_format).tm_zone.upper()
    return _name_in_pattern(date_format)


@cache
def _name_in_pattern(date_format: str) -> str | None:
    match = _ZONE_NAME.search(re.sub("%.|_", " ", date_format))
    return match[0] if match else None


def _ask_about_abbreviation(texts: Sequence[str], unzoned: dict[int, datetime], options: ParseOptions) -> None:
    """Ask which zone a name stands for, unless the study's goes by it. CST is both Chicago's and Shanghai's."""
    if not (unzoned and options.date_format):
        return
    position = min(unzoned)
    name = _zone_name(texts[position], options.date_format)
    year = unzoned[position].year
    if not name or name in _NAMES_OF_UTC or _has_abbreviation(options.timezone, name, year):
        return
    example = next((zone for zone in _zones() if _has_abbreviation(zone, name, year)), _FAMILIAR_ZONES[0])
    problem = f"names its time zone only as {name}. Say which zone that is, such as `timezone: {example}` on the source"
    raise BadCell(position, problem, {"timezone": example})


def _has_abbreviation(zone: str, name: str, year: int) -> bool:
    return name in (zone, *(datetime(year, month, 1, tzinfo=ZoneInfo(zone)).tzname() for month in (1, 7)))


def _ask_about_midnights(moments: dict[int, datetime], study_zone: ZoneInfo) -> None:
    """Ask for the zone of periods that are all midnights somewhere east of ours, where each falls a day later."""
    times = {moment.astimezone(UTC).time() for moment in moments.values()}
    if len(times) > _MOST_TIMES_OF_MIDNIGHT:
        return
    zone = next((zone for zone in _zones() if _are_midnights(moments.values(), ZoneInfo(zone))), None)
    if zone is None:
        return
    days = {position: _day_in(moment, ZoneInfo(zone)) for position, moment in moments.items()}
    moved = [position for position, moment in moments.items() if _day_in(moment, study_zone) != days[position]]
    distinct = np.unique(list(days.values()))
    # Another day makes another month only at a month's end. And days are often stamped with a fixed morning or noon.
    begin_months = (distinct == first_day(month_of(distinct))).all()
    are_days_or_weeks = (np.diff(distinct) < _SHORTEST_MONTH_DAYS).any()
    is_fixed_stamp = len(times) == 1 and min(times).hour <= _NOON
    if moved and (begin_months or (are_days_or_weeks and not is_fixed_stamp)):
        problem = (
            f"is the next day's midnight in {zone}, and its whole column is midnights there. Say in which zone these "
            f"dates are meant: `timezone: {zone}` on the source, or `timezone: {study_zone.key}` for their days there"
        )
        raise BadCell(moved[0], problem, {"timezone": zone})


@cache
def _zones() -> list[str]:
    return [*_FAMILIAR_ZONES, *sorted(zone for zone in available_timezones() if "/" in zone)]


def _is_midnight(moment: datetime) -> bool:
    return moment.time() == datetime.min.time()


def _are_plain_dates(moments: Iterable[datetime], are_periods: bool) -> bool:
    """Tell whether these times only stand for dates: midnights in UTC or, for periods, in any zone."""
    return all(_is_midnight(moment) and (are_periods or not moment.utcoffset()) for moment in moments)


def _are_midnights(moments: Iterable[datetime], zone: ZoneInfo) -> bool:
    return all(_is_midnight(moment.astimezone(zone)) for moment in moments)


def _day_in(moment: datetime, zone: ZoneInfo) -> Day:
    return to_day(moment.astimezone(zone).date())


def timestamps_to_days(cells: pa.Array, options: ParseOptions, are_periods: bool) -> pa.Array:
    """Turn a column of ISO timestamps into their days, because millions of distinct ones are slow to read singly."""
    times = pc.utf8_slice_codeunits(cells[:: len(cells) // 1000 + 1], len("2020-01-31"))
    if len(times.unique()) <= 100:  # it may be a column of midnights
        return cells
    source_zone = options.source_timezone
    zone = options.timezone
    if source_zone and are_periods and not options.lists_events:
        zone = source_zone
    with suppress(pa.ArrowInvalid):
        return _day_texts(cells.cast(pa.timestamp("ns", zone)))
    with suppress(pa.ArrowInvalid):
        unzoned = cells.cast(pa.timestamp("ns"))
        if not source_zone:
            return _day_texts(unzoned)
        zoned = pc.assume_timezone(unzoned, source_zone, ambiguous="earliest", nonexistent="latest")
        has_time = pc.greater(pc.utf8_length(cells), len("2020-01-31"))
        return pc.if_else(has_time, _day_texts(zoned.cast(pa.timestamp("ns", zone))), cells)
    return cells


def _day_texts(moments: pa.Array) -> pa.Array:
    days = pc.local_timestamp(moments).cast(pa.date32()).dictionary_encode()
    return days.dictionary.cast(pa.string()).take(days.indices)
