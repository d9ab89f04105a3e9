"""A last adjustment for metrics that the layers do not minimise themselves."""

import numpy as np

from ensemblekit._combiners.solvers.local_search import ColumnLoss
from ensemblekit._utils.arrays import Array

QUANTILES = np.linspace(0.025, 0.975, 39)


def tune_shift(column: Array, y: Array, loss: ColumnLoss) -> float:
    """The constant to add for a loss that may be asymmetric, such as the pinball loss. In a tie, the smallest."""
    quantiles: list[float] = np.quantile(y - column, QUANTILES).tolist()
    shifts = sorted([0.0, *quantiles], key=abs)
    return min(shifts, key=lambda shift: loss(column + shift))
