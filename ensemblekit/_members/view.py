"""Members that see some of the columns and serve some of the rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import InputTags, get_tags

from ensemblekit._data.column_selection import has_values, resolve_columns, select_columns
from ensemblekit._data.frames import as_table, count_rows, is_pandas, take_rows
from ensemblekit._data.sources import Sources
from ensemblekit._members.inspection import final_step, fit_keyword, named_members
from ensemblekit._members.model import fit_estimator
from ensemblekit._members.prepare import Prepare, as_text
from ensemblekit._members.wrappers import Wrapper
from ensemblekit._utils.arrays import Array, take
from ensemblekit._utils.messages import count, listing, unknown

EARLY = "early"


class View(Wrapper):
    """A member that sees some columns. It is absent, in training too, where all are missing or `rows` is false.

    Parameters
    ----------
    estimator
        It gets the columns as they are, several sources side by side, or one column of strings if it starts with a
        text vectorizer.
    columns : name, list, slice, mask or selector, optional
        Columns by name or position, or a function of X such as `make_column_selector`; by default all. If X is a
        dict, the names of sources or of their columns. NaN, None and blank text are missing.
    rows : callable, optional
        Takes X, with all its columns, and gives True for each row to serve. It must judge each row on its own.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = pd.DataFrame({"age": [70, 45, 81], "chol": [210, 180, None]})
    >>> View(Ridge(), "chol", rows=lambda X: X["age"] > 65).present(X)
    array([ True, False, False])
    """

    def __init__(self, estimator: Any, columns: Any = None, rows: Callable[[Any], Any] | None = None) -> None:
        self.estimator = estimator
        self.columns = columns
        self.rows = rows

    def _takes_fit_keyword(self, name: str) -> bool:
        return fit_keyword(self.estimator, name) is not None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "View":
        X = as_table(X, y)
        if hasattr(self, "columns_"):
            delattr(self, "columns_")
        # A selector is asked once: new rows may have other types, as when a column holds only None.
        self.columns_ = self.selection(X)
        self.schema_ = X._schema() if isinstance(X, Sources) else None
        y, sample_weight, groups = (None if v is None else np.asarray(v) for v in (y, sample_weight, groups))
        if not (served := self.present(X)).all():
            X, y = take_rows(X, np.flatnonzero(served)), y[served]
            sample_weight, groups = take(sample_weight, served), take(groups, served)
            if not served.any():
                raise ValueError("The view is present on no training row.")
            if not self.present(X).all():
                raise ValueError("rows must judge each row on its own: compare with a number, not a median of X.")
        self.estimator_ = fit_estimator(clone(self.estimator, safe=False), self._features(X), y, sample_weight, groups)
        return self

    def present(self, X: Any) -> Array:
        """Which rows it serves."""
        X = self._table(X)
        keys = self.selection(X)
        whole = isinstance(X, Sources) and keys is not None and set(keys) <= set(X.names)
        served = has_values(X.select(keys) if whole else select_columns(X, keys))
        if self.rows is not None and served.any():
            served = served & self._segment(X)
        inner = getattr(self, "estimator_", self.estimator)
        if hasattr(inner, "present") and len(rows := np.flatnonzero(served)):
            served = served.copy()
            served[rows] = inner.present(self._features(take_rows(X, rows)))
        return served

    def _segment(self, X: Any) -> Array:
        if not callable(self.rows):
            raise TypeError('rows must be a function, so that it can judge new rows too: lambda X: X["age"] > 65.')
        answer = self.rows(X)
        if np.shape(answer) != (count_rows(X),) or pd.api.types.infer_dtype(answer) not in ("boolean", "empty"):
            raise ValueError(
                f"rows must give True or False for each of the {count(count_rows(X), 'row')}, but gave "
                f"{np.asarray(answer).dtype} of shape {np.shape(answer)}."
            )
        return pd.array(answer, "boolean").to_numpy(bool, na_value=False)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The estimator's own score, on the rows that it serves."""
        X = self._table(as_table(X, y))
        rows = np.flatnonzero(self.present(X))
        options = {} if sample_weight is None else {"sample_weight": np.asarray(sample_weight)[rows]}
        return self.estimator_.score(self._features(take_rows(X, rows)), np.asarray(y)[rows], **options)

    def selection(self, X: Any) -> list[Any] | None:
        """The columns or sources of X that it reads; None for all."""
        return selected_columns(self, X)

    def _table(self, X: Any) -> Any:
        """New rows may come without some of the sources."""
        X, outline = as_table(X), getattr(self, "schema_", None)
        return X._like(outline) if isinstance(X, Sources) and outline is not None else X

    def _features(self, X: Any) -> Any:
        X, first = self._table(X), _first_step(self.estimator)
        table, tags = select_columns(X, self.selection(X)), _input_tags(first)
        if isinstance(table, Sources) and not isinstance(first, Prepare | FunctionTransformer | View):
            table = table._to_table()
        if not tags.two_d_array:
            texts = is_pandas(table) or (isinstance(table, np.ndarray) and table.dtype.kind in "OU")
            return _one_text(pd.DataFrame(table)) if texts and tags.string else table
        if getattr(table, "ndim", 2) == 1 and (tags.categorical or table.dtype.kind in "biuf"):
            return table.to_frame() if is_pandas(table) else table[:, None]
        if isinstance(self.columns, str) and isinstance(first, FunctionTransformer) and isinstance(X, pd.DataFrame):
            return table.iloc[:, 0] if pd.api.types.is_string_dtype(table.dtypes.iloc[0]) else table
        return table


class EarlyFusion(View):
    """One model on the columns of all views. The fusion tables treat it as a baseline, not as a view."""


def selected_columns(view: View, X: Any) -> list[Any] | None:
    """The columns or sources of X that a view reads; None for all."""
    columns = getattr(view, "columns_", view.columns)
    if columns is None:
        return None
    if isinstance(columns, ColumnUnion):
        return columns.selection(X)
    return resolve_columns(X, columns)


def view_in(estimator: Any) -> View | None:
    """The view that a member is, or wraps."""
    while not isinstance(estimator, View) and hasattr(estimator, "estimator"):
        estimator = estimator.estimator
    return estimator if isinstance(estimator, View) else None


@dataclass(frozen=True)
class ColumnUnion:
    """The columns of several selections together."""

    selections: tuple[Any, ...]

    def selection(self, X: Any) -> list[Any] | None:
        if any(selection is None for selection in self.selections):
            return None
        return list(dict.fromkeys(key for selection in self.selections for key in resolve_columns(X, selection)))


def per_view(estimator: Any, views: Any, early: Any = False, prepare: bool = True) -> dict[str, View]:
    """A member for each view, by name, ready for `cross_fit`.

    Parameters
    ----------
    estimator : estimator or dict
        One for all views, or one for each by name.
    views : dict or list
        The columns of each view, as in ``data.views``; or the sources of a dict X, or their names.
    early : bool or estimator
        Add the member ``"early"``, one model on the columns of all views: the baseline that late fusion must beat.
    prepare : bool
        Standardise numbers and fill their gaps, one-hot encode categories and turn text into TF-IDF, all learned from
        the training rows. A pipeline that starts with a vectorizer, an encoder, a `ColumnTransformer` or a
        `FunctionTransformer` gets the raw columns anyway.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = ek.datasets.load("heart")
    >>> pool = ek.cross_fit(per_view(LogisticRegression(), data.views), data.X, data.y)
    >>> int(pool.present["imaging"].sum())
    444
    """
    selections = _selections(views)
    estimators = dict(estimator) if isinstance(estimator, Mapping) else dict.fromkeys(selections, estimator)
    for name in (name for name in estimators if name not in selections):
        raise ValueError(f"In the estimators: {unknown('view', name, selections)}")
    if lacking := [name for name in selections if name not in estimators]:
        raise ValueError(f"There is no estimator for {listing(lacking)}. Give one for each view, or one for all.")

    def ready(name: Any, given: Any) -> Any:
        named_members({name: given})
        return _prepared(given) if prepare else given

    members = {name: View(ready(name, estimators[name]), columns) for name, columns in selections.items()}
    if early is False or early is None:
        return members
    if early is True and isinstance(estimator, Mapping):
        raise ValueError("Each view has its own estimator, so say which to use on all columns: early=estimator.")
    if EARLY in members:
        raise ValueError(f"A view is named {EARLY!r}, as the baseline would be. Rename the view.")
    baseline = ready(EARLY, estimator if early is True else early)
    return members | {EARLY: EarlyFusion(baseline, ColumnUnion(tuple(selections.values())))}


def _selections(views: Any) -> dict[Any, Any]:
    def is_source(value: Any) -> bool:
        value = value[0] if isinstance(value, tuple) and value else value
        return is_pandas(value) or sparse.issparse(value) or getattr(value, "ndim", 0) > 1

    if isinstance(views, str) or not (isinstance(views, Sources) or pd.api.types.is_list_like(views)) or not len(views):
        raise TypeError('views must be a dict such as {"lab": ["chol", "fbs"]}, or a list of the names of sources.')
    if isinstance(views, Mapping) and not any(map(is_source, views.values())):
        return dict(views)
    return {name: name for name in (views.names if isinstance(views, Sources) else views)}


def _prepared(estimator: Any) -> Any:
    first = _first_step(estimator)
    tags = _input_tags(first)
    encodes = first is not final_step(estimator) and tags.categorical
    if encodes or not tags.two_d_array or isinstance(first, ColumnTransformer | FunctionTransformer | Prepare):
        return estimator
    steps = [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
    # StandardScaler says that it takes sparse input, and then refuses to centre it.
    dense = not all(_input_tags(step).sparse and not getattr(step, "with_mean", False) for step in steps)
    return Pipeline([("prepare", Prepare(dense, tags.positive_only)), ("model", estimator)])


def _first_step(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return _first_step(estimator.steps[0][1])
    inner = getattr(estimator, "estimator", None)  # a search or a wrapper
    return _first_step(inner) if isinstance(inner, Pipeline) else estimator


def _input_tags(estimator: Any) -> InputTags:
    return get_tags(estimator).input_tags if hasattr(estimator, "__sklearn_tags__") else InputTags()


def _one_text(table: pd.DataFrame) -> pd.Series:
    columns = [as_text(column) for _, column in table.items()]
    return pd.Series([" ".join(filter(None, parts)) for parts in zip(*columns)], table.index, object)
