"""The spellings of numbers."""

import json
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.errors import Asks, BadCell, InputError

NO_VALUE = ("", ".", "..", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None")
_FITS = {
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
    """Numbers, with NaN for no value. `points_may_group` says that 1.234 could be a whole number."""
    if not pa.types.is_string(cells.type):
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        cells = pc.ascii_trim_whitespace(cells)
        if missing:
            cells = pc.if_else(pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(missing)), "", cells)
        blanked = pc.if_else(pc.is_in(cells, pa.array(NO_VALUE)), None, cells)
        try:
            if decimal == "," or points_may_group:
                raise pa.ArrowInvalid
            values = blanked.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            values = _as_typed(cells, decimal, missing)
    # -999 may also be written -999.00.
    if codes := [float(mark) for mark in missing if _PLAIN.fullmatch(mark)]:
        values = np.where(_is_among(values, codes), np.nan, values)
    if np.isinf(values).any():
        raise BadCell(int(np.isinf(values).argmax()), "is not a finite number. Correct it or empty it")
    return values


def _is_among(values: np.ndarray, codes: list[float]) -> np.ndarray:
    """A short code such as -99.99 may have been stored in single precision."""
    return np.isin(values, [*codes, *(float(np.float32(code)) for code in codes if len(str(code)) <= 8)])


def are_nines(values: np.ndarray) -> np.ndarray:
    return _is_among(values, _NINES)


def stray_nines(values: np.ndarray) -> np.ndarray:
    """Which values are nines that stand far outside the others."""
    nines = are_nines(values)
    others = values[~nines & ~np.isnan(values)]
    if not len(others):
        return np.zeros_like(nines)
    return nines & ((values < 2 * others.min(initial=0)) | (values > 5 * np.abs(others).max()))


def ask_about_nines(place: str, value: float) -> InputError:
    return InputError(
        f"{place}: {value:.15g} stands far outside the other values. If it means no value, set "
        f"`missing: [{value:.15g}]` on the source. If it is real, set `missing: []`.",
        asks={"missing": [f"{value:.15g}"]},
    )


def _as_typed(cells: pa.Array, decimal: str | None, missing: Sequence[str]) -> np.ndarray:
    encoded = cells.fill_null("").dictionary_encode()
    codes = encoded.indices.to_numpy()
    texts = [_tidy(text) for text in encoded.dictionary.to_pylist()]
    readings = [{mark: _read(text, mark) for mark in _FITS if _FITS[mark].fullmatch(text)} for text in texts]
    proved = {next(iter(reading)) for reading in readings if len(reading) == 1}
    mark = decimal or (proved.pop() if len(proved) == 1 else None)
    values = np.full(len(texts), np.nan)
    for code, (text, reading) in enumerate(zip(texts, readings, strict=True)):
        if text in NO_VALUE:
            continue
        if mark in reading or (len(reading) == 2 and reading["."] == reading[","]):
            values[code] = reading[mark or "."]
            continue
        asks: Asks
        if not reading and re.search(r"\d", text):  # such as (1.5), which is more likely a number than a mark
            problem = "is not a number. Correct it. Marks that mean no value go in the source's `missing`"
            asks = {"missing": None}
        elif not reading:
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


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    return _TRUTH.get(text.lower(), text)


def _read(text: str, mark: str) -> float:
    return float(re.sub("[ ',]" if mark == "." else "[ '.]", "", text).replace(",", "."))
