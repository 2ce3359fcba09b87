"""Check for columns or rows that are really vintages or delays of one series.

Read as series of their own, they would show the future.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from knowable_vintages.errors import InputError, Offer
from knowable_vintages.files.cells.headings import (
    SHORT_VINTAGE,
    Delay,
    has_vague_date,
    heading_pattern,
    is_surely_a_release,
    means_latest,
    parse_numbered_heading,
    release_stem,
    split_dated_heading,
)
from knowable_vintages.files.table import Table, fold

_HEAD_WITH_DATES = "Head each with its release date, and use `format: triangle`"
_ADD_DATES = "Give each row its release date, if need be with `prepare`, and use `format: releases`"
# Numbered from 0, these stems count delays.
_COUNTS_TIME = re.compile(r"(?i)(.*[ _.])?(|d|t|w|lag|day|week|month|value)")
_SAYS_REVISED = re.compile(r"(?i)revised|(final|latest)(?!.?[a-z])|(final|latest).(release|estimate|value)")
_SAYS_DELAY = re.compile(r"(?i)(.*[ _.])?(delay|dev|development|after)")


class Suspects(NamedTuple):
    """Names that look like states of one series, the `kind` of state, and advice on how to read them."""

    names: list[str]
    kind: str
    advice: str
    # The format that reads them as they stand, if one does.
    format: str | None = None


def _group_by_stem(headings: Iterable[str], stem_of: Callable[[str], Hashable | None]) -> list[list[str]]:
    """Return the groups of two or more headings that share a stem."""
    found = defaultdict(list)
    for heading in headings:
        if (stem := stem_of(heading)) is not None:
            found[stem].append(heading)
    return [family for family in found.values() if len(family) > 1]


def numbered_families(headings: Iterable[str]) -> list[dict[str, Delay]]:
    """Return the groups of headings that differ only in a number, each in the order of that number."""
    delays = {heading: delay for heading in headings if (delay := parse_numbered_heading(heading))}
    ordered = sorted(delays, key=lambda heading: delays[heading].number)
    families = _group_by_stem(ordered, lambda heading: (fold(delays[heading].stem), delays[heading].unit))
    return [{heading: delays[heading] for heading in family} for family in families]


def release_columns(headings: list[str]) -> list[str]:
    """Return any headings that name successive releases, such as `First, Second` or `gdp, gdp_revised`."""
    revised = {release_stem(heading) for heading in headings if _SAYS_REVISED.search(heading)}

    def stem(heading: str) -> str | None:
        return fold(heading) if fold(heading) in revised else release_stem(heading)

    families = _group_by_stem(filter(None, headings), stem)
    return next((family for family in families if any(map(is_surely_a_release, family))), [])


def example_lags(headings: list[str]) -> dict[str, int]:
    """Return a value of `lags` to offer for these headings."""
    dated = [heading for heading in headings if not means_latest(heading)]
    return {heading: lag for lag, heading in enumerate(dated[:6], 1)}


def lags_hint(headings: list[str]) -> str:
    """Return the part of a message that asks for `lags`."""
    example = ", ".join(
        f"{json.dumps(name, ensure_ascii=False)}: {lag}" for name, lag in example_lags(headings).items()
    )
    return f"say how long after a period's last day each came out, in months or as `30 days`: `lags: {{{example}}}`"


def refuse_by_headings(table: Table) -> None:
    """Refuse a table whose headings look like vintages, successive releases or delays."""
    headings = list(filter(None, table.header))
    _refuse_columns(table, [*_suspect_vintages(headings), *_suspect_releases(headings)])


def refuse_undated_releases(table: Table) -> None:
    """Refuse a table whose headings look like successive releases or delays."""
    _refuse_columns(table, _suspect_releases(table.header))


def refuse_by_row_names(file: str, heading: str, names: list[str]) -> None:
    """Refuse an undated long table whose series' names look like vintages or releases. Long numbers are only codes."""
    numbered = [f"{heading} {name}" for name in names if name.isdecimal() and len(name) < 3]
    names = [*numbered, *(name for name in names if not name.isdecimal())]
    for found in (*_suspect_vintages(names), *_suspect_releases(names)):
        raise _refusal(file, "rows", found._replace(advice=_ADD_DATES, format=None))


def refuse_by_shape(file: str, rows: pd.DataFrame) -> None:
    """Refuse series that stop one after another like a triangle's, if they are numbered or hold like values.

    `rows` has `series, entity, written, value, column`.
    """
    newest = rows["written"].where(rows["value"].notna()).groupby(rows["series"], sort=False).max().dropna()
    if newest.nunique() < 3:
        return
    names = newest.index.tolist()
    are_columns = rows["column"].nunique() > 1
    if are_columns:
        _refuse_numbered_triangle(file, newest)
    if (newest.is_monotonic_increasing or newest.is_monotonic_decreasing) and _are_alike(rows, names):
        advice = f"{_HEAD_WITH_DATES}, or give each one's lag under `format: delays`" if are_columns else _ADD_DATES
        raise _refusal(file, "columns" if are_columns else "rows", Suspects(names, "vintages or delays", advice))


def _refuse_numbered_triangle(file: str, newest: pd.Series) -> None:
    """Refuse three or more numbered columns whose `newest` periods fall or rise with their number."""
    for family in map(list, numbered_families(newest.index.tolist())):
        steps = np.diff(newest[family])
        if len(steps) > 1 and steps.max() < 0:
            raise _refusal(file, "columns", Suspects(family, "delays", "", "delays"))
        if len(steps) > 1 and steps.min() > 0:
            raise _refusal(file, "columns", Suspects(family, "vintages", _HEAD_WITH_DATES))


def _are_alike(rows: pd.DataFrame, names: list[str]) -> bool:
    """Tell whether half the values are within 1% of the next series' for the same period. Zeros prove nothing."""
    grid = rows.pivot_table("value", ["entity", "written"], "series", "last")[names].to_numpy()
    left, right = grid[:, :-1], grid[:, 1:]
    is_compared = np.abs(left) + np.abs(right) > 0
    return is_compared.any() and np.isclose(left, right, rtol=0.01)[is_compared].mean() >= 0.5


def _suspect_vintages(names: list[str]) -> Iterator[Suspects]:
    """Yield the groups of names that differ only in a date.

    Among codes such as `item_1999` a few read as dates by chance, so most names of that pattern must.
    """
    alike = _group_by_stem(names, heading_pattern)
    codes = {name for family in alike if 2 * sum(map(_holds_date, family)) <= len(family) for name in family}
    names = [name for name in names if name not in codes]
    for family in _group_by_stem(names, _prefix_before_date):
        yield Suspects(family, "vintages", "", "triangle")
    for family in _group_by_stem(names, _prefix_before_short_vintage):
        yield Suspects(family, "vintages", "", "rtdsm")
    for family in _group_by_stem(filter(_holds_date, names), heading_pattern):
        yield Suspects(family, "vintages", f"{_HEAD_WITH_DATES}. If they are periods, set `date_format`")


def _prefix_before_date(name: str) -> str | None:
    parts = split_dated_heading(name)
    return parts[0] if parts else None


def _prefix_before_short_vintage(name: str) -> str | None:
    match = SHORT_VINTAGE.fullmatch(name)
    return match[1] if match else None


def _holds_date(name: str) -> bool:
    return bool(has_vague_date(name) or SHORT_VINTAGE.fullmatch(name) or split_dated_heading(name))


def _suspect_releases(names: list[str]) -> Iterator[Suspects]:
    """Yield the groups of names that look like successive releases or like delays."""
    if releases := release_columns(names):
        yield Suspects(releases, "successive releases", "", "delays")
    for family in numbered_families(names):
        first, second, *_ = family.values()
        counts_time = (first.number, second.number) == (0, 1) and (first.unit or _COUNTS_TIME.fullmatch(first.stem))
        says_delay = _SAYS_DELAY.fullmatch(first.stem) or (first.unit and fold(first.stem) == "value")
        if counts_time or says_delay or all(re.search(r"\+ ?\d", name) for name in family):
            yield Suspects(list(family), "delays", "", "delays")


def _refuse_columns(table: Table, suspects: Iterable[Suspects]) -> None:
    """Refuse the first group of suspects in which two or more columns hold numbers."""
    for found in suspects:
        if sum(not table.has_no_numbers(table.header.index(heading)) for heading in found.names) > 1:
            raise _refusal(table.name, "columns", found)


def _refusal(file: str, what: str, found: Suspects) -> InputError:
    shown = ", ".join(map(repr, found.names[:3])) + (", ..." if len(found.names) > 3 else "")
    advice = f" {found.advice}." if found.advice else ""
    return InputError(
        f"{file}: the {what} {shown} look like {found.kind} of one series, and as series of their own they would show "
        f"the future.{advice}",
        otherwise="If they are separate series, name those you want in a mapping under `series`.",
        asks={"series": None},
        offers=[Offer({"format": found.format})] if found.format else [],
    )
