"""Choosing rows to fit on, where a pool is too large to read whole."""

import numpy as np

from ensemblekit._utils.arrays import Array


def systematic_sample(weights: Array, size: int) -> tuple[Array, Array]:
    """At most `size` rows, drawn systematically in proportion to their weights, and how often each was drawn."""
    totals = np.cumsum(weights)
    return np.unique(np.searchsorted(totals, (np.arange(size) + 0.5) / size * totals[-1]), return_counts=True)


def stratified_subsample(
    size: int, y: Array, present: Array, sample_weight: Array | None, n_classes: int
) -> tuple[Array, Array] | None:
    """About `size` of more rows, sparing rare classes and rarely present members, with the chance that each had."""
    if len(y) <= size:
        return None
    weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.max()
    chances = weights * (size / weights.sum())
    if n_classes:
        chances = np.maximum(chances, size / (4 * n_classes) / np.bincount(y)[y])
    for there in present[~present.all(axis=1)]:
        chances = np.maximum(chances, there * (size / (4 * len(present)) / max(there.sum(), 1)))
    rows = np.flatnonzero(np.random.default_rng(0).random(len(y)) < chances)
    return rows, np.minimum(chances[rows], 1)
