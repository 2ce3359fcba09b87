"""Store categories as numbers. A code depends on its text alone, so no later category changes an earlier fact."""

import hashlib

import numpy as np
import pyarrow as pa

from knowable_vintages.errors import InputError


def category_code(text: str) -> float:
    """Return a text's code: 48 bits of its hash, which a float holds exactly."""
    return float(int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]))


def encode_categories(cells: pa.Array, known: dict[float, str], place: str) -> np.ndarray:
    """Return each cell's code, or NaN if it is empty. Add the texts to `known`, by their codes."""
    encoded = cells.dictionary_encode()
    codes = []
    for text in encoded.dictionary.to_pylist():
        code = category_code(text) if text else np.nan
        if text and known.setdefault(code, text) != text:
            raise InputError(f"{place}: the categories {known[code]!r} and {text!r} get the same code. Respell one.")
        codes.append(code)
    return np.array(codes)[encoded.indices.to_numpy()]
