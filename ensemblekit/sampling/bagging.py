"""`bag`: copies of one estimator, each trained on a sample of its own."""

from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.tree import BaseDecisionTree

from ensemblekit.columns import Array, take
from ensemblekit.pool.inputs import as_table, encode, sorted_classes, take_rows
from ensemblekit.pool.models import final_step, fit_keyword, fit_model, is_frozen, named_members, task_of
from ensemblekit.pool.wrappers import Wrapper
from ensemblekit.sampling.door import Sample, Sampler
from ensemblekit.sampling.tables import count_columns, take_columns
from ensemblekit.wording import listing

MAX_MEMBERS = 100_000
TRIAL_DRAWS = 30
# Their estimators turn X into an array of numbers first thing, so it changes nothing to do that for them, faster.
PLAIN_MODULES = tuple(
    f"sklearn.{name}" for name in ("tree", "linear_model", "naive_bayes", "neighbors", "svm", "discriminant_analysis")
)


def bag(
    estimator: Any, n: int = 100, sampler: Any = "bootstrap", name: str | None = None, **params: Any
) -> dict[str, Any]:
    """Members that are copies of one estimator, each with its own sample and seed, for `cross_fit` or the estimators.

    With ``cv="oob"`` each is fitted once, and predicts the rows that its sample left out.

    Parameters
    ----------
    estimator
        Any member. Inside an `ek.View`, the samples are drawn from the view's rows and columns.
    n
        How many copies.
    sampler
        A name from `ek.samplers`, a function, an `ek.Sampler`, or a list of a row sampler and a column sampler.
    name
        What the members' names start with; by default the estimator's and the sampler's. Each member's sample follows
        from its name and the `random_state` of `cross_fit`.
    **params
        The sampler's parameters, such as ``size``.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> pool = ek.cross_fit(bag(DecisionTreeClassifier(), 30, "patches"), X, y, cv="oob")
    >>> print(f"{pool.scores('accuracy').mean():.1f} {(ek.blend(pool, 'mean').predict() == y).mean():.1f}")
    0.9 1.0
    """
    named_members([estimator])
    if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= MAX_MEMBERS:
        raise ValueError(f"n must be a whole number of members from 1 to {MAX_MEMBERS:,}, not {n!r}.")
    sampler = Sampler(sampler, **params)  # the object, since a worker's registry may not know the name
    member = inner = _bagged(clone(estimator, safe=False), sampler)
    while isinstance(inner, Wrapper):
        inner = inner.estimator
    kind = type(final_step(inner)).__name__.lower().removesuffix("classifier").removesuffix("regressor")
    name = f"{kind}-{sampler.name}".lstrip("-") if name is None else name
    return {f"{name}-{number}": clone(member) for number in range(n)}


def _bagged(estimator: Any, sampler: Sampler) -> Any:
    if is_frozen(estimator):
        raise ValueError("A frozen estimator cannot be trained on samples. Bag the unfitted estimator.")
    if isinstance(estimator, Wrapper) and not isinstance(estimator, Bagged):
        return estimator.set_params(estimator=_bagged(estimator.estimator, sampler))
    return Bagged(estimator, sampler)


class Bagged(Wrapper):
    """One member of a bag. `random_state` seeds the sample and the estimator, whatever seed that had.

    Attributes
    ----------
    counts_
        How often each training row was drawn, or its weight; 0 is out of bag.
    columns_
        The positions of the columns drawn, or None for all.
    estimator_
        The fitted copy. As in scikit-learn's baggers, that library's simple estimators get arrays and class positions,
        and a row drawn twice as one of double weight.
    """

    def __init__(self, estimator: Any, sampler: Sampler, random_state: int | None = None) -> None:
        self.estimator = estimator
        self.sampler = sampler
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, y = as_table(X), np.asarray(y)
        sample_weight, groups = (None if given is None else np.asarray(given) for given in (sample_weight, groups))
        classes, rng = self._classes_in(y), np.random.default_rng(self.random_state)
        sample = self.sampler.draw(X, y, rng, groups, sample_weight, 0 if classes is None else len(classes))
        counts = sample.counts(len(y))
        self.counts_ = counts.astype(np.min_scalar_type(counts.max()) if sample.weights is None else np.float32)
        self.columns_ = sample.columns
        self._names = X.columns if isinstance(X, pd.DataFrame) else None
        self._width = None if sample.columns is None else count_columns(X)
        self._plain = _is_plain(self.estimator, X)
        if self._plain and sample.rows is not None and fit_keyword(self.estimator, "sample_weight"):
            rows = np.flatnonzero(counts)
            sample = Sample(
                rows, weights=None if len(rows) == len(sample.rows) and sample.weights is None else counts[rows]
            )
        X, rows = self._features(X), slice(None) if sample.rows is None else sample.rows
        weights = sample.weights
        if sample_weight is not None:
            weights = sample_weight[rows] * (1 if weights is None else weights)
        coded = self._plain and classes is not None
        model = fit_model(
            self._seeded(rng),
            X if sample.rows is None else take_rows(X, rows),
            (encode(y, classes, "y") if coded else y)[rows],  # type: ignore[arg-type]
            np.arange(len(classes)) if coded else classes,  # type: ignore[arg-type]
            weights,
            take(groups, rows),
        )
        self.estimator_ = model.estimator
        if classes is not None:
            self._classes = classes[model.positions]
            self._labels = classes if coded else self._classes if model.coded else None
        return self

    def _classes_in(self, y: Array) -> Array | None:
        task = task_of(self.estimator) or ("regression" if y.dtype.kind == "f" else "classification")
        return sorted_classes(y, len(y)) if task == "classification" else None

    def _seeded(self, rng: np.random.Generator) -> Any:
        if self._plain:
            estimator = copy(self.estimator)
            if hasattr(estimator, "random_state"):
                estimator.random_state = int(rng.integers(2**31))
            return estimator
        estimator = clone(self.estimator, safe=False)
        parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
        seeds = {key: int(rng.integers(2**31)) for key in parameters if key.endswith("random_state")}
        return estimator.set_params(**seeds) if seeds else estimator

    def leaves_rows_out(self, X: Any, y: Array, groups: Array | None, sample_weight: Array | None) -> bool:
        """Whether trial samples ever leave out a row, without which nothing is out of bag."""
        classes, rng = self._classes_in(y), np.random.default_rng(0)
        inputs = (X, y, rng, groups, sample_weight, 0 if classes is None else len(classes))
        return any(not self.sampler.draw(*inputs).counts(len(y)).all() for _ in range(TRIAL_DRAWS))

    def _features(self, X: Any) -> Any:
        if isinstance(X, pd.DataFrame):
            if self._names is not None and (self._plain or self._width) and not X.columns.equals(self._names):
                if not (known := self._names.isin(X.columns)).all():
                    raise ValueError(f"X lacks the columns {listing(self._names[~known])}, which it had in training")
                X = X[self._names]
            X = X.to_numpy(self._number_type, na_value=np.nan) if self._plain else X
        if self._width and count_columns(X) != self._width:
            raise ValueError(f"X has {count_columns(X)} features, but had {self._width} in training")
        return take_columns(X, self.columns_)

    @property
    def _number_type(self) -> type:
        return np.float32 if isinstance(self.estimator, BaseDecisionTree) else np.float64

    @property
    def classes_(self) -> Array:
        return self._classes

    def predict(self, X: Any) -> Any:
        predicted = super().predict(X)
        return predicted if (labels := getattr(self, "_labels", None)) is None else labels[predicted]

    def fit_takes(self, name: str) -> bool:
        return name == "groups" or fit_keyword(self.estimator, name) is not None

    def set_params(self, **params: Any) -> Self:
        if any(key.startswith("estimator__") for key in params):
            self.estimator = clone(self.estimator, safe=False)  # the other members share it
        return super().set_params(**params)

    def __sklearn_clone__(self) -> "Bagged":
        return Bagged(self.estimator, self.sampler, self.random_state)


def _is_plain(estimator: Any, X: Any) -> bool:
    if not type(estimator).__module__.startswith(PLAIN_MODULES) or getattr(estimator, "class_weight", None):
        return False
    if getattr(estimator, "estimator", None) is not None or callable(getattr(estimator, "kernel", None)):
        return False
    return not isinstance(X, pd.DataFrame) or all(dtype.kind in "fiub" for dtype in set(X.dtypes.to_numpy()))
