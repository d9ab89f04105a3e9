"""Count, for all pairs of members at once, the rows on which they agree or are right together."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csc_array

from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, Rows, batch_slices, take

CHUNK_CELLS = 2**21


def counted_rows(pool: Pool) -> Array:
    """A mask of the rows that were held out and have weight."""
    counted = np.ones(len(pool.index), bool) if pool.folds is None else pool.folds >= 0
    return counted if pool.sample_weight is None else counted & (pool.sample_weight > 0)


def chunks(counted: Array, cells_a_row: int) -> Iterator[Rows]:
    """The rows of a mask, a few at a time, so that memory does not grow with them."""
    for rows in batch_slices(len(counted), max(CHUNK_CELLS // cells_a_row, 64)):
        if (inside := counted[rows]).all():
            yield rows
        elif inside.any():
            yield rows.start + np.flatnonzero(inside)


def _labels(pool: Pool) -> Iterator[tuple[Array, Array | None]]:
    """The class positions, of shape (members, rows), and the weights of a few rows at a time."""
    for rows in chunks(counted_rows(pool), len(pool.names)):
        yield pool._predictions.codes(rows), take(pool.sample_weight, rows)


def _packed(flags: Array) -> Array:
    words = np.zeros((len(flags), -(-flags.shape[1] // 64)), np.uint64)
    packed = np.packbits(flags, axis=1)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words


def together(left: Array, right: Array, weights: Array | None) -> Array:
    """For booleans of shape (members, rows), the weight of the rows where left[i] and right[j] both hold.

    >>> flags = np.array([[True, True, False], [True, False, False]])
    >>> together(flags, flags, None)
    array([[2., 1.],
           [1., 1.]])
    """
    if weights is not None:
        return (left * weights) @ right.T.astype(float)
    symmetric, ours = left is right, _packed(left)
    theirs = ours if symmetric else _packed(right)
    counts = np.zeros((len(left), len(right)))
    for member, words in enumerate(ours):
        first = member if symmetric else 0
        counts[member, first:] = np.bitwise_count(words & theirs[first:]).sum(axis=1, dtype=np.uint32)
    return np.maximum(counts, counts.T) if symmetric else counts


class Outcomes(NamedTuple):
    """Each pair's two-by-two table, as four arrays of shape (members, members)."""

    both: Array
    first_only: Array
    second_only: Array
    neither: Array

    @property
    def total(self) -> Array:
        return self.both + self.neither + (self.first_only + self.second_only)


_OUTCOMES: WeakKeyDictionary[Pool, Outcomes] = WeakKeyDictionary()  # a pool never changes, and four measures ask


def outcomes(pool: Pool) -> Outcomes:
    """The weight of the shared rows on which both members, one of them or neither is right."""
    if pool not in _OUTCOMES:
        truth, n_members = pool._require_target("Telling right from wrong"), len(pool.names)
        both, first_only, neither = np.zeros((3, n_members, n_members))
        for rows in chunks(counted_rows(pool), n_members):
            codes, weights = pool._predictions.codes(rows), take(pool.sample_weight, rows)
            right = codes == truth[rows].astype(codes.dtype)
            both += (counts := together(right, right, weights))
            if weights is None and codes.min() >= 0:  # whole numbers, so the rest follows exactly
                first_only += (alone := counts.diagonal()[:, None] - counts)
                neither += codes.shape[1] - counts - alone - alone.T
            else:
                wrong = ~right & (codes >= 0)
                first_only += together(right, wrong, weights)
                neither += together(wrong, wrong, weights)
        _OUTCOMES[pool] = Outcomes(both, first_only, first_only.T, neither)
    return _OUTCOMES[pool]


def label_disagreement(pool: Pool) -> Array:
    """The share of each pair's rows with different labels."""
    differing, totals = np.zeros((2, len(pool.names), len(pool.names)))
    for codes, weights in _labels(pool):
        present = codes >= 0
        sharing = present[:1] if present.all() else present
        totals += together(sharing, sharing, weights)
        for member in range(1, len(codes)):
            differs = (codes[:member] != codes[member]) & present[:member]
            differing[member, :member] += together(present[member, None], differs, weights)[0]
    return (differing + differing.T) / totals


def label_shares(pool: Pool) -> Array:
    """How often the first of each pair gives each class on their shared rows, as (members, members, classes)."""
    n_members, n_classes = len(pool.names), pool._predictions.n_classes
    given, starts = np.zeros((n_members * n_classes, n_members)), np.arange(n_members)[:, None] * n_classes
    for codes, weights in _labels(pool):
        present = codes >= 0
        # A line for each member and class, and a column for each row: sparse, so that many classes cost no more.
        cells = (present * (1.0 if weights is None else weights)).T.ravel(), (starts + codes * present).T.ravel()
        chosen = csc_array((*cells, np.arange(0, codes.size + 1, n_members)), (len(given), codes.shape[1]))
        given += chosen @ (present[:1] if present.all() else present).T
    by_pair = given.reshape(n_members, n_classes, n_members).swapaxes(1, 2)
    return by_pair / by_pair.sum(axis=2, keepdims=True)


def chance_disagreement(shares: Array) -> Array:
    """What `label_disagreement` would be if two members with these `label_shares` were independent."""
    return (shares * (1 - shares.swapaxes(0, 1))).sum(axis=2)
