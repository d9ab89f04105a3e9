"""Smooth non-linear features of the members' predictions."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpstrf, dtrtri

from ensemblekit._utils.arrays import Array, batch_slices

MAX_LANDMARKS = 200
ROWS_PER_LANDMARK = 6
TOLERANCE = 0.01  # on the variance that the landmarks leave unexplained, summed over the rows
CHUNK_ROWS = 512


class NystroemKernel:
    """Centred Nyström features (Williams and Seeger, 2001) of the kernel ``exp(-|a - b|**2 / (width * variance))``.

    `variance` is the points' total variance, or `min_variance` a feature if that is more. The landmarks are evenly
    spaced rows. Far from all of them the features are constant, so a correction built on them stays bounded.

    Fit a linear model to the result of `fit_transform`, and pass its coefficients to `set_coefficients`. Then `predict`
    gives that model's output for new points.
    """

    def __init__(self, width: float) -> None:
        self.width = width

    def fit_transform(self, points: Array, min_variance: float = 0.0) -> Array:
        self.centre = points.mean(axis=0)
        chunks = (centred.ravel("K") for _, centred in self._centred_chunks(points))  # "K" makes no copy
        variance = sum(chunk @ chunk for chunk in chunks) / len(points)
        variance = max(variance, min_variance * points.shape[1])
        self.scale = np.sqrt(self.width * variance) + 1e-6

        n_landmarks = int(np.clip(len(points) // ROWS_PER_LANDMARK, 1, MAX_LANDMARKS))
        landmark_rows = np.linspace(0, len(points) - 1, n_landmarks).astype(int)
        landmarks = (points[landmark_rows] - self.centre) / self.scale
        self.scaled_landmarks = landmarks.T * (2 / self.scale)
        self.squared_norms = np.einsum("lf,lf->l", landmarks, landmarks)

        # The pivoted Cholesky factorisation stops when the landmarks left add nothing, as with few members.
        among_landmarks = self._similarities(points[landmark_rows])
        np.fill_diagonal(among_landmarks, 1)  # or rounding would choose the first pivot
        triangle, pivots, rank, _ = dpstrf(among_landmarks, TOLERANCE / len(points))
        kept = pivots[:rank] - 1
        self.scaled_landmarks = self.scaled_landmarks[:, kept]
        self.squared_norms = self.squared_norms[kept]
        self.basis, _ = dtrtri(np.triu(triangle[:rank, :rank]))

        similarities = self._similarities(points)
        self.mean_similarities = similarities.mean(axis=0)
        similarities -= self.mean_similarities
        return dtrmm(1.0, self.basis, similarities.T, trans_a=True, overwrite_b=True).T  # times the basis, in place

    def set_coefficients(self, coefficients: Array) -> None:
        self.dual_coef = self.basis @ coefficients
        del self.basis

    def predict(self, points: Array) -> Array:
        return self._similarities(points) @ self.dual_coef - self.mean_similarities @ self.dual_coef

    def _centred_chunks(self, points: Array) -> Iterator[tuple[slice, Array]]:
        for rows in batch_slices(len(points), CHUNK_ROWS):
            yield rows, points[rows] - self.centre

    def _similarities(self, points: Array) -> Array:
        """The kernel between the points and the landmarks, from ``-|a - b|**2 = 2ab - |b|**2 - |a|**2``."""
        similarities = np.empty((len(points), len(self.squared_norms)))
        for rows, centred in self._centred_chunks(points):
            exponents = np.matmul(centred, self.scaled_landmarks, out=similarities[rows])
            exponents -= self.squared_norms
            exponents -= np.einsum("rf,rf->r", centred, centred)[:, None] / self.scale**2
            np.exp(exponents, out=exponents)
        return similarities
