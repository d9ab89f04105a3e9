"""One adapter for each outside library. No adapter imports its library before it meets one of its estimators."""

from functools import lru_cache
from typing import Any

from ensemblekit._members.libraries.adapter import Adapter
from ensemblekit._members.libraries.catboost import CatBoost
from ensemblekit._members.libraries.imblearn import ImbalancedLearn
from ensemblekit._members.libraries.lightgbm import LightGBM
from ensemblekit._members.libraries.sklearn import ScikitLearn
from ensemblekit._members.libraries.xgboost import XGBoost

ADAPTERS = {adapter.library: adapter for adapter in (CatBoost(), ImbalancedLearn(), LightGBM(), XGBoost())}
DEFAULT = ScikitLearn()


def adapter_for(estimator: Any) -> Adapter:
    """The adapter of the library that the estimator's class, or a base class, comes from."""
    return _adapter_for_class(estimator.__class__)


@lru_cache(maxsize=256)
def _adapter_for_class(cls: type) -> Adapter:
    libraries = (base.__module__.partition(".")[0] for base in cls.__mro__)
    return next((ADAPTERS[library] for library in libraries if library in ADAPTERS), DEFAULT)
