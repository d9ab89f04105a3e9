"""A weighted mean that grows one member at a time, and what each possible next step would score.

`any_metric.Mixture` is the definition and serves any metric. Its subclasses give the same losses faster, each for a few
metrics. A *candidate* is the mixture with one more step of weight on one member.
"""

from ensemblekit._combiners.greedy_scoring.any_metric import Mixture
from ensemblekit._combiners.greedy_scoring.confusion import ConfusionMixture, reads_confusion
from ensemblekit._combiners.greedy_scoring.label_metrics import HardVoteMixture, SoftVoteMixture
from ensemblekit._combiners.greedy_scoring.own_labels import OwnLabelsMixture, PositiveClassMixture, TwoLabelsMixture
from ensemblekit._combiners.greedy_scoring.ranking_metrics import RankingMixture
from ensemblekit._combiners.greedy_scoring.row_losses import LogLossMixture, RowLossMixture, SquaredErrorMixture
from ensemblekit._data.lazy_stack import for_rereading, outgrows_pool
from ensemblekit._data.outputs import LABELS, PROBABILITIES, kind_of_stack
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._metrics.metric import Metric
from ensemblekit._utils.arrays import Array


def make_mixture(predictions: Array, present: Array, evaluator: ScoreEvaluator, signed: bool = False) -> Mixture:
    """The fastest mixture for the metric. With `signed`, steps may be negative and no member may be absent."""
    mixture_class = _fastest_class(predictions, present, evaluator.metric, signed)
    if mixture_class not in (RankingMixture, SquaredErrorMixture):  # these keep what they need of the predictions
        predictions = for_rereading(predictions)
    return mixture_class(predictions, present, evaluator, signed)


def _fastest_class(predictions: Array, present: Array, metric: Metric, signed: bool) -> type[Mixture]:
    kind = kind_of_stack(predictions)
    n_classes = predictions.shape[2] if kind is PROBABILITIES else metric.n_classes
    binary = n_classes == 2
    name = metric.built_in
    if name in ("rmse", "r2"):
        return SquaredErrorMixture if present.all() else RowLossMixture
    if name == "mae":
        return RowLossMixture
    # Negative steps need probabilities to be clipped and rescaled. Only these shortcuts do that, for two classes.
    if binary or not signed:
        if name == "log_loss":
            return LogLossMixture
        if name in ("roc_auc", "average_precision"):
            return RankingMixture
    if not signed:
        if name == "brier" and present.all():
            return SquaredErrorMixture
        counts_errors = name in ("accuracy", "balanced_accuracy") or (name == "f1" and binary)
        if counts_errors and not outgrows_pool(predictions):  # these keep a second copy of the predictions
            return HardVoteMixture if kind is LABELS else SoftVoteMixture
        if reads_confusion(metric):
            return ConfusionMixture
    return _class_that_calls(metric, binary, signed, complete=bool(present.all()))


def _class_that_calls(metric: Metric, binary: bool, signed: bool, complete: bool) -> type[Mixture]:
    """For a metric that has no shortcut, and is called on every candidate."""
    if type(metric) is not Metric or not metric.n_classes or metric._traits.takes_codes:
        return Mixture
    if metric._reads_one_class and not signed:
        return PositiveClassMixture
    if binary and metric.needs is LABELS and not signed and complete:
        return TwoLabelsMixture
    return OwnLabelsMixture
