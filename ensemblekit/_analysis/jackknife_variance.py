"""`jackknife_variance`: how much a bagged prediction would change with another training set."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemblekit._analysis.tables import Table
from ensemblekit._blend.blend import Blend
from ensemblekit._data.frames import Features, as_table, index_of, take_rows
from ensemblekit._data.outputs import as_supports
from ensemblekit._fitting.scheduler import models_for
from ensemblekit._members.inspection import final_step
from ensemblekit._members.model import Model, wrap_fitted
from ensemblekit._members.sklearn_ensembles import BAGS, EnsembleMember, classes_of, ensemble_members, member_input
from ensemblekit._pool.pool import Pool
from ensemblekit._samplers.out_of_bag import find_bagged, sample_counts
from ensemblekit._utils.arrays import Array, batch_slices
from ensemblekit._utils.messages import count, unknown
from ensemblekit._utils.types import Estimator

BATCH_CELLS = 2**22
MIN_RELIABLE_RATIO = 2  # of an estimate to its Monte Carlo error


def jackknife_variance(ensemble: Estimator | Pool | Blend, X: Features, label: Hashable | None = None) -> pd.DataFrame:
    """Estimate the uncertainty of a bagged prediction, by the infinitesimal jackknife.

    The sampling variance tells how far the mean prediction of a random forest or another bag would move with another
    training set. It is not a prediction interval, as it leaves out the target's noise and the model's bias. Nothing is
    fitted again.

    The estimate is that of Wager, Hastie and Efron (Confidence intervals for random forests, JMLR 2014), with their
    correction for a finite number of members. With groups, each group counts as one training row.

    Parameters
    ----------
    ensemble : estimator, Pool or Blend
        A fitted forest or bagging estimator of scikit-learn; or a pool, blend or estimator of members from `ek.bag`.
    X : array-like or DataFrame of shape (n_rows, n_features)
        The rows to predict.
    label : str, int or bool, optional
        The class whose probability is used. By default a pool's positive class, the last of two classes for a
        scikit-learn ensemble, or else each row's predicted class.

    Returns
    -------
    DataFrame
        A row for each row of X, with the columns

        - ``prediction``: the plain mean of the members, a number or a probability.
        - ``variance``: its sampling variance. Where the estimate is not positive, ``error`` is given in its place.
        - ``error``: the Monte Carlo error of the variance, roughly. It falls with more members.
        - ``reliable``: whether the variance is at least twice its error.

    Warns
    -----
    UserWarning
        If most rows are not reliable.

    See Also
    --------
    bag : Make members from samples of the rows.
    confidence : Prediction intervals, by conformal prediction.

    Examples
    --------
    A bagged mean of 100 numbers has about a hundredth of their variance.

    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.ensemble import BaggingRegressor
    >>> X = np.zeros((100, 1))
    >>> y = np.tile([-1.0, 1.0], 50)
    >>> bagger = BaggingRegressor(DummyRegressor(), 500, random_state=0).fit(X, y)
    >>> ek.jackknife_variance(bagger, X[:1])["variance"].round(2).tolist()
    [0.01]
    """
    X = as_table(X)
    source = _source_of(ensemble)
    bag = _find_bag(source)
    jackknife = _InfinitesimalJackknife(bag.counts)
    classes = bag.models[0].classes
    index = index_of(X)
    if label is None and isinstance(source, Pool):
        label = source.positive
    class_position = _class_position(label, classes)

    cells_per_row = len(bag.models)
    if classes is not None:
        cells_per_row *= len(classes)
    mean, variance, error = np.empty((3, len(index)))
    for rows in batch_slices(len(index), BATCH_CELLS // cells_per_row):
        predictions = _predict(bag.models, bag.preprocess(take_rows(X, rows)), class_position)
        batch_mean = predictions.mean(axis=0)
        mean[rows] = batch_mean
        variance[rows], error[rows] = jackknife.estimate(predictions - batch_mean)

    columns = {
        "prediction": mean,
        "variance": np.where(variance > 0, variance, error),
        "error": error,
        "reliable": variance >= MIN_RELIABLE_RATIO * error,
    }
    table = Table(columns, index=index)
    table.attrs["notes"] = ["The variance of the members' plain mean over training sets; not a prediction interval."]
    if classes is not None and class_position is not None:
        table.attrs["notes"].append(f"The prediction is the probability of {classes.tolist()[class_position]!r}.")
    n_unreliable = int((variance < MIN_RELIABLE_RATIO * error).sum())
    if n_unreliable > len(table) / 2:
        warning = (
            f"{count(len(bag.models), 'member')} are too few: the variance of {n_unreliable:,} of "
            f"{count(len(table), 'row')} is mostly their own randomness. That falls as their number grows, and deep "
            f"trees need several for each of the {jackknife.n_units:,} training rows."
        )
        table.attrs["notes"].append(warning)
        warnings.warn(warning, stacklevel=2)
    return table


class _InfinitesimalJackknife:
    """The sum over training rows of cov(times drawn, prediction)², from counts of shape (members, training rows)."""

    def __init__(self, counts: Array) -> None:
        n_members, self.n_units = counts.shape
        if n_members < 2 or (counts == counts[0]).all():
            raise ValueError(
                "The jackknife needs members that were trained on different rows. Use bootstrap=True, or a sampler of "
                "rows, and many members."
            )
        # The sum is a quadratic form. Store whichever is smaller: the members' Gram matrix, or the centred counts.
        self.is_gram = n_members <= self.n_units
        if self.is_gram:
            self.matrix = np.zeros((n_members, n_members))
            for units in batch_slices(self.n_units, BATCH_CELLS // n_members):
                block = _centred(counts[:, units])
                self.matrix += block @ block.T
            sum_of_squares = np.trace(self.matrix)
        else:
            self.matrix = _centred(counts).T
            sum_of_squares = np.square(self.matrix).sum()
        self.count_variance = sum_of_squares / counts.size

        self.inflation = 1.0
        if counts.max() == 1:  # the rows were drawn without replacement
            self.inflation = 1 / (1 - counts.mean(dtype=float)) ** 2

    def estimate(self, deviations: Array) -> tuple[Array, Array]:
        """The corrected variance and its Monte Carlo error, from the members' deviations from their mean."""
        n_members = len(deviations)
        product = self.matrix @ deviations
        left = deviations if self.is_gram else product
        uncorrected = np.einsum("mr,mr->r", left, product) / n_members**2
        # The variance of each training row's covariance that comes from having a finite number of members.
        noise = self.count_variance * np.einsum("mr,mr->r", deviations, deviations) / n_members**2
        variance = uncorrected - self.n_units * noise

        squared_error = 2 * self.n_units * noise**2 + 4 * np.maximum(variance, 0) * (noise + uncorrected / n_members)
        remaining_bias = self.n_units * noise / (n_members - 1)  # the correction underestimates the counts' variance
        return self.inflation * variance, self.inflation * (np.sqrt(squared_error) + remaining_bias)


def _centred(counts: Array) -> Array:
    return counts - counts.mean(axis=0, dtype=float)


class _Bag(NamedTuple):
    """The fitted members of a bag, and their samples."""

    models: list[Model]
    counts: Array  # how often each model drew each independent training row
    preprocess: Callable[[Any], Any]  # makes X ready for the models


def _source_of(ensemble: Any) -> Any:
    """The pool behind a blend or an estimator of the kit; anything else as it is."""
    source = getattr(ensemble, "blend_", ensemble)
    return source.pool if isinstance(source, Blend) else source


def _find_bag(source: Any) -> _Bag:
    if not isinstance(source, Pool):
        return _bag_of_sklearn_ensemble(source)
    if not len(source.index):
        raise ValueError("A saved blend keeps no training rows, which the jackknife needs. Save and use its pool.")

    estimators = [member.estimator for member in source._members.values()]
    if len(estimators) == len(source.names):
        inner: list[Any] = [getattr(estimator, "estimator", None) for estimator in estimators]
        if all(isinstance(member, EnsembleMember) and member.fitted is inner[0].fitted for member in inner):
            return _bag_of_sklearn_ensemble(inner[0].fitted, source.names)
        bagged = [find_bagged(estimator) for estimator in estimators]
        if all(bagged) and source._shares_features:
            if any(member.sampler._draws_blocks for member in bagged):
                raise ValueError("The jackknife takes rows as independent, which blocks are not. Give them as groups.")
            return _bag_of_pool(source)
    raise ValueError("The jackknife needs each member's sample. Use only members from ek.bag, or those of one forest.")


def _bag_of_pool(pool: Pool) -> _Bag:
    """For a pool whose members all come from `ek.bag`."""
    models = [model for (model,) in models_for(list(pool._members.values()), refit=True).values()]
    units: Array | slice = slice(None)
    if pool.groups is not None:
        units = ~pd.Index(pool.groups).duplicated()  # the first row of each group
    counts = np.array([sample_counts(model.estimator, pool.X)[units] for model in models])
    counts = counts[:, ~np.isnan(counts).all(axis=0)]
    return _Bag(models, np.nan_to_num(counts, copy=False), preprocess=lambda X: X)


def _bag_of_sklearn_ensemble(fitted: Any, names: list[str] | None = None) -> _Bag:
    """For a forest or bagging estimator, which may end a pipeline. `names` selects some of its members."""
    ensemble = final_step(fitted)
    if not isinstance(ensemble, BAGS):
        raise TypeError(f"This {type(ensemble).__name__} is no bag. Give a forest, a bagger or members from ek.bag.")
    members = ensemble_members(fitted)
    samples = dict(zip(members, ensemble.estimators_samples_))
    names = names or list(members)
    n_rows = max(rows.max() for rows in samples.values()) + 1  # rows that no member drew add nothing
    counts = np.array([np.bincount(samples[name], minlength=n_rows).astype(np.float32) for name in names])
    models = [wrap_fitted(members[name].for_member_input(), classes_of(fitted)) for name in names]
    return _Bag(models, counts, preprocess=partial(member_input, fitted))


def _class_position(label: Any, classes: Array | None) -> int | None:
    """The position of the class whose probability is used; None for regression, or for each row's predicted class."""
    if classes is None:
        if label is not None:
            raise ValueError("label picks a class, but this is regression. Leave it out.")
        return None
    if label is None:
        return 1 if len(classes) == 2 else None
    labels = classes.tolist()
    if label not in labels:
        raise ValueError(unknown("class", label, labels))
    return labels.index(label)


def _predict(models: list[Model], X: Any, class_position: int | None) -> Array:
    """Numbers, or one class's probability, of shape (members, rows)."""
    classes = models[0].classes
    if classes is None:
        return np.array([model.predict(X)[0] for model in models])
    proba = np.array([as_supports(model.predict(X)[0], len(classes)) for model in models])
    rows = np.arange(proba.shape[1])
    if class_position is None:
        return proba[:, rows, proba.sum(axis=0).argmax(axis=1)]
    return proba[:, rows, class_position]
