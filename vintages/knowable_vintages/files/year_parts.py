"""A month, quarter or week that is written apart from its year."""

import re
from collections.abc import Sequence

from knowable_vintages.files.dates import MONTHS

_LETTERED = re.compile(r"m\d\d|q0?[1-4]|w\d\d?|[hs][12]")
_LAST_PARTS = (4, 12, 52, 53)
IF_FISCAL = (
    "follows the year's end within one year, so the years may be fiscal ones or seasons. Give each period its calendar "
    "year, if need be with `prepare`"
)


def is_part_of_year(text: str) -> bool:
    """Such as `March`, `M03` or `Q1`."""
    return text.lower().rstrip(".") in MONTHS or bool(_LETTERED.fullmatch(text.lower()))


def part_number(text: str) -> int:
    """3 for `March`, `M03`, `Q3` or `3`, and 0 for anything else."""
    digits = re.fullmatch(r"[a-zA-Z]?(\d\d?)", text)
    return int(digits[1]) if digits else MONTHS.get(text.lower().rstrip("."), 0)


def restarts(years: Sequence[str], parts: Sequence[str]) -> list[int]:
    """The places where parts that are in order start again from the first, though the year stays the same."""
    numbers = list(map(part_number, parts))
    lasts = _LAST_PARTS[2:] if max(numbers) > 12 else [last for last in _LAST_PARTS if last == max(numbers)]
    found = []
    for place in range(1, len(numbers)):
        last = numbers[place - 1]
        run = numbers[max(place - 2, 0) : place + 2]
        is_in_order = run in ([last - 1, last, 1, 2], [last - 1, last, 1], [last, 1, 2])
        if last in lasts and numbers[place] == 1 and is_in_order and years[place] == years[place - 1]:
            found.append(place)
    return found
