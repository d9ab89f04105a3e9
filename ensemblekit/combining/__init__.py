"""The built-in combiners, which importing this package registers."""

from ensemblekit.combining import (
    auto,
    greedy,
    logarithmic,
    order_statistics,
    ranks,
    selection,
    stack,
    weighted,
)

__all__ = [
    "auto",
    "greedy",
    "logarithmic",
    "order_statistics",
    "ranks",
    "selection",
    "stack",
    "weighted",
]
