"""Smooth non-linear features of the members' predictions."""

from collections.abc import Iterator

import numpy as np

from ensemblekit._utils.arrays import Array, batch_slices

LANDMARKS = 200
ROWS_PER_LANDMARK = 6
CHUNK_ROWS = 512


class NystroemKernel:
    """Centred Nyström features (Williams and Seeger, 2001) of the kernel ``exp(-|a - b|**2 / (width * variance))``.

    `variance` is the points' total variance, and the landmarks are evenly spaced rows. Far from all of them the
    features are constant, so a correction built on them never runs away.
    """

    def __init__(self, width: float) -> None:
        self.width = width

    def fit_transform(self, points: Array) -> Array:
        self.centre = points.mean(axis=0)
        variance = sum(np.vdot(some, some) for _, some in self._centred(points)) / len(points)
        self.scale = np.sqrt(self.width * variance) + 1e-6
        size = int(np.clip(len(points) // ROWS_PER_LANDMARK, 1, LANDMARKS))
        rows = np.linspace(0, len(points) - 1, size).astype(int)
        landmarks = (points[rows] - self.centre) / self.scale
        self.scaled_landmarks, self.squared_norms = (
            landmarks.T * (2 / self.scale),
            np.einsum("lf,lf->l", landmarks, landmarks),
        )
        similarities = self._similarities(points)
        values, vectors = np.linalg.eigh(similarities[rows])
        kept = values > 1e-7 * values[-1]
        self.basis, self.mean_similarities = vectors[:, kept] / np.sqrt(values[kept]), similarities.mean(axis=0)
        similarities -= self.mean_similarities
        return similarities @ self.basis

    def _centred(self, points: Array) -> Iterator[tuple[slice, Array]]:
        return ((rows, points[rows] - self.centre) for rows in batch_slices(len(points), CHUNK_ROWS))

    def _similarities(self, points: Array) -> Array:
        similarities = np.empty((len(points), len(self.squared_norms)))
        for rows, some in self._centred(points):
            exponents = np.matmul(some, self.scaled_landmarks, out=similarities[rows])
            exponents -= self.squared_norms
            exponents -= np.einsum("rf,rf->r", some, some)[:, None] / self.scale**2
            np.exp(exponents, out=exponents)
        return similarities

    def keep(self, coefficients: Array) -> None:
        """Take the coefficients of the features, for `predict`."""
        self.dual_coef = self.basis @ coefficients
        del self.basis

    def predict(self, points: Array) -> Array:
        return self._similarities(points) @ self.dual_coef - self.mean_similarities @ self.dual_coef
