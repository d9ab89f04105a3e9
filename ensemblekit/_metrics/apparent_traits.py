"""What a bare function seems to need, found by trying it. It only fills in the line that an error suggests."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ensemblekit._utils.arrays import Array

N_ROWS = 60


def apparent_traits(function: Any, classes: Array | None) -> tuple[str | None, bool | None]:
    """Its `needs` and `greater_is_better`, or None for both if no trial tells good predictions from poor ones."""
    for needs, y, good, poor in _trials(classes):
        lead = _score(function, y, good) - _score(function, y, poor)
        if np.isfinite(lead) and lead != 0:
            if needs != "labels" and _score(function, y, poor) == _score(function, y, poor**3):
                needs = "ranks"
            return needs, bool(lead > 0)
    return None, None


def _trials(classes: Array | None) -> Iterator[tuple[str, Array, Array, Array]]:
    """What is predicted, the truth, and good and poor predictions."""
    rng = np.random.default_rng(0)
    if classes is None:
        y = rng.uniform(1, 6, N_ROWS)
        yield "numbers", y, y * rng.uniform(0.99, 1.01, N_ROWS), rng.permutation(y)
        return
    n_classes = len(classes)
    codes = np.arange(max(N_ROWS, n_classes)) % n_classes
    poor = rng.dirichlet(np.ones(n_classes), len(codes))
    good = 0.9 * np.eye(n_classes)[codes] + 0.1 * poor
    read = 1 if n_classes == 2 else slice(None)
    for labels in (classes, np.arange(n_classes)):  # scikit-learn's functions want the label 1, unless told another
        yield "probabilities", labels[codes], good[:, read], poor[:, read]
        yield "labels", labels[codes], labels[codes], labels[poor.argmax(axis=1)]


def _score(function: Any, y: Array, prediction: Array) -> float:
    try:
        with warnings.catch_warnings(action="ignore"):
            return float(function(y.copy(), prediction.copy()))
    except Exception:
        return np.nan
