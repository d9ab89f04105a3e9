"""How a fit would predict each row had it not seen that row or its group, without fitting again.

From the full fit, one Newton step on the loss of the other rows gives the answer (Rahnama Rad and Maleki, 2020). For a
single row of a ridge regression that is exact. Where a group or several classes would need a Hessian for each, the step
takes its direction from the full fit's, and only its length from the other rows.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ensemblekit._combiners.solvers.chunking import gram
from ensemblekit._combiners.solvers.least_squares import inverse
from ensemblekit._combiners.solvers.logistic import CrossEntropy, log_loss_hessian, shared_curvature
from ensemblekit._utils.arrays import Array

MAX_LEVERAGE = 0.9  # beyond it, a step is too long to be trusted


class LeaveOneOut:
    """Each method gives the *shifts* that leaving out makes to a fit's values for its own rows."""

    def __init__(self, groups: Array | None) -> None:
        self.groups = None
        if groups is not None:
            numbers, _ = pd.factorize(groups)
            self.groups = csr_array((np.ones(len(numbers)), (numbers, np.arange(len(numbers)))))

    def totals(self, values: Array) -> Array:
        """For each row, on the last axis, the sum over its group."""
        if self.groups is None:
            return values
        return (self.groups.T @ (self.groups @ values.T)).T

    def lengths(self, own_curvature: Array, curvature: Array) -> Array:
        """The factors on steps, from their rows' curvature along them and that of the whole loss."""
        leverages = self.totals(own_curvature) / (self.totals(curvature) + 1e-300)
        return 1 / (1 - leverages.clip(0, MAX_LEVERAGE))

    def of_ridge(self, features: Array, hessian: Array, weights: Array, residuals: Array) -> Array:
        """For (features, rows), whose weighted Gram matrix plus the penalty is `hessian`."""
        errors = -weights * residuals
        shifts = np.einsum("fr,fr->r", features, inverse(hessian) @ self.totals(features * errors))
        return shifts * self.lengths(weights * shifts**2, errors * shifts)

    def of_logistic(self, features: Array, penalties: Array, loss: CrossEntropy, logits: Array) -> Array:
        """For a fit by `fit_logistic`. `penalties` are those of the intercepts, and then of the features."""
        n_classes = len(logits)
        _, errors, proba = loss(logits.copy())
        hessian = log_loss_hessian(features, proba, loss.weights) + np.diag(penalties)
        gradients = np.concatenate([errors, np.einsum("fcr,cr->fr", features, errors)])
        steps = inverse(hessian) @ self.totals(gradients)
        shifts = steps[:n_classes] + np.einsum("fcr,fr->cr", features, steps[n_classes:])
        return self._lengthen(shifts, errors, proba, loss.weights)

    def of_multinomial(self, features: Array, penalty: float, loss: CrossEntropy, logits: Array) -> Array:
        """For (features, rows) with a coefficient for each class. All classes share one Hessian."""
        _, errors, proba = loss(logits.copy())
        hessian = gram(features, loss.weights * shared_curvature(proba)) + penalty * np.eye(len(features))
        directions = inverse(hessian) @ features
        if self.groups is None:
            shifts = errors * np.einsum("fr,fr->r", features, directions)
        else:
            shifts = np.array([np.einsum("fr,fr->r", features, self.totals(directions * each)) for each in errors])
        return self._lengthen(shifts, errors, proba, loss.weights)

    def _lengthen(self, shifts: Array, errors: Array, proba: Array, weights: Array) -> Array:
        weighted = proba * shifts
        variances = np.einsum("cr,cr->r", weighted, shifts) - weighted.sum(axis=0) ** 2
        return shifts * self.lengths(weights * variances, np.einsum("cr,cr->r", errors, shifts))
