import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor

from ensemblekit._members.boosters import _lightgbm_inverse_link, staged_predictions
from tests.support import data

FOREST = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}


def squared_error(y, raw):
    if raw.ndim == 2:
        y = np.eye(raw.shape[1])[y.astype(int)]
    return raw - y, np.ones_like(raw)


# The number of classes, the parameters, and whether each round continues from the one before.
CASES = [
    (2, {}, True),
    (2, {"objective": "xentropy"}, True),
    (2, {"objective": "multiclass", "num_class": 2}, True),
    (3, {}, True),
    (3, {"objective": "multiclassova"}, True),
    (3, {"objective": "ova"}, True),
    *[(0, {"objective": name}, True) for name in ("mse", "mae", "huber", "fair", "quantile", "mape")],
    *[(0, {"objective": name}, True) for name in ("poisson", "gamma", "tweedie", "xentropy")],
    (0, {"linear_tree": True}, True),
    *[(n_classes, {"boosting_type": "dart", "skip_drop": 0, "drop_rate": 0.5}, True) for n_classes in (0, 2, 3)],
    *[(n_classes, {"objective": squared_error}, True) for n_classes in (0, 2, 3)],
    *[(n_classes, FOREST, False) for n_classes in (0, 2, 3)],
    (2, {"sigmoid": 2.5}, False),
    (3, {"objective": "multiclassova", "sigmoid": 0.5}, False),
    (0, {"reg_sqrt": True}, False),
    (0, {"objective": "xentlambda"}, False),
]


@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
@pytest.mark.parametrize(("n_classes", "params", "continues"), CASES)
def test_each_stage_is_lightgbms_prediction_after_that_many_rounds(n_classes, params, continues):
    X, y = data(n_classes)
    common = {"n_estimators": 6, "n_jobs": 1, "verbose": -1}
    if n_classes:
        booster = LGBMClassifier(**common, **params).fit(X, y)
        predict = booster.predict_proba
    else:
        booster = LGBMRegressor(**common, **params).fit(X, (y - y.min() + 1) / (np.ptp(y) + 2))
        predict = booster.predict
    expected = [predict(X, num_iteration=rounds) for rounds in range(1, 7)]
    np.testing.assert_allclose(list(staged_predictions(booster, X)), expected, rtol=1e-12, strict=True)
    assert (_lightgbm_inverse_link(booster) is not None) == continues
