"""Correlations of the members' predictions or errors, each pair on the rows that it shares."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from ensemblekit._analysis.pairwise.contingency import (
    chance_disagreement,
    chunks,
    counted_rows,
    label_disagreement,
    label_shares,
    together,
)
from ensemblekit._analysis.pairwise.kendall_exact import concordance, untied
from ensemblekit._data.outputs import (
    LABELS,
    kind_of,
    presence,
)
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import ALL, Array, Rows, take
from ensemblekit._utils.progress import progress

CONSTANT = 1e-11  # a spread this small beside the sum of squares is rounding

# One number for each of these rows of a member's column, NaN where it is absent.
Reader = Callable[[Array, Rows], Array]
# For each pair, on its shared rows: how the two vary together, and how the first varies alone.
Moments = tuple[Array, Array]
# For two sets of members on the same rows: how each two vary together, and how those of each set vary alone.
Block = tuple[Array, Array, Array]


def _support(label: int, column: Array, rows: Rows) -> Array:
    if kind_of(column) is LABELS:
        return np.where(column[rows] < 0, np.nan, column[rows] == label)
    return column[rows] if column.ndim == 1 else column[rows, label]


def _error(truth: Array, column: Array, rows: Rows) -> Array:
    values, y = column[rows], truth[rows]
    if kind_of(column) is LABELS:
        return np.where(values < 0, np.nan, values != y)
    return values - y if column.ndim == 1 else 1 - values.take(np.arange(0, values.size, values.shape[1]) + y)


def _moments(columns: list[Array], read: Reader, counted: Array, sample_weight: Array | None) -> Moments:
    products, sums, squares, totals = np.zeros((4, len(columns), len(columns)))
    centres = np.full(len(columns), np.nan)  # any value among a member's own keeps the sums precise near 1e9
    for rows in chunks(counted, 4 * len(columns)):
        values, weights = np.array([read(column, rows) for column in columns]), take(sample_weight, rows)
        present = ~np.isnan(values)
        unset = np.flatnonzero(np.isnan(centres))
        centres[unset] = values[unset, present[unset].argmax(axis=1)]
        values -= centres[:, None]
        if present.all():
            present = present[:1]
        else:
            values = np.where(present, values, 0)
        weighted, shared = values if weights is None else values * weights, present.T.astype(float)
        products += weighted @ values.T
        sums += weighted @ shared
        squares += (weighted * values) @ shared
        totals += together(present, present, weights)
    spreads = squares - sums**2 / totals
    varies = spreads > CONSTANT * squares
    return np.where(varies & varies.T, products - sums * sums.T / totals, 0), np.where(varies, spreads, 0)


def _levels(values: Array) -> Array:
    """Each value's place among the distinct values."""
    order = values.argsort()
    ranked, levels = values[order], np.empty(len(values), np.int32)
    levels[order] = np.concatenate([[0], np.cumsum(ranked[1:] != ranked[:-1])])
    return levels


def _ranks(levels: Array, weights: Array | None) -> Array:
    """Ranks less their mean. Ties share a rank, and a row of weight 2 counts as two rows."""
    sizes = np.bincount(levels, weights)
    ends = sizes.cumsum()
    return (ends - (sizes + ends[-1]) / 2).take(levels)


def _spearman(first: Iterable[Array], second: Iterable[Array], weights: Array | None) -> Block:
    scale = 1 if weights is None else np.sqrt(weights)
    ours = [_ranks(levels, weights) * scale for levels in first]
    theirs = ours if first is second else [_ranks(levels, weights) * scale for levels in second]
    products = np.zeros((len(ours), len(theirs)))
    for rows in chunks(np.ones(len(ours[0]), bool), 4 * len(ours + theirs)):
        products += np.array([ranks[rows] for ranks in ours]) @ np.array([ranks[rows] for ranks in theirs]).T
    return products, np.array([ranks @ ranks for ranks in ours]), np.array([ranks @ ranks for ranks in theirs])


def _kendall(first: Iterable[Array], second: Iterable[Array], weights: Array | None, wanted: Array) -> Block:
    """Concordant less discordant pairs of rows. No matrix product counts them, so each pair of members is sorted."""
    same, first = first is second, list(first)
    second = first if same else list(second)
    ours, theirs = (np.array([untied(levels, weights) for levels in side]) for side in (first, second))
    varying = wanted & (np.outer(ours, theirs) > 0)
    pairs, products = np.argwhere(np.triu(varying, 1) if same else varying), np.zeros(varying.shape)
    for i, j in progress(pairs, len(pairs), "Kendall's tau"):
        products[i, j] = concordance(first[i], second[j], weights, ours[i] + theirs[j])
    return products + products.T + np.diag(ours) if same else products, ours, theirs


def _rank_moments(
    method: str, wanted: Array, columns: list[Array], read: Reader, counted: Array, sample_weight: Array | None
) -> Moments:
    """Ranks depend on which rows are shared, so members are taken in blocks that have the same rows."""
    by_rows = defaultdict(list)
    for member in np.flatnonzero(wanted.any(axis=0)).tolist():
        by_rows[np.packbits(presence(columns[member]) & counted).tobytes()].append(member)
    blocks = [(members, presence(columns[members[0]]) & counted) for members in by_rows.values()]
    levels = {m: _levels(np.nan_to_num(read(columns[m], ALL))) for own, _ in blocks if len(blocks) > 1 for m in own}

    def levels_of(members: list[int], rows: Rows) -> Iterable[Array]:
        return (levels[m][rows] if levels else _levels(read(columns[m], rows)) for m in members)

    products, spreads = np.zeros((2, len(columns), len(columns)))
    meetings = list(combinations_with_replacement(blocks, 2))
    for (first, its_rows), (second, their_rows) in progress(meetings, len(meetings), "Ranking shared rows"):
        forth, back = np.ix_(first, second), np.ix_(second, first)
        if wanted[forth].any() and (shared := its_rows & their_rows).any():
            rows = ALL if shared.all() else np.flatnonzero(shared)
            ours = levels_of(first, rows)
            theirs = ours if first is second else levels_of(second, rows)
            measure = _spearman if method == "spearman" else partial(_kendall, wanted=wanted[forth])
            block, our_spreads, their_spreads = measure(ours, theirs, take(sample_weight, rows))
            products[forth], products[back] = block, block.T
            spreads[forth], spreads[back] = our_spreads[:, None], their_spreads[:, None]
    return products, spreads


def _label_moments(pool: Pool) -> Moments:
    """Those of one-hot labels, summed over the classes, follow from counts, as in the Matthews correlation."""
    shares = label_shares(pool)
    spreads = (shares * (1 - shares)).sum(axis=2)
    return np.where(spreads * spreads.T > 0, chance_disagreement(shares) - label_disagreement(pool), 0), spreads


def readers_of(pool: Pool) -> list[Reader]:
    """What is correlated: the numbers, the last of two classes' supports, or each class's in turn."""
    n_classes = pool._predictions.n_classes
    return [partial(_support, label) for label in range(int(n_classes == 2), max(n_classes, 1))]


def correlations(pool: Pool, method: str, of_errors: bool = False, wanted: Array | None = None) -> Array:
    """Pearson's, Spearman's or Kendall's correlation for each pair; NaN where a member does not vary.

    From three classes up, covariances and variances are summed over the classes before they are divided.
    With `wanted`, a symmetric mask, the other pairs' values mean nothing.
    """
    columns, labels_only = list(pool._predictions.columns.values()), pool._kind is LABELS
    if labels_only and not of_errors:
        products, spreads = _label_moments(pool)
    else:
        readers = [partial(_error, pool._require_target("Correlating errors"))] if of_errors else readers_of(pool)
        wanted = np.ones((len(columns), len(columns)), bool) if wanted is None else wanted
        plain = method == "pearson" or labels_only  # on zeros and ones the three are the same
        moments, counted = _moments if plain else partial(_rank_moments, method, wanted), counted_rows(pool)
        products, spreads = np.sum([moments(columns, read, counted, pool.sample_weight) for read in readers], axis=0)
    return np.clip(products / (np.sqrt(spreads) * np.sqrt(spreads.T)), -1, 1)
