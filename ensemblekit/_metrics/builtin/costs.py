"""The cost of mistakes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._metrics.builtin.shared import Result, mean_of_rows
from ensemblekit._metrics.registry import metrics
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import unknown

USAGE = 'ek.Metric("cost", false_positive=1, false_negative=5), or costs={(true, predicted): cost, ...}'


@metrics.register("cost", needs="labels", greater_is_better=False, takes_codes=True)
def cost(
    y: Array,
    codes: Array,
    sample_weight: Array | None = None,
    classes: Array | None = None,
    positive: int | None = 1,
    with_influence: bool = False,
    false_positive: float | None = None,
    false_negative: float | None = None,
    costs: Any = None,
) -> Result:
    """The mean cost of a row, given `false_positive` and `false_negative`, or `costs` by true and predicted class.

    `costs` is a dict by (true, predicted) labels, a DataFrame with the true labels as its index, or a square array in
    the order of the classes. A mistake that is not listed costs 1, and a right answer 0.
    """
    if classes is None:
        classes = np.arange(max(y.max(), codes.max(), 1) + 1)
    matrix = cost_matrix(classes, positive, false_positive, false_negative, costs)
    return mean_of_rows(matrix[y, codes], sample_weight, with_influence)


def cost_matrix(
    classes: Array,
    positive: int | None,
    false_positive: float | None = None,
    false_negative: float | None = None,
    costs: Any = None,
) -> Array:
    """The cost of each true class (rows) being called each class (columns)."""
    by_kind = false_positive is not None or false_negative is not None
    if by_kind == (costs is not None):
        raise ValueError(f"give the costs in one way: {USAGE}.")
    matrix = 1 - np.eye(len(classes))
    if by_kind:
        if len(classes) != 2 or positive is None:
            raise ValueError("false_positive and false_negative are for two classes. Give costs= for more.")
        matrix[1 - positive, positive] = 1 if false_positive is None else false_positive
        matrix[positive, 1 - positive] = 1 if false_negative is None else false_negative
    elif isinstance(costs, Mapping | pd.DataFrame):
        _fill_by_label(matrix, classes.tolist(), costs)
    elif np.shape(costs) == matrix.shape:
        matrix = np.asarray(costs, float)
    else:
        raise ValueError(f"costs has shape {np.shape(costs)}, but there are {len(classes)} classes.")
    if not np.isfinite(matrix).all():
        raise ValueError("every cost must be a finite number.")
    return matrix


def _fill_by_label(matrix: Array, labels: list[Any], costs: Any) -> None:
    if isinstance(costs, pd.DataFrame):
        costs = {(true, called): value for true, row in costs.iterrows() for called, value in row.items()}
    for pair, value in costs.items():
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise ValueError(f"each key of costs must be a pair (true, predicted), not {pair!r}.")
        for label in pair:
            if label not in labels:
                raise ValueError(unknown("class", label, labels))
        matrix[labels.index(pair[0]), labels.index(pair[1])] = value
