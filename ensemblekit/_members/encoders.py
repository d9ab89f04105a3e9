"""What `Prepare` learned, as plain data that can be saved without pickle.

scikit-learn does the fitting. Each encoder copies the fitted values from one of its transformers, and then transforms
as that transformer would.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.utils import check_array

from ensemblekit._utils.arrays import Array


@dataclass(frozen=True, eq=False)
class StandardEncoder:
    """Numbers with a mean of 0 and a standard deviation of 1 in the training rows."""

    mean: Array
    scale: Array

    @classmethod
    def from_sklearn(cls, scaler: StandardScaler) -> Self:
        return cls(scaler.mean_, scaler.scale_)

    def transform(self, numbers: Array) -> Array:
        scaled = numbers - self.mean
        scaled /= self.scale
        return scaled


@dataclass(frozen=True, eq=False)
class MinMaxEncoder:
    """Numbers scaled so that the training rows span [0, 1], and clipped to that range."""

    scale: Array
    offset: Array

    @classmethod
    def from_sklearn(cls, scaler: MinMaxScaler) -> Self:
        return cls(scaler.scale_, scaler.min_)

    def transform(self, numbers: Array) -> Array:
        scaled = numbers * self.scale
        scaled += self.offset
        return np.clip(scaled, 0, 1, out=scaled)


@dataclass(frozen=True, eq=False)
class CategoryEncoder:
    """One-hot encoding of several columns of strings.

    Each column gets one feature for each of its `categories`. If it `has_infrequent` categories, one more feature
    stands for those and for unknown ones. Otherwise an unknown category is all zeros.
    """

    categories: list[list[str]]
    has_infrequent: list[bool]

    @classmethod
    def from_sklearn(cls, encoder: OneHotEncoder) -> Self:
        categories = []
        has_infrequent = []
        for seen, infrequent in zip(encoder.categories_, encoder.infrequent_categories_):
            grouped = set() if infrequent is None else set(infrequent)
            categories.append([str(category) for category in seen if category not in grouped])
            has_infrequent.append(bool(grouped))
        return cls(categories, has_infrequent)

    def transform(self, strings: Array) -> sparse.csr_matrix:
        features = np.empty(strings.shape, int)  # the feature that is 1 for each cell, or -1 for none
        n_features = 0
        for column, (categories, has_infrequent) in enumerate(zip(self.categories, self.has_infrequent)):
            feature_of = {category: feature for feature, category in enumerate(categories, start=n_features)}
            other = n_features + len(categories) if has_infrequent else -1
            features[:, column] = [feature_of.get(category, other) for category in strings[:, column]]
            n_features += len(categories) + has_infrequent

        is_encoded = features >= 0
        indices = features[is_encoded]
        row_starts = np.append(0, is_encoded.sum(axis=1).cumsum())
        return sparse.csr_matrix((np.ones(len(indices)), indices, row_starts), shape=(len(strings), n_features))


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """Sublinear TF-IDF of one column of text. `vocabulary` and `idf` are in the order of the features."""

    token_pattern: str
    vocabulary: list[str]
    idf: Array

    @classmethod
    def from_sklearn(cls, vectorizer: TfidfVectorizer) -> Self:
        vocabulary = sorted(vectorizer.vocabulary_, key=vectorizer.vocabulary_.get)
        return cls(vectorizer.token_pattern, vocabulary, vectorizer.idf_)

    def transform(self, texts: Array) -> sparse.csr_matrix:
        return self._vectorizer.transform(texts)

    @cached_property
    def _vectorizer(self) -> TfidfVectorizer:
        vectorizer = TfidfVectorizer(token_pattern=self.token_pattern, vocabulary=self.vocabulary, sublinear_tf=True)
        vectorizer.idf_ = self.idf
        return vectorizer

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone, without the cached vectorizer."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True, eq=False)
class SparseEncoder:
    """A sparse matrix, unchanged."""

    n_features: int

    @classmethod
    def from_sklearn(cls, identity: FunctionTransformer) -> Self:
        return cls(int(identity.n_features_in_))

    def transform(self, matrix: sparse.csr_matrix) -> sparse.csr_matrix:
        return matrix


@dataclass(frozen=True, eq=False)
class SvdEncoder:
    """A wide sparse matrix projected on its leading `components`, of shape (n_components, n_features)."""

    components: Array

    @classmethod
    def from_sklearn(cls, svd: TruncatedSVD) -> Self:
        return cls(svd.components_)

    def transform(self, matrix: sparse.csr_matrix) -> Array:
        matrix = check_array(matrix, accept_sparse=["csr", "csc"], input_name="X")
        n_features = self.components.shape[1]
        if matrix.shape[1] != n_features:
            raise ValueError(f"X has {matrix.shape[1]} features, but had {n_features} in training.")
        return matrix @ self.components.T


Encoder: TypeAlias = StandardEncoder | MinMaxEncoder | CategoryEncoder | TextEncoder | SparseEncoder

_ENCODERS: dict[type, type[Encoder]] = {
    StandardScaler: StandardEncoder,
    MinMaxScaler: MinMaxEncoder,
    OneHotEncoder: CategoryEncoder,
    TfidfVectorizer: TextEncoder,
    FunctionTransformer: SparseEncoder,
}


def encoder_from_sklearn(transformer: Any) -> Encoder:
    """The encoder for a fitted scikit-learn transformer."""
    return _ENCODERS[type(transformer)].from_sklearn(transformer)
