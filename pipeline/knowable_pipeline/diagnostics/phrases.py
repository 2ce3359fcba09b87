"""Pieces of the sentences in which the diagnostics state their findings."""

from collections.abc import Iterable, Sequence

METRIC_NAMES = {"rmse": "RMSE", "roc_auc": "ROC AUC", "error_rate": "error rate"}


def join_names(names: Iterable[str], limit: int = 6) -> str:
    """Join names as `a, b and c`, cut short with a count when there are many."""
    words = list(names)
    if len(words) > limit + 1:
        words[limit:] = [f"{len(words) - limit} more"]
    return "".join(words) if len(words) < 2 else f"{', '.join(words[:-1])} and {words[-1]}"


def first_sentences(sentences: Sequence[str], limit: int = 8) -> list[str]:
    """Return the first sentences, and a pointer to the table for the rest."""
    if len(sentences) <= limit + 1:
        return list(sentences)
    return [*sentences[:limit], f"The table has {len(sentences) - limit} more like these."]


def describe_null(ordered: bool) -> str:
    """Name the null hypothesis that a verdict was tested against."""
    return "unrelated series of the same persistence" if ordered else "chance"
