"""A function for each table: it takes the table and optional Axes, and returns the Axes."""

from ensemblekit.plot._bagging import column_importance, jackknife_variance, size_curve
from ensemblekit.plot._compare import compare
from ensemblekit.plot._confidence import (
    agreement,
    confidence,
    coverage,
    intervals,
    mistakes,
    reliability,
    risk_coverage,
)
from ensemblekit.plot._contributions import contributions, prune
from ensemblekit.plot._decompose import decompose, variance
from ensemblekit.plot._diversity import diversity, kappa_error, member_map, pairwise
from ensemblekit.plot._fonts import legible
from ensemblekit.plot._style import colour_of as colour_of
from ensemblekit.plot._views import view_contributions, view_loss, view_patterns, view_presence, view_subsets

__all__ = [
    "agreement",
    "column_importance",
    "compare",
    "confidence",
    "contributions",
    "coverage",
    "decompose",
    "diversity",
    "intervals",
    "jackknife_variance",
    "kappa_error",
    "member_map",
    "mistakes",
    "pairwise",
    "prune",
    "reliability",
    "risk_coverage",
    "size_curve",
    "variance",
    "view_contributions",
    "view_loss",
    "view_patterns",
    "view_presence",
    "view_subsets",
]

globals().update({name: legible(globals()[name]) for name in __all__})
