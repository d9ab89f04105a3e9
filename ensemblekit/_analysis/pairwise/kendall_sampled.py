"""Kendall's tau of a large pool, estimated for all members at once from a sample of the pairs of rows."""

import math
from collections.abc import Iterator

import numpy as np

from ensemblekit._analysis.pairwise.contingency import chunks, counted_rows
from ensemblekit._analysis.pairwise.correlation import correlations, readers_of
from ensemblekit._data.outputs import (
    LABELS,
)
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, batch_slices

FEW_ROWS = 10_000  # up to here a sample saves little
MOST_SORTED = 100_000_000  # rows, summed over the pairs of members and the classes: a few seconds' work
WEIGHTED_COST = 5  # how much slower rows are sorted with their weights
DRAWS = 6_000_000
MOST_ERROR, DECIMALS = 0.001, 3
_BATCH = 1024  # pairs of rows at a time, which stay in the processor's cache


def is_too_large_to_sort(pool: Pool) -> bool:
    """Whether the exact tau would take long. Only sizes decide, so a pool gets the same answer on every machine."""
    counted = counted_rows(pool)
    if pool._kind is LABELS or np.count_nonzero(counted) <= FEW_ROWS:
        return False
    members = pool._predictions.present.sum(axis=0)[counted]
    cost = len(readers_of(pool)) * (1 if pool.sample_weight is None else WEIGHTED_COST)
    return bool(cost * (members @ (members - 1) // 2) > MOST_SORTED)


def estimated_kendall(pool: Pool) -> tuple[Array, float]:
    """Each pair's tau-b, and a bound on the standard errors with which they miss the exact values.

    Tau-b is the cosine between two members' signs of difference over all pairs of rows. Taken over independent
    draws, of which the members leave A and B untied, its variance is at most 1 / sqrt(AB) by the delta method.
    Members that share few rows, or tie on most, get too few such draws, and are sorted after all.
    """
    columns, readers = list(pool._predictions.columns.values()), readers_of(pool)
    rows, rng = np.flatnonzero(counted_rows(pool)), np.random.default_rng(0)
    weights = np.ones(len(rows)) if pool.sample_weight is None else pool.sample_weight[rows]
    complete = pool._predictions.present_on(rows).all()
    products, untied = np.zeros((2, len(columns), len(columns)))
    values = np.empty((len(rows), len(columns)))
    for read in readers:
        for part in chunks(np.ones(len(rows), bool), 8 * len(columns)):
            values[part] = np.transpose([read(column, rows[part]) for column in columns])
        for first, second in _draws(weights, DRAWS // len(readers), rng):
            ours, theirs = values.take(first, axis=0), values.take(second, axis=0)
            above, below = ours > theirs, ours < theirs
            signs = (above.view(np.int8) - below.view(np.int8)).astype(np.float32)
            products += signs.T @ signs
            if complete:
                untied += np.einsum("pm,pm->m", signs, signs)[:, None]
            else:
                untied += np.abs(signs).T @ (above | (ours <= theirs)).astype(np.float32)
    scale = np.sqrt(untied * untied.T)
    settled = scale >= MOST_ERROR**-2
    with np.errstate(invalid="ignore", divide="ignore"):
        taus = np.where(settled, products / scale, correlations(pool, "kendall", wanted=~settled))
    if not len(estimated := scale[np.triu(settled, 1)]):
        return taus, 0.0
    return taus.round(DECIMALS), math.ceil(10_000 / estimated.min() ** 0.5) / 10_000


def _draws(weights: Array, n_draws: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Pairs of rows, each row drawn on its own with a chance in proportion to its weight."""
    first, second = (np.arange(len(weights)).repeat(n) for n in rng.multinomial(n_draws, weights / weights.sum(), 2))
    rng.shuffle(second)
    return ((first[batch], second[batch]) for batch in batch_slices(n_draws, _BATCH))
