"""Describe a fitted pipeline in words: its splits, coefficients or importances."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from knowable_pipeline.targets.model import indented

DEEPEST_SHOWN = 6
# More coefficients than these are listed largest first, since a screen may show only the first.
MOST_UNSORTED = 8


def describe(steps: list[BaseEstimator], features: list[str]) -> list[str]:
    """Return lines that say what the last of these steps has learnt."""
    last = steps[-1]
    names = _names_at_last_step(steps, features)
    heading = " > ".join(type(step).__name__ for step in steps)
    units = ", on the features as the earlier steps leave them" if len(steps) > 1 else ""
    if hasattr(last, "tree_"):
        return [f"{heading}. Splits{units}:", *indented(list(_splits(last.tree_, names, 0, 0)))]
    if hasattr(last, "coef_"):
        rows = list(zip(names, np.ravel(last.coef_), strict=False))
        if len(rows) > MOST_UNSORTED:
            rows.sort(key=lambda row: -abs(row[1]))
        rows.append(("(intercept)", np.ravel(getattr(last, "intercept_", 0))[0]))
        return [f"{heading}. Coefficients{units}:", *indented([f"{value:+9.4f}  {name}" for name, value in rows])]
    if hasattr(last, "feature_importances_"):
        rows = sorted(zip(names, last.feature_importances_, strict=False), key=lambda row: -row[1])
        return [f"{heading}. Importances:", *indented([f"{value:6.3f}  {name}" for name, value in rows])]
    return [f"{heading}. It has no coefficients, splits or importances to show."]


def _names_at_last_step(steps: list[BaseEstimator], names: list[str]) -> list[str]:
    with suppress(AttributeError, ValueError):
        for step in steps[:-1]:
            names = list(step.get_feature_names_out(names))
        return names
    # A step that does not say what it passes on may have reordered the columns.
    return [f"column {place + 1}" for place in range(getattr(steps[-1], "n_features_in_", len(names)))]


def _splits(tree: Any, names: list[str], node: int, depth: int) -> Iterator[str]:
    values = tree.value[node, 0]
    outcome = f"event rate {values[-1] / values.sum():.3f}" if len(values) > 1 else f"mean {values[0]:.4g}"
    facts = f"{tree.n_node_samples[node]} rows, impurity {tree.impurity[node]:.3f}, {outcome}"
    is_leaf = tree.children_left[node] < 0
    if is_leaf or depth == DEEPEST_SHOWN:
        yield f"{'leaf' if is_leaf else 'further splits'}: {facts}"
        return
    yield f"{names[tree.feature[node]]} <= {tree.threshold[node]:.4g}? ({facts})"
    for answer, child in (("yes", tree.children_left[node]), ("no", tree.children_right[node])):
        first, *rest = _splits(tree, names, child, depth + 1)
        yield from indented([f"{answer}: {first}", *rest])
