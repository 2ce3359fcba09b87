"""Propose the sources that read one table: its target, its plans, its other numbers and its categories."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from knowable_pipeline.proposal.options import Options
from knowable_pipeline.proposal.study_text import Keys, Noted
from knowable_pipeline.study.loading import validate_source
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import frequency_from_spacing, weekday
from knowable_vintages.errors import InputError
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.unpack import File, unpack
from knowable_vintages.ingest.column_detection import LongTable, detect_columns
from knowable_vintages.readers import READERS

TARGET_SOURCE = "history"
OTHERS_SOURCE = "others"
MOST_OTHER_COLUMNS = 20
# With any of these, the target is no column of the table, so only the source's reader can find it.
_RESHAPING_KEYS = {"series", "series_column", "value", "columns"}
# These are about the target's values alone.
_TARGET_ONLY_KEYS = {"absent", "cells"}


@dataclass(frozen=True)
class Columns:
    """The headings that a study reads beside its target's, which are also the names of their series."""

    plans: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TableSources:
    """How a table is read."""

    # The keys of the target's source, which the other sources follow.
    keys: Keys
    columns: Columns

    def all_sources(self, plan_reach: int | str) -> Keys:
        """Return the sources of the study. Plans are taken to be known for the `plan_reach` before their periods."""
        columns = self.columns
        is_dated = self.keys["format"] == "releases"
        sources: Keys = {TARGET_SOURCE: self.keys}
        if not is_dated and self.keys.get("release_lag") == 0:
            sources[TARGET_SOURCE] = Noted(self.keys, "assumed: each value is known as its period ends")
        shared = {key: value for key, value in self.keys.items() if key not in _TARGET_ONLY_KEYS}
        shared |= {"absent": "missing"} if "entity" in shared else {}
        if columns.others:
            sources[OTHERS_SOURCE] = Noted(shared | _series(columns.others), "known when the target is")
        if columns.plans and is_dated:
            sources["plans"] = shared | _series(columns.plans) | {"projections": True}
        elif columns.plans:
            plans = {key: value for key, value in shared.items() if key != "release_lag"}
            sources["plans"] = plans | _series(columns.plans) | {"known_ahead": plan_reach}
        if columns.categories:
            attributes = {key: value for key, value in shared.items() if key in READERS["attributes"].model_fields}
            attributes = {key: attributes[key] for key in attributes if key not in ("released", "release_lag")}
            groups = {"format": "attributes", **_series(columns.categories), "text": columns.categories}
            sources["categories"] = attributes | groups | {"unchanging": True}
        return sources


def propose_sources(file: File, path: str, options: Options) -> TableSources:
    """Work out how to read a table. `path` leads to its file from the study's folder."""
    given = {key: value for key, value in options.source_keys.items() if (key, value) != ("released", "")}
    keys: Keys = {"format": given.get("format", "releases" if given.get("released") else "table"), "path": path}
    keys |= {"period": options.time} if options.time else {}
    if keys["format"] not in ("table", "releases") or _RESHAPING_KEYS & given.keys():
        if options.known_ahead:
            raise InputError("`known_ahead` needs a table with a column for the target, and one for each plan.")
        keys |= _entity_key(options.entity or []) | {"series": options.target}
        return TableSources(_with_lag(keys | given), Columns())

    cells = open_table(next(unpack(file)), _parse_options(given), header_with([options.target]))
    target, *plans = (cells.header[cells.need(name)] for name in [options.target, *options.known_ahead])
    table = detect_columns(cells, [target, *plans], options.time, options.source_keys.get("released"), options.entity)
    _check_roles_differ([*table.key, target, *plans])
    if table.period and table.period in cells.header:
        keys["period"] = table.period
    if table.released:
        keys |= {"format": "releases", "released": table.released}
    else:
        _refuse_duplicates(table)
    if not (table.released or "release_lag" in given or options.holidays) and _has_past_weeks(table, target):
        keys["weeks"] = Noted("ending", "assumed: if they begin on that day, each is known six days later than here")
    keys |= _entity_key(table.entity) | {"series": {options.target: target}}
    others = [name for name in table.varying_numbers() if name not in (target, *plans)]
    # An entity that is spelt in two ways would have two values of its own parts.
    categories = [name for name in table.categories() if name not in table.entity or given.get("ids") != "same"]
    columns = Columns(plans, others[:MOST_OTHER_COLUMNS], categories)
    return TableSources(_with_lag(keys | given), columns)


def _parse_options(given: Keys) -> ParseOptions:
    fields = READERS["table"].model_fields
    keys = {key: value for key, value in given.items() if key in fields} | {"format": "table", "release_lag": 0}
    return validate_source(keys).parse_options("UTC")


def _with_lag(keys: Keys) -> Keys:
    return {**keys, "release_lag": keys.get("release_lag", 0)} if keys["format"] == "table" else keys


def _entity_key(headings: list[str]) -> Keys:
    return {"entity": headings if len(headings) > 1 else headings[0]} if headings else {}


def _series(headings: list[str]) -> Keys:
    return {"series": {heading: heading for heading in headings}}


def _check_roles_differ(headings: list[str]) -> None:
    for heading in headings:
        if headings.count(heading) > 1:
            raise InputError(f"The column {heading!r} is given two roles. It can be only one of them.")


def _refuse_duplicates(table: LongTable) -> None:
    """Refuse two rows of one entity and period, even equal ones, since they may be sales that should be added up."""
    cells = table.cells
    codes = pd.Series(table.codes(table.key))
    is_dated = cells.is_filled(cells.header.index(table.period))
    for second in np.flatnonzero(codes.duplicated() & is_dated)[:1]:
        first = np.argmax(codes == codes[second])
        shared = [f"{name or 'period'} {cells.text(cells.header.index(name))[second]}" for name in table.key]
        texts = {name: cells.text(cells.need(name)) for name in table.other_headings() if table.numbers(name) is None}
        differing = [name for name, text in texts.items() if text[first] != text[second]]
        but = f", but differ in {differing[0]!r}" if differing else ""
        raise InputError(
            f"{cells.name} has duplicate rows: {cells.lines[first]} and {cells.lines[second]} both have "
            f"{', '.join(shared)}{but}. Drop one or add them up or, if they are different series, name all the "
            "columns that tell them apart with `entity`. If one revises the other, name the column of release days "
            "with `released`. Periods are no shorter than a day."
        )


def _has_past_weeks(table: LongTable, target: str) -> bool:
    """Tell whether the periods are weeks dated on a Sunday or Monday, which have all ended even if they begin then."""
    cells = table.cells
    column = cells.header.index(table.period)
    (dates,) = cells.keep(cells.matches(column, r"\d") & cells.is_filled(cells.need(target))).dates(column)
    days = np.unique(dates.days)
    frequency = frequency_from_spacing(days)
    is_unclear = frequency == "weekly" and not dates.are_weeks and weekday(days[0]) in (0, 6)
    return bool(is_unclear and days[-1] + 6 < clock.today("UTC"))
