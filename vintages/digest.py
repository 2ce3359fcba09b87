"""Content hashes, which decide what is stale."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """A short hash of arrays and of anything that JSON can hold."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            # NaNs and zeros each have several bit patterns.
            plain = np.where(np.isnan(part), np.nan, part + 0.0) if part.dtype.kind == "f" else part
            hashed.update(f"{part.shape}".encode() + plain.tobytes())
        else:
            hashed.update(json.dumps(part, default=str).encode() + b"\0")
    return hashed.hexdigest()[:24]
