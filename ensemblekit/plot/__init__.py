"""A function for each table: it takes the table and optional Axes, and returns the Axes."""

from ensemblekit.plot.bagging import column_importance, jackknife_variance, size_curve
from ensemblekit.plot.comparison import compare
from ensemblekit.plot.decomposition import decompose, variance
from ensemblekit.plot.fonts import legible
from ensemblekit.plot.fusion import view_contributions, view_loss, view_patterns, view_presence, view_subsets
from ensemblekit.plot.importance import contributions, prune
from ensemblekit.plot.similarity import diversity, kappa_error, member_map, pairwise
from ensemblekit.plot.style import colour_of as colour_of
from ensemblekit.plot.trust import agreement, confidence, coverage, intervals, mistakes, reliability, risk_coverage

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
