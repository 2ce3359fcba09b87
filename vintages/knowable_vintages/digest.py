"""Content hashes, which decide what is stale."""

import hashlib
import json
from collections.abc import Iterator

import numpy as np

# Small enough for the processor's cache, where copies cost little.
_BLOCK_LENGTH = 32_768


def digest(*parts: object) -> str:
    """Return a short hash of arrays and of anything that JSON can hold."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(f"{part.shape}".encode())
            for block in _canonical_blocks(np.atleast_1d(part)):
                hashed.update(block)
        else:
            hashed.update(json.dumps(part, default=str).encode() + b"\0")
    return hashed.hexdigest()[:24]


def _canonical_blocks(values: np.ndarray) -> Iterator[bytes]:
    """Yield an array's bytes row by row, in blocks, such that equal numbers give equal bytes."""
    rows_in_block = max(_BLOCK_LENGTH // max(values[:1].size, 1), 1)
    for first in range(0, len(values), rows_in_block):
        block = values[first : first + rows_in_block]
        if values.dtype.kind == "f":
            # NaNs and zeros each have several bit patterns.
            block = block + 0.0
            block[np.isnan(block)] = np.nan
        yield block.tobytes()
