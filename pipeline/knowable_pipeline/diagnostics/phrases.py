"""Pieces of sentences."""

from collections.abc import Iterable, Sequence

import numpy as np

from knowable_pipeline.diagnostics.layout import Layout

METRICS = {"rmse": "RMSE", "roc_auc": "ROC AUC", "error_rate": "error rate"}


def listed(names: Iterable[str], most: int = 6) -> str:
    """`a, b and c`, cut short with a count when there are many."""
    words = list(names)
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most} more"]
    return "".join(words) if len(words) < 2 else f"{', '.join(words[:-1])} and {words[-1]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def foremost(sentences: Sequence[str], most: int = 8) -> list[str]:
    """The first sentences, and a pointer to the table for the rest."""
    if len(sentences) <= most + 1:
        return list(sentences)
    return [*sentences[:most], f"The table has {len(sentences) - most} more like these."]


def chance(ordered: bool) -> str:
    """What a verdict was set against."""
    return "unrelated series of the same persistence" if ordered else "chance"


def sampled(used: np.ndarray, layout: Layout) -> list[str]:
    """The sentence that says so, if these rows are not all."""
    rows = len(layout.origins)
    if len(used) == rows:
        return []
    how = "spread evenly through them"
    if layout.is_panel:
        how = f"from {len(np.unique(layout.entities[used])):,} entities"
    return [f"This used a sample of {len(used):,} of the {rows:,} rows, {how}."]
