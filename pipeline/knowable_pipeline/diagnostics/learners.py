"""The models that solve the substituted tasks.

A table asks for thousands of small fits, so the three that run by default are a few lines of linear
algebra each. All take centred outcomes, one column for a number or one for each class.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.ensemble import ExtraTreesRegressor

MOST_TERMS = 60
MOST_PRODUCTS = 20
# Thick in the tails, where gaps and outliers tend to have their causes.
CUTS = np.array([0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.94, 0.97, 0.99])
STUMP_COUNTS = (1, 3, 10, 25, 50, 100)
LEARNING_RATE = 0.4
TREE_COUNTS = (5, 10, 20, 40)


@dataclass(frozen=True)
class Fit:
    # Predictions shaped sizes by rows by outcomes, where an ensemble has a size for each count of trees.
    predict: Callable[[np.ndarray], np.ndarray]
    importance: np.ndarray
    manner: str
    trees: tuple[int, ...] = ()


def linear(x: np.ndarray, y: np.ndarray) -> Fit:
    """Least squares on the predictors that forward selection keeps."""
    return _least_squares(x, y, x.shape[1])


def polynomial(x: np.ndarray, y: np.ndarray) -> Fit:
    """The same, offered also the squares and products that best match what the linear model leaves."""
    width = x.shape[1]
    left_over = y - linear(x, y).predict(x)[0]
    match = sum(((x * residual[:, None]).T @ x) ** 2 for residual in left_over.T)
    variance = (x * x).T @ (x * x) - (x.T @ x) ** 2 / len(x)
    pairs = np.triu_indices(width)
    best = np.argsort(-(match / np.maximum(variance, 1e-6))[pairs])[:MOST_PRODUCTS]
    first = pairs[0][best]
    second = pairs[1][best]

    def expand(new: np.ndarray) -> np.ndarray:
        return np.hstack([new, new[:, first] * new[:, second]])

    fit = _least_squares(expand(x), y, width + len(pairs[0]))
    of_column, of_product = np.split(fit.importance, [width])
    importance = of_column + sum(np.bincount(side, of_product / 2, width) for side in (first, second))
    top = of_product.argmax()
    manner = "curve" if first[top] == second[top] else "product"
    return Fit(lambda new: fit.predict(expand(new)), importance, manner if of_product.any() else "linear")


def stumps(x: np.ndarray, y: np.ndarray) -> Fit:
    """Gradient boosting of one-split trees, under squared error."""
    rows, width = x.shape
    ranked = np.sort(x, axis=0)
    levels = ranked[(CUTS * (rows - 1)).astype(int)].T
    # Just below the top too, so that a mark rarer than the last cut can still be split on.
    levels = np.column_stack([levels, np.where(ranked < ranked[-1], ranked, ranked[0]).max(axis=0)])
    owners, places = np.nonzero(np.diff(levels, axis=1, prepend=-np.inf) > 0)
    cuts = levels[owners, places]
    steps = (np.ascontiguousarray(x.T)[owners] > cuts[:, None]).astype(np.float32)
    above = steps.sum(axis=1, dtype=float)
    share = above / rows
    inverse = np.where(above > 0, 1 / (above * (1 - share) + 1), 0.0)
    pull = (steps @ y.astype(np.float32)).astype(float)
    weights = np.zeros_like(pull)
    overlaps = {}
    stages = []
    importance = np.zeros(width)
    for count in range(1, STUMP_COUNTS[-1] + 1):
        gains = np.einsum("sk,sk->s", pull, pull) * inverse
        best = int(gains.argmax())
        if best not in overlaps:
            overlaps[best] = (steps @ steps[best] - above * share[best])[:, None]
        move = LEARNING_RATE * inverse[best] * pull[best]
        weights[best] += move
        pull -= overlaps[best] * move
        importance[owners[best]] += gains[best]
        if count in STUMP_COUNTS:
            stages.append(weights.copy())
    used = list(overlaps)
    staged = np.array(stages)[:, used]

    def predict(new: np.ndarray) -> np.ndarray:
        return ((new[:, owners[used]] > cuts[used]) - share[used]) @ staged

    return Fit(predict, importance, "steps", STUMP_COUNTS)


def forest(x: np.ndarray, y: np.ndarray) -> Fit:
    """Extremely randomised trees."""
    model = ExtraTreesRegressor(
        TREE_COUNTS[-1],
        min_samples_leaf=max(3, len(x) // 400),
        max_features=min(x.shape[1], max(8, x.shape[1] // 3)),
        random_state=0,
    ).fit(x, y if y.shape[1] > 1 else y[:, 0])
    counts = np.array(TREE_COUNTS)

    def predict(new: np.ndarray) -> np.ndarray:
        compact = np.ascontiguousarray(new, dtype=np.float32)
        each = [tree.predict(compact, check_input=False).reshape(len(new), -1) for tree in model.estimators_]
        return np.cumsum(each, axis=0)[counts - 1] / counts[:, None, None]

    return Fit(predict, model.feature_importances_, "trees", TREE_COUNTS)


LEARNERS = {"linear": linear, "polynomial": polynomial, "stumps": stumps, "forest": forest}


def _least_squares(terms: np.ndarray, y: np.ndarray, offered: int) -> Fit:
    """By forward selection. A term's importance is the squared error that dropping it would add."""
    centre = terms.mean(axis=0)
    terms = terms - centre
    rows, width = terms.shape
    most = min(MOST_TERMS, width, max(1, rows // 5))
    pull = terms.T @ y
    free = np.einsum("rt,rt->t", terms, terms)
    floor = 1e-8 * free + 1e-10
    error = total = float((y**2).sum()) + 1e-12
    # The best of many useless terms gains about twice the logarithm of their number.
    penalty = 2 * np.log(offered) + 2
    factor = np.zeros((most, width))
    explained = np.zeros((most, y.shape[1]))
    chosen: list[int] = []
    size = 0
    lowest = np.inf
    # Looking two terms past the best size finds pairs, such as a spread, that only help together.
    while len(chosen) < min(most, size + 3) and error > 1e-9 * total:
        gains = np.where(free > floor, (pull**2).sum(axis=1) / np.maximum(free, floor), 0.0)
        best = int(gains.argmax())
        if gains[best] <= 0:
            break
        step = len(chosen)
        length = np.sqrt(free[best])
        factor[step] = (terms[:, best] @ terms - factor[:step, best] @ factor[:step]) / length
        explained[step] = pull[best] / length
        pull = pull - np.outer(factor[step], explained[step])
        free = free - factor[step] ** 2
        error = max(error - gains[best], 1e-10 * total)
        chosen.append(best)
        if (cost := rows * np.log(error) + penalty * len(chosen)) < lowest:
            size = len(chosen)
            lowest = cost
    kept = np.array(chosen[:size], dtype=int)
    inverse = solve_triangular(factor[:size, kept], np.eye(size), check_finite=False)
    weights = inverse @ explained[:size]
    importance = np.bincount(kept, (weights**2).sum(axis=1) / (inverse**2).sum(axis=1), width)
    return Fit(lambda new: ((new[:, kept] - centre[kept]) @ weights)[None], importance, "linear")
