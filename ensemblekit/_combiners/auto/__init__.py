"""The default combiner, `auto`."""

from ensemblekit._combiners.auto.combiner import Auto

__all__ = ["Auto"]
