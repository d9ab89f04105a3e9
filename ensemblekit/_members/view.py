"""`View` and `per_view`: members that use some of the columns, and are absent where those are missing."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from ensemblekit._data.column_selection import has_values, resolve_columns, select_columns
from ensemblekit._data.frames import Features, as_table, count_rows, is_pandas, take_rows
from ensemblekit._data.interchange import column_names, to_pandas
from ensemblekit._data.sources import Sources
from ensemblekit._members.context import FitContext
from ensemblekit._members.inspection import as_member, takes_weights
from ensemblekit._members.parts import unfitted_copy
from ensemblekit._members.prepare import Prepare
from ensemblekit._members.training import fit_estimator
from ensemblekit._members.view_input import first_step, shape_for_step, with_prepare, without_unread_columns
from ensemblekit._members.wrappers import Wrapper, inner_estimator, optional_array
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing, unknown
from ensemblekit._utils.types import Estimator, Vector

EARLY = "early"

Columns: TypeAlias = Hashable | slice | Vector | Callable[[Any], Vector]


class View(Wrapper):
    """A base learner that uses only some columns, such as one modality of multimodal data.

    It is absent, in training too, on rows where all its columns are missing or where `rows` is false. A blend then
    combines the other members, so a missing modality needs no imputation.

    Parameters
    ----------
    estimator : estimator
        It gets the columns as they are, with several sources side by side. If it starts with a text vectorizer, it
        gets one column of strings.
    columns : str, int, list, slice, mask or callable, optional
        Columns by name or position, or a function of X such as `make_column_selector`; by default all. If X is a
        dict, the names of sources or of their columns. NaN, None and blank text count as missing values.
    rows : callable, optional
        A function of X, with all its columns, that gives True for each row to use. Its answer for a row must not
        depend on the other rows.

    See Also
    --------
    per_view : Make a member for each view, with preprocessing.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import pandas as pd
    >>> from sklearn.linear_model import Ridge
    >>> X = pd.DataFrame({"age": [70, 45, 81], "chol": [210, 180, None]})
    >>> ek.View(Ridge(), "chol", rows=lambda X: X["age"] > 65).present(X)
    array([ True, False, False])
    """

    def __init__(
        self, estimator: Estimator, columns: Columns | None = None, rows: Callable[[Features], Vector] | None = None
    ) -> None:
        self.estimator = estimator
        self.columns: Any = columns
        self.rows = rows

    def fit(self, X: Features, y: Vector, sample_weight: Vector | None = None, groups: Vector | None = None) -> Self:
        """Fit a copy of the estimator on the view's columns, and on the rows where it is present.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, list or dict of shape (n_rows, ...)
            The training rows, with all their columns.
        y : array-like of shape (n_rows,)
            The target.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts.
        groups : array-like of shape (n_rows,), optional
            Passed on if the estimator uses groups.

        Returns
        -------
        View
            This member, fitted.

        See Also
        --------
        cross_fit : Fit members on folds.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> from sklearn.dummy import DummyRegressor
        >>> view = ek.View(DummyRegressor(), columns=[0]).fit([[1, 7], [2, 7], [None, 7]], [2, 4, 99])
        >>> view.predict([[1, 7]])
        array([3.])
        """
        return self._fit_in_context(X, y, FitContext(optional_array(sample_weight), optional_array(groups)))

    def _fit_in_context(self, X: Any, y: Any, context: FitContext) -> Self:
        X = as_table(X, y)
        if hasattr(self, "columns_"):
            delattr(self, "columns_")
        # A selector is called only once: new rows may have other dtypes, as when a column holds only None.
        self.columns_ = selected_columns(self, X)
        self.schema_ = X._schema() if isinstance(X, Sources) else None
        target = np.asarray(y)

        is_present = self.present(X)
        if not is_present.all():
            X = take_rows(X, np.flatnonzero(is_present))
            target = target[is_present]
            context = context.take(is_present)
            if not is_present.any():
                raise ValueError("The view is present on no training row.")
            if not self.present(X).all():
                raise ValueError("rows must judge each row on its own: compare with a number, not a median of X.")
        estimator = unfitted_copy(self.estimator)
        self.estimator_ = fit_estimator(estimator, self._features(X), target, context)
        return self

    def present(self, X: Features) -> np.ndarray:
        """Tell which rows the view can predict.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, list or dict of shape (n_rows, ...)
            Rows with all their columns.

        Returns
        -------
        ndarray of bool of shape (n_rows,)
            False where all the view's columns are missing, or `rows` is false.

        See Also
        --------
        view_presence : Summarise where the views of a pool are missing.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> from sklearn.linear_model import Ridge
        >>> ek.View(Ridge(), columns=[0, 1]).present([[1, None, 7], [None, None, 7]])
        array([ True, False])
        """
        X = self._as_table(X)
        keys = selected_columns(self, X)
        if isinstance(X, Sources) and keys is not None and set(keys) <= set(X.names):
            is_present = has_values(X.select(keys))
        else:
            is_present = has_values(select_columns(X, keys))
        if self.rows is not None and is_present.any():
            is_present = is_present & self._row_mask(X)
        inner = inner_estimator(self)
        if hasattr(inner, "present") and is_present.any():
            rows = np.flatnonzero(is_present)
            is_present = is_present.copy()
            is_present[rows] = inner.present(self._features(take_rows(X, rows)))
        return is_present

    def score(self, X: Features, y: Vector, sample_weight: Vector | None = None) -> float:
        """Return the estimator's score on the rows where the view is present.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, list or dict of shape (n_rows, ...)
            Test rows, with all their columns.
        y : array-like of shape (n_rows,)
            The true targets.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts.

        Returns
        -------
        float
            The result of the estimator's `score`: usually accuracy or R².

        See Also
        --------
        Pool.scores : Score every member on its out-of-fold predictions.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> from sklearn.svm import SVC
        >>> view = ek.View(SVC(), columns=[0]).fit([[0, 7], [1, 3]], ["no", "yes"])
        >>> view.score([[0, 5], [1, 5], [None, 5]], ["no", "no", "no"])
        0.5
        """
        X = self._as_table(as_table(X, y))
        rows = np.flatnonzero(self.present(X))
        score_params = {}
        if sample_weight is not None:
            score_params["sample_weight"] = np.asarray(sample_weight)[rows]
        return self.estimator_.score(self._features(take_rows(X, rows)), np.asarray(y)[rows], **score_params)

    def _takes_weights(self) -> bool:
        return takes_weights(self.estimator)

    def _row_mask(self, X: Any) -> Array:
        if not callable(self.rows):
            raise TypeError('rows must be a function, so that it can judge new rows too: lambda X: X["age"] > 65.')
        mask = to_pandas(self.rows(X))
        n_rows = count_rows(X)
        if np.shape(mask) != (n_rows,) or pd.api.types.infer_dtype(mask) not in ("boolean", "empty"):
            raise ValueError(
                f"rows must give True or False for each of the {count(n_rows, 'row')}, but gave "
                f"{np.asarray(mask).dtype} of shape {np.shape(mask)}."
            )
        return pd.array(mask, "boolean").to_numpy(bool, na_value=False)

    def _as_table(self, X: Any) -> Any:
        """X with all the sources that training had, since new rows may lack some."""
        X = as_table(X)
        schema = getattr(self, "schema_", None)
        if isinstance(X, Sources) and schema is not None:
            return X._like(schema)
        return X

    def _features(self, X: Any) -> Any:
        X = self._as_table(X)
        step = first_step(self.estimator)
        table = select_columns(X, selected_columns(self, X))
        if isinstance(table, Sources) and not isinstance(step, Prepare | FunctionTransformer | View):
            table = table._to_table()
        return shape_for_step(table, step, named_alone=isinstance(self.columns, str) and column_names(X) is not None)


class EarlyFusion(View):
    """One model on the columns of all views. The fusion tables treat it as a baseline, not as a view."""


@dataclass(frozen=True)
class ColumnUnion:
    """The columns of several views together. Each selection is the `columns` of one."""

    selections: tuple[Any, ...]


def selected_columns(view: View, X: Any) -> list[Any] | None:
    """The columns or sources of X that a view reads; None for all."""
    columns = getattr(view, "columns_", view.columns)
    if columns is None:
        return None
    if hasattr(view, "columns_") and hasattr(view, "estimator_"):
        columns = without_unread_columns(columns, first_step(view.estimator_), X)
    if not isinstance(columns, ColumnUnion):
        return resolve_columns(X, columns)
    if any(selection is None for selection in columns.selections):
        return None
    keys = [key for selection in columns.selections for key in resolve_columns(X, selection)]
    return list(dict.fromkeys(keys))


def find_view(estimator: Any) -> View | None:
    """The view that a member is, or wraps."""
    while not isinstance(estimator, View):
        if not hasattr(estimator, "estimator"):
            return None
        estimator = estimator.estimator
    return estimator


def per_view(
    estimator: Estimator | Mapping[str, Estimator],
    views: Mapping[str, Columns] | Iterable[str] | Sources,
    early: bool | Estimator = False,
    prepare: bool = True,
) -> dict[str, View]:
    """Make a member for each view of multimodal data, for late fusion.

    Parameters
    ----------
    estimator : estimator or dict of estimators
        One base learner for all views, or one for each view by name.
    views : dict, list or Sources
        The columns of each view, as in ``data.views``; or the sources of a dict X, or their names.
    early : bool or estimator, default=False
        Add the member ``"early"``, one model on the columns of all views: the baseline that late fusion must beat.
    prepare : bool, default=True
        Put `Prepare` before each estimator, to scale numbers, impute missing values and encode categories and text.
        A pipeline that starts with a vectorizer, an encoder, a `ColumnTransformer` or a `FunctionTransformer` always
        gets the raw columns.

    Returns
    -------
    dict of View
        The members under their views' names, ready for `cross_fit`.

    See Also
    --------
    View : One such member.
    view_contributions : Measure what each view adds.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = ek.datasets.load("heart")
    >>> pool = ek.cross_fit(ek.per_view(LogisticRegression(), data.views), data.X, data.y, cv=3)
    >>> int(pool.present["imaging"].sum())
    444
    """
    columns_of = _columns_by_view(views)
    estimators = _estimators_by_view(estimator, columns_of)

    def base_learner(given: Any, name: Any) -> Any:
        given = as_member(given, name)
        return with_prepare(given) if prepare else given

    members = {name: View(base_learner(estimators[name], name), columns) for name, columns in columns_of.items()}
    if early is False or early is None:
        return members
    if early is True:
        if isinstance(estimator, Mapping):
            raise ValueError("Each view has its own estimator, so say which to use on all columns: early=estimator.")
        early = estimator
    if EARLY in members:
        raise ValueError(f"A view is named {EARLY!r}, as the baseline would be. Rename the view.")
    members[EARLY] = EarlyFusion(base_learner(early, EARLY), ColumnUnion(tuple(columns_of.values())))
    return members


def _columns_by_view(views: Any) -> dict[Any, Any]:
    """The `columns` of each view. A source is selected by its name."""
    is_collection = isinstance(views, Sources) or pd.api.types.is_list_like(views)
    if not is_collection or len(views) == 0:
        raise TypeError('views must be a dict such as {"lab": ["chol", "fbs"]}, or a list of the names of sources.')
    if isinstance(views, Mapping) and not any(_is_source(value) for value in views.values()):
        return dict(views)
    if isinstance(views, Sources):
        views = views.names
    return {name: name for name in views}


def _is_source(value: Any) -> bool:
    """Whether a value of the dict is data, and not a selection of columns."""
    if isinstance(value, tuple) and value:
        value = value[0]
    return is_pandas(value) or sparse.issparse(value) or getattr(value, "ndim", 0) > 1


def _estimators_by_view(estimator: Any, views: dict[Any, Any]) -> dict[Any, Any]:
    if not isinstance(estimator, Mapping):
        return dict.fromkeys(views, estimator)
    for name in estimator:
        if name not in views:
            raise ValueError(f"In the estimators: {unknown('view', name, views)}")
    missing = [name for name in views if name not in estimator]
    if missing:
        raise ValueError(f"There is no estimator for {listing(missing)}. Give one for each view, or one for all.")
    return dict(estimator)
