"""Fit each model once, ask every ensemble question, get an honest answer."""

from importlib import import_module
from typing import Any

from ensemblekit import datasets
from ensemblekit.analysis.comparison import compare
from ensemblekit.analysis.decomposition.terms import decompose
from ensemblekit.analysis.fusion.absence import view_loss, view_patterns, view_presence
from ensemblekit.analysis.fusion.subsets import view_subsets
from ensemblekit.analysis.fusion.worth import view_contributions
from ensemblekit.analysis.importance import contributions
from ensemblekit.analysis.pairs.measures import pairwise
from ensemblekit.analysis.pruning import prune
from ensemblekit.analysis.trust.rows import confidence
from ensemblekit.analysis.trust.summaries import agreement, coverage, mistakes, reliability, risk_coverage
from ensemblekit.analysis.variety import diversity
from ensemblekit.blending import Blend, blend
from ensemblekit.combining.combiner import Combiner
from ensemblekit.combining.door import PluginError
from ensemblekit.estimators import EnsembleClassifier, EnsembleRegressor
from ensemblekit.extending.folders import load_plugins
from ensemblekit.pool.cache import Cache
from ensemblekit.pool.core import Pool, recover
from ensemblekit.pool.crossfit import cross_fit
from ensemblekit.pool.fitting import MemberError
from ensemblekit.pool.preparing import Prepare
from ensemblekit.pool.sources import Sources
from ensemblekit.pool.views import View, per_view
from ensemblekit.pool.wrappers import Unweighted
from ensemblekit.registry import combiners, samplers
from ensemblekit.sampling.bagging import bag
from ensemblekit.sampling.door import Sample, Sampler
from ensemblekit.saving.archive import load, save

__all__ = [
    "Blend",
    "Cache",
    "Combiner",
    "EnsembleClassifier",
    "EnsembleRegressor",
    "MemberError",
    "PluginError",
    "Pool",
    "Prepare",
    "Sample",
    "Sampler",
    "Sources",
    "Unweighted",
    "View",
    "agreement",
    "bag",
    "blend",
    "combiners",
    "compare",
    "confidence",
    "contributions",
    "coverage",
    "cross_fit",
    "datasets",
    "decompose",
    "diversity",
    "load",
    "load_plugins",
    "mistakes",
    "pairwise",
    "per_view",
    "prune",
    "recover",
    "reliability",
    "risk_coverage",
    "samplers",
    "save",
    "view_contributions",
    "view_loss",
    "view_patterns",
    "view_presence",
    "view_subsets",
]

# Loaded on first use, as they import plotting and widget libraries: "module" or "module:name".
_LAZY = {
    "check_combiner": "ensemblekit.checks.combining:check_combiner",
    "check_sampler": "ensemblekit.checks.sampling:check_sampler",
    "column_importance": "ensemblekit.analysis.shuffling:column_importance",
    "jackknife_variance": "ensemblekit.analysis.jackknife:jackknife_variance",
    "combiner_of": "ensemblekit.combining.native:combiner_of",
    "size_curve": "ensemblekit.analysis.sizes:size_curve",
    "read_predictions": "ensemblekit.pool.files.reading:read_predictions",
    "write_predictions": "ensemblekit.pool.files.writing:write_predictions",
    "LiveFigure": "ensemblekit.explorer.live:LiveFigure",
    "plot": "ensemblekit.plot",
    "explore": "ensemblekit.explorer.app:explore",
    "report": "ensemblekit.reporting.page:report",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'ensemblekit' has no attribute {name!r}")
    module, _, attribute = _LAZY[name].partition(":")
    return getattr(import_module(module), attribute) if attribute else import_module(module)


def __dir__() -> list[str]:
    return sorted([*__all__, *_LAZY])
