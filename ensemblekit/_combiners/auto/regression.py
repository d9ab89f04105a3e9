"""The models that `auto` fits to numbers."""

from collections.abc import Callable

import numpy as np

from ensemblekit._combiners.auto.nystroem import NystroemKernel
from ensemblekit._combiners.auto.training_data import TrainingData
from ensemblekit._combiners.solvers.chunking import gram
from ensemblekit._combiners.solvers.leave_one_out import LeaveOneOut
from ensemblekit._combiners.solvers.quantile import quantile_ridge
from ensemblekit._utils.arrays import Array, floored_log

# Ridge penalties, in rows, on features of unit size.
LINEAR_PENALTY = 3.0
RANKED_PENALTY = 30.0
KERNEL_PENALTY = 0.1

KERNEL_WIDTH = 7.0
MAX_EXTRAPOLATION = 1.5  # features are clipped at this multiple of their range, so an outlier is not amplified
HUBER_THRESHOLD = 1.345  # standard deviations, Huber's own choice
ABSOLUTE_ROUNDS = 7
FEW_ROWS = 500  # too few for held-out rows to expose a stack that fits noise, so its penalty may rise instead
PENALTY_FACTORS = np.logspace(0, 3, 13)


class RegressionStacks:
    """Two corrections to the weighted mean, computed from that mean and from each member's deviation from it.

    The linear one is ridge regression, so members may get negative weights. The non-linear one adds the deviations
    in rank order, which can express medians and trimmed means, and kernel ridge regression. Rows on which the members
    disagree widely count for less: their errors are larger, and they would otherwise dominate the fit. With a
    `quantile` they minimise the pinball loss, and otherwise squared error.
    """

    def fit(
        self, imputed: Array, blended: Array, data: TrainingData, quantile: float | None
    ) -> Callable[[LeaveOneOut | None], list[Array]]:
        """The result gives the two stacks' columns for these rows: as they were fitted, or with each left out."""
        residuals = data.y - blended
        self._fit_scaling(imputed, blended, data.weights, min_scale=0.01 * residuals.std() + 1e-100)
        linear, ranked, points = self._features(imputed, blended)
        self.limits = [MAX_EXTRAPOLATION * np.abs(part).max(axis=1, keepdims=True) for part in (linear, ranked)]
        weights = data.weights * self.agreement(imputed, blended)
        weights *= data.weights.sum() / weights.sum()

        first = _Ridge(linear, residuals, weights, np.full(len(linear), LINEAR_PENALTY), quantile)
        self.linear_coef = first.coefficients

        self.kernel = NystroemKernel(KERNEL_WIDTH)
        kernel_features = self.kernel.fit_transform(points).T
        sizes = [len(linear), len(ranked), len(kernel_features)]
        penalty = np.repeat([LINEAR_PENALTY, RANKED_PENALTY, KERNEL_PENALTY], sizes)
        second = _Ridge(np.vstack([linear, ranked, kernel_features]), first.residuals, weights, penalty, quantile)
        self.linear_adjustment, self.ranked_coef, kernel_coef = np.split(second.coefficients, np.cumsum(sizes[:2]))
        self.kernel.set_coefficients(kernel_coef)

        def own_columns(leave_out: LeaveOneOut | None) -> list[Array]:
            columns = [data.y - first.residuals, data.y - second.residuals]
            if leave_out is None:
                return columns
            shifts = first.shifts(leave_out)
            return [columns[0] + shifts, columns[1] + shifts + second.shifts(leave_out)]

        return own_columns

    def predict(self, imputed: Array, blended: Array) -> tuple[Array, Array]:
        """The columns of the linear and the non-linear stack."""
        linear, ranked, points = self._features(imputed, blended)
        linear_limit, ranked_limit = self.limits
        linear = np.clip(linear, -linear_limit, linear_limit)
        ranked = np.clip(ranked, -ranked_limit, ranked_limit)
        linear_column = blended + self.linear_coef @ linear
        adjusted = linear_column + self.linear_adjustment @ linear + self.ranked_coef @ ranked
        return linear_column, adjusted + self.kernel.predict(points)

    def agreement(self, imputed: Array, blended: Array) -> Array:
        """1 where the members agree, falling in inverse proportion to their spread where that is unusually wide."""
        deviations = self._standardised(imputed, blended)[1:]
        return (1 + np.mean(deviations**2, axis=0)) ** -0.5

    def _fit_scaling(self, imputed: Array, blended: Array, weights: Array, min_scale: float) -> None:
        """Learn how to standardise. `min_scale` keeps rounding error from being scaled up into a feature."""
        raw = _mean_and_deviations(imputed, blended)
        self.centres = np.average(raw, axis=1, weights=weights)[:, None]
        variances = np.average((raw - self.centres) ** 2, axis=1, weights=weights)
        self.scales = np.maximum(np.sqrt(variances), min_scale)[:, None]
        self.typical_scale = np.median(self.scales[1:])

    def _standardised(self, imputed: Array, blended: Array) -> Array:
        return (_mean_and_deviations(imputed, blended) - self.centres) / self.scales

    def _features(self, imputed: Array, blended: Array) -> tuple[Array, Array, Array]:
        """The linear and the ranked features, as (features, rows), and the kernel's points, as (rows, features)."""
        standardised = self._standardised(imputed, blended)
        ranked = np.sort(imputed - blended - self.centres[1:], axis=0) / self.typical_scale
        points = standardised.T.copy()
        points[:, 0] *= np.sqrt(len(imputed))  # the mean counts as much as all deviations together
        linear = np.vstack([np.ones(len(blended)), standardised])
        return linear, ranked, points


def _mean_and_deviations(imputed: Array, blended: Array) -> Array:
    return np.vstack([blended, imputed - blended])


def _likeliest_factor(products: Array, moments: Array, sum_of_squares: float, n_rows: float, penalty: Array) -> float:
    """The factor on the penalties under which the target has the highest marginal likelihood (MacKay, 1992)."""
    scales = penalty**-0.5
    eigenvalues, eigenvectors = np.linalg.eigh(products * scales * scales[:, None])
    ratios = eigenvalues.clip(0) / PENALTY_FACTORS[:, None]
    explained = (1 / (1 + ratios)) @ ((scales * moments) @ eigenvectors) ** 2 / PENALTY_FACTORS
    deviances = n_rows * floored_log(sum_of_squares - explained, 1e-300) + np.log1p(ratios).sum(axis=1)
    return float(PENALTY_FACTORS[deviances.argmin()])


class _Ridge:
    """Ridge regression for the pinball loss of a `quantile`, or else Huber's (1964). The first feature must be 1."""

    def __init__(self, features: Array, target: Array, weights: Array, penalty: Array, quantile: float | None) -> None:
        self.features = features
        if quantile is None:
            self._fit_huber(target, weights, penalty)
        else:
            self.coefficients = quantile_ridge(features, target, weights, penalty, quantile, ABSOLUTE_ROUNDS)
            self.residuals = target - self.coefficients @ features

    def shifts(self, leave_out: LeaveOneOut) -> Array:
        """What leaving each row out does to its prediction, under Huber's loss."""
        return leave_out.of_ridge(self.features, self.hessian, self.robust_weights, self.residuals)

    def _fit_huber(self, target: Array, weights: Array, penalty: Array) -> None:
        """One fit finds the outliers, and a second gives them less weight."""
        products = gram(self.features, weights)
        moments = self.features @ (weights * target)
        if len(target) < FEW_ROWS or np.ptp(penalty) == 0:  # on many rows, one factor is too blunt for mixed features
            penalty = penalty * _likeliest_factor(products, moments, weights @ target**2, weights.sum(), penalty)
        self.hessian = products + np.diag(penalty)
        errors = np.abs(target - np.linalg.solve(self.hessian, moments) @ self.features) + 1e-100
        threshold = HUBER_THRESHOLD * np.sqrt(weights @ errors**2 / weights.sum())
        self.robust_weights = weights * np.minimum(1, threshold / errors)

        outliers = np.flatnonzero(errors > threshold)
        if len(outliers):  # they are few, so subtracting them is faster than a new Gram matrix
            self.hessian -= gram(self.features.take(outliers, axis=1), (weights - self.robust_weights)[outliers])
        self.coefficients = np.linalg.solve(self.hessian, self.features @ (self.robust_weights * target))
        residuals = target - self.coefficients @ self.features
        bias = weights @ residuals / weights.sum()  # Huber's loss misses the mean where errors are skewed
        self.coefficients[0] += bias
        self.residuals = residuals - bias
