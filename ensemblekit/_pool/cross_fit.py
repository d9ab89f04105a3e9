"""`cross_fit`: from estimators and data to a pool."""

from dataclasses import replace
from numbers import Integral
from typing import Any

from sklearn.utils import check_random_state

from ensemblekit._data.classes import check_same_coding, sorted_classes
from ensemblekit._data.frames import as_table, copy_table
from ensemblekit._data.predictions import Predictions
from ensemblekit._data.sources import align_to_sources
from ensemblekit._data.splits import check_dates, make_splits
from ensemblekit._data.target import TargetEncoding, encode_target
from ensemblekit._data.validation import as_vector, check_no_missing, check_sample_weight, shared_index
from ensemblekit._fitting.cache import Cache
from ensemblekit._fitting.member import Job
from ensemblekit._members.inspection import is_frozen, named_members, task_of
from ensemblekit._plugins.traits import TASKS
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import unknown


def cross_fit(
    members: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    cache: Any = None,
    random_state: Any = 0,
    task: str | None = None,
    keep_models: bool = True,
    refit: bool = False,
) -> Pool:
    """Fit every member on the same folds, and keep its predictions of the rows that it did not see.

    Parameters
    ----------
    members : dict, list of (name, estimator), or list of estimators
        Classifiers or regressors. They are copied, never fitted in place.
    X : table of shape (rows, ...)
        It reaches the members as given: a DataFrame, an array, a sparse matrix or a list of texts. Or a dict
        of such sources, for `View` members; see `Sources`.
    y : array-like of shape (rows,)
        Matched with X by position, or with a dict of sources by index.
    cv : int, float, "oob", splitter or list of (train, test)
        A number of shuffled folds (stratified for classes, group-wise with `groups`), a hold-out fraction, or
        splits of your own. Splits whose test rows follow their training rows make the pool time-ordered.
    groups : array-like of shape (rows,), optional
        Rows that belong together, such as one patient's. No split separates them.
    sample_weight : array-like of shape (rows,), optional
        How much each row counts, for the members, the combiners and the metrics.
    n_jobs : int, optional
        joblib workers, shared by all members and folds.
    cache : folder, optional
        Where to store each finished fit, nested ones and refits included, so that none is ever made twice.
    random_state : int
        Seeds the folds, and every member whose own seed is unset.
    task : {"classification", "regression"}, optional
        Needed only if no member says which it is for.
    keep_models : bool
        False keeps just the fold models' predictions, to save memory.
    refit : bool
        Fit each member on all rows now too, while the workers are at it, and not when a blend first needs that.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> pool = cross_fit({"bayes": GaussianNB()}, *load_iris(return_X_y=True))
    >>> pool.scores("accuracy").round(2).to_dict()
    {'bayes': 0.96}
    """
    estimators = named_members(members)
    pool = empty_pool(estimators, X, y, cv, groups, sample_weight, n_jobs, random_state, task)
    assert pool._job is not None
    job = replace(pool._job, cache=None if cache is None else Cache(cache), keep_models=keep_models)
    return replace(pool, _job=job).add(estimators, refit)


def empty_pool(
    estimators: dict[str, Any],
    X: Any,
    y: Any,
    cv: Any,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    task: str | None = None,
) -> Pool:
    """The checked data and their splits, ready for these members."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    X, truth = copy_table(as_table(X, y)), as_vector(y, "y")
    groups, sample_weight = align_to_sources(groups, X, "groups"), align_to_sources(sample_weight, X, "sample_weight")
    assert truth is not None
    index = shared_index(X=X, y=y, groups=groups, sample_weight=sample_weight)
    values = check_no_missing(truth, "y", index)
    classes = _classes(estimators, values) if _task(estimators, task) == "classification" else None
    target = encode_target(values, classes)
    groups = as_vector(groups, "groups")
    groups = None if groups is None else check_no_missing(groups, "groups", index)
    weights = check_sample_weight(as_vector(sample_weight, "sample_weight"), index)
    seed = int(random_state) if isinstance(random_state, Integral) else check_random_state(random_state).randint(2**31)
    given = target if classes is None else values
    splits = make_splits(cv, X, given, None if classes is None else target, groups, seed)
    job = Job(X, given, classes, groups, weights, splits, n_jobs, seed)
    single = len(splits.repeats) == 1 and not splits.out_of_bag
    folds = splits.folds(splits.repeats[0]) if single else None
    if splits.ordered and len(splits.pairs) > 1:  # one split may take the last rows without meaning time
        check_dates(index, folds)
    return Pool(
        Predictions({}, job.n_classes),
        index,
        TargetEncoding.of(truth, classes),
        target,
        folds,
        groups,
        weights,
        X,
        ordered=splits.ordered,
        out_of_bag=splits.out_of_bag,
        frozen=True,  # until a member is fitted
        _job=job,
        _known_from=splits.known_from(),
    )


def _task(estimators: dict[str, Any], task: str | None) -> str:
    if task not in (None, *TASKS):
        raise ValueError(unknown("task", task, TASKS))
    task = task or next(filter(None, map(task_of, estimators.values())), None)
    if task is None:
        raise ValueError('No member says what it is for. Pass task="classification" or task="regression".')
    return task


def _classes(estimators: dict[str, Any], y: Array) -> Array:
    """The labels in y, and any more that members fitted elsewhere know."""
    classes = sorted_classes(y, len(y))
    in_y = classes.tolist()
    for name in (name for name, estimator in estimators.items() if is_frozen(estimator)):
        own = set(estimators[name].classes_.tolist())
        check_same_coding(sorted(own), in_y, len(y), f"Member {name!r}", "Give y in the labels that it was fitted on.")
        if own & set(classes.tolist()) and not own <= set(classes.tolist()):
            classes = sorted_classes(list(own | set(classes.tolist())), len(y))
    return classes
