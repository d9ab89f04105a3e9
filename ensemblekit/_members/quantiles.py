"""Which quantile a regressor's parameters say that it predicts."""

from numbers import Real
from typing import Any

from ensemblekit._members.inspection import final_step

# Where wrappers keep the model that predicts: searches, bags and views, and transformed targets.
WRAPPED = ("estimator", "regressor", "final_estimator")
LOSS_PARAMETERS = ("loss", "objective", "loss_function")


def declared_quantile(estimator: Any) -> float | None:
    """The quantile of its loss in scikit-learn, LightGBM, XGBoost or CatBoost; None if it has another loss."""
    estimator = final_step(estimator)
    if not hasattr(estimator, "get_params"):
        return None
    params = estimator.get_params(deep=False)
    for name in WRAPPED:
        if params.get(name) is not None:
            return declared_quantile(params[name])
    quantile = _quantile_in(params)
    if isinstance(quantile, Real) and 0 < float(quantile) < 1:
        return float(quantile)
    return None


def _quantile_in(params: dict[str, Any]) -> Any:
    if params.keys().isdisjoint(LOSS_PARAMETERS):  # as in QuantileRegressor, which has no other loss
        return params.get("quantile")
    for name in LOSS_PARAMETERS:
        loss, _, options = str(params.get(name)).partition(":")
        if loss == "quantile":  # scikit-learn and LightGBM
            return params.get("quantile") or params.get("alpha", 0.9)
        if options == "quantileerror":  # XGBoost
            return params.get("quantile_alpha")
        if loss == "Quantile":  # CatBoost
            return float(dict(option.partition("=")[::2] for option in options.split(";")).get("alpha", 0.5))
    return None
