from dataclasses import replace

import pytest

from benchmarks import size
from ensemblekit._combiners.auto import training_data

SCALE = 40


@pytest.mark.parametrize("kind", size.POOLS)
def test_peak_memory_stays_under_the_bound(kind, monkeypatch):
    # auto's sample shrinks with the pool.
    for limit in ("MAX_CELLS", "MIN_SAMPLE_ROWS", "MAX_SAMPLE_ROWS", "ENOUGH_HELD_OUT"):
        monkeypatch.setattr(training_data, limit, getattr(training_data, limit) // SCALE)
    n_members, n_rows, n_classes = size.POOLS[kind]
    pool = size.make_pool(n_members, max(n_rows // SCALE, 10_000), n_classes)
    pool = replace(pool, folds=None)  # the test inside folds reads few rows at once, and takes long
    peaks = {name: size.measure(job, pool)[1] for name, job in size.JOBS.items()}
    assert max(peaks.values()) < size.MOST_MEMORY, peaks
