"""The time and test loss of `auto` on as many members as a tuning run leaves, beside greedy selection.

Run with ``python -m benchmarks.many_members``. It fails if `auto` takes 10 s, if ten times the members take over
fifteen times as long, or if its loss is above that of greedy selection.
"""

import argparse
import sys
import time

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

import ensemblekit as ek

MEMBERS = (120, 1_200, 2_000)
TARGETS = {"numbers": 0, "2 classes": 2, "5 classes": 5}
N_ROWS = 5_000  # to fit on, and as many to test on
N_FAMILIES, N_SETTINGS = 6, 4
MOST_SECONDS, MOST_GROWTH = 10, 15


def tuning_run(n_members, n_classes):
    """A pool and a test pool. The trials of one family share an error, and the more so if their settings are alike."""
    rng = np.random.default_rng(0)
    shape = (2 * N_ROWS, n_classes) if n_classes else (2 * N_ROWS,)
    signal = 1.5 * rng.normal(size=shape)
    y = (signal + rng.gumbel(size=shape)).argmax(axis=1) if n_classes else signal + rng.normal(size=shape)
    shared_error = 0.3 * rng.normal(size=shape)
    family_errors = rng.normal(size=(N_FAMILIES, *shape, 1 + N_SETTINGS))
    members = {}
    for number in range(n_members):
        settings = np.append(0.4, 0.2 * rng.normal(size=N_SETTINGS))
        own_error = rng.lognormal(-1.2, 0.6) * rng.normal(size=shape)
        values = rng.uniform(0.6, 1.1) * (signal + shared_error + family_errors[number % N_FAMILIES] @ settings)
        members[f"trial {number}"] = softmax(values + own_error, axis=1) if n_classes else values + own_error

    def pool(rows, **options):
        return ek.Pool.from_predictions({name: values[rows] for name, values in members.items()}, y[rows], **options)

    return pool(slice(N_ROWS), folds=np.arange(N_ROWS) % 5), pool(slice(N_ROWS, None))


def loss_on(test, blend):
    """RMSE or log loss."""
    y = test.y.to_numpy()
    if test.classes is None:
        return np.sqrt(np.mean((blend.predict(test).to_numpy() - y) ** 2))
    return -np.log(blend.predict_proba(test).to_numpy()[np.arange(len(y)), y]).mean()


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.many_members", description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a machine that is busy")
    clock = time.process_time if parser.parse_args().cpu else time.perf_counter
    misses = []
    print("| Target | Members | Seconds | Test loss | Test loss of `greedy` |\n|---|--:|--:|--:|--:|")
    for target, n_classes in TARGETS.items():
        seconds = {}
        for n_members in MEMBERS:
            pool, test = tuning_run(n_members, n_classes)
            start = clock()
            blend = ek.blend(pool)
            seconds[n_members] = clock() - start
            loss, greedy_loss = (loss_on(test, each) for each in (blend, ek.blend(pool, "greedy")))
            print(
                f"| {target} | {n_members:,} | {seconds[n_members]:.1f} | {loss:.4f} | {greedy_loss:.4f} |", flush=True
            )
            misses += [f"loss ({target}, {n_members:,})"] * bool(loss > greedy_loss)
        misses += [f"time ({target})"] * (max(seconds.values()) >= MOST_SECONDS)
        misses += [f"growth ({target})"] * (seconds[1_200] > MOST_GROWTH * seconds[120])
    print(f"\nMisses: {', '.join(misses) or 'none'}.")
    return bool(misses)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
