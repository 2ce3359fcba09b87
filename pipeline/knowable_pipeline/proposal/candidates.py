"""Propose candidates: a few models that err in different ways, and their average."""

from knowable_pipeline.proposal.study_text import Keys, Noted

IMPUTER = {"sklearn.impute.SimpleImputer": {"keep_empty_features": True}}
_STANDARDISED = [IMPUTER, "sklearn.preprocessing.StandardScaler"]
_RIDGE = {"sklearn.linear_model.Ridge": {"alpha": 30}}
_ROBUST_REGRESSION = {"sklearn.linear_model.HuberRegressor": {"alpha": 30, "max_iter": 1000}}
# Below this many training rows, small trees do as well and take a fifth of the time.
LEAST_ROWS_FOR_LARGE_TREES = 10_000
_BOOSTING = {"loss": "absolute_error", "min_samples_leaf": 5, "early_stopping": False}
_SMALL_TREES = {"max_iter": 30, "learning_rate": 0.25, "max_leaf_nodes": 8}
_LARGE_TREES = {"max_iter": 60, "learning_rate": 0.15}
_CLASSIFIERS = {
    "logistic": [*_STANDARDISED, {"sklearn.linear_model.LogisticRegression": {"max_iter": 2000}}],
    "tree": [IMPUTER, {"sklearn.tree.DecisionTreeClassifier": {"max_depth": 3, "min_samples_leaf": 12}}],
    "forest": [IMPUTER, {"sklearn.ensemble.RandomForestClassifier": {"n_estimators": 60, "min_samples_leaf": 8}}],
    "boosting": [
        {"sklearn.ensemble.HistGradientBoostingClassifier": {"max_iter": 40, "max_depth": 2, "early_stopping": False}}
    ],
}
_AVERAGES_WIN = "an average is a safer choice than the best of one fold"


def ridge(keys: Keys) -> Keys:
    """Return a ridge over all entities."""
    return {"steps": [*_STANDARDISED, _RIDGE], **keys}


def boosting(keys: Keys, rows: int) -> Keys:
    """Return boosted trees for about so many training rows."""
    settings = _BOOSTING | (_SMALL_TREES if rows < LEAST_ROWS_FOR_LARGE_TREES else _LARGE_TREES)
    return {"steps": [{"sklearn.ensemble.HistGradientBoostingRegressor": settings}], **keys}


def with_smoothers(regressions: Keys, has_other_inputs: bool) -> Keys:
    """Return the average of some regressions and two models of each entity's own past."""
    smoothers = {"smoothing": {"model": "knowable.ExponentialSmoothing"}, "theta": {"model": "knowable.Theta"}}
    candidates = averaged(smoothers | regressions)
    if has_other_inputs:
        candidates["ridge"] = Noted(regressions["ridge"], "the smoothers see only the target, so this competes too")
    return candidates


def wave_candidates(keys: Keys, has_quantiles: bool) -> Keys:
    """Return a linear model, which can follow a wave higher than any seen, a forest, and their average."""
    keys = keys | {"quantile_list_setting": "quantiles"} if has_quantiles else keys
    linear = {"steps": [*_STANDARDISED, {"knowable.LocationScale": {"location": _RIDGE}}], **keys}
    forest = {"steps": [IMPUTER, {"knowable.QuantileForest": {"n_estimators": 40}}], **keys}
    return averaged({"linear": linear, "forest": forest})


def event_candidates(numeric_keys: Keys, boosting_keys: Keys) -> Keys:
    """Return four families of classifiers, and their average."""
    members = {name: {"steps": steps, **numeric_keys} for name, steps in _CLASSIFIERS.items()}
    return averaged(members | {"boosting": {"steps": _CLASSIFIERS["boosting"], **boosting_keys}})


def nowcast_candidate(estimate: str, features: list[str]) -> Keys:
    """Return a regression that corrects an estimate of the period. Reports are erratic, so it resists outliers."""
    learns = {"per": f"at_target({estimate})", "power": 0.5}
    return {"nowcast": {"steps": [*_STANDARDISED, _ROBUST_REGRESSION], "features": features, "learns": learns}}


def averaged(members: Keys) -> Keys:
    """Return some members, and their average as the one candidate that competes."""
    only_members = {name: keys | {"competes": False} for name, keys in members.items()}
    return only_members | {"blend": Noted({"average": list(members)}, _AVERAGES_WIN)}
