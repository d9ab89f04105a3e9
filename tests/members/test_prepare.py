"""`Prepare` keeps plain data, and transforms as the scikit-learn objects that it was fitted with."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

import ensemblekit as ek
from ensemblekit._members.prepare import WORD


def table(n_rows, seed):
    """Each seed has words and categories that the others lack, and a wider range of numbers than lower seeds."""
    rng = np.random.default_rng(seed)
    words = [f"w{number}" for number in range(10 * seed, 300)] + [f"new{seed}", "痛", "Pain"]
    return pd.DataFrame(
        {
            "note": [" ".join(rng.choice(words, 8)) for _ in range(n_rows)],
            "city": [f"c{number}" for number in rng.integers(150 + 50 * seed, size=n_rows)],
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(50, 10 + 20 * seed, n_rows)),
            "colour": rng.choice(["red", "", "blue", f"tint{seed}"], n_rows),
            "constant": 3.0 + seed,
        }
    )


def as_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("dense", [False, True])
def test_equals_scikit_learns_transformers(dense, positive):
    train, new = table(400, 0), table(200, 1)
    text = TfidfVectorizer(token_pattern=WORD, min_df=2, sublinear_tf=True)
    reference = make_column_transformer(
        (MinMaxScaler(clip=True) if positive else StandardScaler(), ["age", "constant"]),
        (OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=100), ["city", "colour"]),
        (make_pipeline(text, TruncatedSVD(100, random_state=0)) if dense else text, "note"),
    )
    prepare = ek.Prepare(dense, positive)
    np.testing.assert_allclose(
        as_dense(prepare.fit_transform(train)), np.nan_to_num(as_dense(reference.fit_transform(train))), atol=1e-12
    )
    assert prepare.steps_[1].encoder.has_infrequent == [True, False]

    features, expected = prepare.transform(new), np.nan_to_num(as_dense(reference.transform(new)))
    np.testing.assert_array_equal(as_dense(features), expected)
    assert sparse.issparse(features) != dense
    assert dense or features.nnz == np.count_nonzero(expected)


def test_a_sparse_matrix_passes_through_or_is_reduced():
    train, new = (sparse.random(150, 120, 0.1, "csr", random_state=seed) for seed in (0, 1))
    assert (ek.Prepare().fit(train).transform(new) != new).nnz == 0
    prepare = ek.Prepare(dense=True).fit(train)
    np.testing.assert_array_equal(prepare.transform(new), TruncatedSVD(100, random_state=0).fit(train).transform(new))
    with pytest.raises(ValueError, match="X has 7 features, but had 120"):
        prepare.transform(new[:, :7])
    with pytest.raises(ValueError, match="NaN"):
        prepare.transform(new * np.nan)


@pytest.mark.parametrize("options", [{}, {"dense": True, "positive": True}])
def test_the_fitted_state_holds_no_scikit_learn_object_even_after_use(options):
    X = ek.Sources({"table": table(400, 0), "counts": sparse.random(400, 120, 0.1, "csr", random_state=0)})
    prepare = ek.Prepare(**options).fit(X)
    expected = prepare.transform(X)
    stored = pickle.dumps(prepare)
    assert not any(library in stored for library in (b"sklearn.", b"scipy.", b"pandas."))
    np.testing.assert_array_equal(as_dense(pickle.loads(stored).transform(X)), as_dense(expected))
