"""A function for each table: it takes the table and optional Axes, and returns the Axes."""

from ensemblekit.plot.comparison import compare

__all__ = [
    "compare",
]
