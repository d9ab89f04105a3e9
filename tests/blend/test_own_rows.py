import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.naive_bayes import GaussianNB

import ensemblekit as ek


def noise_pool(seed):
    X = np.random.default_rng(seed).normal(size=(100, 40))
    members = {f"m{i}": ek.View(GaussianNB(), list(range(4 * i, 4 * i + 4))) for i in range(10)}
    return ek.cross_fit(members, X, np.arange(100) % 2)


def test_own_rows_score_as_in_compare():
    pool = noise_pool(0)
    score = log_loss(pool.y, ek.blend(pool, "stack").predict_proba())
    assert score == pytest.approx(ek.compare(pool, ["stack"], nested=True).loc["stack", "score"])


def test_own_rows_do_not_flatter_on_noise():
    pools = [noise_pool(seed) for seed in range(8)]
    assert np.mean([roc_auc_score(pool.y, ek.blend(pool, "stack").predict_proba()[1]) for pool in pools]) < 0.55
