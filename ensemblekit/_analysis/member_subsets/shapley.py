"""Shapley values (Shapley, 1953) of a cooperative game whose players are numbered from 0."""

from collections.abc import Callable, Iterable
from math import ceil, comb

import numpy as np

from ensemblekit._combiners.solvers.least_squares import solve_nonnegative
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.progress import progress

Payoff = Callable[[Iterable[int]], float]  # of a set of players
N_CONTROLS = 4
UNSEEN_SHARE = 0.1  # of one split's variance without controls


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
    """Estimates that sum to the exact total, and their standard errors.

    A player's value is an equal part of the total plus, for each size, how far the sets with the player beat all sets
    of that size. A sweep splits the players at random into sets of every size. So each set of one player is always
    scored. Those sets vary most, and sampling whole orders would miss some of them.

    Most of the error is luck in who shares a set. `_Controls` predict that, and only what they leave is sampled.
    """
    controls = _Controls(payoff, n_players)
    # These have a place for the payoff, and then one for each control.
    estimates = np.zeros((n_players, 1 + N_CONTROLS))
    products = []  # for each split at random
    rng = np.random.default_rng(0)
    sizes = list(range(1, n_players)) * n_sweeps
    for size in progress(sizes, len(sizes), "Shapley values"):
        sets, set_of_player = _split(rng.permutation(n_players), size)
        values = np.array([[payoff(players.tolist()), *controls.payoffs(players)] for players in sets])[set_of_player]
        divisor = n_players - size if size <= n_players - size else -size
        terms = (values - values.mean(axis=0)) / (divisor * n_sweeps)
        estimates += terms
        if 1 < size < n_players - 1:  # of the other sizes, every set is scored
            products.append(terms[:, :, None] * terms[:, None] * (len(sets) / (len(sets) - 1)))

    estimates[:, 1:] -= controls.centred_values()
    factors, errors = _factors_and_errors(np.reshape(products, (-1, n_players, 1 + N_CONTROLS, 1 + N_CONTROLS)))
    return controls.total / n_players + estimates @ factors, errors


def _factors_and_errors(products: Array) -> tuple[Array, Array]:
    """The factors on the payoff and the controls, and each player's standard error.

    Each split is judged by the factors of the others. A few sets make most of the error, and a player's own splits may
    lack them. So its variance is averaged with the players' mean, and gets a little of what the controls took away.
    """

    def factors_of(totals: Array) -> Array:
        if len(products) <= N_CONTROLS or not np.isfinite(totals).all():
            return np.append(1, np.zeros(N_CONTROLS))
        return np.append(1, -solve_nonnegative(totals[1:, 1:], totals[0, 1:]))

    # Subtracting a split from the total would lose the others to rounding where it dominates.
    by_split = np.pad(products.sum(axis=1), [(1, 1), (0, 0), (0, 0)])
    before = by_split.cumsum(axis=0)
    after = by_split[::-1].cumsum(axis=0)[::-1]
    variances = np.zeros(products.shape[1])
    for number, split in enumerate(products):
        factors = factors_of(before[number] + after[number + 2])
        variances += np.maximum(split @ factors @ factors, 0)
    unseen = UNSEEN_SHARE * products[..., 0, 0].sum() / max(products[..., 0, 0].size, 1)
    return factors_of(before[-1]), np.sqrt((variances + variances.mean()) / 2 + unseen)


def _split(order: Array, size: int) -> tuple[list[Array], Array]:
    """Cut an order of the players into sets, and give each player's set. Large sets are cut by whom they leave out."""
    n_players = len(order)
    length = min(size, n_players - size)
    starts = range(0, n_players, length)
    sets = [order.take(range(start, start + length), mode="wrap") for start in starts]  # the first fill up the last
    if length < size:
        sets = [np.delete(np.arange(n_players), left_out) for left_out in sets]
    return sets, np.argsort(order) // length


class _Controls:
    """Control variates: simple games with known Shapley values, made of what each player is worth alone and last."""

    def __init__(self, payoff: Payoff, n_players: int) -> None:
        players = set(range(n_players))
        self.total = payoff(players) - payoff([])
        alone = np.array([payoff([player]) for player in range(n_players)])
        without = np.array([payoff(players - {player}) for player in range(n_players)])
        self.alone = alone - alone.mean()
        self.last = without.mean() - without

    def payoffs(self, players: Array) -> list[float]:
        alone = self.alone[players]
        return [alone.max(), alone.mean(), alone.mean() / len(players), self.last[players].sum()]

    def centred_values(self) -> Array:
        """Their Shapley values less the mean, of shape (players, controls). The first is the airport game."""
        n_players = len(self.alone)
        order = np.argsort(self.alone)
        of_best = np.cumsum(np.diff(self.alone[order], prepend=0) / np.arange(n_players, 0, -1))[np.argsort(order)]
        sizes = np.arange(1.0, n_players)
        of_means = [self.alone * (sizes**-power).sum() / max(len(sizes), 1) for power in (1, 2)]
        return np.column_stack([of_best - of_best.mean(), *of_means, self.last])
