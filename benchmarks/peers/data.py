"""Seeded inputs. Members differ in quality and share part of their error, as real ones do."""

import numpy as np
from scipy.special import softmax


def predictions(n_members, n_rows, n_classes):
    """Members' numbers (0 classes), last-class probabilities (2) or supports by name, and the truth."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows) if n_classes else rng.normal(size=n_rows)
    signal = np.log2(n_classes) ** 0.5 * np.eye(n_classes)[y] if n_classes else y
    shared, members = signal + rng.normal(size=signal.shape), {}
    for number in range(n_members):
        values = shared + (0.5 + number / n_members) * rng.normal(size=shared.shape)
        values = softmax(values, axis=1) if n_classes else values
        members[f"m{number}"] = values[:, 1].copy() if n_classes == 2 else values
    return members, y


def labels(n_members, n_rows, n_classes):
    """Members' labels by name, and the truth."""
    rng = np.random.default_rng(0)
    y, difficulty = rng.integers(n_classes, size=n_rows), rng.random(n_rows)
    guessed = (
        np.where(rng.random(n_rows) < difficulty, rng.integers(n_classes, size=n_rows), y) for _ in range(n_members)
    )
    return {f"m{number}": values for number, values in enumerate(guessed)}, y
