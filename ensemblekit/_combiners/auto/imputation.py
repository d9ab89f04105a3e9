"""What absent members would have said, judging by those present."""

import numpy as np

from ensemblekit._combiners.auto.training_data import TrainingData
from ensemblekit._combiners.solvers.least_squares import gram
from ensemblekit._combiners.solvers.logistic import softmax
from ensemblekit._combiners.stack import SMOOTHING, evidence
from ensemblekit._utils.arrays import Array, weighted_sum

FACTORS = 6
PRIOR_ROWS = 5
LEAST_OWN_SHARE = 1e-3


class FactorImputer:
    """Fills absent cells by regression on the members present, under a factor model (Tipping and Bishop, 1999).

    If a linear rule is best for all members, the same rule on the filled values is best for those present, so one
    model serves every pattern of absence, seen or not. For numbers the regression uses all that the members share.
    For classes it uses only the errors that they share, as linear discriminant analysis does: an absent duplicate is
    filled by its twin, and an absent independent view by the classes' prior, which is no evidence at all.
    """

    def __init__(self, lesson: TrainingData) -> None:
        present, weights, y = lesson.present, lesson.weights, lesson.y
        masses = present * weights
        if lesson.predictions.ndim == 3:
            truth = np.eye(lesson.predictions.shape[2])[y]
            self.centre = evidence(lesson.class_prior)
            values = self._centred(lesson.predictions, present)
            values -= values @ np.full((len(self.centre), 1), 1 / len(self.centre))  # a softmax ignores shifts
            class_means = (truth.T * weights) @ values / np.maximum(masses @ truth, 1e-300)[..., None]
            for own, means in zip(values, class_means):
                own -= means.take(y, axis=0)
            errors, shared = values, np.empty((len(present), 0))
        else:
            y = y - np.average(y, weights=weights)
            values, totals = np.where(present, lesson.predictions, 0), masses.sum(axis=1, keepdims=True)
            means = (masses * values).sum(axis=1, keepdims=True) / totals
            levels, variance = masses @ y[:, None] / totals, np.average(y**2, weights=weights)
            values, around = values - means, y - levels
            spreads = (masses * around**2).sum(axis=1, keepdims=True) + 1e-9 * variance + 1e-300
            slopes = (masses * values * around).sum(axis=1, keepdims=True) / spreads
            self.centre, errors, shared = means - slopes * levels, values - slopes * around, slopes * variance**0.5
        errors[~present] = 0
        loadings, noise = _factors(errors, present, weights)
        self.loadings = np.hstack([shared, loadings])
        self.noise_variances = np.maximum(noise, 1e-8 * (self.loadings**2).sum(axis=1) + 1e-100)

    def _centred(self, predictions: Array, present: Array) -> Array:
        if predictions.ndim == 2:
            return np.where(present, predictions - self.centre, 0)
        logs = evidence(predictions, out=np.empty(predictions.shape))
        logs.reshape(len(logs), -1)[:] -= np.tile(self.centre, present.shape[1])  # short rows broadcast slowly
        logs[~present] = 0
        return logs

    def fill(self, predictions: Array, present: Array) -> Array:
        if present.all():
            return predictions
        rows = np.flatnonzero(~present.all(axis=0))
        given, there = predictions.take(rows, axis=1), present.take(rows, axis=1)
        n_members, n_factors = self.loadings.shape
        values = self._centred(given, there).reshape(n_members, len(rows), -1)
        scaled = self.loadings / self.noise_variances[:, None]
        precision = weighted_sum(there.T, scaled[:, :, None] * self.loadings[:, None]) + np.eye(n_factors)
        factors = np.linalg.solve(precision, weighted_sum(scaled.T, values).transpose(1, 0, 2))
        members, places = np.nonzero(~there)
        guesses = weighted_sum(self.loadings, factors.transpose(1, 0, 2)).reshape(given.shape)[members, places]
        if given.ndim == 3:
            guesses = (softmax(guesses + self.centre) * (1 + SMOOTHING * given.shape[2]) - SMOOTHING).clip(0, 1)
        else:
            guesses += self.centre[members, 0]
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
