"""Work out what a year with a number means, as in 202003, 2020:03 or 2020.3.

The number may count weeks, months, quarters or halves, and only the whole column shows which.
"""

import re
from itertools import pairwise

from knowable_vintages.errors import BadCell
from knowable_vintages.files.parse_options import ParseOptions

YEAR = re.compile(r"1[5-9]\d\d|2[01]\d\d")
NUMBERED = re.compile(rf"(?P<year>{YEAR.pattern})(?P<mark>[-/:.,]|(?=\d\d))(?P<number>\d\d?)")
ASK_FOR_WEEKS = "Set `weeks: epi` (Sunday to Saturday) or `weeks: iso` (Monday to Sunday) on the source"
_USUAL_MONTH = re.compile(r"\d{4}[-/]\d\d")
_LETTERS = {"quarterly": ("q", 4), "half-yearly": ("h", 2)}


def disambiguate(texts: list[str], options: ParseOptions, are_periods: bool) -> dict[str, str]:
    """Return a rewriting that has only one meaning, such as `2020q3`, for each text that needs one."""
    matches = [match for text in texts if (match := NUMBERED.fullmatch(text)) and (are_periods or not match["mark"])]
    years = {text: f"{text}a1" for text in texts if are_periods and YEAR.fullmatch(text)}
    if options.weeks in ("iso", "epi"):
        return years | _as_weeks(matches)
    if not matches:
        return years
    is_weekly = are_periods and options.frequency == "weekly"
    if are_periods and options.frequency != "monthly":
        _refuse_split_years(matches, texts)
    may_be_other = is_weekly or (are_periods and _count_to_four(matches))
    if not may_be_other and all(_USUAL_MONTH.fullmatch(match[0]) for match in matches):
        return years
    highest = max(matches, key=lambda match: int(match["number"]))
    if are_periods and not is_weekly and not highest["mark"] and highest["number"] == "13":
        if options.frequency not in ("monthly", "yearly"):
            problem = f"may be a week. {ASK_FOR_WEEKS}. If 13 marks a year's own figure, set `frequency: monthly`"
            raise BadCell(texts.index(highest[0]), problem, {"weeks": "epi", "frequency": None})
        return years | {match[0]: f"{match['year']}m{match['number']}" for match in matches}
    if is_weekly or (not highest["mark"] and 12 < int(highest["number"]) <= 53):
        raise BadCell(texts.index(highest[0]), f"looks like a year and a week. {ASK_FOR_WEEKS}", {"weeks": "epi"})
    letter, parts_in_year = _LETTERS.get(options.frequency or "", ("", 0))
    if are_periods and int(highest["number"]) <= parts_in_year:
        return years | {match[0]: f"{match['year']}{letter}{int(match['number'])}" for match in matches}
    # A release date that could be a week or a month is the month, which is later.
    if are_periods and not options.frequency:
        _ask_unless_months(highest, texts.index(highest[0]), len({match["year"] for match in matches}))
    return years | _as_months(matches, texts)


def _count_to_four(matches: list[re.Match[str]]) -> bool:
    """Tell whether 2020-04 is followed by 2021-01, as it is for quarters and not for months."""
    periods = sorted((int(match["year"]), int(match["number"])) for match in matches)
    steps = [4 * (later[0] - earlier[0]) + later[1] - earlier[1] for earlier, later in pairwise(periods)]
    return set(steps) == {1} and {number for _, number in periods} == {1, 2, 3, 4} and periods[0][0] < periods[-1][0]


def _refuse_split_years(matches: list[re.Match[str]], texts: list[str]) -> None:
    """Refuse years that span two calendar years. Alone 2008-09 is a month, but not beside 2009-10."""
    if len(matches) > 1 and all(
        match["mark"] in ("-", "/") and int(match["number"]) == (int(match["year"]) + 1) % 100 for match in matches
    ):
        raise BadCell(
            texts.index(matches[0][0]),
            "looks like a year that spans two calendar years. Date each by its last day, if need be with `prepare`",
        )


def _ask_unless_months(highest: re.Match[str], position: int, year_count: int) -> None:
    """Ask for the frequency, unless the column's highest number shows that it counts months."""
    is_one_decimal = highest["mark"] in (".", ",") and len(highest["number"]) == 1
    if int(highest["number"]) <= 4 and (year_count > 1 or is_one_decimal):
        raise BadCell(
            position,
            "could be a quarter or a month. Set `frequency: quarterly` or `frequency: monthly` on the source",
            {"frequency": "quarterly"},
        )
    if not highest["mark"] and year_count == 1:
        raise BadCell(
            position,
            "could be a month or a week. Set `frequency: monthly`, `weeks: iso` or `weeks: epi` on the source",
            {"frequency": "monthly", "weeks": None},
        )


def _as_weeks(matches: list[re.Match[str]]) -> dict[str, str]:
    """Rewrite the texts as weeks. Beside 2020.09, 2020.1 is week 10."""
    are_decimals = any(match["mark"] in (".", ",") and match["number"].startswith("0") for match in matches)
    digits = 2 if are_decimals else 1
    return {match[0]: f"{match['year']}w{match['number'].ljust(digits, '0')}" for match in matches}


def _as_months(matches: list[re.Match[str]], texts: list[str]) -> dict[str, str]:
    """Rewrite the texts as months.

    As a number, 2020.10 loses its last zero. Beside 2020.2, though, 2020.1 is January.
    """
    decimals = {match["number"]: match[0] for match in matches if match["mark"] in (".", ",")}
    unpadded = [text for number, text in decimals.items() if len(number) == 1 and number != "1"]
    if unpadded and any(number.startswith("0") for number in decimals):
        raise BadCell(texts.index(unpadded[0]), "is no month like its neighbours. Write it like 2020-03")
    months = {"1": "10"} if "1" in decimals and "10" not in decimals and not unpadded else {}
    return {match[0]: f"{match['year']}-{months.get(match['number'], match['number'])}" for match in matches}
