"""Greedy ensemble selection."""

import numpy as np

from ensemblekit.columns import Array
from ensemblekit.combining.weighted import Weighted, mean
from ensemblekit.metrics import Metric
from ensemblekit.registry import combiners


@combiners.register("greedy")
class Greedy(Weighted):
    """Add, `rounds` times, the member that most improves the mean, and keep the best prefix (Caruana et al., 2004).

    Members may be added again, so a member's weight is its share of the picks.
    """

    def __init__(self, rounds: int = 50) -> None:
        if rounds < 1:
            raise ValueError(f"rounds must be at least 1, not {rounds}.")
        self.rounds = rounds

    def fit(
        self, predictions: Array, y: Array, present: Array, metric: Metric, sample_weight: Array | None = None
    ) -> None:
        picks, best = np.zeros(len(predictions)), np.inf
        self.weights_ = np.full(len(predictions), 1 / len(predictions))
        for _ in range(self.rounds):
            trials = picks + np.eye(len(picks))
            losses = [metric.loss(y, mean(predictions, trial, present), sample_weight) for trial in trials]
            picks = trials[np.argmin(losses)]
            if min(losses) < best - 1e-12 * abs(min(losses)):
                best, self.weights_ = min(losses), picks / picks.sum()
