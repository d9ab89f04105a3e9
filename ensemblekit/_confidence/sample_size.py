"""How many independent rows some weighted or grouped rows are worth."""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ensemblekit._utils.arrays import Array


def kish(weights: Array) -> float:
    """Kish's effective sample size.

    >>> kish(np.array([1.0, 1.0, 2.0])) * 3
    8.0
    """
    return float(weights.sum() ** 2 / (weights @ weights))


def effective_sample_size(values: Array, weights: Array, units: Array | None, tail: float | None = None) -> float:
    """The number of independent rows whose mean would be as precise as that of `values` (Korn and Graubard, 1998).

    It lies between the number of units and the number of rows. With `tail` it is cut further, for a bound at that
    level, as the precision is itself estimated from few units.

    >>> effective_sample_size(np.repeat([0.0, 1.0, 0.0, 1.0], 25), np.ones(100), units=np.repeat([0, 1, 2, 3], 25))
    4.0
    """
    if units is None:
        return kish(weights)
    units = pd.factorize(units)[0]
    n_units, fewest, most = int(units.max()) + 1, kish(np.bincount(units, weights)), kish(weights)
    if n_units == len(units):
        return most
    if n_units == 1 or np.ptp(values) == 0:
        return fewest
    shares = weights / weights.sum()
    gaps = values - shares @ values
    by_unit = np.bincount(units, shares * gaps)
    variance = by_unit @ by_unit * n_units / (n_units - 1)
    rows = min(shares @ gaps**2 / variance, most) if variance else most
    if tail is not None:
        rows *= (ndtri(tail) / stdtrit(n_units - 1, tail)) ** 2
    return float(max(rows, min(fewest, most)))
