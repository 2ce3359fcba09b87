"""Columns or rows that are states of one series. Taken for series of their own, they would show the future."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from knowable_vintages.errors import InputError
from knowable_vintages.files.headings import (
    SHORT_VINTAGE,
    Delay,
    dated_heading,
    has_no_day,
    has_vague_date,
    is_surely_a_release,
    numbered_heading,
    outline,
    release_stem,
)
from knowable_vintages.files.table import Table, fold

_HEAD_WITH_DATES = "Head each with its release date, and use `format: triangle`"
_ADD_DATES = "Give each row its release date, if need be with `prepare`, and use `format: releases`"
# Numbered from 0, these stems count delays.
_COUNTS_TIME = re.compile(r"(?i)(.*[ _.])?(|d|t|w|lag|day|week|month|value)")
_SAYS_REVISED = re.compile(r"(?i)revised|(final|latest)(?!.?[a-z])|(final|latest).(release|estimate|value)")
_SAYS_DELAY = re.compile(r"(?i)(.*[ _.])?(delay|dev|development|after)")


class Lookalikes(NamedTuple):
    names: list[str]
    kind: str
    mend: str
    # The format that reads them as they stand, if one does.
    format: str | None = None


def _families(headings: Iterable[str], stem_of: Callable[[str], Hashable | None]) -> list[list[str]]:
    """The groups of two or more headings that share a stem."""
    found = defaultdict(list)
    for heading in headings:
        if (stem := stem_of(heading)) is not None:
            found[stem].append(heading)
    return [family for family in found.values() if len(family) > 1]


def numbered_families(headings: Iterable[str]) -> list[dict[str, Delay]]:
    """Headings that differ only in a number, in its order."""
    delays = {heading: delay for heading in headings if (delay := numbered_heading(heading))}
    ordered = sorted(delays, key=lambda heading: delays[heading].number)
    families = _families(ordered, lambda heading: (fold(delays[heading].stem), delays[heading].unit))
    return [{heading: delays[heading] for heading in family} for family in families]


def release_columns(headings: list[str]) -> list[str]:
    """Such as `First` and `Second`, or `gdp` and `gdp_revised`."""
    revised = {release_stem(heading) for heading in headings if _SAYS_REVISED.search(heading)}
    families = _families(
        filter(None, headings), lambda name: fold(name) if fold(name) in revised else release_stem(name)
    )
    return next((family for family in families if any(map(is_surely_a_release, family))), [])


def example_lags(headings: list[str]) -> dict[str, int]:
    dated = [heading for heading in headings if not has_no_day(heading)]
    return {heading: lag for lag, heading in enumerate(dated[:6], 1)}


def ask_for_lags(headings: list[str]) -> str:
    example = ", ".join(
        f"{json.dumps(name, ensure_ascii=False)}: {lag}" for name, lag in example_lags(headings).items()
    )
    return f"say how long after a period's last day each came out, in months or as `30 days`: `lags: {{{example}}}`"


def refuse_by_headings(table: Table) -> None:
    headings = list(filter(None, table.header))
    _refuse_columns(table, [*_vintages(headings), *_undated_releases(headings)])


def refuse_undated_releases(table: Table) -> None:
    _refuse_columns(table, _undated_releases(table.header))


def refuse_by_row_names(file: str, heading: str, names: list[str]) -> None:
    """For a table with no release dates, in which a column names each row's series. Long numbers are only codes."""
    numbered = [f"{heading} {name}" for name in names if name.isdecimal() and len(name) < 3]
    names = [*numbered, *(name for name in names if not name.isdecimal())]
    for found in (*_vintages(names), *_undated_releases(names)):
        raise _refusal(file, "rows", found._replace(mend=_ADD_DATES, format=None))


def refuse_by_shape(file: str, rows: pd.DataFrame) -> None:
    """Series that stop one after another are a triangle, if they are numbered columns or hold much the same values.

    `rows` has `series, entity, written, value, column`.
    """
    newest = rows["written"].where(rows["value"].notna()).groupby(rows["series"], sort=False).max().dropna()
    if newest.nunique() < 3:
        return
    names = newest.index.tolist()
    are_columns = rows["column"].nunique() > 1
    for family in map(list, numbered_families(names) if are_columns else []):
        steps = np.diff(newest[family])
        if len(steps) > 1 and steps.max() < 0:
            raise _refusal(file, "columns", Lookalikes(family, "delays", "Use `format: delays`", "delays"))
        if len(steps) > 1 and steps.min() > 0:
            raise _refusal(file, "columns", Lookalikes(family, "vintages", _HEAD_WITH_DATES))
    if (newest.is_monotonic_increasing or newest.is_monotonic_decreasing) and _are_alike(rows, names):
        mend = f"{_HEAD_WITH_DATES}, or give each one's lag under `format: delays`" if are_columns else _ADD_DATES
        raise _refusal(file, "columns" if are_columns else "rows", Lookalikes(names, "vintages or delays", mend))


def _are_alike(rows: pd.DataFrame, names: list[str]) -> bool:
    """Whether half the values are within a hundredth of the next series' for the same period. Zeros prove nothing."""
    grid = rows.pivot_table("value", ["entity", "written"], "series", "last")[names].to_numpy()
    left, right = grid[:, :-1], grid[:, 1:]
    is_compared = np.abs(left) + np.abs(right) > 0
    return is_compared.any() and np.isclose(left, right, rtol=0.01)[is_compared].mean() >= 0.5


def _vintages(names: list[str]) -> Iterator[Lookalikes]:
    """Among codes such as `item_1999`, a few read as dates by chance, so most of their like must."""
    alike = _families(names, outline)
    codes = {name for family in alike if 2 * sum(map(_holds_date, family)) <= len(family) for name in family}
    names = [name for name in names if name not in codes]
    for family in _families(names, lambda name: (dated_heading(name) or [None])[0]):
        yield Lookalikes(family, "vintages", "Use `format: triangle`", "triangle")
    for family in _families(names, lambda name: (SHORT_VINTAGE.fullmatch(name) or [None, None])[1]):
        yield Lookalikes(family, "vintages", "Use `format: rtdsm`", "rtdsm")
    for family in _families(filter(_holds_date, names), outline):
        yield Lookalikes(family, "vintages", f"{_HEAD_WITH_DATES}. If they are periods, set `date_format`")


def _holds_date(name: str) -> bool:
    return bool(has_vague_date(name) or SHORT_VINTAGE.fullmatch(name) or dated_heading(name))


def _undated_releases(names: list[str]) -> Iterator[Lookalikes]:
    if releases := release_columns(names):
        yield Lookalikes(
            releases, "successive releases", f"Use `format: delays`, and {ask_for_lags(releases)}", "delays"
        )
    for family in numbered_families(names):
        first, second, *_ = family.values()
        counts_time = (first.number, second.number) == (0, 1) and (first.unit or _COUNTS_TIME.fullmatch(first.stem))
        says_delay = _SAYS_DELAY.fullmatch(first.stem) or (first.unit and fold(first.stem) == "value")
        if counts_time or says_delay or all(re.search(r"\+ ?\d", name) for name in family):
            yield Lookalikes(list(family), "delays", "Use `format: delays`", "delays")


def _refuse_columns(table: Table, suspects: Iterable[Lookalikes]) -> None:
    for found in suspects:
        if sum(not table.is_prose(table.header.index(heading)) for heading in found.names) > 1:
            raise _refusal(table.name, "columns", found)


def _refusal(file: str, what: str, found: Lookalikes) -> InputError:
    shown = ", ".join(map(repr, found.names[:3])) + (", ..." if len(found.names) > 3 else "")
    return InputError(
        f"{file}: the {what} {shown} look like {found.kind} of one series, and as series of their own they would show "
        f"the future. {found.mend}. If they are separate series, name those you want in a mapping under `series`.",
        asks={"format": found.format, "series": None},
    )
