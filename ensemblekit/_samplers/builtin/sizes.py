"""Draw positions for a `size`, which is a share if it is a float and a count if it is an int."""

from numbers import Integral, Real

import numpy as np
from numpy.random import Generator

from ensemblekit._utils.arrays import Array

MAX_OVERSAMPLING = 100


def size_as_count(size: float, n_available: int, replace: bool) -> int:
    if isinstance(size, bool) or not isinstance(size, Real) or not 0 < size < np.inf:
        raise ValueError(f"a size must be a positive share (0.5) or count (100), not {size!r}")
    n_drawn = int(size)
    if not isinstance(size, Integral):
        n_drawn = max(1, round(size * n_available))
    max_drawn = n_available
    if replace:
        max_drawn *= MAX_OVERSAMPLING
    if n_drawn > max_drawn:
        raise ValueError(f"a size of {size!r} asks for {n_drawn:,} of {n_available:,}; the most is {max_drawn:,}")
    return n_drawn


def draw_positions(rng: Generator, n_available: int, size: float, replace: bool, proba: Array | None = None) -> Array:
    """Random positions below `n_available`. Without replacement they are sorted."""
    n_drawn = size_as_count(size, n_available, replace)
    positions = rng.choice(n_available, n_drawn, replace=replace, p=proba, shuffle=False)
    if replace:
        return positions
    return np.sort(positions)
