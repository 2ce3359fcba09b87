"""The regression models that the diagnostics fit: linear, polynomial, boosted stumps and a forest.

A table asks for thousands of small fits, at which scikit-learn's forward selection and boosting are several times
slower, so those are written out here. All take centred outcomes: one column for a number, or one for each class.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.ensemble import ExtraTreesRegressor

MAX_TERMS = 60
MAX_PRODUCTS = 20
# The quantiles at which a stump may split. Thick in the tails, where gaps and outliers tend to have their causes.
CUTS = np.array([0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.94, 0.97, 0.99])
STUMP_COUNTS = (1, 3, 10, 25, 50, 100)
LEARNING_RATE = 0.4
TREE_COUNTS = (5, 10, 20, 40)


@dataclass(frozen=True)
class LearnerFit:
    """A fitted model, with the importance of each predictor and a word for the shape that it found."""

    # Predictions shaped stages by rows by outcomes. An ensemble has a stage for each of its `tree_counts`.
    predict: Callable[[np.ndarray], np.ndarray]
    importance: np.ndarray
    manner: str
    tree_counts: tuple[int, ...] = ()


def fit_linear(x: np.ndarray, y: np.ndarray) -> LearnerFit:
    """Fit least squares on the predictors that forward selection keeps."""
    return _forward_selection(x, y, x.shape[1])


def fit_polynomial(x: np.ndarray, y: np.ndarray) -> LearnerFit:
    """Fit the linear model, offered also the squares and products that best match its residuals."""
    width = x.shape[1]
    residuals = y - fit_linear(x, y).predict(x)[0]
    # For each pair of predictors: their product's squared covariance with the residuals, and its variance.
    covariance = sum(((x * residual[:, None]).T @ x) ** 2 for residual in residuals.T)
    variance = (x * x).T @ (x * x) - (x.T @ x) ** 2 / len(x)
    pairs = np.triu_indices(width)
    best = np.argsort(-(covariance / np.maximum(variance, 1e-6))[pairs])[:MAX_PRODUCTS]
    first = pairs[0][best]
    second = pairs[1][best]

    def add_products(rows: np.ndarray) -> np.ndarray:
        return np.hstack([rows, rows[:, first] * rows[:, second]])

    fit = _forward_selection(add_products(x), y, width + len(pairs[0]))
    own_importance, product_importance = np.split(fit.importance, [width])
    importance = own_importance + sum(np.bincount(side, product_importance / 2, width) for side in (first, second))
    top = product_importance.argmax()
    if not product_importance.any():
        manner = "linear"
    elif first[top] == second[top]:
        manner = "curve"
    else:
        manner = "product"
    return LearnerFit(lambda rows: fit.predict(add_products(rows)), importance, manner)


def fit_stumps(x: np.ndarray, y: np.ndarray) -> LearnerFit:
    """Fit gradient boosting of one-split trees, under squared error."""
    row_count, width = x.shape
    columns, thresholds = _candidate_splits(x)
    # Splits by rows.
    is_above = (np.ascontiguousarray(x.T)[columns] > thresholds[:, None]).astype(np.float32)
    count_above = is_above.sum(axis=1, dtype=float)
    share_above = count_above / row_count
    inverse_variance = np.where(count_above > 0, 1 / (count_above * (1 - share_above) + 1), 0.0)
    # Each split's covariance with the residuals is kept up to date, so the residuals themselves are never needed.
    covariance = (is_above @ y.astype(np.float32)).astype(float)
    weights = np.zeros_like(covariance)
    # For each split used so far, its covariance with every split.
    overlaps = {}
    stages = []
    importance = np.zeros(width)
    for count in range(1, STUMP_COUNTS[-1] + 1):
        gains = np.einsum("sk,sk->s", covariance, covariance) * inverse_variance
        best = int(gains.argmax())
        if best not in overlaps:
            overlaps[best] = (is_above @ is_above[best] - count_above * share_above[best])[:, None]
        update = LEARNING_RATE * inverse_variance[best] * covariance[best]
        weights[best] += update
        covariance -= overlaps[best] * update
        importance[columns[best]] += gains[best]
        if count in STUMP_COUNTS:
            stages.append(weights.copy())
    used = list(overlaps)
    staged_weights = np.array(stages)[:, used]

    def predict(rows: np.ndarray) -> np.ndarray:
        return ((rows[:, columns[used]] > thresholds[used]) - share_above[used]) @ staged_weights

    return LearnerFit(predict, importance, "steps", STUMP_COUNTS)


def fit_forest(x: np.ndarray, y: np.ndarray) -> LearnerFit:
    """Fit extremely randomised trees."""
    model = ExtraTreesRegressor(
        TREE_COUNTS[-1],
        min_samples_leaf=max(3, len(x) // 400),
        max_features=min(x.shape[1], max(8, x.shape[1] // 3)),
        random_state=0,
    ).fit(x, y if y.shape[1] > 1 else y[:, 0])
    counts = np.array(TREE_COUNTS)

    def predict(rows: np.ndarray) -> np.ndarray:
        compact = np.ascontiguousarray(rows, dtype=np.float32)
        by_tree = [tree.predict(compact, check_input=False).reshape(len(rows), -1) for tree in model.estimators_]
        return np.cumsum(by_tree, axis=0)[counts - 1] / counts[:, None, None]

    return LearnerFit(predict, model.feature_importances_, "trees", TREE_COUNTS)


LEARNERS = {"linear": fit_linear, "polynomial": fit_polynomial, "stumps": fit_stumps, "forest": fit_forest}


def _candidate_splits(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the column and the threshold of each distinct split that a stump may make."""
    ranked = np.sort(x, axis=0)
    quantiles = ranked[(CUTS * (len(x) - 1)).astype(int)].T
    # Just below the top too, so that a value rarer than the last cut can still be split off.
    second_largest = np.where(ranked < ranked[-1], ranked, ranked[0]).max(axis=0)
    thresholds = np.column_stack([quantiles, second_largest])
    columns, positions = np.nonzero(np.diff(thresholds, axis=1, prepend=-np.inf) > 0)
    return columns, thresholds[columns, positions]


def _forward_selection(terms: np.ndarray, y: np.ndarray, offered_count: int) -> LearnerFit:
    """Fit least squares, adding the most useful term at each step, and stop where a penalised likelihood is best.

    `offered_count` is the number of terms that these were picked from. A term's importance is the squared error
    that dropping it would add.
    """
    centre = terms.mean(axis=0)
    terms = terms - centre
    row_count, width = terms.shape
    max_terms = min(MAX_TERMS, width, max(1, row_count // 5))
    # Each term's covariance with the residuals, and the variance that the chosen terms leave it.
    covariance = terms.T @ y
    variance = np.einsum("rt,rt->t", terms, terms)
    min_variance = 1e-8 * variance + 1e-10
    error = total = float((y**2).sum()) + 1e-12
    # The best of many useless terms gains about twice the logarithm of their number.
    penalty = 2 * np.log(offered_count) + 2
    # The Cholesky factor of the chosen terms, and the outcome's projection on each of its directions.
    cholesky = np.zeros((max_terms, width))
    projections = np.zeros((max_terms, y.shape[1]))
    chosen: list[int] = []
    best_size = 0
    best_cost = np.inf
    # Looking two terms past the best size finds pairs, such as a spread, that only help together.
    while len(chosen) < min(max_terms, best_size + 3) and error > 1e-9 * total:
        gains = np.where(variance > min_variance, (covariance**2).sum(axis=1) / np.maximum(variance, min_variance), 0.0)
        best = int(gains.argmax())
        if gains[best] <= 0:
            break
        step = len(chosen)
        norm = np.sqrt(variance[best])
        cholesky[step] = (terms[:, best] @ terms - cholesky[:step, best] @ cholesky[:step]) / norm
        projections[step] = covariance[best] / norm
        covariance = covariance - np.outer(cholesky[step], projections[step])
        variance = variance - cholesky[step] ** 2
        error = max(error - gains[best], 1e-10 * total)
        chosen.append(best)
        cost = row_count * np.log(error) + penalty * len(chosen)
        if cost < best_cost:
            best_size = len(chosen)
            best_cost = cost
    kept = np.array(chosen[:best_size], dtype=int)
    inverse = solve_triangular(cholesky[:best_size, kept], np.eye(best_size), check_finite=False)
    weights = inverse @ projections[:best_size]
    importance = np.bincount(kept, (weights**2).sum(axis=1) / (inverse**2).sum(axis=1), width)
    return LearnerFit(lambda rows: ((rows[:, kept] - centre[kept]) @ weights)[None], importance, "linear")
