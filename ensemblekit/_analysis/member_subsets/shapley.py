"""Shapley values (Shapley, 1953) of a cooperative game whose players are numbered from 0."""

from collections.abc import Callable, Iterable
from math import ceil, comb

import numpy as np

from ensemblekit._utils.arrays import Array
from ensemblekit._utils.progress import progress

Payoff = Callable[[Iterable[int]], float]  # of a set of players


def exact_values(payoff: Payoff, n_players: int) -> Array:
    """What each player adds to the players before it, averaged over all orders.

    In the glove game, player 0 has a left glove, the others have a right glove each, and a pair pays 1.

    >>> exact_values(lambda players: float(0 in players and len(players) > 1), 3).round(3)
    array([0.667, 0.167, 0.167])
    """
    sets = np.arange(2**n_players)  # bit i says whether player i is in the set
    contains = ((sets[:, None] >> np.arange(n_players)) & 1).astype(bool)
    sizes = contains.sum(axis=1)
    payoffs = np.array(
        [payoff(np.flatnonzero(row).tolist()) for row in progress(contains, len(sets), "Shapley values")]
    )
    weight_by_size = np.array([1 / (n_players * comb(n_players - 1, size)) for size in range(n_players)])

    values = []
    for player in range(n_players):
        without_player = sets[~contains[:, player]]
        marginal_gains = payoffs[without_player + 2**player] - payoffs[without_player]
        values.append(weight_by_size[sizes[without_player]] @ marginal_gains)
    return np.array(values)


def sets_in_sweep(n_players: int) -> int:
    """How many sets a sweep scores, besides those of one player and of all but one, which all sweeps share."""
    return sum(ceil(n_players / min(size, n_players - size)) for size in range(2, n_players - 1))


def sampled_values(payoff: Payoff, n_players: int, n_sweeps: int) -> tuple[Array, Array]:
    """Unbiased estimates that sum to the exact total, and their standard errors.

    A player's value is an equal part of the total plus, for each size, how far the sets with the player beat all sets
    of that size. A sweep splits the players at random into sets of every size. So each set of one player is always
    scored. Those sets vary most, and sampling whole orders would miss some of them.
    """
    rng = np.random.default_rng(0)
    all_players = set(range(n_players))
    equal_part = (payoff(all_players) - payoff([])) / n_players
    estimates = np.full((n_sweeps, n_players), equal_part)
    tasks = [(sweep, size) for sweep in range(n_sweeps) for size in range(1, n_players)]
    for sweep, size in progress(tasks, len(tasks), "Shapley values"):
        order = rng.permutation(n_players)
        if size <= n_players - size:
            estimates[sweep] += _centred_payoffs(payoff, order, size) / (n_players - size)
        else:  # large sets are drawn by the players that they leave out
            left_out = _centred_payoffs(
                lambda players: payoff(all_players.difference(players)), order, n_players - size
            )
            estimates[sweep] -= left_out / size
    return estimates.mean(axis=0), estimates.std(axis=0, ddof=1) / np.sqrt(n_sweeps)


def _centred_payoffs(payoff: Payoff, order: Array, size: int) -> Array:
    """Cut an order of the players into sets of one size, and give each player its set's payoff minus the mean."""
    payoffs = np.empty(len(order))
    for start in range(0, len(order), size):
        players = order.take(range(start, start + size), mode="wrap")  # the last set is filled up from the first
        payoffs[order[start : start + size]] = payoff(players.tolist())
    return payoffs - payoffs.mean()
