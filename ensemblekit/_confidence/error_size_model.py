"""`ErrorSizeModel`: the absolute error to expect of a predicted number."""

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from ensemblekit._combiners.diverged import WILD_RANGES
from ensemblekit._confidence.conformal import MIN_STRATUM_ROWS
from ensemblekit._confidence.row_features import RowFeatures
from ensemblekit._utils.arrays import Array

MIN_CONTRIBUTION = 0.1
MIN_PATTERN_FACTOR = 1e-4


class ErrorSizeModel:
    """A non-negative linear regression of the absolute error on the members' spread and number.

    The constant and the spread each explain at least about a tenth of the error. So members that agree exactly still
    get an interval, and members that disagree on unfamiliar rows get a wider one than any seen in training.

    Rows with a wild error or spread are left out, or one of them would widen every interval. Their own are wide anyway.

    Attributes
    ----------
    coef
        For the constant, the spread, one over the number of members, and whether there is only one member.
    patterns, pattern_factors
        The common patterns of members, and the factor by which each one's expected error is multiplied.
    """

    def __init__(self, features: RowFeatures, errors: Array, weights: Array, target_range: float) -> None:
        is_wild = _is_wild(errors, target_range) | _is_wild(features.statistics["spread"], target_range)
        if is_wild.any():
            rows = np.flatnonzero(~is_wild)
            features = features[rows]
            errors = errors[rows]
            weights = weights[rows]
        self.patterns = np.empty(0, np.uint64)
        self.pattern_factors = np.empty(0)
        shares = weights / weights.sum()
        if shares @ errors == 0:  # errors are later divided by the expected error, so it must be positive
            self.coef = np.array([np.finfo(float).eps, 0, 0, 0])
            return
        self.coef = _fit_coefficients(_design(features), errors, shares)

        by_row = pd.DataFrame({"rows": 1, "observed": shares * errors, "expected": shares * self.predict(features)})
        by_pattern = by_row.groupby(features.pattern).sum()
        common = by_pattern[by_pattern["rows"] >= MIN_STRATUM_ROWS]
        self.patterns = common.index.to_numpy()
        self.pattern_factors = np.maximum((common["observed"] / common["expected"]).to_numpy(), MIN_PATTERN_FACTOR)

    def predict(self, features: RowFeatures) -> Array:
        positions = pd.Index(self.patterns).get_indexer(features.pattern)
        factors = np.append(self.pattern_factors, 1.0)[positions]  # any other pattern has the position -1
        return factors * (self.coef[:, None] * _design(features)).sum(axis=0)


def _is_wild(sizes: Array, target_range: float) -> Array:
    """The median counts too, as a member may be in other units."""
    is_wild = sizes > WILD_RANGES * target_range
    if is_wild.any():
        is_wild &= sizes > WILD_RANGES * np.median(sizes)
    return is_wild


def _design(features: RowFeatures) -> Array:
    n_members = features.n_members
    return np.array([np.ones(len(n_members)), features.statistics["spread"], 1 / n_members, n_members == 1])


def _fit_coefficients(design: Array, errors: Array, shares: Array) -> Array:
    """Weighted non-negative least squares. Terms that never vary get 0, except for the constant."""
    mean_error = shares @ errors
    term_means = design @ shares
    tolerances = 1e-9 * np.array([mean_error, 1, 1])
    used = np.append(True, np.ptp(design[1:], axis=1) > tolerances)

    # With everything divided by its mean, a coefficient is the share of the mean error that its term explains.
    root_shares = np.sqrt(shares)
    scaled_design = design[used] / term_means[used, None] * root_shares
    contributions = np.zeros(len(design))
    contributions[used] = nnls(scaled_design.T, errors / mean_error * root_shares, maxiter=100)[0]
    contributions[:2] = np.maximum(contributions[:2], MIN_CONTRIBUTION * used[:2])
    return mean_error * contributions / contributions.sum() / np.where(used, term_means, 1)
