"""Seeds for the members that have none, so that results are reproducible."""

import zlib
from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from ensemblekit._data.splits import seeded_splitter
from ensemblekit._members.inspection import get_params_of


def seeded(estimator: Any, seed: int, name: str) -> Any:
    """A copy with its unset seeds filled in. They depend on `seed` and the name, and not on the other members."""
    if hasattr(type(estimator), "_seeded_copy"):  # bagged members come in hundreds, and reading parameters is slow
        return estimator._seeded_copy(_derive_seed(seed, name, "random_state"))
    estimator = clone(estimator, safe=False)
    updates = {}
    for key, value in get_params_of(estimator).items():
        parameter_seed = _derive_seed(seed, name, key)
        if key.endswith("random_state") and value is None:
            updates[key] = parameter_seed
        elif key.endswith("cv"):  # get_params lists neither a splitter's seed nor those of a search's candidates
            splitter = seeded_splitter(value, parameter_seed)
            if splitter is not value:
                updates[key] = splitter
        elif key.endswith(("param_grid", "param_distributions")):
            updates[key] = _seeded_candidates(value, parameter_seed)
    if updates:
        estimator.set_params(**updates)
    return estimator


def _derive_seed(seed: int, name: str, parameter: str) -> int:
    return zlib.crc32(f"{seed} {name} {parameter}".encode()) >> 1  # 31 bits fit a signed 32-bit integer


def _seeded_candidates(grid: Any, seed: int) -> Any:
    if isinstance(grid, Mapping):
        return {key: _seeded_candidates(options, seed) for key, options in grid.items()}
    if isinstance(grid, list):
        return [_seeded_candidates(option, seed) for option in grid]
    if hasattr(grid, "fit") and hasattr(grid, "get_params"):
        return seeded(grid, seed, "candidate")
    return grid
