"""How long the explorer keeps a real kernel busy after each move, at 20 members and 100,000 rows.

Run with ``python -m benchmarks.explorer``. It fails if the median tick, weight or threshold takes over 150 ms.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from jupyter_client.manager import run_kernel

import ensemblekit as ek

LIMIT_MS = 150
MOVES = 9
CASES = [(2, "log_loss"), (2, "accuracy"), (2, "roc_auc"), (0, "rmse"), (10, "log_loss"), (5, "roc_auc")]


def make_pool(n_classes, n_members, n_rows):
    """Bare predictions with folds: the costliest kind, as a gain is tested twice."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows) if n_classes else rng.normal(size=n_rows)
    members = {}
    for number in range(n_members):
        noise = (1 + number / n_members) * rng.normal(size=(n_rows, n_classes) if n_classes else n_rows)
        odds = np.exp(np.eye(n_classes)[y] + noise) if n_classes else None
        members[f"member {number}"] = y + noise if odds is None else odds / odds.sum(axis=1, keepdims=True)
    return ek.Pool.from_predictions(members, y, folds=np.arange(n_rows) % 5)


def measure(n_members, n_rows, clock):
    """Print each move's median milliseconds, and return whether all are within the limit. No move is remembered."""

    def timed(control, value):
        start, control.value = clock(), value
        return 1000 * (clock() - start)

    quick, slow = {}, {}
    for n_classes, metric in CASES:
        case = f"{n_classes} classes, {metric}" if n_classes else f"regression, {metric}"
        pool = make_pool(n_classes, n_members, n_rows)
        start = clock()
        explorer = ek.explore(pool, metric=metric)
        slow[case] = {"open": clock() - start}
        for number, title in enumerate(explorer.tabs.titles):
            explorer.tabs.selected_index = None
            start, explorer.tabs.selected_index = clock(), number
            slow[case][title] = clock() - start
        slider = explorer.controls["threshold"]
        thresholds = [timed(slider, slider.max * (0.5 + step / 20)) for step in range(MOVES)]
        explorer.tabs.selected_index = 0
        ticks = []
        for name in pool.names[:MOVES]:
            ticks.append(timed(explorer.ticks[name], False))
            explorer.ticks[name].value = True
        weights = [timed(explorer.weights[pool.names[0]], 1.1 + step / 10) for step in range(MOVES)]
        assert "ek-error" not in explorer.headline.value + explorer.tabs.children[0].content.value
        quick[case] = {"tick": np.median(ticks), "weight": np.median(weights), "threshold": np.median(thresholds)}
    print(f"Milliseconds a move, at {n_members} members and {n_rows:,} rows (limit {LIMIT_MS}):")
    print(pd.DataFrame(quick).T.round().astype(int), end="\n\n")
    print("Seconds to open, and to fill each tab for the first time:")
    print(pd.DataFrame(slow).T.round(2).to_string())
    return bool(pd.DataFrame(quick).max(axis=None) <= LIMIT_MS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, default=20)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a machine that is busy")
    options = parser.parse_args()
    clock = "time.process_time" if options.cpu else "time.perf_counter"
    code = (
        "import time; from benchmarks.explorer import measure\n"
        f"assert measure({options.members}, {options.rows}, {clock}), 'over the limit'"
    )
    with run_kernel(cwd=Path(__file__).parents[1], extra_arguments=["--log-level=ERROR"]) as kernel:
        return kernel.execute_interactive(code)["content"]["status"] != "ok"


if __name__ == "__main__":
    sys.exit(main())
