"""How much would a bagged prediction change with another training set?"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.tables import Table
from ensemblekit._blend.blend import Blend
from ensemblekit._data.frames import as_table, index_of, take_rows
from ensemblekit._data.outputs import as_supports
from ensemblekit._fitting.scheduler import models_for
from ensemblekit._members.inspection import final_step
from ensemblekit._members.model import Model, wrap_fitted
from ensemblekit._members.sklearn_ensembles import BAGS, EnsembleMember, classes_of, ensemble_members, member_input
from ensemblekit._pool.pool import Pool
from ensemblekit._samplers.out_of_bag import find_bagged, sample_counts
from ensemblekit._utils.arrays import Array, batch_slices
from ensemblekit._utils.messages import count, unknown

CHUNK_CELLS = 2**22
RELIABLE = 2  # how many times its Monte Carlo error an estimate must be


def jackknife_variance(ensemble: Any, X: Any, label: Any = None) -> pd.DataFrame:
    """The sampling variance of a bag's mean prediction, by the infinitesimal jackknife. Nothing is fitted again.

    It tells how far the prediction would move with another training set. It is no prediction interval, as it leaves
    out the target's noise and the model's bias. The estimate is that of Wager, Hastie and Efron (Confidence intervals
    for random forests, JMLR 2014) with their correction for a finite number of members. With groups, they are the unit.

    Parameters
    ----------
    ensemble
        A fitted forest or bagger of scikit-learn; or a pool, blend or estimator of members from `ek.bag`.
    X
        The rows to predict.
    label
        The class whose probability is meant. By default the last of two, or else each row's predicted class.

    Returns
    -------
    DataFrame
        A row for each of X, with the columns

        - ``prediction``: the plain mean of the members, a number or a probability.
        - ``variance``: its sampling variance. Where the estimate is not positive, ``error`` stands in for it.
        - ``error``: roughly how far off the variance is for want of more members.
        - ``reliable``: whether the variance is at least twice its error. It warns if most are not.

    Examples
    --------
    A bagged mean of 100 numbers has about a hundredth of their variance.

    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.ensemble import BaggingRegressor
    >>> X, y = np.zeros((100, 1)), np.tile([-1.0, 1.0], 50)
    >>> bagger = BaggingRegressor(DummyRegressor(), 500, random_state=0).fit(X, y)
    >>> jackknife_variance(bagger, X[:1])["variance"].round(2).tolist()
    [0.01]
    """
    X = as_table(X)
    source = getattr(ensemble, "blend_", ensemble)
    models, counts, prepare = _members(source.pool if isinstance(source, Blend) else source)
    spread = _Jackknife(counts)
    classes, index = models[0].classes, index_of(X)
    position = _position(label, classes)
    size = max(1, CHUNK_CELLS // (len(models) * (1 if classes is None else len(classes))))
    values = np.empty((3, len(index)))
    for rows in batch_slices(len(index), size):
        predictions = _predictions(models, prepare(take_rows(X, rows)), position)
        values[:, rows] = (mean := predictions.mean(axis=0)), *spread(predictions - mean)
    mean, variance, error = values
    columns = {"prediction": mean, "variance": np.where(variance > 0, variance, error), "error": error}
    table = Table(columns | {"reliable": variance >= RELIABLE * error}, index)
    table.attrs["notes"] = ["The variance of the members' plain mean over training sets; not a prediction interval."]
    if (unreliable := int((variance < RELIABLE * error).sum())) > len(table) / 2:
        table.attrs["notes"].append(
            f"{count(len(models), 'member')} are too few: the variance of {unreliable:,} of {count(len(table), 'row')} "
            "is mostly their own randomness. That falls as their number grows, and deep trees need several for each of "
            f"the {counts.shape[1]:,} training rows."
        )
        warnings.warn(table.attrs["notes"][-1], stacklevel=2)
    return table


class _Jackknife:
    """The sum over training rows of cov(times drawn, prediction)², from counts of shape (members, training rows)."""

    def __init__(self, counts: Array) -> None:
        n_members, n_units = counts.shape
        if n_members < 2 or (counts == counts[0]).all():
            raise ValueError(
                "The jackknife needs members that were trained on different rows. Use bootstrap=True, or a sampler of "
                "rows, and many members."
            )
        # Of the two ways to hold the quadratic form, the smaller: members x members, or the counts themselves.
        self.gram = n_members <= n_units
        if self.gram:
            self.matrix, size = np.zeros((n_members, n_members)), max(1, CHUNK_CELLS // n_members)
            for units in batch_slices(n_units, size):
                block = _centred(counts[:, units])
                self.matrix += block @ block.T
        else:
            self.matrix = _centred(counts).T
        squares = np.trace(self.matrix) if self.gram else np.square(self.matrix).sum()
        self.count_variance, self.n_units = squares / counts.size, n_units
        self.inflation = 1 / (1 - counts.mean(dtype=float)) ** 2 if counts.max() == 1 else 1  # without replacement

    def __call__(self, deviations: Array) -> tuple[Array, Array]:
        """The corrected estimate and its error, for the members' deviations from their mean."""
        n_members, product = len(deviations), self.matrix @ deviations
        raw = np.einsum("mr,mr->r", deviations if self.gram else product, product) / n_members**2
        # The variance that chance alone gives to each training row's covariance.
        chance = self.count_variance * np.einsum("mr,mr->r", deviations, deviations) / n_members**2
        estimate = raw - self.n_units * chance
        scatter = 2 * self.n_units * chance**2 + 4 * np.maximum(estimate, 0) * (chance + raw / n_members)
        uncorrected = self.n_units * chance / (n_members - 1)  # the correction takes the counts' variance too low
        return self.inflation * estimate, self.inflation * (np.sqrt(scatter) + uncorrected)


def _centred(counts: Array) -> Array:
    return counts - counts.mean(axis=0, dtype=float)


def _members(source: Any) -> tuple[list[Model], Array, Callable[[Any], Any]]:
    """The models, how often each drew each independent training row, and what makes X ready for them."""
    if not isinstance(source, Pool):
        return _opened(source, None)
    if not len(source.index):
        raise ValueError("A saved blend keeps no training rows, which the jackknife needs. Save and use its pool.")
    members = list(source._members.values())
    inner = [getattr(member.estimator, "estimator", None) for member in members]
    if len(members) == len(source.names):
        if all(isinstance(part, EnsembleMember) and part.fitted is inner[0].fitted for part in inner):  # type: ignore[union-attr]
            return _opened(inner[0].fitted, source.names)  # type: ignore[union-attr]
        if all(parts := [find_bagged(member.estimator) for member in members]) and source._shares_features:
            if any("block" in part.sampler.name.split("+") for part in parts):
                raise ValueError("The jackknife takes rows as independent, which blocks are not. Give them as groups.")
            models = [model for (model,) in models_for(members, refit=True).values()]
            units = slice(None) if source.groups is None else ~pd.Index(source.groups).duplicated()
            counts = np.array([sample_counts(model.estimator, source.X)[units] for model in models])
            return models, np.nan_to_num(counts[:, ~np.isnan(counts).all(axis=0)], copy=False), lambda X: X
    raise ValueError("The jackknife needs each member's sample. Use only members from ek.bag, or those of one forest.")


def _opened(fitted: Any, names: list[str] | None) -> tuple[list[Model], Array, Callable[[Any], Any]]:
    if not isinstance(ensemble := final_step(fitted), BAGS):
        raise TypeError(f"This {type(ensemble).__name__} is no bag. Give a forest, a bagger or members from ek.bag.")
    parts = ensemble_members(fitted)
    samples, names = dict(zip(parts, ensemble.estimators_samples_)), names or list(parts)
    n_rows = max(rows.max() for rows in samples.values()) + 1  # rows that nobody drew add nothing
    counts = np.array([np.bincount(samples[name], minlength=n_rows).astype(np.float32) for name in names])
    models = [wrap_fitted(parts[name].for_member_input(), classes_of(fitted)) for name in names]
    return models, counts, lambda X: member_input(fitted, X)


def _position(label: Any, classes: Array | None) -> int | None:
    if classes is None and label is not None:
        raise ValueError("label picks a class, but this is regression. Leave it out.")
    if classes is None or label is None:
        return 1 if classes is not None and len(classes) == 2 else None
    if label not in (labels := classes.tolist()):
        raise ValueError(unknown("class", label, labels))
    return labels.index(label)


def _predictions(models: list[Model], X: Any, position: int | None) -> Array:
    """Numbers, or one class's probability, of shape (members, rows)."""
    if (classes := models[0].classes) is None:
        return np.array([model.predict(X)[0] for model in models])
    supports = np.array([as_supports(model.predict(X)[0], len(classes)) for model in models])
    chosen = supports.sum(axis=0).argmax(axis=1) if position is None else position
    return supports[:, np.arange(supports.shape[1]), chosen]
