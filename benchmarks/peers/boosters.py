"""Early-stopped boosters with test predictions, against the fold loop that a competitor would write."""

import warnings
from functools import partial

import numpy as np
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import StratifiedKFold
from xgboost import XGBClassifier

import ensemblekit as ek
from benchmarks.peers.race import Race, largest_gap
from ensemblekit._members.context import FitContext
from ensemblekit._members.inner_splits import validation_split

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def _members(threads):
    shared = {"n_estimators": 2000, "early_stopping_rounds": 20, "random_state": 0}
    return {
        "lightgbm": LGBMClassifier(**shared, n_jobs=threads, verbose=-1, deterministic=True, force_col_wise=True),
        "xgboost": XGBClassifier(**shared, n_jobs=threads, learning_rate=0.1),
        "catboost": CatBoostClassifier(**shared, thread_count=threads, learning_rate=0.2, allow_writing_files=False),
    }


def _by_kit(X, y, X_test, cores):
    pool = ek.cross_fit(_members(1), X, y, cv=FOLDS, n_jobs=cores, test=X_test)
    return np.vstack([part.to_frame().xs(1, axis=1, level="class") for part in (pool, pool.test)])


def _by_hand(X, y, X_test, cores):
    """It gives its cores to each booster. It takes the kit's validation rows, so that the fits are the same."""
    members = _members(cores)
    out_of_fold = np.zeros((len(y), len(members)))
    on_test = np.zeros((len(X_test), len(members)))
    for train, scored in FOLDS.split(X, y):
        fitted, held_out = (train[rows] for rows in validation_split(y[train], FitContext(task="classification")))
        for column, (name, member) in enumerate(members.items()):
            fit_options = {} if name == "lightgbm" else {"verbose": False}
            predict_options = {"thread_count": cores} if name == "catboost" else {}
            with warnings.catch_warnings(action="ignore"):
                model = clone(member).fit(X[fitted], y[fitted], eval_set=[(X[held_out], y[held_out])], **fit_options)
            out_of_fold[scored, column] = model.predict_proba(X[scored], **predict_options)[:, 1]
            on_test[:, column] += model.predict_proba(X_test, **predict_options)[:, 1] / FOLDS.n_splits
    return np.vstack([out_of_fold, on_test])


def _gap_without_catboost(ours, theirs):
    """CatBoost builds other trees with two threads than with the one that each of the kit's workers gives it."""
    return largest_gap(ours[:, :2], theirs[:, :2])


def boosters(options):
    n_rows = options.rows(20_000)
    X, y = make_classification(n_rows + n_rows // 2, 20, n_informative=10, flip_y=0.2, random_state=0)
    data = X[:n_rows], y[:n_rows], X[n_rows:]
    for cores in range(1, options.workers + 1):
        target = 0.953 if cores == 1 else 1  # at most 5% more time, and then ahead
        sides = (partial(side, *data, cores) for side in (_by_kit, _by_hand))
        gap = largest_gap if cores == 1 else _gap_without_catboost
        size = f"3 x {n_rows:,}, {cores} core(s)"
        yield Race("Early-stopped boosters, and test", size, "a fold loop", target, *sides, gap, 1e-6)
