"""Where to cut a line of values into classes. The rows are sorted once, and each try costs only a confusion matrix."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import isotonic_regression
from scipy.special import logit

from ensemblekit._utils.arrays import Array

# Called with true and predicted class positions and optional weights. Lower is better.
LabelLoss = Callable[[Array, Array, Array | None], float]

TIE = 1e-12  # values that differ by less are never cut apart
FIRST_GRID = 17
FINER_GRID = 7
MAX_SWEEPS = 5
# Smoothing the loss of one cut.
MAX_SMOOTHED_ROWS = 2_000  # of the rarer class
MIN_SMOOTHED_LEVELS = 50
BANDWIDTH = 0.7  # standard deviations, for one row
STEPS = np.linspace(-6, 6, 37)  # bandwidths
MIN_TABLE_ROWS = 2_000  # with fewer, a metric scores the rows about as fast as their confusion matrix


class SortedRows:
    """Rows in the order of their values. A cut is a number of distinct values, those that lie below it.

    `order_of_classes` gives the class that is predicted in each range, from the lowest.
    """

    def __init__(
        self, values: Array, y: Array, weights: Array | None, loss: LabelLoss, order_of_classes: Array
    ) -> None:
        self._given = values, y, weights
        self._label_loss = loss
        self._order_of_classes = order_of_classes
        self._losses: dict[tuple[int, ...], float] = {}

        order = np.argsort(values)
        self._values = values[order]
        starts = np.flatnonzero(np.diff(self._values) > TIE) + 1
        self._rows_below = np.concatenate([[0], starts, [len(values)]])
        self.n_levels = len(starts) + 1

        sorted_y = y[order]
        sorted_weights = 1.0 if weights is None else weights[order]
        self._weight_below = np.zeros((len(order_of_classes), self.n_levels + 1))  # by true class and cut
        for label, below in enumerate(self._weight_below):
            below[1:] = np.cumsum((sorted_y == label) * sorted_weights)[self._rows_below[1:] - 1]

    def cut_at(self, value: float) -> int:
        """The cut that has the rows below this value on its lower side."""
        return int(np.searchsorted(self._rows_below, np.searchsorted(self._values, value)))

    def value_of(self, cut: int) -> float:
        """Halfway between the values on both sides. Beyond the ends it is infinite."""
        if cut == 0:
            return -np.inf
        if cut == self.n_levels:
            return np.inf
        first_above = self._rows_below[cut]
        return float(self._values[first_above - 1] + self._values[first_above]) / 2

    def weight_above(self, cuts: list[int]) -> Array:
        """The weight of each true class above each cut, of shape (classes, cuts)."""
        return self._weight_below[:, -1:] - self._weight_below[:, cuts]

    def loss(self, *cuts: int) -> float:
        if cuts not in self._losses:
            self._losses[cuts] = self._loss_of_table(cuts) if self._table_suffices else self._loss_of_rows(cuts)
        return self._losses[cuts]

    def _loss_of_rows(self, cuts: Iterable[int]) -> float:
        values, y, weights = self._given
        ranges = np.searchsorted([self.value_of(cut) for cut in cuts], values, side="right")
        return self._label_loss(y, self._order_of_classes[ranges], weights)

    def _loss_of_table(self, cuts: Iterable[int]) -> float:
        table = np.diff(self._weight_below[:, [0, *cuts, self.n_levels]])
        y, ranges = np.nonzero(table)
        return self._label_loss(y, self._order_of_classes[ranges], table[y, ranges])

    @cached_property
    def _table_suffices(self) -> bool:
        """Whether the metric gives a weighted row for each cell of the confusion matrix the same score as the rows.

        It does not if it takes no weights, or reads the rows' groups or order.
        """
        if len(self._values) < MIN_TABLE_ROWS:
            return False
        matched = self._matching_cuts()
        for cuts in (matched, [cut // 2 for cut in matched], [(cut + self.n_levels) // 2 for cut in matched]):
            of_rows = self._loss_of_rows(cuts)
            try:
                of_table = self._loss_of_table(cuts)
            except Exception:  # the rows were just scored, so only the weights can be at fault
                return False
            if not (of_rows and np.isclose(of_table, of_rows, rtol=1e-9, atol=0)):
                return False
        return True

    def _matching_cuts(self) -> list[int]:
        """The cuts that predict each class about as often as it occurs."""
        totals = self._weight_below[self._order_of_classes, -1]
        cuts = np.searchsorted(self._weight_below.sum(axis=0), np.cumsum(totals)[:-1])
        return np.minimum(cuts, self.n_levels).tolist()

    def best_cut(self, preferred: int) -> int:
        """The one cut between two classes with the least loss; in a tie, the nearest to `preferred`.

        The best F1, balanced accuracy, MCC, kappa or cost lies on the convex hull of the ROC curve (Provost and
        Fawcett, 2001), so for these the search is exact.
        """
        lower, upper = np.diff(self._weight_below[self._order_of_classes])
        totals = np.maximum(lower + upper, np.finfo(float).tiny)
        hull = isotonic_regression(upper / totals, weights=totals).blocks
        return _search(self.loss, 0, self.n_levels, preferred, also=hull.tolist())

    def steadier_cut(self, best: int, are_proba: bool) -> int:
        """Where the smoothed loss is least, if `best` leads that cut by no more than the luck of a few rows.

        With a small class the best cut jumps about, and this one does better on new rows. Luck of that kind shrinks as
        the rows to the power of -2/3 (Kim and Pollard, 1990).
        """
        _, y, weights = self._given
        n_rarer = np.bincount(y).min()
        if n_rarer > MAX_SMOOTHED_ROWS or self.n_levels < MIN_SMOOTHED_LEVELS or best in (0, self.n_levels):
            return best
        values = logit(self._values.clip(TIE, 1 - TIE)) if are_proba else self._values
        bandwidth = BANDWIDTH * values.std() * n_rarer**-0.2
        grid = values[self._rows_below[best]] + bandwidth * STEPS
        cuts = np.searchsorted(self._rows_below, np.searchsorted(values, grid)).tolist()
        losses = np.array([self.loss(cut) for cut in cuts])
        if not np.isfinite(losses).all():
            return best
        steadier = cuts[gaussian_filter1d(losses, 1 / (STEPS[1] - STEPS[0]), mode="nearest").argmin()]
        luck = (self.loss(best) - self._label_loss(y, y, weights)) * n_rarer ** (-2 / 3)
        return steadier if self.loss(steadier) - self.loss(best) < luck else best

    def best_cuts(self, start: list[int], must_beat: float = np.inf) -> list[int] | None:
        """Move each cut in turn to where it does best. None if no starting point has a loss below `must_beat`."""
        cuts = min(start, self._matching_cuts(), key=lambda cuts: self.loss(*cuts))
        if not self.loss(*cuts) <= must_beat:
            return None
        for _ in range(MAX_SWEEPS):
            before = cuts
            for position in range(len(cuts)):
                cuts = self._move_cut(cuts, position)
            if cuts == before:
                break
        return cuts

    def _move_cut(self, cuts: list[int], position: int) -> list[int]:
        below = cuts[:position]
        above = cuts[position + 1 :]
        low = max(below, default=0)
        high = min(above, default=self.n_levels)
        return [*below, _search(lambda cut: self.loss(*below, cut, *above), low, high, cuts[position]), *above]


def _search(loss: Callable[[int], float], low: int, high: int, preferred: int, also: Iterable[int] = ()) -> int:
    """The best of a grid from `low` to `high` and the cuts in `also`, refined between its neighbours."""
    candidates = {preferred, *also, *_grid(low, high, FIRST_GRID)}
    while True:
        cuts = np.array(sorted(candidates))
        losses = np.array([loss(cut) for cut in cuts.tolist()])
        tied = np.flatnonzero(np.isclose(losses, losses.min(), rtol=TIE, atol=0))
        best = tied[np.abs(cuts[tied] - preferred).argmin()]
        finer = _grid(cuts[max(best - 1, 0)], cuts[min(best + 1, len(cuts) - 1)], FINER_GRID)
        if finer <= candidates:
            return int(cuts[best])
        candidates |= finer


def _grid(low: int, high: int, size: int) -> set[int]:
    return set(np.linspace(low, high, size).round().astype(int).tolist())
