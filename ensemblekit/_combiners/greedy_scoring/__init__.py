"""A weighted mean that grows one member at a time, and what each possible next step would score.

`plain.Mixture` is the definition and serves any metric. The others give the same losses sooner, each for a few metrics.
"""

from ensemblekit._combiners.greedy_scoring.any_metric import Mixture
from ensemblekit._combiners.greedy_scoring.label_metrics import Hits, Votes
from ensemblekit._combiners.greedy_scoring.ranking_metrics import RankSums
from ensemblekit._combiners.greedy_scoring.row_losses import Errors, LogLoss, Squares
from ensemblekit._data.outputs import LABELS, kind_of_stack
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._utils.arrays import Array


def mixture_for(predictions: Array, present: Array, evaluator: ScoreEvaluator, signed: bool = False) -> Mixture:
    """The quickest mixture for the judge's metric. With `signed`, steps may be negative and nobody may be absent."""
    name, complete = evaluator.metric.built_in, present.all()
    binary = (predictions.shape[2] if predictions.ndim == 3 else evaluator.metric.n_classes) == 2
    kind = Mixture
    if complete and (name in ("rmse", "r2") or (name == "brier" and not signed)):
        kind = Squares
    elif name in ("rmse", "r2", "mae"):
        kind = Errors
    elif name in ("log_loss", "roc_auc", "average_precision") and (binary or not signed):
        kind = LogLoss if name == "log_loss" else RankSums
    elif (name in ("accuracy", "balanced_accuracy") or (name == "f1" and binary)) and not signed:
        kind = Votes if kind_of_stack(predictions) is LABELS else Hits
    return kind(predictions, present, evaluator, signed)
