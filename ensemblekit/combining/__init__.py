"""The built-in combiners, which importing this package registers."""

from ensemblekit.combining import auto, greedy, selection, stack, weighted

__all__ = [
    "auto",
    "greedy",
    "selection",
    "stack",
    "weighted",
]
