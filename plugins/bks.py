"""A learned combiner: a class with `fit` and `combine`."""

import numpy as np
import pandas as pd

import ensemblekit as ek


@ek.combiners.register("bks", tasks="classification")
class BehaviourKnowledgeSpace:
    """Look up what the truth was when the members voted this way before (Huang and Suen, 1995).

    Each pattern of votes starts with `prior` rows that follow the members' mean, which answers for unseen patterns.
    """

    def __init__(self, prior=1.0):
        if not prior > 0:
            raise ValueError(f"prior must be above 0, not {prior}.")
        self.prior = prior

    def fit(self, predictions, y, sample_weight=None):
        truths = np.eye(predictions.shape[2])[y]
        if sample_weight is not None:
            truths *= sample_weight[:, None] / sample_weight.mean()
        self.counts_ = pd.DataFrame(truths).groupby(votes(predictions)).sum()

    def combine(self, predictions):
        counts = self.counts_.reindex(votes(predictions), fill_value=0).to_numpy()
        return counts + self.prior * predictions.mean(axis=0)  # the kit makes each row sum to 1


def votes(predictions):
    """A key for each row, from the class that each member prefers."""
    return pd.Index([row.tobytes() for row in predictions.argmax(axis=2).T], dtype=object)
