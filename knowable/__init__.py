"""Forecast from late, revised data, using only what was knowable at the time."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from knowable.notebook import Study as Study
    from knowable.notebook import open_study as open  # noqa: F401
    from knowable.one_call import forecast as forecast
    from knowable.result import Result as Result
    from knowable_assets.factory import definitions as definitions
    from knowable_pipeline.audit.functions.function_audit import audit_function as audit  # noqa: F401
    from knowable_pipeline.audit.functions.result import AuditResult as AuditResult
    from knowable_pipeline.diagnostics import api as diagnostics  # noqa: F401
    from knowable_pipeline.diagnostics.api import ModelImputer as ModelImputer
    from knowable_pipeline.diagnostics.api import StratifiedTargetKFold as StratifiedTargetKFold
    from knowable_pipeline.models.adapters.chronos import Chronos as Chronos
    from knowable_pipeline.models.adapters.smoothing import ExponentialSmoothing as ExponentialSmoothing
    from knowable_pipeline.models.adapters.smoothing import Theta as Theta
    from knowable_pipeline.models.quantile_models import LocationScale as LocationScale
    from knowable_pipeline.models.quantile_models import QuantileForest as QuantileForest
    from knowable_vintages.errors import CheckFailed as CheckFailed
    from knowable_vintages.errors import InputError as InputError

# Loaded on first use, so that the command starts quickly.
_PUBLIC = {
    "forecast": ("knowable.one_call", "forecast"),
    "Result": ("knowable.result", "Result"),
    "open": ("knowable.notebook", "open_study"),
    "Study": ("knowable.notebook", "Study"),
    "audit": ("knowable_pipeline.audit.functions.function_audit", "audit_function"),
    "definitions": ("knowable_assets.factory", "definitions"),
    "AuditResult": ("knowable_pipeline.audit.functions.result", "AuditResult"),
    "diagnostics": ("knowable_pipeline.diagnostics.api", None),
    "ModelImputer": ("knowable_pipeline.diagnostics.api", "ModelImputer"),
    "StratifiedTargetKFold": ("knowable_pipeline.diagnostics.api", "StratifiedTargetKFold"),
    "LocationScale": ("knowable_pipeline.models.quantile_models", "LocationScale"),
    "QuantileForest": ("knowable_pipeline.models.quantile_models", "QuantileForest"),
    "ExponentialSmoothing": ("knowable_pipeline.models.adapters.smoothing", "ExponentialSmoothing"),
    "Theta": ("knowable_pipeline.models.adapters.smoothing", "Theta"),
    "Chronos": ("knowable_pipeline.models.adapters.chronos", "Chronos"),
    "InputError": ("knowable_vintages.errors", "InputError"),
    "CheckFailed": ("knowable_vintages.errors", "CheckFailed"),
}
__all__ = list(_PUBLIC)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _PUBLIC:
            raise AttributeError(f"module 'knowable' has no attribute {name!r}")
        module, attribute = _PUBLIC[name]
        return getattr(import_module(module), attribute) if attribute else import_module(module)


def __dir__() -> list[str]:
    return __all__
