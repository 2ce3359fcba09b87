"""Pack two whole numbers, such as a step and an entity, into one key for quick sorting and searching."""

from collections.abc import Sequence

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
    if count <= _FEW_ROWS:
        return np.lexsort(columns[::-1])
    lows = [int(column.min()) for column in columns]
    widths = [(int(column.max()) - low).bit_length() for column, low in zip(columns, lows, strict=True)]
    if sum(widths) + count.bit_length() <= 63:
        return _packed_order(columns, lows, widths)
    if len(columns) == 1:
        return np.lexsort(columns)
    by_last = sorting_order(columns[-1])
    return by_last[sorting_order(*(column[by_last] for column in columns[:-1]))]


def _packed_order(columns: Sequence[np.ndarray], lows: list[int], widths: list[int]) -> np.ndarray:
    """Sort by columns that fit into one number, given each one's lowest value and its width in bits."""
    count = len(columns[0])
    packed = np.zeros(count, "int64")
    for column, low, width in zip(columns, lows, widths, strict=True):
        packed <<= width
        packed += column
        packed -= low
    packed <<= count.bit_length()
    packed |= np.arange(count)
    packed.sort()
    packed &= (1 << count.bit_length()) - 1
    return packed


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """Tell which rows differ from the one before, in any of these columns."""
    starts = np.ones(len(columns[0]), bool)
    starts[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return starts
