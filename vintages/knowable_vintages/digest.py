"""Content hashes, which decide what is stale."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

# Small enough for the processor's cache, where copies cost little.
_BLOCK = 32_768


def digest(*parts: Any) -> str:
    """A short hash of arrays and of anything that JSON can hold."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(f"{part.shape}".encode())
            for block in _plain_blocks(part.ravel()):
                hashed.update(block)
        else:
            hashed.update(json.dumps(part, default=str).encode() + b"\0")
    return hashed.hexdigest()[:24]


def _plain_blocks(values: np.ndarray) -> Iterator[bytes]:
    for first in range(0, len(values), _BLOCK):
        block = values[first : first + _BLOCK]
        if values.dtype.kind == "f":
            # NaNs and zeros each have several bit patterns.
            block = block + 0.0
            block[np.isnan(block)] = np.nan
        yield block.tobytes()
