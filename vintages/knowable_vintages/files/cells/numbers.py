"""Parse numbers in the ways that people write them, and spot old programs' codes for no value."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.errors import BadCell, InputError, Offer

NO_VALUE = ("", ".", "..", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None")
_PATTERN_BY_DECIMAL_MARK = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}([, ']\d{3})+(\.\d*)?|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)"),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}([. ']\d{3})+(,\d*)?|(\d+,?\d*|,\d+)([eE][+-]?\d+)?)"),
}
_PLAIN = re.compile(r"-?\d+(\.\d+)?")
# Old programs write no value as a row of nines, such as -99.99 or 9999.
_NINES = [
    float(f"{sign}{'9' * whole}.{'9' * decimals}")
    for sign, fewest in (("-", 2), ("", 3))
    for whole in range(fewest, 10)
    for decimals in range(5)
]
MOST_MARKS = 10
# A sign such as $ or R$, or a code such as EUR, at either end of the number.
_SIGN = r"[A-Z]{0,3}[$\xa2-\xa5\u20a0-\u20cf]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|kr\.?|z\u0142"
_CURRENCY = re.compile(rf"(?:(?<![\w.,])|(?<=\d)(?=\D*$)) ?({_SIGN}) ?")
_TRUTH = {"true": "1", "false": "0"}


def parse_numbers(
    cells: pa.Array, decimal: str | None, points_may_group: bool, missing: Sequence[str] = (), column_count: int = 1
) -> np.ndarray:
    """Parse columns of numbers that stand end to end, with NaN for no value.

    `points_may_group` says that 1.234 could be a whole number.
    """
    if pa.types.is_string(cells.type):
        values = _parse_texts(cells, decimal, points_may_group, missing, column_count)
    else:
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    # -999 may also be written -999.00.
    if codes := [float(mark) for mark in missing if _PLAIN.fullmatch(mark)]:
        values = np.where(_is_among(values, codes), np.nan, values)
    if np.isinf(values).any():
        raise BadCell(int(np.isinf(values).argmax()), "is not a finite number. Correct it or empty it")
    return values


def _parse_texts(
    cells: pa.Array, decimal: str | None, points_may_group: bool, missing: Sequence[str], column_count: int
) -> np.ndarray:
    """Parse texts with Arrow, which is fast, and fall back on parsing them one by one."""
    cells = pc.ascii_trim_whitespace(cells)
    if missing:
        cells = pc.if_else(pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(missing)), "", cells)
    if decimal != "," and not points_may_group:
        with suppress(pa.ArrowInvalid):
            blanked = pc.if_else(pc.is_in(cells, pa.array(NO_VALUE)), None, cells)
            return blanked.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return _parse_one_by_one(cells, decimal, missing, column_count)


def _is_among(values: np.ndarray, codes: list[float]) -> np.ndarray:
    """Tell which values are one of these codes. A short one such as -99.99 may be stored in single precision."""
    wanted = [*codes, *(float(np.float32(code)) for code in codes if len(str(code)) <= 8)]
    return pd.Index(values.ravel()).isin(wanted).reshape(values.shape)


def is_nines_code(values: np.ndarray) -> np.ndarray:
    """Tell which values are a row of nines, such as -99.99 or 9999."""
    return _is_among(values, _NINES)


def is_outlying_nines(values: np.ndarray) -> np.ndarray:
    """Tell which values are a row of nines that stands far outside the other values."""
    nines = is_nines_code(values)
    others = values[~nines & ~np.isnan(values)]
    if not len(others):
        return np.zeros_like(nines)
    return nines & ((values < 2 * others.min(initial=0)) | (values > 5 * np.abs(others).max()))


def ask_about_nines(place: str, value: float) -> InputError:
    """Return the question whether an outlying row of nines means no value."""
    return InputError(
        f"{place}: {value:.15g} stands far outside the other values. If it means no value, set "
        f"`missing: [{value:.15g}]` on the source. If it is real, set `missing: []`.",
        asks={"missing": [f"{value:.15g}"]},
    )


def _parse_one_by_one(cells: pa.Array, decimal: str | None, missing: Sequence[str], column_count: int) -> np.ndarray:
    """Parse texts that may have thousands separators or decimal commas. One can settle the others' decimal mark."""
    encoded = cells.fill_null("").dictionary_encode()
    codes = encoded.indices.to_numpy()
    written = encoded.dictionary.to_pylist()
    amounts = [split_currency(_normalize(text)) for text in written]
    _refuse_mixed_currencies(np.array([currency for currency, _ in amounts], str), codes, column_count)
    texts = [amount for _, amount in amounts]
    parsed = [
        {
            mark: _to_float(text, mark)
            for mark in _PATTERN_BY_DECIMAL_MARK
            if _PATTERN_BY_DECIMAL_MARK[mark].fullmatch(text)
        }
        for text in texts
    ]
    proved_marks = {next(iter(by_mark)) for by_mark in parsed if len(by_mark) == 1}
    mark = decimal or (proved_marks.pop() if len(proved_marks) == 1 else None)
    values = np.full(len(texts), np.nan)
    for code, (text, by_mark) in enumerate(zip(texts, parsed, strict=True)):
        if text in NO_VALUE:
            continue
        if mark in by_mark or (len(by_mark) == 2 and by_mark["."] == by_mark[","]):
            values[code] = by_mark[mark or "."]
            continue
        position = int((codes == code).argmax())
        if not by_mark:
            # Such as (1.5) is more likely a number than a mark.
            marks = [
                cell.strip()[:60]
                for cell, amount, as_number in zip(written, texts, parsed, strict=True)
                if not as_number and amount not in NO_VALUE and not re.search(r"(?<![<>\d])\d", amount)
            ]
            is_mark = written[code].strip()[:60] in marks and len(marks) <= MOST_MARKS
            offers = [Offer({"missing": [*missing, *dict.fromkeys(marks)]}, "If it means no value")] if is_mark else []
            raise BadCell(position, "is not a number. Correct it", offers=offers)
        problem = f"is not a number with the decimal mark {decimal!r}" if decimal else "leaves the decimal mark unclear"
        raise BadCell(position, problem, offers=[Offer({"decimal": other}) for other in ".," if other != decimal])
    return values[codes]


def split_currency(text: str) -> tuple[str, str]:
    """Split a text such as `-$12.50` or `12,50 EUR` into its currency and its number. Most have no currency."""
    match = _CURRENCY.search(text)
    if not match or not re.search(r"\d|^\W*-\W*$", text):
        return "", text
    amount = text[: match.start()] + text[match.end() :]
    return match[1], re.sub(r"^\((.*)\)$", r"-\1", amount)  # accountants write a loss in brackets


def _refuse_mixed_currencies(currencies: np.ndarray, codes: np.ndarray, column_count: int) -> None:
    """Refuse a column with amounts in two currencies. `codes` gives each cell's index in `currencies`."""
    if len(set(currencies) - {""}) < 2:
        return
    for column, cells in enumerate(currencies[codes].reshape(column_count, -1)):
        first = str(cells[np.argmax(cells != "")])
        for row in np.flatnonzero((cells != "") & (cells != first))[:1]:
            problem = f"is in another currency than the {first} above it. Convert the amounts to one"
            raise BadCell(column * len(cells) + int(row), problem)


def _normalize(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    return _TRUTH.get(text.lower(), text)


def _to_float(text: str, mark: str) -> float:
    return float(re.sub("[ ',]" if mark == "." else "[ '.]", "", text).replace(",", "."))
