"""Seeds for the members that have none, so that results are reproducible."""

import zlib
from collections.abc import Mapping
from typing import Any

from ensemblekit._data.splits import seeded_splitter
from ensemblekit._members.inspection import get_params_of, is_frozen
from ensemblekit._members.libraries import adapter_for
from ensemblekit._members.libraries.adapter import given
from ensemblekit._members.parts import unfitted_copy


def seeded(estimator: Any, seed: int, name: str) -> Any:
    """A copy with its unset seeds filled in. They depend on `seed` and the name, and not on the other members."""
    if hasattr(type(estimator), "_seeded_copy"):  # bagged members come in hundreds, and reading parameters is slow
        return estimator._seeded_copy(_derive_seed(seed, name, "random_state"))
    estimator = unfitted_copy(estimator)
    parameters = get_params_of(estimator)
    unset = [key for key, value in seeds_of(estimator, parameters).items() if value is None]
    updates: dict[str, Any] = {key: _derive_seed(seed, name, key) for key in unset}
    for key, value in parameters.items():
        parameter_seed = _derive_seed(seed, name, key)
        if key.endswith("cv"):  # get_params lists neither a splitter's seed nor those of a search's candidates
            splitter = seeded_splitter(value, parameter_seed)
            if splitter is not value:
                updates[key] = splitter
        elif key.endswith(("param_grid", "param_distributions")):
            updates[key] = _seeded_candidates(value, parameter_seed)
    if updates:
        estimator.set_params(**updates)
    return estimator


def seeds_of(estimator: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """Every seed in an estimator with these parameters, by its key for `set_params`; None if it is unset."""
    seeds = {key: value for key, value in parameters.items() if key.endswith("random_state")}
    for key, part in {"": estimator, **parameters}.items():
        names = adapter_for(part).seed_names
        holder = parameters.get(key.rpartition("__")[0], estimator)
        if not names or not hasattr(part, "get_params") or is_frozen(holder):
            continue
        prefix = f"{key}__" if key else ""
        keys = tuple(prefix + name for name in names)
        listed = [key for key in keys if key in parameters] or keys
        own = given(parameters, keys) or {listed[0]: None}
        if prefix + "random_state" not in own:
            seeds.pop(prefix + "random_state", None)
        seeds |= own
    return seeds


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
