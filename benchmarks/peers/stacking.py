"""Stacking from the features on, against scikit-learn's stacker. Both sides get the same folds and workers."""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import ensemblekit as ek
from benchmarks.peers.race import Race

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
MEMBERS = {
    "linear": LogisticRegression(),
    "bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(max_depth=8, random_state=0),
    "forest": RandomForestClassifier(10, max_depth=8, random_state=0),
    "boosting": HistGradientBoostingClassifier(max_iter=40, early_stopping=False, random_state=0),
}
SIXTH = {"extra": ExtraTreesClassifier(10, max_depth=8, random_state=0)}
FINALS = {f"C={strength:g}": LogisticRegression(C=strength) for strength in (1, 0.01, 0.1, 10, 100)}


def _data(options):
    """X, y, new rows, and the size in words."""
    n_rows = options.rows(20_000)
    X, y = make_classification(n_rows + n_rows // 4, 20, n_informative=10, flip_y=0.1, random_state=0)
    return X[:n_rows], y[:n_rows], X[n_rows:], f"5 x {n_rows:,}, {options.workers} job(s)"


def _stacker(members, final, n_jobs):
    return StackingClassifier(list(members.items()), final, cv=FOLDS, n_jobs=n_jobs)


def stack(options):
    X, y, new, size = _data(options)

    def ours():
        model = ek.EnsembleClassifier(MEMBERS, LogisticRegression(), cv=FOLDS, n_jobs=options.workers)
        return model.fit(X, y).predict_proba(new)

    def theirs():
        return _stacker(MEMBERS, LogisticRegression(), options.workers).fit(X, y).predict_proba(new)

    yield Race("One stack, fit and predict", size, "StackingClassifier", 1, ours, theirs, tolerance=1e-6)


def stackers(options):
    X, y, _, size = _data(options)

    def ours():
        table = ek.compare(ek.cross_fit(MEMBERS, X, y, cv=FOLDS, n_jobs=options.workers), FINALS, "log_loss")
        return table.loc[list(FINALS), "score"]

    def theirs():
        settings = {"cv": FOLDS, "scoring": "neg_log_loss", "n_jobs": options.workers}
        return [-cross_val_score(_stacker(MEMBERS, final, 1), X, y, **settings).mean() for final in FINALS.values()]

    # The kit's inner folds are the other four outer ones, while the peer deals five new ones.
    yield Race(
        "Five stackers, scored honestly", size, "cross_val_score", 7, ours, theirs, tolerance=0.5 / len(y) ** 0.5
    )


def sixth(options):
    X, y, new, size = _data(options)

    def ours():
        pool = ek.cross_fit(MEMBERS, X, y, cv=FOLDS, n_jobs=options.workers)
        blends = [
            *(ek.blend(pool, final) for final in FINALS.values()),
            ek.blend(pool.add(SIXTH), LogisticRegression()),
        ]
        return np.array([blend.predict_proba(new) for blend in blends])

    def theirs():
        stacks = [*((MEMBERS, final) for final in FINALS.values()), (MEMBERS | SIXTH, LogisticRegression())]
        return [_stacker(*parts, options.workers).fit(X, y).predict_proba(new) for parts in stacks]

    yield Race("Five stackers, then a 6th member", size, "StackingClassifier", 5, ours, theirs, tolerance=1e-6)
