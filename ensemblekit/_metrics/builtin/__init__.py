"""The built-in metrics, each defined once together with its influence function. Importing them registers them."""

from ensemblekit._metrics.builtin import costs, labels, numbers, probabilities, ranks

__all__ = ["costs", "labels", "numbers", "probabilities", "ranks"]
