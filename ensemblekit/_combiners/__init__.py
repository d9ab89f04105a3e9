"""The combiner protocol and the built-in combiners, which importing this package registers."""

from ensemblekit._combiners import (
    auto,
    decision_profiles,
    dynamic_selection,
    greedy,
    mixture_of_experts,
    online,
    optimal_weights,
    order_statistics,
    products,
    ranks,
    stack,
    static_selection,
    voting,
)

__all__ = [
    "auto",
    "decision_profiles",
    "dynamic_selection",
    "greedy",
    "mixture_of_experts",
    "online",
    "optimal_weights",
    "order_statistics",
    "products",
    "ranks",
    "stack",
    "static_selection",
    "voting",
]
