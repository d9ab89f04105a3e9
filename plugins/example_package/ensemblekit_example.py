"""Plugins that `pyproject.toml` lists as entry points. A decorator is needed only to declare traits."""

import numpy as np

import ensemblekit as ek


def trimean(predictions):
    """Tukey's trimean: the mean of the two quartiles and twice the median."""
    return np.quantile(predictions, [0.25, 0.5, 0.5, 0.75], axis=0).mean(axis=0)


def poisson(X, y, rng, rate=1.0):
    """Each row a Poisson number of times, as in online bagging (Oza and Russell, 2001)."""
    return ek.Sample(rows=np.repeat(np.arange(len(y)), rng.poisson(rate, len(y))))
