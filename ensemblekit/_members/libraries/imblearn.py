"""imbalanced-learn, whose samplers change the rows in the middle of a pipeline."""

from dataclasses import replace
from typing import Any

import numpy as np

from ensemblekit._members.context import FitContext
from ensemblekit._members.libraries.sklearn import ScikitLearn
from ensemblekit._utils.arrays import Array


class ImbalancedLearn(ScikitLearn):
    library = "imblearn"

    def resamples(self, step: Any) -> bool:
        return hasattr(step, "fit_resample")

    def resample(self, step: Any, X: Any, y: Array, context: FitContext) -> tuple[Any, Array, FitContext]:
        originals = np.arange(len(y)) if context.originals is None else context.originals
        X, y = step.fit_resample(X, y)
        if hasattr(step, "sample_indices_"):
            return X, y, replace(context, originals=originals).take(step.sample_indices_)
        if context.sample_weight is not None:
            raise ValueError(
                f"{type(step).__name__} makes new rows, which have no sample_weight. Use a sampler that draws rows, "
                "such as RandomOverSampler, or let the member train unweighted with ek.Unweighted(estimator)"
            )
        return X, y, context.for_unknown_rows(step)
