"""The models that `auto` fits to numbers."""

import numpy as np

from ensemblekit._combiners.auto.nystroem import NystroemKernel
from ensemblekit._combiners.auto.training_data import TrainingData
from ensemblekit._combiners.solvers.least_squares import gram
from ensemblekit._utils.arrays import Array

ON_LINEAR, ON_RANKED, ON_KERNEL = 3.0, 30.0, 0.15  # ridge penalties, in rows, on features of unit size
KERNEL_WIDTH = 6.0
REACH = 1.5  # corrections level off at this multiple of the range seen, so a wild member is not amplified
HUBER = 2.0  # standard deviations
HUBER_ROUNDS, ABSOLUTE_ROUNDS = 2, 7


class RegressionStacks:
    """Two corrections to the weighted mean, from its level and from each member's departure from it.

    The linear one is ridge regression, so members may get negative weights. The non-linear one adds the departures
    in rank order, which spans medians and trimmed means, and kernel ridge regression. Rows on which the members
    disagree widely count for less: their errors are larger, and they would otherwise steer the fit.
    """

    def __init__(self, filled: Array, mixed: Array, lesson: TrainingData, absolute: bool) -> None:
        residuals, raw = lesson.y - mixed, np.vstack([mixed, filled - mixed])
        self.centres = np.average(raw, axis=1, weights=lesson.weights)[:, None]
        spreads = np.sqrt(np.average((raw - self.centres) ** 2, axis=1, weights=lesson.weights))
        self.scales = np.maximum(spreads, 0.01 * residuals.std() + 1e-100)[:, None]  # rounding is no signal
        self.typical_scale = np.median(self.scales[1:])
        linear, ranked, points = self._features(filled, mixed)
        self.limits = [REACH * np.abs(features).max(axis=1, keepdims=True) for features in (linear, ranked)]
        weights = lesson.weights * self.steadiness(filled, mixed)
        weights *= lesson.weights.sum() / weights.sum()
        self.linear_coef = _ridge(linear, residuals, weights, np.full(len(linear), ON_LINEAR), absolute)
        self.kernel = NystroemKernel(KERNEL_WIDTH)
        bumps = self.kernel.fit_transform(points).T
        penalty = np.repeat([ON_LINEAR, ON_RANKED, ON_KERNEL], [len(linear), len(ranked), len(bumps)])
        rest = _ridge(
            np.vstack([linear, ranked, bumps]), residuals - self.linear_coef @ linear, weights, penalty, absolute
        )
        self.linear_adjustment, self.ranked_coef, on_bumps = np.split(rest, [len(linear), len(linear) + len(ranked)])
        self.kernel.keep(on_bumps)

    def _standard(self, filled: Array, mixed: Array) -> Array:
        return (np.vstack([mixed, filled - mixed]) - self.centres) / self.scales

    def _features(self, filled: Array, mixed: Array) -> tuple[Array, Array, Array]:
        standard = self._standard(filled, mixed)
        ranked = np.sort(filled - mixed - self.centres[1:], axis=0) / self.typical_scale
        points = standard.T.copy()
        points[:, 0] *= np.sqrt(len(filled))  # the level counts as much as all departures together
        return np.vstack([np.ones(len(mixed)), standard]), ranked, points

    def steadiness(self, filled: Array, mixed: Array) -> Array:
        """1 where the members agree, falling in inverse proportion to their spread where that is unusually wide."""
        return (1 + np.mean(self._standard(filled, mixed)[1:] ** 2, axis=0)) ** -0.5

    def predict(self, filled: Array, mixed: Array) -> tuple[Array, Array]:
        *straight, points = self._features(filled, mixed)
        linear, ranked = (np.clip(features, -reach, reach) for features, reach in zip(straight, self.limits))
        first = mixed + self.linear_coef @ linear
        return first, first + self.linear_adjustment @ linear + self.ranked_coef @ ranked + self.kernel.predict(points)


def _ridge(features: Array, target: Array, weights: Array, penalty: Array, absolute: bool) -> Array:
    """Ridge coefficients for absolute error or Huber's (1964) loss, by reweighting. The first is the intercept."""
    current, whole = weights, gram(features, weights)
    for _ in range(ABSOLUTE_ROUNDS if absolute else HUBER_ROUNDS):
        if not len(changed := np.flatnonzero(current != weights)):
            products = whole
        elif absolute:
            products = gram(features, current)
        else:  # Huber's loss lightens only a few rows
            products = whole - gram(features.take(changed, axis=1), (weights - current)[changed])
        coefficients = np.linalg.solve(products + np.diag(penalty), features @ (current * target))
        residuals = target - coefficients @ features
        sizes = np.abs(residuals) + 1e-100
        if absolute:
            current = weights / np.maximum(sizes / np.average(sizes, weights=weights), 0.1) / 2
        else:
            current = weights * np.minimum(1, HUBER * float(np.average(sizes**2, weights=weights)) ** 0.5 / sizes)
    if not absolute:  # squared error wants the mean, which Huber's loss misses where errors are skewed
        coefficients[0] += np.average(residuals, weights=weights)
    return coefficients
