"""Ordered aggregation (Martínez-Muñoz et al., 2009): the order in which members join a pruned ensemble."""

import numpy as np

from ensemblekit._analysis.member_subsets.fallback import constant_prediction
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.decisions.step import is_tuned
from ensemblekit._combiners.greedy import MemberSelector
from ensemblekit._combiners.greedy_scoring import make_mixture
from ensemblekit._combiners.voting import WeightedMean
from ensemblekit._data.outputs import LABELS, as_codes, as_supports, kind_of_stack
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._metrics.metric import Metric
from ensemblekit._plugins.traits import Traits, marked
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array

MAX_SEARCHES = 50  # the remaining members are sorted by one last search
MAX_NUMBER = 1e100  # the squares of a diverged member would overflow
CONSTANT_WEIGHT = 1e-6  # so small that the constant counts only where no chosen member is present


def ordering_combiner(weighted: bool, costs: Array | None = None, allowance: float = np.inf) -> Combiner:
    """A combiner that learns an order of the members, so that an evaluation plan can fit it in each fold."""
    plugin = marked(OrderedAggregation, Traits("prune", takes_codes=True), __name__)
    return Combiner(plugin, weighted=weighted, costs=costs, allowance=allowance)


def ordering_metric(pool: Pool, combiner: Combiner, metric: Metric) -> Metric:
    """What the order is chosen by. Where a decision follows, the likeliest class says little, but the supports do."""
    has_decision = combiner._threshold is not None or is_tuned(pool, metric, threshold=None)
    if metric.needs is not LABELS or pool._kind is LABELS or not has_decision:
        return metric
    if pool.classes is None:
        return pool._resolve_metric("rmse")
    return pool._resolve_metric("log_loss" if pool._positive is None else "roc_auc")


class OrderedAggregation(WeightedMean):
    """Forward selection without replacement. With `weighted`, a member may join with less than an equal weight.

    While any member's cost fits in what is left of the `allowance`, the next member is one of those.
    """

    skips_diverged = False  # they need a place in the order too

    def __init__(self, weighted: bool, costs: Array | None, allowance: float) -> None:
        self.costs = costs
        self.allowance = allowance
        self.steps = (1.0, 0.25) if weighted else (1.0,)

    def fit(
        self,
        predictions: Array,
        y: Array,
        present: Array,
        metric: Metric,
        n_classes: int,
        sample_weight: Array | None = None,
        folds: Array | None = None,
    ) -> None:
        n_members = len(predictions)
        if not n_classes:
            predictions = predictions.clip(-MAX_NUMBER, MAX_NUMBER)
        has_missing = not present.all()
        if has_missing:  # a pruned member cannot fill in for an absent one, so a constant does
            constant = np.array([constant_prediction(y, sample_weight, n_classes)]).repeat(len(y), axis=0)
            if kind_of_stack(predictions) is LABELS and metric.needs is LABELS:
                predictions = np.vstack([predictions, as_codes(constant)])
            else:
                predictions = np.concatenate([as_supports(predictions, n_classes), [constant]])
            present = np.vstack([present, np.ones(len(y), bool)])
        mixture = make_mixture(predictions, present, ScoreEvaluator(metric, y, sample_weight, folds))
        if has_missing:
            mixture.add(n_members, CONSTANT_WEIGHT)

        selector = MemberSelector(mixture)
        order: list[int] = []
        while len(order) < min(n_members, MAX_SEARCHES):
            selector.excluded = mixture.weights > 0
            selector.excluded[:n_members] |= self._too_costly(order, n_members)
            member, step, _ = selector.best_member_and_step(self.steps if order else [1.0])
            mixture.add(member, step)
            order.append(member)
        if len(order) < n_members:
            order += np.argsort(mixture.losses(1.0)[:n_members], kind="stable").tolist()
        self.order_ = np.array(list(dict.fromkeys(order)))
        self.weights_ = np.full(n_members, 1 / n_members)

    def _too_costly(self, order: list[int], n_members: int) -> Array:
        """A mask of the members that must wait for cheaper ones. If none fits at the start, the cheapest is first."""
        if self.costs is None:
            return np.zeros(n_members, bool)
        too_costly = self.costs > max(self.allowance, self.costs.min()) - self.costs[order].sum()
        if np.delete(too_costly, order).all():
            return np.zeros(n_members, bool)
        return too_costly
