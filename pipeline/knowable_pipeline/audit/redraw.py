"""Swap values for others that the same series could hold. Every trial that alters data does it this way."""

import numpy as np


def domain_of(values: np.ndarray) -> np.ndarray:
    """Return the values that a series may be given, in order: those it has taken. There are always at least two."""
    seen = np.unique(values[~np.isnan(values)])
    if np.isin(seen, (0, 1)).all():
        return np.array([0.0, 1.0])
    return seen if len(seen) > 1 else np.sort([seen[0], 2 * seen[0]])


def redraw(values: np.ndarray, domain: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return for each value another from its domain, so that a 0 or 1 is flipped and a count stays a count."""
    shifts = random.integers(1, len(domain), len(values))
    return domain[(np.searchsorted(domain, values) + shifts) % len(domain)]
