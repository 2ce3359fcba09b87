"""Parse what a column's heading may say besides its series: a vintage, a delay or the number of a release."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from knowable_vintages.files.cells.dates import is_date
from knowable_vintages.files.cells.year_parts import MONTHS

# A variable's name may end in a digit, so the year is the last two digits before M or Q.
SHORT_VINTAGE = re.compile(r"(.+?)(\d\d)(?:M(1[0-2]|0?[1-9])|Q([1-4]))", re.IGNORECASE)
_WORD_OR_NUMBER = re.compile(r"(?<!\d)\d|(?<![^\W_])[^\W\d_]")
_SIX_DIGITS = ("%Y%m", "%m%d%y", "%d%m%y", "%y%m%d")
_NUMBERED = re.compile(
    r"(?i)(.*?)[ _.+-]*(?<![\d<>])(\d{1,4})[ _]?(d|days?|w|wks?|weeks?|m|months?|q|quarters?|y|years?)?"
)
_KINDS = r"release|estimate|print|reading|vintage|revision|rev|est"
# Before a noun, as in `first_dose`, these say little.
_ORDINALS = r"first|second|third|fourth|fifth|\d(?:st|nd|rd|th)"
_EVERYDAY_WORDS = r"original|current|actual"
_STAGES = r"initial|advance|flash|prelim|preliminary|provisional|revised|final|latest|most_recent"
_RELEASE = re.compile(
    rf"(?:(?P<before>.*?)_)??(?:(?:as_)?(?:{_ORDINALS}|{_EVERYDAY_WORDS}|{_STAGES})(?:_(?:{_KINDS}|value|reported))?"
    rf"|(?:{_KINDS}|version|(?<=_)v)_?\d\d?)(?:_(?P<after>.*))?"
)
_SURE_RELEASE = re.compile(rf"(?:^|_)(?:(?:{_ORDINALS}|v\d+)$|(?:{_STAGES}|{_KINDS}|version)(?![a-z]))")
_LATEST = re.compile(r"(?i)latest|most.recent|current")
_TIME_OF_YEAR = rf"(?<![a-z])(?:{'|'.join(MONTHS)}|spring|summer|autumn|fall|winter)(?![a-z])"
_VAGUE_DATE = re.compile(
    rf"(?i){_TIME_OF_YEAR}[-_ ']?\d\d(?!\d)|(?<!\d)(?:[1-4]q\d\d|q[1-4][-_ ']\d\d|(?:19|20)\d\d)(?!\d)|^[34]\d{{4}}$"
)


class Delay(NamedTuple):
    """The parts of a heading such as `cases_2w`."""

    stem: str
    number: int
    # d, w, m, q or y, if the heading says.
    unit: str


@lru_cache(maxsize=2**16)
def split_dated_heading(heading: str) -> tuple[str, str] | None:
    """Split a heading such as `GDP_2020-01-30` into its prefix and its date, or return None."""
    heading = re.sub(rf"(?i)[\W_]+({_KINDS}|edition)?\W*$", "", heading)
    if not re.search(r"\d\d", heading):
        return None
    for start in _WORD_OR_NUMBER.finditer(heading):
        date = heading[start.start() :].strip()
        if re.fullmatch(r"\d{4}([_.]\d\d){1,2}|\d{4}_[qQ]\d", date):
            date = re.sub("[_.]", "-", date)
        if is_date(date) or (re.fullmatch(r"\d{6}", date) and six_digit_patterns([date])):
            return heading[: start.start()].strip(" _.-:(["), date
    return None


def six_digit_patterns(dates: Iterable[str]) -> list[str]:
    """Return the date formats that fit all of these six-digit dates."""

    def fits(date: str, pattern: str) -> bool:
        try:
            return 1900 < datetime.strptime(date, pattern).year < 2100
        except ValueError:
            return False

    return [pattern for pattern in _SIX_DIGITS if all(fits(date, pattern) for date in dates)]


def parse_numbered_heading(heading: str) -> Delay | None:
    """Parse a heading such as `cases_2w` or `delay 3`, or return None."""
    match = _NUMBERED.fullmatch(heading)
    return Delay(match[1], int(match[2]), (match[3] or "")[:1].lower()) if match else None


def has_vague_date(heading: str) -> bool:
    """Tell whether a heading has too little of a date to be a release's, as `Apr-20`, `gdp_2021` or `43951` do."""
    return bool(_VAGUE_DATE.search(heading))


def heading_pattern(heading: str) -> str:
    """Replace a heading's numbers, months and seasons with `#`."""
    return re.sub(rf"\d+|{_TIME_OF_YEAR}", "#", heading.lower())


def release_stem(heading: str) -> str | None:
    """Return the series in a heading such as `Second`, `Advance GDP` or `gdp_release_2`.

    It is None if the heading names no release.
    """
    match = _RELEASE.fullmatch(_snake_case(heading))
    return "_".join(filter(None, match.group("before", "after"))) if match else None


def is_surely_a_release(heading: str) -> bool:
    """Tell whether a heading has a word that hardly anything but a release is called by."""
    return bool(_SURE_RELEASE.search(_snake_case(heading)))


def _snake_case(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def means_latest(heading: str) -> bool:
    """Tell whether a heading, such as `Most recent`, names a release that has no fixed day."""
    return bool(_LATEST.search(heading))
