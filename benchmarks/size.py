"""Peak memory and the growth of time, for the largest pools that the kit is meant for.

Run with ``python -m benchmarks.size``; it needs about 5 GB. It fails if a peak, the pool included, reaches 2.5 times
the pool's own size, or if ten times the rows take over fifteen times as long.
"""

import argparse
import sys
import time
import tracemalloc
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

import ensemblekit as ek
from benchmarks.peers import data

MOST_MEMORY, MOST_GROWTH = 2.5, 15
POOLS = {"regression": (100, 1_000_000, 0), "binary": (100, 1_000_000, 2), "10-class": (50, 200_000, 10)}
JOBS = {
    "blend": lambda pool: ek.blend(pool).predict(pool),
    "greedy": lambda pool: ek.blend(pool, "greedy").predict(pool),
    "compare": ek.compare,
    "diversity": ek.diversity,
}


def make_pool(n_members, n_rows, n_classes):
    return ek.Pool.from_predictions(*data.predictions(n_members, n_rows, n_classes), folds=np.arange(n_rows) % 5)


def measure(job, pool, clock=time.perf_counter):
    """The job's seconds, and its peak memory with the pool's as a multiple of the pool's. NumPy's arrays are traced."""
    pool = replace(pool, _predictions=replace(pool._predictions))  # which remembers nothing from earlier jobs
    tracemalloc.start()
    try:
        start = clock()
        job(pool)
        return clock() - start, 1 + tracemalloc.get_traced_memory()[1] / pool._predictions.nbytes
    finally:
        tracemalloc.stop()


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.size", description=__doc__)
    parser.add_argument("--pools", nargs="+", choices=POOLS, default=list(POOLS))
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows; the limits are for 1")
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a machine that is busy")
    options = parser.parse_args()
    clock, misses = time.process_time if options.cpu else time.perf_counter, []
    print("| Pool | Its size | Job | Peak / pool | Seconds | At a tenth | Growth |\n|---|--:|---|--:|--:|--:|--:|")
    for kind in options.pools:
        n_members, n_rows, n_classes = POOLS[kind]
        n_rows = round(n_rows * options.scale)
        tenth, pool = (make_pool(n_members, rows, n_classes) for rows in (n_rows // 10, n_rows))
        for job in options.jobs:
            (before, _), (seconds, peak) = (measure(JOBS[job], given, clock) for given in (tenth, pool))
            print(
                f"| {kind}, {n_members} x {n_rows:,} | {pool._predictions.nbytes / 1e6:,.0f} MB | {job} | {peak:.2f} "
                f"| {seconds:.1f} | {before:.1f} | {seconds / before:.1f} |",
                flush=True,
            )
            misses += [f"memory of {job} ({kind})"] * (peak >= MOST_MEMORY)
            misses += [f"growth of {job} ({kind})"] * (seconds / before > MOST_GROWTH)
        del pool
    print(f"\nMisses: {', '.join(misses) or 'none'}.")
    return bool(misses)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
