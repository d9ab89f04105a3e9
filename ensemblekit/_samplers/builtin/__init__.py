"""The built-in samplers. Importing them registers them in `ek.samplers`."""

from ensemblekit._samplers.builtin.basic import bootstrap, patches, subsample, subspace
from ensemblekit._samplers.builtin.structured import balanced, block, group, stratified
from ensemblekit._samplers.builtin.weighted import bayesian, importance

__all__ = [
    "balanced",
    "bayesian",
    "block",
    "bootstrap",
    "group",
    "importance",
    "patches",
    "stratified",
    "subsample",
    "subspace",
]
