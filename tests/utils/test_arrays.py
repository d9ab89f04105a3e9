import numpy as np

from ensemblekit._utils.arrays import cached_by_rows


def test_a_function_of_rows_runs_once_for_each_mask():
    seen = []
    count = cached_by_rows(lambda rows: seen.append(rows.tolist()) or rows.sum())
    masks = [[True, False], [True, True], [True, False], [True, False, False]]
    assert [count(np.array(mask)) for mask in masks] == [1, 2, 1, 1]
    assert seen == [[True, False], [True, True], [True, False, False]]
