"""Seeds for the members that have none, so that one call always gives one answer."""

import zlib
from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from ensemblekit._data.splits import seeded_splitter
from ensemblekit._members.inspection import parameters_in


def seeded(estimator: Any, seed: int, name: str) -> Any:
    """A copy whose unset seeds follow from `seed` and the name, whatever other members there are."""
    if hasattr(type(estimator), "seeded"):  # bagged members come in hundreds, and reading parameters is slow
        return estimator.seeded(zlib.crc32(f"{seed} {name} random_state".encode()) >> 1)
    estimator = clone(estimator, safe=False)
    unset = {}
    for key, value in parameters_in(estimator).items():
        own = zlib.crc32(f"{seed} {name} {key}".encode()) >> 1
        if key.endswith("random_state") and value is None:
            unset[key] = own
        elif key.endswith("cv"):  # neither a splitter's nor a candidate's seed is among the parameters
            unset |= {key: splitter} if (splitter := seeded_splitter(value, own)) is not value else {}
        elif key.endswith(("param_grid", "param_distributions")):
            unset[key] = _seeded_candidates(value, own)
    if unset:
        estimator.set_params(**unset)
    return estimator


def _seeded_candidates(grid: Any, seed: int) -> Any:
    if isinstance(grid, Mapping):
        return {key: _seeded_candidates(options, seed) for key, options in grid.items()}
    if isinstance(grid, list):
        return [_seeded_candidates(option, seed) for option in grid]
    return seeded(grid, seed, "candidate") if hasattr(grid, "fit") and hasattr(grid, "get_params") else grid
