"""Samplers, and the members that train on their samples. Importing this registers the built-in samplers."""

from ensemblekit._samplers import builtin

__all__ = ["builtin"]
