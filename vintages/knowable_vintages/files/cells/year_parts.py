"""Recognise a month, quarter or week that is written apart from its year."""

import re
from collections.abc import Sequence

from knowable_vintages.calendar.periods import MONTH_NAMES

# Each month's number, by its name or that name's first three or four letters.
MONTHS = {form: number for number, name in enumerate(MONTH_NAMES, 1) for form in (name, name[:3], name[:4])}
_OTHER_LANGUAGES = (
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
)
MONTHS |= {name: number for names in _OTHER_LANGUAGES for number, name in enumerate(names.split(), 1)}
MONTHS |= {"mär": 3, "mrz": 3, "okt": 10, "dez": 12}
_LETTERED = re.compile(r"[1-4]\. quartal|m\d\d|q0?[1-4]|w\d\d?|[hs][12]")
_LAST_PARTS = (4, 12, 52, 53)
MAY_BE_FISCAL = (
    "follows the year's end within one year, so the years may be fiscal ones or seasons. Give each period its calendar "
    "year, if need be with `prepare`"
)


def is_part_of_year(text: str) -> bool:
    """Tell whether a text is such as `March`, `M03` or `Q1`."""
    return text.lower().rstrip(".") in MONTHS or bool(_LETTERED.fullmatch(text.lower()))


def part_number(text: str) -> int:
    """Return 3 for `March`, `M03`, `Q3` or `3`, and 0 for a text that is no part of a year."""
    digits = re.fullmatch(r"(?i)[a-z]?(\d\d?)(?:\. quartal)?", text)
    return int(digits[1]) if digits else MONTHS.get(text.lower().rstrip("."), 0)


def find_restarts(years: Sequence[str], parts: Sequence[str]) -> list[int]:
    """Return the positions where parts that are in order start again from 1, though the year stays the same."""
    numbers = list(map(part_number, parts))
    year_ends = _LAST_PARTS[2:] if max(numbers) > 12 else [last for last in _LAST_PARTS if last == max(numbers)]
    found = []
    for position in range(1, len(numbers)):
        last = numbers[position - 1]
        run = numbers[max(position - 2, 0) : position + 2]
        is_in_order = run in ([last - 1, last, 1, 2], [last - 1, last, 1], [last, 1, 2])
        if last in year_ends and numbers[position] == 1 and is_in_order and years[position] == years[position - 1]:
            found.append(position)
    return found
