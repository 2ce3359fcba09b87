"""Pack two whole numbers, such as a step and an entity, into one key for quick sorting and searching."""

import numpy as np

# Either may be negative: a day before 1970, or the entity COMMON.
LEAST = -(2**31)


def pack_keys(first: np.ndarray, second: np.ndarray | int) -> np.ndarray:
    """Pack two 32-bit numbers into keys that sort by the first, and then by the second."""
    return (first.astype("int64") << 32) + second - LEAST


def unpack_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unpack keys into the two numbers that they were made from."""
    return keys >> 32, (keys & (2**32 - 1)) + LEAST
