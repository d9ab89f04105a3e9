"""The built-in combiners, which importing this package registers."""

from ensemblekit.combining import (
    auto,
    gating,
    greedy,
    logarithmic,
    neighbours,
    online,
    optimal,
    order_statistics,
    profiles,
    ranks,
    selection,
    stack,
    weighted,
)

__all__ = [
    "auto",
    "gating",
    "greedy",
    "logarithmic",
    "neighbours",
    "online",
    "optimal",
    "order_statistics",
    "profiles",
    "ranks",
    "selection",
    "stack",
    "weighted",
]
