"""Which metrics serve which pools."""

from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES, SCORES
from ensemblekit._metrics.builtin.probabilities import FLOOR
from ensemblekit._metrics.registry import metrics
from ensemblekit._plugins.traits import traits_of

__all__ = ["DEFAULT_METRICS", "FLOOR", "metrics_for"]

DEFAULT_METRICS = {NUMBERS: "rmse", LABELS: "accuracy", PROBABILITIES: "log_loss", SCORES: "roc_auc"}


def metrics_for(n_classes: int) -> list[str]:
    """The names of the metrics for so many classes. 0 is regression."""
    task = "classification" if n_classes else "regression"
    return [name for name in metrics if task in traits_of(metrics[name]).tasks]
