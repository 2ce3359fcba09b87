"""Pack two whole numbers, such as a step and an entity, into one key for quick sorting and searching."""

import numpy as np

_FEW_ROWS = 1_000

# Either may be negative: a day before 1970, or the entity COMMON.
LEAST = -(2**31)


def pack_keys(first: np.ndarray, second: np.ndarray | int) -> np.ndarray:
    """Pack two 32-bit numbers into keys that sort by the first, and then by the second."""
    return (first.astype("int64") << 32) + second - LEAST


def unpack_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unpack keys into the two numbers that they were made from."""
    return keys >> 32, (keys & (2**32 - 1)) + LEAST


def sorting_order(*columns: np.ndarray) -> np.ndarray:
    """Return the order that sorts rows by these columns of whole numbers, with ties left as they are.

    NumPy sorts values many times faster than it finds their order, so all are packed into one, with the row's position.
    """
    count = len(columns[0])
    bounds = [(int(column.min()), int(column.max())) for column in columns] if count > _FEW_ROWS else []
    widths = [(high - low).bit_length() for low, high in bounds]
    is_too_wide = sum(widths) + count.bit_length() > 63
    if not bounds or (is_too_wide and len(columns) == 1):
        return np.lexsort(columns[::-1])
    if is_too_wide:
        by_last = sorting_order(columns[-1])
        return by_last[sorting_order(*(column[by_last] for column in columns[:-1]))]
    packed = np.zeros(count, "int64")
    for column, (low, _), width in zip(columns, bounds, widths, strict=True):
        packed <<= width
        packed += column
        packed -= low
    packed <<= count.bit_length()
    packed |= np.arange(count)
    packed.sort()
    packed &= (1 << count.bit_length()) - 1
    return packed
