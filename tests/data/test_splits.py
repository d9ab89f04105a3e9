import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection as ms

import ensemblekit as ek
from ensemblekit._data.splits import assign_folds
from tests.support import data, members

X, Y = data(0, rows=60)
GROUPS = np.repeat(range(12), 5)


def fit(cv, **options):
    return ek.cross_fit({"linear": members(0)["linear"]}, X, Y, cv=cv, **options)


@given(st.integers(2, 6), st.integers(2, 40), st.integers(1, 4), st.integers(0, 99))
def test_dealt_folds_keep_groups_whole_and_none_is_empty(n_folds, n_groups, n_classes, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(range(n_groups), rng.integers(1, 6, n_groups)))
    folds = assign_folds(n_folds, len(groups), rng.integers(n_classes, size=len(groups)), groups, seed)
    assert set(folds) == set(range(min(n_folds, n_groups)))
    assert len(set(zip(groups, folds))) == n_groups


def test_a_number_means_shuffled_and_stratified():
    y = np.repeat([0, 1], [40, 20])
    pool = ek.cross_fit(members(), X, y)
    expected = ms.StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    assert [list(np.flatnonzero(pool.folds == k)) for k in range(5)] == [list(test) for _, test in expected]


@pytest.mark.parametrize(
    ("cv", "predicted", "ordered"),
    [
        (0.25, 15, False),
        (ms.TimeSeriesSplit(5), 50, True),
        (ms.RepeatedKFold(n_splits=3, n_repeats=2), 60, False),
        (ms.KFold(3), 60, False),
        (ms.LeaveOneOut(), 60, False),
        ([(range(40), range(40, 60))], 20, True),
        ([(np.arange(60) >= 10, np.arange(60) < 10)], 10, False),
        ([(range(20), range(20, 50)), (range(30), range(30, 60))], 40, True),
        ([(range(40, 60), range(20, 40)), (range(20, 60), range(20))], 40, True),
    ],
)
def test_rows_never_predicted_are_absent_and_counted(cv, predicted, ordered):
    pool = fit(cv)
    assert (pool.to_frame()["linear"].count(), pool.ordered) == (predicted, ordered)
    assert (f"No member predicts {60 - predicted} rows" in repr(pool)) == (predicted < 60)


def test_an_unseeded_splitter_is_seeded_and_left_alone():
    splitter = ms.KFold(3, shuffle=True)
    assert list(fit(splitter).folds) == list(fit(splitter).folds)
    assert splitter.random_state is None


@pytest.mark.parametrize("cv", [5, 0.3, ms.GroupKFold(3), ms.LeaveOneGroupOut()])
def test_groups_stay_whole(cv):
    assert len(set(zip(GROUPS, fit(cv, groups=GROUPS).folds))) == 12


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (ms.KFold(3, shuffle=True), GROUPS, "on both sides"),
        ([(range(7), range(7, 60))], GROUPS, "groups 1 on both sides"),
        (5, np.zeros(60), "one group"),
        (1, None, "not a way to split"),
        (5.0, None, "not a way to split"),
        ("five", None, "not a way to split"),
        ([(range(30), range(29, 60))], None, r"Fold 0 of cv trains on rows that it tests \(29\)"),
        ([(range(30), range(30, 61))], None, "between 0 and 59"),
        ([(range(30), [])], None, "no test rows"),
        (np.arange(60) % 5, None, "PredefinedSplit"),
        (iter([]), None, "no splits"),
        (ms.LeavePOut(5), None, "more than 2,000 splits"),
    ],
)
def test_bad_splits_are_explained(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        fit(cv, groups=groups)
