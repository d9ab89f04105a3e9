"""What absent members would have said, judging by those present."""

import numpy as np

from ensemblekit.columns import Array
from ensemblekit.combining.auto.rows import Lesson
from ensemblekit.combining.solvers import gram, per_row, softmax
from ensemblekit.combining.stack import SMOOTHING, evidence

FACTORS = 6
PRIOR_ROWS = 5
LEAST_OWN_SHARE = 1e-3


class Filler:
    """Fills absent cells by regression on the members present, under a factor model (Tipping and Bishop, 1999).

    If a linear rule is best for all members, the same rule on the filled values is best for those present, so one
    model serves every pattern of absence, seen or not. For numbers the regression uses all that the members share.
    For classes it uses only the errors that they share, as linear discriminant analysis does: an absent duplicate is
    filled by its twin, and an absent independent view by the classes' prior, which is no evidence at all.
    """

    def __init__(self, lesson: Lesson) -> None:
        present, weights, y = lesson.present, lesson.weights, lesson.y
        masses = present * weights
        if lesson.predictions.ndim == 3:
            truth = np.eye(lesson.predictions.shape[2])[y]
            self.centre = evidence(lesson.class_prior)
            values = self._centred(lesson.predictions, present)
            class_means = (truth.T * weights) @ values / np.maximum(masses @ truth, 1e-300)[..., None]
            errors, shared = values - truth @ class_means, np.empty((len(present), 0))
        else:
            y = y - np.average(y, weights=weights)
            values, totals = np.where(present, lesson.predictions, 0), masses.sum(axis=1, keepdims=True)
            means = (masses * values).sum(axis=1, keepdims=True) / totals
            levels, variance = masses @ y[:, None] / totals, np.average(y**2, weights=weights)
            values, around = values - means, y - levels
            spreads = (masses * around**2).sum(axis=1, keepdims=True) + 1e-9 * variance + 1e-300
            slopes = (masses * values * around).sum(axis=1, keepdims=True) / spreads
            self.centre, errors, shared = means - slopes * levels, values - slopes * around, slopes * variance**0.5
        loadings, noise = _factors(errors * per_row(present, errors), present, weights)
        self.loadings = np.hstack([shared, loadings])
        self.noise = np.maximum(noise, 1e-8 * (self.loadings**2).sum(axis=1) + 1e-100)

    def _centred(self, predictions: Array, present: Array) -> Array:
        if predictions.ndim == 2:
            return np.where(present, predictions - self.centre, 0)
        logs, n_classes = evidence(predictions), predictions.shape[2]
        logs -= self.centre
        logs[~present] = 0
        logs -= logs @ np.full((n_classes, 1), 1 / n_classes)
        return logs

    def fill(self, predictions: Array, present: Array) -> Array:
        if present.all():
            return predictions
        rows = np.flatnonzero(~present.all(axis=0))
        given, there = predictions.take(rows, axis=1), present.take(rows, axis=1)
        n_members, n_factors = self.loadings.shape
        values = self._centred(given, there).reshape(n_members, len(rows), -1)
        scaled = self.loadings / self.noise[:, None]
        precision = np.tensordot(there.T, scaled[:, :, None] * self.loadings[:, None], 1) + np.eye(n_factors)
        factors = np.linalg.solve(precision, np.tensordot(scaled.T, values, 1).transpose(1, 0, 2))
        guesses = np.tensordot(self.loadings, factors, (1, 1)).reshape(given.shape) + self.centre
        members, places = np.nonzero(~there)
        guesses = guesses[members, places]
        if given.ndim == 3:
            guesses = np.maximum(softmax(guesses) * (1 + SMOOTHING * given.shape[2]) - SMOOTHING, 0)
        filled = predictions.copy()
        filled[members, rows[places]] = guesses
        return filled


def _factors(errors: Array, present: Array, weights: Array) -> tuple[Array, Array]:
    """Loadings L and variances v such that the errors' covariance is about ``LL' + diag(v)``."""
    n_members = len(errors)
    squares = np.einsum("mrc,mrc->mr", *[errors.reshape(*present.shape, -1)] * 2)
    spreads, counts = np.sqrt((squares * weights) @ present.T), gram(present, weights)  # on the rows that a pair shares
    correlations = gram(errors, weights) / np.maximum(spreads * spreads.T, 1e-300)
    # A pair that seldom meets is taken to be like the other pairs; if none ever meet, as halfway to duplicates.
    pairs = ~np.eye(n_members, dtype=bool)
    usual = (counts[pairs] @ correlations[pairs] + PRIOR_ROWS / 2) / (counts[pairs].sum() + PRIOR_ROWS)
    correlations = np.where(pairs, (counts * correlations + PRIOR_ROWS * usual) / (counts + PRIOR_ROWS), 1)
    values, vectors = np.linalg.eigh(correlations)
    rest = max(n_members - FACTORS, 1)
    floor = max(values[:rest].mean(), -values[0], LEAST_OWN_SHARE)  # a negative value shows how noisy the others are
    loadings = vectors[:, rest:] * np.sqrt((values[rest:] - floor).clip(0))
    variances = np.diag(spreads) ** 2 / np.diag(counts)
    own_shares = np.maximum(1 - (loadings**2).sum(axis=1), floor / 2)
    return loadings * np.sqrt(variances)[:, None], own_shares * variances
