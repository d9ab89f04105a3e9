"""Moved."""

from ensemblekit._pool.matching import matched_outputs as matched_outputs
from ensemblekit._pool.matching import reorder_classes as reorder_classes
