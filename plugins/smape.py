"""A metric: a function from the truth and the predictions to one number."""

import numpy as np

import ensemblekit as ek


@ek.metrics.register("smape", needs="numbers", greater_is_better=False, bounds=(0, 2))
def smape(y, prediction, sample_weight=None):
    """The symmetric mean absolute percentage error, as a share. A row where both are 0 has no error."""
    sizes = (np.abs(y) + np.abs(prediction)) / 2
    errors = np.abs(prediction - y) / np.where(sizes > 0, sizes, 1)
    return np.average(errors, weights=sample_weight)
