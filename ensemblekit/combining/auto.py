"""The default combiner."""

from typing import Any

import numpy as np

from ensemblekit.columns import Array
from ensemblekit.combining.greedy import Greedy
from ensemblekit.registry import combiners


@combiners.register("auto")
class Auto(Greedy):
    """Greedy selection, or the plain mean where there is no target or the pool is out of bag."""

    def fit(  # type: ignore[override]
        self,
        predictions: Array,
        y: Any = None,
        present: Any = None,
        metric: Any = None,
        sample_weight: Array | None = None,
        out_of_bag: bool = False,
    ) -> None:
        if y is None or out_of_bag:
            self.weights_ = np.full(len(predictions), 1 / len(predictions))
        else:
            super().fit(predictions, y, present, metric, sample_weight)
