"""Propose candidates: a few models that err in different ways, and their average."""

from knowable_pipeline.proposal.study_text import Keys, Noted

IMPUTER = {"sklearn.impute.SimpleImputer": {"keep_empty_features": True}}
_STANDARDISED = [IMPUTER, "sklearn.preprocessing.StandardScaler"]
_RIDGE = {"sklearn.linear_model.Ridge": {"alpha": 30}}
_BOOSTING = {
    "sklearn.ensemble.HistGradientBoostingRegressor": {
        "loss": "absolute_error",
        "max_iter": 60,
        "learning_rate": 0.15,
        "min_samples_leaf": 10,
        "early_stopping": False,
    }
}
_CLASSIFIERS = {
    "logistic": [*_STANDARDISED, {"sklearn.linear_model.LogisticRegression": {"max_iter": 2000}}],
    "tree": [IMPUTER, {"sklearn.tree.DecisionTreeClassifier": {"max_depth": 3, "min_samples_leaf": 12}}],
    "forest": [IMPUTER, {"sklearn.ensemble.RandomForestClassifier": {"n_estimators": 60, "min_samples_leaf": 8}}],
    "boosting": [
        {"sklearn.ensemble.HistGradientBoostingClassifier": {"max_iter": 40, "max_depth": 2, "early_stopping": False}}
    ],
}
_AVERAGES_WIN = "an average is a safer choice than the best of one fold"


def number_candidates(numeric_keys: Keys, boosting_keys: Keys | None, has_other_inputs: bool) -> Keys:
    """Return two models of each entity's own past, regressions over all entities, and their averages.

    The `keys` go to the ridge, which takes only numbers, and to the boosting, if there is to be one.
    """
    regressions: Keys = {"ridge": {"steps": [*_STANDARDISED, _RIDGE], **numeric_keys}}
    if boosting_keys is not None:
        regressions["boosting"] = {"steps": [_BOOSTING], **boosting_keys}
    smoothers = {"smoothing": {"model": "knowable.ExponentialSmoothing"}, "theta": {"model": "knowable.Theta"}}
    candidates = _averaged(smoothers | regressions)
    note = "the smoothers see only the target, so this may do better"
    if has_other_inputs and boosting_keys is None:
        candidates["ridge"] = Noted(regressions["ridge"], note)
    elif has_other_inputs:
        candidates["regressions"] = Noted({"average": list(regressions)}, note)
    return candidates


def wave_candidates(keys: Keys, has_quantiles: bool) -> Keys:
    """Return a linear model, which can follow a wave higher than any seen, a forest, and their average."""
    keys = keys | {"quantile_list_setting": "quantiles"} if has_quantiles else keys
    linear = {"steps": [*_STANDARDISED, {"knowable.LocationScale": {"location": _RIDGE}}], **keys}
    forest = {"steps": [IMPUTER, {"knowable.QuantileForest": {"n_estimators": 40}}], **keys}
    return _averaged({"linear": linear, "forest": forest})


def event_candidates(numeric_keys: Keys, boosting_keys: Keys) -> Keys:
    """Return four families of classifiers, and their average."""
    members = {name: {"steps": steps, **numeric_keys} for name, steps in _CLASSIFIERS.items()}
    return _averaged(members | {"boosting": {"steps": _CLASSIFIERS["boosting"], **boosting_keys}})


def nowcast_candidate(estimate: str, features: list[str]) -> Keys:
    """Return a ridge that corrects an estimate of the period."""
    learns = {"per": f"at_target({estimate})", "power": 0.5}
    return {"nowcast": {"steps": [*_STANDARDISED, _RIDGE], "features": features, "learns": learns}}


def _averaged(members: Keys) -> Keys:
    only_members = {name: keys | {"competes": False} for name, keys in members.items()}
    return only_members | {"blend": Noted({"average": list(members)}, _AVERAGES_WIN)}
