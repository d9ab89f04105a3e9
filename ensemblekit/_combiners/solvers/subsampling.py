"""Choosing rows to fit on, where a pool is too large to read whole."""

import numpy as np

from ensemblekit._utils.arrays import Array


def systematic_sample(weights: Array, size: int) -> tuple[Array, Array]:
    """At most `size` rows, drawn systematically in proportion to their weights, and how often each was drawn."""
    cumulative = np.cumsum(weights)
    points = (np.arange(size) + 0.5) / size * cumulative[-1]
    return np.unique(np.searchsorted(cumulative, points), return_counts=True)


def stratified_subsample(
    size: int, y: Array, present: Array, sample_weight: Array | None, n_classes: int
) -> tuple[Array, Array] | None:
    """About `size` rows and the probability with which each was drawn, or None if there are no more rows than that.

    Rare classes and rarely present members are oversampled: each gets at least a quarter of an equal share.
    """
    if len(y) <= size:
        return None
    weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.max()
    inclusion_proba = weights * (size / weights.sum())
    if n_classes:
        min_class_rows = size / (4 * n_classes)
        inclusion_proba = np.maximum(inclusion_proba, min_class_rows / np.bincount(y)[y])
    min_member_rows = size / (4 * len(present))
    for member_present in present[~present.all(axis=1)]:
        min_proba = min_member_rows / max(member_present.sum(), 1)
        inclusion_proba = np.maximum(inclusion_proba, member_present * min_proba)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(y)) < inclusion_proba)
    return rows, np.minimum(inclusion_proba[rows], 1)
