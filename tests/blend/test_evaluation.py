"""No combiner learns from anything that has seen the rows it is scored on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, LeaveOneOut, RepeatedKFold, TimeSeriesSplit

import ensemblekit as ek
from ensemblekit._blend.evaluation import evaluation_plan
from tests.support import Spy

ROWS = np.arange(90)


def watched(cv, groups=None):
    """For each fit of a combiner: the rows it learned from, the rows its teachers saw, and the rows it scored."""
    Spy.log.clear()
    steps = []

    class Watcher:
        def fit(self, predictions, y, X):
            self.learned = set(X[:, 0])
            self.teachers = set().union(*(Spy.log[int(entry)] for entry in np.unique(predictions)))
            assert all(row not in Spy.log[int(entry)] for row, entry in zip(X[:, 0], predictions[0]))

        def combine(self, predictions, X):
            steps.append((self.learned, self.teachers, set(X[:, 0])))
            return predictions[0]

    y = np.full(90, 0.5)  # no fold differs from another, so the spy's entries reach the combiner as they are
    pool = ek.cross_fit({"spy": Spy()}, ROWS[:, None], y, cv=cv, groups=groups)
    return ek.compare(pool, [Watcher]), steps


@pytest.mark.parametrize(
    ("cv", "groups", "evaluation", "n_steps"),
    [
        (5, None, "nested", 5),
        (RepeatedKFold(n_splits=3, n_repeats=2), None, "nested", 6),
        (5, ROWS // 6, "nested", 5),
        (GroupKFold(3), ROWS // 6, "nested", 3),
        (0.4, None, "held-out", 5),
        (0.5, ROWS // 6, "held-out", 5),
    ],
)
def test_nothing_under_a_combiner_has_seen_the_scored_rows_or_their_groups(cv, groups, evaluation, n_steps):
    table, steps = watched(cv, groups)
    unit = ROWS if groups is None else groups
    assert (set(table["evaluation"]), len(steps)) == ({evaluation}, n_steps)
    for learned, teachers, scored in steps:
        assert not set(unit[list(learned | teachers)]) & set(unit[list(scored)])


@pytest.mark.parametrize(
    ("cv", "gap", "rows"),
    [(TimeSeriesSplit(5), 0, 60), (TimeSeriesSplit(5, gap=4), 4, 60), ([(ROWS[:50], ROWS[50:])], 0, 36)],
)
def test_in_time_order_only_the_past_teaches_and_the_first_block_is_not_scored(cv, gap, rows):
    table, steps = watched(cv)
    assert (set(table["rows"]), set(table["evaluation"])) == ({rows}, {"held-out"})
    assert all(max(learned | teachers) + gap < min(scored) for learned, teachers, scored in steps)
    assert f"Left out: {90 - rows} rows" in repr(table)


def test_any_number_of_combiners_costs_15_fits_a_member_and_a_new_member_refits_no_other():
    Spy.log.clear()
    pool = ek.cross_fit({"a": Spy(), "b": Spy()}, ROWS[:, None], ROWS * 1.0)
    stack = ek.blend(pool, "stack")
    ek.blend(pool, "mean").predict()
    assert len(Spy.log) == 2 * 5
    stack.predict()
    ek.compare(pool)
    ek.compare(pool[["b"]], ["stack", "greedy"], metric="mae")
    assert len(Spy.log) == 2 * 15
    ek.compare(pool.add({"c": Spy()}))
    assert len(Spy.log) == 3 * 15


def test_leave_one_out_nesting_is_refused_with_its_cost_and_a_way_out():
    pool = ek.cross_fit({"spy": Spy()}, ROWS[:, None], ROWS * 1.0, cv=LeaveOneOut())
    with pytest.raises(ValueError, match=r"4,005 more fits.*nested=False"):
        ek.compare(pool)
    assert "doubled" in repr(ek.compare(pool, ["mean"], nested=False))


def test_too_few_blocks_are_explained():
    pool = ek.cross_fit({"spy": Spy()}, ROWS[:, None], ROWS * 1.0, cv=[(ROWS[:89], ROWS[89:])])
    with pytest.raises(ValueError, match="Too few held-out rows"):
        ek.compare(pool)


@pytest.mark.parametrize("times", [ROWS, ROWS[::-1], np.random.default_rng(0).permutation(ROWS)])
def test_a_gap_in_time_is_kept_in_any_row_order_and_in_a_saved_pool(times, tmp_path):
    cv = [(np.flatnonzero(times < t - 5), np.flatnonzero((times >= t) & (times < t + 20))) for t in (30, 50, 70)]
    pool = ek.cross_fit([Spy()], ROWS[:, None], ROWS + 0.5, cv=cv)
    ek.save(pool, tmp_path / "pool.ek")
    for plan in (evaluation_plan(pool), evaluation_plan(ek.load(tmp_path / "pool.ek"))):
        assert [sorted(times[s.train]) for s in plan.repeats[0].steps] == [list(range(30, 45)), list(range(30, 65))]
        assert not plan.row_by_row


def test_a_time_order_that_the_dates_contradict_is_refused():
    y = pd.Series(ROWS + 0.5, pd.date_range("2020", periods=90)[::-1])
    with pytest.raises(ValueError, match="predicted from the future"):
        ek.cross_fit([Spy()], ROWS[:, None], y, cv=TimeSeriesSplit(2))
    with pytest.raises(ValueError, match="predicted from the future"):
        ek.Pool.from_predictions({"a": y}, y, ordered=True)
    assert ek.Pool.from_predictions({"a": y}, y, folds=y.index.month, ordered=True).folds[[0, -1]].tolist() == [2, 0]


def test_folds_named_by_text_need_a_clear_order_in_time():
    def folds(names):
        return ek.Pool.from_predictions({"a": [1.5] * len(names)}, folds=names, ordered=True).folds.tolist()

    assert folds(["week 9", "week 10"]) == [0, 1]
    assert folds(["2020-01", "2020-02"] * 2) == [0, 1, 0, 1]
    for unclear in (["2020-02", "2020-01"], ["2020-02", "2020-03", "2020-01", "2020-02"]):
        with pytest.raises(ValueError, match="order in time"):
            folds(unclear)
