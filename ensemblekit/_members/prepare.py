"""`Prepare`: columns of any kind as a matrix of numbers, with no decisions asked of the user."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler

from ensemblekit._data.column_selection import is_missing
from ensemblekit._data.sources import Sources
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing

MAX_CATEGORIES = 100
MAX_WORDS = 20_000
DENSE_WIDTH = 100
WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"  # Chinese and Japanese have no spaces, so each character counts


class Prepare(TransformerMixin, BaseEstimator):
    """Standardise numbers and dates, one-hot encode categories, and turn free text into TF-IDF.

    A missing number becomes the training mean, and a missing category is one of its own. Images are flattened, and
    sparse matrices pass through. Each column's kind is settled in `fit`, whatever type it has in later rows.

    Parameters
    ----------
    dense : bool
        For estimators that take no sparse input: text and sparse matrices are cut to 100 components.
    positive : bool
        For estimators that take no negative input: numbers are scaled to [0, 1].

    Examples
    --------
    >>> table = pd.DataFrame({"age": [40, 60, None], "sex": ["f", "m", "f"]})
    >>> Prepare().fit_transform(table).tolist()
    [[-1.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """

    def __init__(self, dense: bool = False, positive: bool = False) -> None:
        self.dense = dense
        self.positive = positive

    def fit(self, X: Any, y: Any = None) -> "Prepare":
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        self.steps_, blocks = [], []
        for source, table in _tables(X).items():
            for kind, columns in _kinds(table):
                values = _read(table, kind, columns)
                encoder = self._encoder(kind)
                block = encoder.fit_transform(values)
                if self.dense and sparse.issparse(block) and min(block.shape) > DENSE_WIDTH and kind != "categories":
                    encoder = make_pipeline(encoder, TruncatedSVD(DENSE_WIDTH, random_state=0).fit(block))
                    block = encoder[-1].transform(block)
                self.steps_.append((source, kind, columns, encoder))
                blocks.append(block)
        return self._joined(blocks)

    def transform(self, X: Any) -> Any:
        tables, blocks = _tables(X), []
        for source, kind, columns, encoder in self.steps_:
            if source in tables:
                table = tables[source]
            elif kind == "sparse":
                table = sparse.csr_matrix((len(X), encoder.n_features_in_))
            else:
                table = pd.DataFrame(np.nan, range(len(X)), columns)
            blocks.append(encoder.transform(_read(table, kind, columns)))
        return self._joined(blocks)

    def _encoder(self, kind: str) -> Any:
        if kind == "numbers":
            return MinMaxScaler(clip=True) if self.positive else StandardScaler()
        if kind == "categories":
            return OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=MAX_CATEGORIES)
        if kind == "text":
            return TfidfVectorizer(token_pattern=WORD, min_df=2, max_features=MAX_WORDS, sublinear_tf=True)
        return FunctionTransformer()

    def _joined(self, blocks: list[Any]) -> Any:
        if not blocks:
            raise ValueError("Every column is empty in the training rows.")
        blocks = [block if sparse.issparse(block) else np.nan_to_num(np.asarray(block)) for block in blocks]
        if not self.dense and any(kind in ("text", "sparse") for _, kind, *_ in self.steps_):
            return sparse.hstack([sparse.csr_matrix(block) for block in blocks], "csr")
        return np.hstack([block.toarray() if sparse.issparse(block) else block for block in blocks])


def _tables(X: Any) -> dict[Any, Any]:
    """Each source as a DataFrame or a sparse matrix. One that has none of these rows is left out."""
    if isinstance(X, Sources):
        return {name: _tables(X[name])[None] for name in X.names if X.covers(name).any()}
    if sparse.issparse(X) or isinstance(X, pd.DataFrame):
        return {None: X}
    if isinstance(X, np.ndarray) and X.ndim > 1:
        return {None: pd.DataFrame(X.reshape(len(X), -1))}
    return {None: pd.DataFrame(list(X))}


def _kinds(table: Any) -> list[tuple[str, Any]]:
    """What each encoder reads: all the numbers, all the categories, or one column of text."""
    if sparse.issparse(table):
        return [("sparse", None)]
    found: dict[str, list[Any]] = {"numbers": [], "categories": [], "text": []}
    for (name, dtype), filled in zip(table.dtypes.items(), table.notna().any()):
        if filled:
            found["numbers" if dtype.kind in "biufmM" else _kind(table[name])].append(name)
    texts = [("text", [name]) for name in found.pop("text")]
    return [(kind, names) for kind, names in found.items() if names] + texts


def _kind(column: pd.Series) -> str:
    values = column[~is_missing(column)]
    if any(np.ndim(cell) for cell in values.iloc[:1]):
        raise ValueError(f"Column {column.name!r} holds arrays. Give them one shape, as a source of their own.")
    if len(values) == 0:
        return "categories"
    if not isinstance(column.dtype, pd.CategoricalDtype) and pd.to_numeric(values, errors="coerce").notna().all():
        return "numbers"
    sample = values.iloc[:: max(1, len(values) // 200)]
    texts = [re.findall(WORD, str(value).lower()) for value in sample]
    if len(set().union(*texts)) == sum(len(set(words)) for words in texts):  # no word recurs, so none can be learned
        return "categories"
    varied = values.nunique() > min(MAX_CATEGORIES, len(values) / 2)
    return "text" if np.mean([len(words) for words in texts]) >= (1.5 if varied else 5) else "categories"


def _read(table: Any, kind: str, columns: Any) -> Any:
    if kind == "sparse":
        return table
    if lost := [name for name in columns if name not in table.columns]:
        raise ValueError(f"The columns {listing(lost)} were there in training. Add them, as NaN if not measured.")
    if kind != "numbers":
        texts = [as_text(table[name]) for name in columns]
        return texts[0] if kind == "text" else np.column_stack(texts)
    table = table[columns]
    if all(dtype.kind in "biuf" for dtype in table.dtypes):
        numbers = table.to_numpy(float, na_value=np.nan)
    else:
        numbers = np.column_stack([_as_numbers(column) for _, column in table.items()])
    if (infinite := np.isinf(numbers).any(axis=0)).any():
        raise ValueError(f"The columns {listing(table.columns[infinite])} hold infinity. Use NaN for not measured.")
    return numbers


def as_text(column: pd.Series) -> Array:
    """Strings, empty where missing. The code 3 is "3" even if a gap has turned its column into floats."""
    codes, distinct = pd.factorize(column)
    texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() for v in distinct.tolist()]
    return np.array([*texts, ""], object)[codes]


def _as_numbers(column: pd.Series) -> Array:
    if column.dtype.kind in "mM":
        origin = pd.Timestamp(0, tz=column.dt.tz) if column.dtype.kind == "M" else pd.Timedelta(0)
        return (column - origin).dt.total_seconds().to_numpy(float, na_value=np.nan)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (strange := np.isnan(numbers) & ~is_missing(column)).any():
        raise ValueError(
            f"Column {column.name!r} held numbers in training, but here holds {listing(column[strange].unique(), 3)}. "
            'Use NaN for not measured, or astype("category") if these are categories.'
        )
    return numbers
