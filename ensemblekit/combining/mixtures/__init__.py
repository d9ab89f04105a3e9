"""A weighted mean that grows one member at a time, and what each possible next step would score.

`plain.Mixture` is the definition and serves any metric. The others give the same losses sooner, each for a few metrics.
"""

from ensemblekit.columns import Array, is_codes
from ensemblekit.combining.mixtures.counting import Hits, Votes
from ensemblekit.combining.mixtures.plain import Mixture
from ensemblekit.combining.mixtures.ranking import RankSums
from ensemblekit.combining.mixtures.smooth import Errors, LogLoss, Squares
from ensemblekit.scoring import Judge


def mixture_for(predictions: Array, present: Array, judge: Judge, signed: bool = False) -> Mixture:
    """The quickest mixture for the judge's metric. With `signed`, steps may be negative and nobody may be absent."""
    name, complete = judge.metric.built_in, present.all()
    binary = (predictions.shape[2] if predictions.ndim == 3 else judge.metric.n_classes) == 2
    kind = Mixture
    if complete and (name in ("rmse", "r2") or (name == "brier" and not signed)):
        kind = Squares
    elif name in ("rmse", "r2", "mae"):
        kind = Errors
    elif name in ("log_loss", "roc_auc", "average_precision") and (binary or not signed):
        kind = LogLoss if name == "log_loss" else RankSums
    elif (name in ("accuracy", "balanced_accuracy") or (name == "f1" and binary)) and not signed:
        kind = Votes if is_codes(predictions) else Hits
    return kind(predictions, present, judge, signed)
