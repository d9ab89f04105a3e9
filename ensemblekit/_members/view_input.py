"""Give a view's columns to its estimator in the form that the estimator takes."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import InputTags, get_tags

from ensemblekit._data.frames import is_pandas
from ensemblekit._data.interchange import column_names, is_polars, to_pandas
from ensemblekit._data.raw_columns import as_text
from ensemblekit._members.inspection import final_step
from ensemblekit._members.prepare import Prepare


def first_step(estimator: Any) -> Any:
    """The step that gets X: the first of a pipeline, also inside a search or a wrapper."""
    if isinstance(estimator, Pipeline):
        return first_step(estimator.steps[0][1])
    inner = getattr(estimator, "estimator", None)
    if isinstance(inner, Pipeline):
        return first_step(inner)
    return estimator


def with_prepare(estimator: Any) -> Any:
    """The estimator after a `Prepare` step, unless it reads raw columns itself."""
    first = first_step(estimator)
    tags = _input_tags(first)
    starts_with_encoder = first is not final_step(estimator) and tags.categorical
    takes_any_column = isinstance(first, ColumnTransformer | FunctionTransformer | Prepare)
    if starts_with_encoder or takes_any_column or not tags.two_d_array:
        return estimator
    prepare = Prepare(dense=not _takes_sparse(estimator), positive=tags.positive_only)
    return Pipeline([("prepare", prepare), ("model", estimator)])


def _takes_sparse(estimator: Any) -> bool:
    steps = [estimator]
    if isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps]
    # StandardScaler says that it takes sparse input, and then refuses to centre it.
    return all(_input_tags(step).sparse and not getattr(step, "with_mean", False) for step in steps)


def without_unread_columns(columns: list[Any], step: Any, X: Any) -> list[Any]:
    """The columns, less those that X lacks and a fitted `Prepare` does not read, such as an id."""
    names = column_names(X)
    if names is None or not isinstance(step, Prepare) or not hasattr(step, "steps_"):
        return columns
    read = {name for part in step.steps_ for name in part.columns or ()}
    return [name for name in columns if name in names or name in read] or columns


def shape_for_step(table: Any, step: Any, named_alone: bool) -> Any:
    """One column of strings for a text vectorizer, and two dimensions for a step that takes a matrix.

    `named_alone` says that the table is one column of a DataFrame, selected by a string and not by a list.
    """
    tags = _input_tags(step)
    if is_polars(table):
        as_pandas = to_pandas(table)
        shaped = shape_for_step(as_pandas, step, named_alone)
        return table if shaped is as_pandas else shaped
    if not tags.two_d_array:
        may_hold_text = is_pandas(table) or (isinstance(table, np.ndarray) and table.dtype.kind in "OU")
        if may_hold_text and tags.string:
            return _join_text(pd.DataFrame(table))
        return table
    if getattr(table, "ndim", 2) == 1 and (tags.categorical or table.dtype.kind in "biuf"):
        if is_pandas(table):
            return table.to_frame()
        return table[:, None]
    if named_alone and isinstance(step, FunctionTransformer) and pd.api.types.is_string_dtype(table.dtypes.iloc[0]):
        return table.iloc[:, 0]
    return table


def _input_tags(estimator: Any) -> InputTags:
    if hasattr(estimator, "__sklearn_tags__"):
        return get_tags(estimator).input_tags
    return InputTags()


def _join_text(table: pd.DataFrame) -> pd.Series:
    """The cells of each row as one string."""
    columns = [as_text(column) for _, column in table.items()]
    texts = [" ".join(filter(None, cells)) for cells in zip(*columns)]
    return pd.Series(texts, index=table.index, dtype=object)
