"""Tuning the threshold of a model that is already fitted."""

from functools import partial

from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

import ensemblekit as ek
from benchmarks.peers.race import Race


def _ours(model, X, y, metric):
    pool = ek.Pool.from_predictions({"model": model.predict_proba(X)}, y)
    return ek.blend(pool, "mean", metric).threshold


def _theirs(model, X, y, metric):
    return TunedThresholdClassifierCV(model, scoring=metric, cv="prefit", refit=False).fit(X, y).best_threshold_


def _shortfall(model, X, y, metric, *thresholds):
    """How much worse scikit-learn scores our threshold than its own, on the rows that both were tuned on."""
    ours, theirs = (get_scorer(metric)(FixedThresholdClassifier(model, threshold=each), X, y) for each in thresholds)
    return max(theirs - ours, 0)


def threshold(options):
    n_rows = options.rows(1_000_000)
    X, y = make_classification(2 * n_rows, 5, weights=[0.9], class_sep=0.7, random_state=0)
    model = LogisticRegression().fit(X[n_rows:], y[n_rows:])
    for title, metric in [("F1", "f1"), ("balanced accuracy", "balanced_accuracy")]:
        task = model, X[:n_rows], y[:n_rows], metric
        yield Race(
            f"Threshold, {title}",
            f"{n_rows:,} rows",
            "TunedThreshold, prefit",
            5,
            partial(_ours, *task),
            partial(_theirs, *task),
            partial(_shortfall, *task),
        )
