"""Learned rules for classes that ask: when the truth is this class, what do the members usually say?"""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ensemblekit._combiners.parameters import check_positive
from ensemblekit._combiners.voting import mean, zero_absent
from ensemblekit._data.outputs import as_codes
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array

TINY = 1e-300


class TemplateCombiner:
    """Learns `templates_`, of shape (members, true classes, classes): each member's mean supports for each truth."""

    def fit(
        self, predictions: Array, y: Array, present: Array | None = None, sample_weight: Array | None = None
    ) -> None:
        n_members, n_rows, n_classes = predictions.shape
        present = np.ones((n_members, n_rows), bool) if present is None else present
        weights = np.ones(n_rows) if sample_weight is None else sample_weight
        by_class = sparse.csr_array((weights, (y, np.arange(n_rows))), (n_classes, n_rows))
        # For a class that a member never met, it is taken to be right.
        self.templates_ = np.tile(np.eye(n_classes), (n_members, 1, 1))
        for template, member, rows in zip(self.templates_, predictions, present):
            totals = (by_class @ rows)[:, None]
            np.divide(by_class @ np.where(rows[:, None], member, 0), totals, out=template, where=totals > 0)

    def distances(self, predictions: Array) -> Array:
        """Squared distances from each member's supports to its templates, of shape (members, classes, rows)."""
        distances = -2 * self.templates_ @ predictions.transpose(0, 2, 1)
        distances += np.einsum("mrc,mrc->mr", predictions, predictions)[:, None]
        distances += np.square(self.templates_).sum(axis=2, keepdims=True)
        return distances


@combiners.register("decision_templates", tasks="classification", output="scores")
class DecisionTemplates(TemplateCombiner):
    """One minus the mean squared difference from each class's typical supports (Kuncheva, Bezdek and Duin, 2001).

    It makes use of members that are wrong in a steady way, and ignores how common each class is. The results are
    similarities, not probabilities.
    """

    def combine(self, predictions: Array, present: Array | None = None) -> Array:
        return 1 - mean(self.distances(predictions).transpose(0, 2, 1), None, present) / predictions.shape[2]


@combiners.register("dempster_shafer", tasks="classification")
class DempsterShafer(TemplateCombiner):
    """Each member's nearness to the decision templates is evidence, joined by Dempster's rule (Rogova, 1994)."""

    def combine(self, predictions: Array, present: Array | None = None) -> Array:
        nearness = 1 / (1 + self.distances(predictions))
        nearness /= nearness.sum(axis=1, keepdims=True)
        against = np.maximum(1 - nearness, TINY)
        no_other = against.prod(axis=1, keepdims=True) / against
        logs = np.log(nearness * no_other / (against + nearness * no_other)).transpose(0, 2, 1)
        return softmax((logs if present is None else zero_absent(logs, present)).sum(axis=0), axis=1)


@combiners.register("naive_bayes", tasks="classification", takes_codes=True)
class NaiveBayes:
    """Bayes' rule on the members' labels, through their confusion matrices (Xu, Krzyżak and Suen, 1992).

    It takes the members to err independently, and is overconfident when they do not. `alpha` is the count added to
    every cell of a confusion matrix.
    """

    def __init__(self, alpha: float = 1.0) -> None:
        check_positive(alpha=alpha)
        self.alpha = alpha

    def fit(
        self,
        predictions: Array,
        y: Array,
        n_classes: int = 0,
        sample_weight: Array | None = None,
        present: Array | None = None,
    ) -> None:
        n_classes = n_classes or predictions.shape[2]
        weights = None if sample_weight is None else sample_weight / sample_weight.mean()
        with np.errstate(divide="ignore"):
            self.log_prior_ = np.log(np.bincount(y, weights, n_classes) / len(y))
        # By member, its label and the truth. The last label, -1, is that of an absent member, and is no evidence.
        self.log_likelihoods_ = np.zeros((len(predictions), n_classes + 1, n_classes))
        for evidence, said in zip(self.log_likelihoods_, _labels(predictions, present)):
            cells = np.bincount((said.astype(np.intp) + 1) * n_classes + y, weights, evidence.size)
            counts = cells.reshape(evidence.shape)[1:] + self.alpha
            evidence[:-1] = np.log(counts / counts.sum(axis=0))

    def combine(self, predictions: Array, present: Array | None = None) -> Array:
        said = _labels(predictions, present)
        return softmax(sum((e.take(s, axis=0) for e, s in zip(self.log_likelihoods_, said)), self.log_prior_), axis=1)


def _labels(predictions: Array, present: Array | None) -> Array:
    codes = np.array([as_codes(member) for member in predictions])
    return codes if present is None else np.where(present, codes, -1)
