import numpy as np
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ensemblekit._members.parts import unfitted_copy


def test_an_unfitted_copy_is_what_clone_gives():
    X = np.eye(3)
    frozen = FrozenEstimator(StandardScaler().fit(X))
    columns = make_column_transformer((StandardScaler().set_output(transform="pandas"), [0, 1]))
    original = make_pipeline(frozen, columns, Ridge(alpha=np.ones(1)).fit(X, X[0]))
    copied = unfitted_copy(original)
    assert repr(copied) == repr(clone(original))
    assert copied[0] is frozen and not hasattr(copied[2], "coef_") and copied[2].alpha is not original[2].alpha
    assert copied[1].transformers[0][2] is not columns.transformers[0][2]
    assert hasattr(copied[1].transformers[0][1].fit_transform(X), "columns")
