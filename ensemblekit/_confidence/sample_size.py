"""The effective sample size of rows that are weighted, or that come in clusters such as groups or periods of time."""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ensemblekit._utils.arrays import Array


def kish_sample_size(weights: Array) -> float:
    """Kish's effective sample size of independent rows with these weights.

    >>> kish_sample_size(np.array([1.0, 1.0, 2.0])) * 3
    8.0
    """
    return float(weights.sum() ** 2 / (weights @ weights))


def effective_sample_size(values: Array, weights: Array, clusters: Array | None, alpha: float | None = None) -> float:
    """The number of independent rows whose mean would be as precise as that of `values` (Korn and Graubard, 1998).

    It lies between the number of clusters and the number of rows. The precision is itself an estimate, and a poor one
    with few clusters. So for a one-sided bound at the level `alpha`, the size is reduced further.

    >>> effective_sample_size(np.repeat([0.0, 1.0, 0.0, 1.0], 25), np.ones(100), clusters=np.repeat([0, 1, 2, 3], 25))
    4.0
    """
    max_size = kish_sample_size(weights)
    if clusters is None:
        return max_size
    clusters = pd.factorize(clusters)[0]
    n_clusters = int(clusters.max()) + 1
    if n_clusters == len(clusters):
        return max_size
    min_size = kish_sample_size(np.bincount(clusters, weights))
    if n_clusters == 1 or np.ptp(values) == 0:
        return min_size

    shares = weights / weights.sum()
    deviations = values - shares @ values
    cluster_sums = np.bincount(clusters, shares * deviations)
    variance_of_mean = cluster_sums @ cluster_sums * n_clusters / (n_clusters - 1)
    size = max_size
    if variance_of_mean:
        size = min(shares @ deviations**2 / variance_of_mean, max_size)
    if alpha is not None:
        size *= (ndtri(alpha) / stdtrit(n_clusters - 1, alpha)) ** 2
    return float(max(size, min(min_size, max_size)))
