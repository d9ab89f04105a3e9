"""Shapley values (Shapley, 1953) of a game among players numbered from 0."""

from collections.abc import Callable, Iterable
from math import comb

import numpy as np

from ensemblekit._utils.arrays import Array
from ensemblekit._utils.progress import progress

Worth = Callable[[Iterable[int]], float]


def exact_values(worth: Worth, n_players: int) -> Array:
    """What each player adds to those before it, averaged over all orders.

    >>> exact_values(lambda players: float(0 in players and len(players) > 1), 3).round(3)  # one left glove, two right
    array([0.667, 0.167, 0.167])
    """
    sets = np.arange(2**n_players)
    holds = (sets[:, None] >> np.arange(n_players) & 1).astype(bool)
    worths = np.array([worth(np.flatnonzero(row).tolist()) for row in progress(holds, len(sets), "Shapley values")])
    chances = np.array([1 / (n_players * comb(n_players - 1, size)) for size in range(n_players)])
    sizes, values = holds.sum(axis=1), []
    for player in range(n_players):
        before = sets[~holds[:, player]]
        values.append(chances[sizes[before]] @ (worths[before + 2**player] - worths[before]))
    return np.array(values)


def sets_in_sweep(n_players: int) -> int:
    """How many sets a sweep scores, besides those of one player and of all but one, which all sweeps share."""
    return sum(-(-n_players // min(size, n_players - size)) for size in range(2, n_players - 1))


def sampled_values(worth: Worth, n_players: int, sweeps: int) -> tuple[Array, Array]:
    """Unbiased estimates that sum to the exact total, and their standard errors.

    A value is an equal part of the total plus, for each size, how far sets with the player beat all sets of that size.
    A sweep deals the players into sets of every size. So single players, which vary most, are never left to chance, as
    they are when whole orders are sampled.
    """
    rng, everyone = np.random.default_rng(0), set(range(n_players))
    estimates = np.full((sweeps, n_players), (worth(everyone) - worth([])) / n_players)
    tasks = [(sweep, size) for sweep in range(sweeps) for size in range(1, n_players)]
    for sweep, size in progress(tasks, len(tasks), "Shapley values"):
        # Large sets are dealt by who is left out. The last hand is filled up from the first.
        hand, order, worths = min(size, n_players - size), rng.permutation(n_players), np.empty(n_players)
        for start in range(0, n_players, hand):
            dealt = set(order.take(range(start, start + hand), mode="wrap").tolist())
            worths[order[start : start + hand]] = worth(dealt if hand == size else everyone - dealt)
        estimates[sweep] += (worths - worths.mean()) / (n_players - size if hand == size else -size)
    return estimates.mean(axis=0), estimates.std(axis=0, ddof=1) / np.sqrt(sweeps)
