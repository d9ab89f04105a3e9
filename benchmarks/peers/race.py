"""Timing two sides, and printing the table."""

import ctypes
import gc
import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from threading import Event, Thread

import numpy as np
import psutil

LIBRARIES = ["numpy", "scipy", "pandas", "scikit-learn", "autogluon.core", "deslib", "mlxtend", "forestci"]
LIBRARIES += ["lightgbm", "xgboost", "catboost"]
COLUMNS = {"Job": 32, "Size": 29, "Peer": 22, "Kit s": 7, "Peer s": 7, "Ratio": 8, "Target": 11, "Kit MB": 6}
COLUMNS |= {"Peer MB": 7, "Answers": 26}
MOST_RUNS, ENOUGH_SECONDS = 5, 10


@dataclass(frozen=True)
class Options:
    scale: float
    workers: int
    cpu: bool

    def rows(self, full):
        return max(round(full * self.scale), 100)


def largest_gap(ours, theirs):
    return float(np.abs(np.asarray(ours, float) - np.asarray(theirs, float)).max())


@dataclass(frozen=True)
class Race:
    """Two ways to one answer, which agree if `gap` between their results is at most `tolerance`.

    A peer that would take many minutes does the `part` of the job given, and its time is scaled up.
    """

    job: str
    size: str
    peer: str
    target: float
    ours: Callable
    theirs: Callable
    gap: Callable = largest_gap
    tolerance: float = 1e-9
    part: float = 1


def _with_peak(work):
    """The result, and the most megabytes by which the process grew meanwhile."""
    process, done = psutil.Process(), Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    watcher = Thread(target=watch)
    watcher.start()
    try:
        return work(), (max(*sizes, process.memory_info().rss) - sizes[0]) / 1e6
    finally:
        done.set()
        watcher.join()


def measure(work, clock):
    """The result, the least seconds and the peak megabytes."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":  # or else memory that the last job freed would hide this one's
        ctypes.CDLL(None).malloc_trim(0)
    start = clock()
    result, peak = _with_peak(work)
    times = [clock() - start]
    while len(times) < MOST_RUNS and sum(times) < ENOUGH_SECONDS:
        start = clock()
        work()
        times.append(clock() - start)
    return result, min(times), peak


def _print_row(cells):
    print("| " + " | ".join(f"{cell:<{width}}" for cell, width in zip(cells, COLUMNS.values())) + " |", flush=True)


def report(races, options):
    """Print a Markdown table, a row as each race ends. Returns whether all answers agree."""
    print(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores; ", end="")
    print(f"{os.environ['OMP_NUM_THREADS']} BLAS thread(s); {'CPU' if options.cpu else 'wall-clock'} time")
    print(", ".join(f"{library} {version(library)}" for library in LIBRARIES), end="\n\n")
    _print_row(COLUMNS)
    _print_row("-" * width for width in COLUMNS.values())
    clock, missed, differing = time.process_time if options.cpu else time.perf_counter, [], []
    for race in races:
        ours, our_time, our_peak = measure(race.ours, clock)
        theirs, their_time, their_peak = measure(race.theirs, clock)
        ratio, gap = their_time / race.part / our_time, race.gap(ours, theirs)
        met, agree = ratio >= race.target, gap <= race.tolerance
        missed += [] if met else [f"{race.job} ({race.peer})"]
        differing += [] if agree else [f"{race.job} ({race.peer})"]
        times = f"{our_time:.3f}", "~" * (race.part < 1) + f"{their_time / race.part:.2f}", f"{ratio:.2f}x"
        target = f"{race.target:g}x" + (" met" if met else " MISSED") * (options.scale == 1)
        answers = f"{'agree' if agree else 'DIFFER'} ({gap:.0e}, limit {race.tolerance:.0e})"
        _print_row([race.job, race.size, race.peer, *times, target, f"{our_peak:.0f}", f"{their_peak:.0f}", answers])
    print("\n~ marks a time scaled up from part of the job.")
    print(f"Targets missed: {'; '.join(missed) or 'none'}." if options.scale == 1 else "The targets are for --scale 1.")
    print(f"Answers that differ: {'; '.join(differing) or 'none'}.")
    return not differing
