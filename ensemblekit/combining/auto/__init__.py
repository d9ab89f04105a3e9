"""The default combiner, `auto`."""

from ensemblekit.combining.auto.combiner import Auto

__all__ = ["Auto"]
