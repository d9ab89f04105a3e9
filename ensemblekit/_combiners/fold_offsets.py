"""Hiding from combiners what a member's offsets between folds say about the target.

A fold's model is fitted without that fold, so it predicts too low where the fold's target is high. With few groups, or
one row a fold, a combiner can turn that around and read the target from it. New rows offer no such clue.

Such offsets are dealt out again at random among the training rows. The member then looks as noisy as it is, which it
would not if they were subtracted, and no value of the target enters its column.
"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from ensemblekit._data.outputs import LABELS, NUMBERS, as_codes, as_supports, kind_of
from ensemblekit._data.predictions import Predictions
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, Rows

# Evidence is a correlation times the root of the number of rows. Its square is what a combiner gains, in rows.
MEMBER_EVIDENCE = 1.0
CONTRAST_EVIDENCE = 3.0
MAX_CONTRAST_SIZE = 3.0  # times the spread of the training folds' mean target
MIN_SHARE_BETWEEN_FOLDS = 1e-3  # of the target's variance
MAX_CONTRAST_ROWS = 2_000
JITTER = 1e-11  # relative; it lets copies of a member through the factorisation


@dataclass(frozen=True)
class _Folds:
    """The fold of each training row, numbered from 0, and each fold's size and mean of the standardised target."""

    rows: Array
    numbers: Array
    sizes: Array
    target_means: Array
    target_spread: float

    @classmethod
    def of(cls, rows: Array, labels: Array, y: Array, n_classes: int) -> "_Folds":
        numbers, _ = pd.factorize(labels)
        sizes = np.bincount(numbers)
        if n_classes:  # counting is many times as quick as averaging one-hot rows
            counts = np.bincount(numbers * n_classes + y, minlength=len(sizes) * n_classes).reshape(-1, n_classes)
            shares = counts.sum(axis=0) / len(y)
            offsets = counts / sizes[:, None] - shares
            spread = float(np.sqrt(shares @ (1 - shares)))
        else:
            offsets = _offsets(y[:, None], numbers)
            spread = float(np.linalg.norm(_centred(y[:, None])) / np.sqrt(len(y)))
        return cls(rows, numbers, sizes, offsets / (spread or np.inf), spread)

    @property
    def most_evidence(self) -> float:
        """That of a member that gives the folds' mean targets away in full."""
        return float(np.sqrt(self.sizes @ (self.target_means**2).sum(axis=1)))

    def evidence(self, offsets: Array, spread: float) -> float:
        """How strongly these offsets run against the folds' mean targets, in values of this spread."""
        covariance = self.sizes @ (offsets * self.target_means).sum(axis=1)
        return float(-covariance / (spread or np.inf) / np.sqrt(len(self.rows)))

    def evidence_of_rows(self, values: Array, kept: Array) -> float:
        """The `evidence` of the offsets of these values, for a mask of the rows, without finding them."""
        centred = _centred(values)
        covariance = np.vdot(centred, self.target_means.take(self.numbers[kept], axis=0))
        return float(-covariance / (np.linalg.norm(centred) or np.inf))

    def shuffling(self, offsets: Array) -> Array:
        """What to add to each row so that it has a random row's offset in place of its own."""
        return offsets[np.random.default_rng(0).permutation(self.numbers)] - offsets[self.numbers]


@np.errstate(over="ignore", invalid="ignore")  # a wild prediction overflows, and then gives no evidence
def hide_fold_offsets(pool: Pool, predictions: Predictions, rows: Rows) -> Predictions:
    """The predictions that a combiner may learn from on these rows: as they are, unless their offsets leak."""
    if pool._target is None or pool.ordered or pool.frozen or pool.out_of_bag:
        return predictions
    positions = np.arange(predictions.n_rows)[rows]
    labels = pool.folds if pool.folds is not None else pool.groups
    if labels is None:
        if len(positions) > MAX_CONTRAST_ROWS:  # too many to have been left out one by one
            return predictions
        labels = np.arange(predictions.n_rows)
    folds = _Folds.of(positions, labels[rows], pool._target[rows], predictions.n_classes)
    if folds.most_evidence < max(MEMBER_EVIDENCE, np.sqrt(MIN_SHARE_BETWEEN_FOLDS * len(positions))):
        return predictions

    # A column from elsewhere, of unknown folds, may truly run against the target.
    if pool.folds is not None or pool._job is not None:
        predictions = _hide_in_members(predictions, folds)
    if folds.most_evidence > CONTRAST_EVIDENCE:
        predictions = _hide_in_contrasts(predictions, folds)
    return predictions


def _hide_in_members(predictions: Predictions, folds: _Folds) -> Predictions:
    """If any member gives the folds away, shuffle the offsets of all whose offsets run against the target."""
    evidence = {}
    present = dict(zip(predictions.names, predictions.present_on(folds.rows)))
    for name, kept in present.items():
        if kept.any():
            evidence[name] = folds.evidence_of_rows(_values(predictions, name, folds.rows[kept]), kept)
    if not any(strength > MEMBER_EVIDENCE for strength in evidence.values()):
        return predictions

    for name, strength in evidence.items():
        if strength > 0:
            predictions = _shuffle_member(predictions, name, _restrict(folds, present[name]))
    return predictions


def _shuffle_member(predictions: Predictions, name: str, folds: _Folds) -> Predictions:
    offsets = _offsets(_values(predictions, name, folds.rows), folds.numbers)
    shuffled = _shift(predictions, name, folds.rows, folds.shuffling(offsets))
    if name not in predictions.margins:
        return shuffled
    margins = predictions.margins[name].copy()  # a decision function, or the member's own labels
    values = _as_matrix(margins[folds.rows], predictions.n_classes)
    values = values + folds.shuffling(_offsets(values, folds.numbers))
    if kind_of(margins) is LABELS:
        values = as_codes(values)
    margins[folds.rows] = values.reshape(-1, *margins.shape[1:])
    return replace(shuffled, margins={**shuffled.margins, name: margins})


def _hide_in_contrasts(predictions: Predictions, folds: _Folds) -> Predictions:
    """Shuffle the offsets that are laid bare by subtracting members, such as a model and a shrunken copy of it."""
    names = [
        name
        for name, present in zip(predictions.names, predictions.present_on(folds.rows))
        if present.all() and kind_of(predictions.read(name, slice(0))) is not LABELS
    ]
    sample = folds.rows[:: ceil(len(folds.rows) / MAX_CONTRAST_ROWS)]
    if not 0 < len(names) < len(sample) / 2:  # with more members, any of them is explained by the others
        return predictions
    values = np.array([_values(predictions, name, sample) for name in names])
    values -= values.mean(axis=1, keepdims=True)
    values = values.reshape(len(names), -1)
    covariance = values @ values.T / len(sample)
    training_means = folds.target_spread * folds.most_evidence / np.sqrt(len(folds.rows)) / (len(folds.sizes) - 1)

    # Widest member first, the Cholesky factor tells what is left of each after regression on those before it.
    variances = covariance.diagonal()
    order = np.argsort(-variances, kind="stable")
    order = order[(JITTER * variances[order] > np.finfo(float).tiny) & np.isfinite(variances[order])]
    factor = np.linalg.cholesky(covariance[np.ix_(order, order)] + np.diag(JITTER * variances[order]))
    spreads = factor.diagonal()
    is_copy = spreads**2 < 100 * JITTER * variances[order]
    small = np.flatnonzero(~is_copy & (spreads < MAX_CONTRAST_SIZE * training_means))
    if not len(small):
        return predictions

    names = [names[member] for member in order]
    loadings = factor / spreads
    offsets = np.array([_offsets(_values(predictions, name, folds.rows), folds.numbers) for name in names])
    left = solve_triangular(loadings, offsets.reshape(len(names), -1), lower=True).reshape(offsets.shape)
    leaks = [member for member in small if folds.evidence(left[member], spreads[member]) > CONTRAST_EVIDENCE]
    for name, member_loadings in zip(names, loadings[:, leaks]):
        if member_loadings.any():
            shuffling = folds.shuffling(np.tensordot(member_loadings, left[leaks], axes=1))
            predictions = _shift(predictions, name, folds.rows, shuffling)
    return predictions


def _restrict(folds: _Folds, kept: Array) -> _Folds:
    """The folds of some of the rows. Each keeps the mean target of all its rows, which is what its model missed."""
    if kept.all():
        return folds
    numbers, originals = pd.factorize(folds.numbers[kept])
    return _Folds(folds.rows[kept], numbers, np.bincount(numbers), folds.target_means[originals], folds.target_spread)


def _shift(predictions: Predictions, name: str, rows: Array, shift: Array) -> Predictions:
    """Add to a member's supports on some rows, and keep them labels or probabilities if they were."""
    column = predictions.columns[name].copy()
    kind = kind_of(column)
    values = _values(predictions, name, rows) + shift
    if kind is NUMBERS:  # within the member's range, so that a metric of counts can still score it
        column[rows] = values[:, 0].clip(column[rows].min(), column[rows].max())
    else:
        values = np.maximum(values, _values(predictions, name, rows).min(axis=0))
        column[rows] = kind.convert(values / values.sum(axis=1, keepdims=True), predictions.n_classes)
    return replace(predictions, columns={**predictions.columns, name: column})


def _values(predictions: Predictions, name: str, rows: Array) -> Array:
    return _as_matrix(predictions.read(name, rows), predictions.n_classes)


def _as_matrix(column: Array, n_classes: int) -> Array:
    """Floats of shape (rows, classes), or (rows, 1) for numbers."""
    return as_supports(column, n_classes).reshape(len(column), -1)


def _offsets(values: Array, numbers: Array) -> Array:
    """Each fold's mean, less the mean of all rows."""
    totals = np.column_stack([np.bincount(numbers, column) for column in _centred(values).T])
    return totals / np.bincount(numbers)[:, None]


def _centred(values: Array) -> Array:
    """Less each column's mean. A constant becomes 0 whatever the rounding."""
    shifted = values - values[0]
    return shifted - np.full(len(values), 1 / len(values)) @ shifted
