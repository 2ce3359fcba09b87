"""Explain two rows of one table that give one fact different values, and offer keys that may tell them apart."""

import re

import numpy as np

from knowable_vintages.errors import Offer
from knowable_vintages.files.cells.dates import looks_like_date
from knowable_vintages.files.cells.numbered_periods import YEAR
from knowable_vintages.files.reshaping import PARTS_OF_YEAR
from knowable_vintages.files.table import Table, fold
from knowable_vintages.readers.checks.layout import release_columns
from knowable_vintages.readers.column_roles import USUAL_NAMES
from knowable_vintages.readers.source_keys import SourceKeys


def explain_clash(table: Table, lines: tuple[int, int]) -> tuple[str, list[Offer]]:
    """Return what to say and offer, where the rows on these lines give one period two values."""
    first, second = (int(np.argmax(table.lines == line)) for line in lines)
    for column, heading in enumerate(table.header):
        cells = table.text(column)
        if not heading or cells[first] == cells[second]:
            continue
        if fold(heading) in USUAL_NAMES["released"] and table.holds_dates(column):
            return f"They look like vintages, dated in {heading!r}.", [Offer({"format": "releases"})]
        texts = [cells[first].as_py(), cells[second].as_py()]
        if release_columns(texts):
            return (
                f"They look like successive releases, named in {heading!r}. To read them all, give each row its "
                "release date, and use `format: releases`."
            ), [Offer({"where": {heading: texts[0]}}, "To keep one")]
        if column and all(map(looks_like_date, texts)):
            dated = Offer({"format": "releases", "released": heading}, "If that dates their release")
            return f"They differ in {heading!r}.", [dated]
        if not all(map(_is_number, texts)) and not table.holds_dates(column):
            return f"They differ in {heading!r}.", []
    return "Remove one.", []


def offers_to_tell_apart(table: Table, source: SourceKeys) -> list[Offer]:
    """Offer each column of labels or codes as a part of the period or entity, as the series, or to pick rows by."""
    column = table.find(source.entity_heading) if source.entity_heading else table.find(*source.entity_headings)
    entity = []
    if column is not None and len(table.text(column).unique()) > 1:
        entity = list(source.entity_headings) if source.entity_heading else [table.header[column]]
    others = [k for k, name in enumerate(table.header) if name and k != column and _varies_and_is_no_date(table, k)]
    labels = {
        table.header[k]: table.sample_texts(k)[0] for k in others if table.sample_texts(k) and _is_label(table, k)
    }
    codes = [table.header[k] for k in others if table.header[k] not in labels and _may_be_code(table, k)]
    choices = [[*entity, heading] for heading in [*labels, *codes]]
    choices += [[*entity, *headings] for headings in (list(labels), [*labels, *codes]) if len(headings) > 1]
    is_after_years = bool(codes) and codes[0] == table.header[1] and all(map(YEAR.fullmatch, table.sample_texts(0)))
    return [
        *([Offer({"period": table.header[:2]}, "If these are a year and its part")] if is_after_years else []),
        *(Offer({"entity": names if len(names) > 1 else names[0]}, "To tell them apart") for names in choices),
        *(Offer({"series_column": heading}, "To tell them apart") for heading in labels),
        *(Offer({"where": {heading: first}}, "To keep one kind of row") for heading, first in labels.items()),
    ]


def _varies_and_is_no_date(table: Table, column: int) -> bool:
    is_time = fold(table.header[column]) in PARTS_OF_YEAR or table.holds_dates(column)
    return not is_time and len(table.text(column).unique()) > 1


def _is_label(table: Table, column: int) -> bool:
    return not all(map(_is_number, table.sample_texts(column)))


def _may_be_code(table: Table, column: int) -> bool:
    """Tell whether a column holds whole numbers, and is not the last, which is more likely that of the values."""
    is_value = column == len(table.header) - 1 or fold(table.header[column]) in USUAL_NAMES["value"]
    return not is_value and bool(table.matches(column, r"^\d+$").all())


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d., ]*([eE][-+]?\d+)?", text))
