"""Parse numbers in the ways that people write them, and spot old programs' codes for no value."""

import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.errors import Asks, BadCell, InputError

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
_TRUTH = {"true": "1", "false": "0"}


def parse_numbers(
    cells: pa.Array, decimal: str | None, points_may_group: bool, missing: Sequence[str] = ()
) -> np.ndarray:
    """Parse a column of numbers, with NaN for no value. `points_may_group` says that 1.234 could be a whole number."""
    if pa.types.is_string(cells.type):
        values = _parse_texts(cells, decimal, points_may_group, missing)
    else:
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    # -999 may also be written -999.00.
    if codes := [float(mark) for mark in missing if _PLAIN.fullmatch(mark)]:
        values = np.where(_is_among(values, codes), np.nan, values)
    if np.isinf(values).any():
        raise BadCell(int(np.isinf(values).argmax()), "is not a finite number. Correct it or empty it")
    return values


def _parse_texts(cells: pa.Array, decimal: str | None, points_may_group: bool, missing: Sequence[str]) -> np.ndarray:
    """Parse texts with Arrow, which is fast, and fall back on parsing them one by one."""
    cells = pc.ascii_trim_whitespace(cells)
    if missing:
        cells = pc.if_else(pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(missing)), "", cells)
    if decimal != "," and not points_may_group:
        with suppress(pa.ArrowInvalid):
            blanked = pc.if_else(pc.is_in(cells, pa.array(NO_VALUE)), None, cells)
            return blanked.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return _parse_one_by_one(cells, decimal, missing)


def _is_among(values: np.ndarray, codes: list[float]) -> np.ndarray:
    """Tell which values are one of these codes. A short one such as -99.99 may be stored in single precision."""
    return np.isin(values, [*codes, *(float(np.float32(code)) for code in codes if len(str(code)) <= 8)])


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


def _parse_one_by_one(cells: pa.Array, decimal: str | None, missing: Sequence[str]) -> np.ndarray:
    """Parse texts that may have thousands separators or decimal commas. One can settle the others' decimal mark."""
    encoded = cells.fill_null("").dictionary_encode()
    codes = encoded.indices.to_numpy()
    texts = [_normalize(text) for text in encoded.dictionary.to_pylist()]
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
        asks: Asks
        if not by_mark and re.search(r"\d", text):  # such as (1.5), which is more likely a number than a mark
            problem = "is not a number. Correct it. Marks that mean no value go in the source's `missing`"
            asks = {"missing": None}
        elif not by_mark:
            asks = {"missing": [*missing, encoded.dictionary[code].as_py().strip()[:60]]}
            marks = json.dumps(asks["missing"], ensure_ascii=False)
            problem = f"is not a number. Correct it or, if it means no value, set `missing: {marks}` on the source"
        elif decimal:
            problem = f"is not a number with the decimal mark {decimal!r}. Correct it, or change `decimal`"
            asks = {"decimal": None}
        else:
            problem = 'leaves the decimal mark unclear. Set `decimal: "."` or `decimal: ","` on the source'
            asks = {"decimal": "."}
        raise BadCell(int((codes == code).argmax()), problem, asks)
    return values[codes]


def _normalize(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    return _TRUTH.get(text.lower(), text)


def _to_float(text: str, mark: str) -> float:
    return float(re.sub("[ ',]" if mark == "." else "[ '.]", "", text).replace(",", "."))
