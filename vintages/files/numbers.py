"""The spellings of numbers."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NO_VALUE = ("", ".", "..", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None")
_FITS = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}([, ']\d{3})+(\.\d*)?|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)"),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}([. ']\d{3})+(,\d*)?|(\d+,?\d*|,\d+)([eE][+-]?\d+)?)"),
}
_TRUTH = {"true": "1", "false": "0"}


class BadNumber(Exception):
    def __init__(self, position: int, problem: str) -> None:
        self.position, self.problem = position, problem


def parse_numbers(cells: pa.Array, decimal: str | None, points_may_group: bool) -> np.ndarray:
    """Numbers, with NaN for no value. `points_may_group` says that 1.234 could be a whole number."""
    if not pa.types.is_string(cells.type):
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        cells = pc.ascii_trim_whitespace(cells)
        blanked = pc.if_else(pc.is_in(cells, pa.array(NO_VALUE)), None, cells)
        try:
            if decimal == "," or points_may_group:
                raise pa.ArrowInvalid
            values = blanked.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            values = _as_typed(cells, decimal)
    if np.isinf(values).any():
        raise BadNumber(int(np.isinf(values).argmax()), "is not a finite number. Correct it or empty it")
    return values


def _as_typed(cells: pa.Array, decimal: str | None) -> np.ndarray:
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
        if not reading:
            problem = "is not a number. Correct it or empty it"
        elif decimal:
            problem = f"is not a number with the decimal mark {decimal!r}. Correct it, or change `decimal`"
        else:
            problem = 'leaves the decimal mark unclear. Set `decimal: "."` or `decimal: ","` on the source'
        raise BadNumber(int((codes == code).argmax()), problem)
    return values[codes]


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    return _TRUTH.get(text.lower(), text)


def _read(text: str, mark: str) -> float:
    return float(re.sub("[ ',]" if mark == "." else "[ '.]", "", text).replace(",", "."))
