"""Any scikit-learn estimator as a learned combiner."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemblekit._data.outputs import (
    PROBABILITIES,
    SCORES,
    as_supports,
)
from ensemblekit._data.sources import Sources
from ensemblekit._members.inspection import task_of
from ensemblekit._members.model import fit_model
from ensemblekit._members.seeding import seeded
from ensemblekit._plugins.traits import TASKS, Traits
from ensemblekit._utils.arrays import Array


class FinalEstimator:
    """Stacked generalisation (Wolpert, 1992), on the features that scikit-learn's stackers build."""

    def __init__(self, estimator: Any, classes: Array | None) -> None:
        self.estimator, self.classes = seeded(estimator, 0, "combiner"), classes

    @staticmethod
    def of(estimator: Any, classes: Array | None, passthrough: bool) -> "FinalEstimator":
        return (PassthroughEstimator if passthrough else FinalEstimator)(estimator, classes)

    @staticmethod
    def traits(estimator: Any) -> Traits:
        task = task_of(estimator)
        gives_labels = task == "classification" and not hasattr(estimator, "predict_proba")
        return Traits(type(estimator).__name__, (task,) if task else TASKS, SCORES if gives_labels else PROBABILITIES)

    def fit(self, predictions: Array, y: Array, features: Any, sample_weight: Any = None, groups: Any = None) -> None:
        labels = y if self.classes is None else self.classes[y]
        self.model_ = fit_model(self.estimator, features, labels, self.classes, sample_weight, groups)

    def combine(self, predictions: Array, features: Any) -> Array:
        return as_supports(self.model_.predict(features)[0], 0 if self.classes is None else len(self.classes))


class PassthroughEstimator(FinalEstimator):
    """The estimator sees the original features too, after the members' predictions."""

    def fit(  # type: ignore[override]
        self, predictions: Array, y: Array, features: Array, X: Any, sample_weight: Any = None, groups: Any = None
    ) -> None:
        self.schema_ = X._schema() if isinstance(X, Sources) else None
        super().fit(predictions, y, _side_by_side(features, X), sample_weight, groups)

    def combine(self, predictions: Array, features: Array, X: Any) -> Array:  # type: ignore[override]
        X = X._like(self.schema_) if isinstance(X, Sources) and self.schema_ is not None else X
        return super().combine(predictions, _side_by_side(features, X))


def _side_by_side(features: Array, X: Any) -> Any:
    X = X._to_table() if isinstance(X, Sources) else X
    if sparse.issparse(X):
        return sparse.hstack([features, X], format="csr")
    if isinstance(X, pd.DataFrame | pd.Series):  # a frame keeps its names and types, for pipelines that pick by them
        made = pd.DataFrame(features, X.index).add_prefix("prediction_")
        return pd.concat([made, X], axis=1).rename(columns=str)
    return np.column_stack([features, X])
