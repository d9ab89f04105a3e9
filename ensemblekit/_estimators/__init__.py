"""scikit-learn estimators that run `cross_fit` and `blend` in one `fit`."""

from ensemblekit._estimators.classifier import EnsembleClassifier
from ensemblekit._estimators.regressor import EnsembleRegressor

__all__ = ["EnsembleClassifier", "EnsembleRegressor"]
