"""Five small real data sets that ship with the kit, so that every example runs offline."""

from ensemblekit.datasets._catalogue import Dataset, load, names

__all__ = ["Dataset", "load", "names"]
