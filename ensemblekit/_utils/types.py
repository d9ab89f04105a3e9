"""Names for the kinds of argument that many public functions take."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator

Estimator: TypeAlias = BaseEstimator  # or any object with `fit` and `predict`
Learner: TypeAlias = Estimator | Callable[..., Any]  # a function returns a fitted model
Members: TypeAlias = Mapping[str, Learner] | Iterable[tuple[str, Learner]] | Iterable[Learner]

Vector: TypeAlias = pd.Series | pd.Index | np.ndarray | Sequence[Any]
Matrix: TypeAlias = pd.DataFrame | pd.Series | np.ndarray | sparse.sparray | sparse.spmatrix | Sequence[Any]

CV: TypeAlias = int | float | str | BaseCrossValidator | Iterable[tuple[Vector, Vector]]
MetricLike: TypeAlias = str | Callable[..., float]  # a name, a Metric or a scorer
Seed: TypeAlias = int | np.random.RandomState | None
FilePath: TypeAlias = str | os.PathLike[str]
