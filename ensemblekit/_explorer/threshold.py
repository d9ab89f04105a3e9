"""The effect of a confidence threshold. The rows are sorted once, so that each threshold is a look-up."""

import numpy as np
import pandas as pd

from ensemblekit._utils.arrays import Array

JUST_REJECTED = "just short of the threshold"
JUST_ANSWERED = "just within the threshold"
WORST_ANSWERED = "worst among the answered"
ROW_SELECTIONS = (JUST_REJECTED, JUST_ANSWERED, WORST_ANSWERED)


class RankedRows:
    """The rows of a confidence table that can be scored, the most confident first.

    A threshold is the lowest confidence that is answered, or for regression the highest expected error.

    >>> ranked = RankedRows(pd.DataFrame({"confidence": [0.9, 0.6, 0.8], "correct": [True, True, False]}))
    >>> ranked.n_answered(0.8), ranked.share_and_error(2)[1]
    (2, 0.5)
    """

    def __init__(self, rows: pd.DataFrame) -> None:
        self.rows = rows
        self.is_regression = "expected_error" in rows
        self._power = 2 if rows.attrs.get("measure") == "rmse" else 1
        if self.is_regression:
            self._uncertainty = rows["expected_error"].to_numpy()
            errors = rows["error"].to_numpy()
        else:
            self._uncertainty = -rows["confidence"].to_numpy()
            errors = 1 - rows["correct"].to_numpy(float, na_value=np.nan)
        weights = np.ones(len(rows))
        if "weight" in rows:
            weights = rows["weight"].to_numpy()
        scored = np.flatnonzero(~np.isnan(self._uncertainty + errors) & (weights > 0))
        self.order = scored[np.argsort(self._uncertainty[scored], kind="stable")]

        errors = errors[self.order]
        weights = weights[self.order]
        self._sorted_uncertainty = self._uncertainty[self.order]
        self._cumulative_weight = weights.cumsum()
        self._cumulative_loss = (weights * errors**self._power).cumsum()
        self._worst_ranks = np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)]

    def _max_uncertainty(self, threshold: float) -> float:
        return threshold if self.is_regression else -threshold

    def n_answered(self, threshold: float) -> int:
        return int(np.searchsorted(self._sorted_uncertainty, self._max_uncertainty(threshold), side="right"))

    def abstain(self, threshold: float) -> Array:
        return ~(self._uncertainty <= self._max_uncertainty(threshold))  # true for NaN too

    def share_and_error(self, n_answered: int) -> tuple[float, float]:
        """The first rows' share of the total weight, and their error."""
        weight = self._cumulative_weight[n_answered - 1]
        mean_loss = self._cumulative_loss[n_answered - 1] / weight
        return float(weight / self._cumulative_weight[-1]), float(mean_loss ** (1 / self._power))

    def select(self, selection: str, n_answered: int, max_rows: int) -> pd.DataFrame:
        """The first rows of one of the `ROW_SELECTIONS`."""
        if selection == JUST_REJECTED:
            positions = self.order[n_answered:]
        elif selection == JUST_ANSWERED:
            positions = self.order[:n_answered][::-1]
        else:
            ranks = self._worst_ranks[self._worst_ranks < n_answered]
            positions = self.order[ranks[:max_rows]]
        return self.rows.iloc[positions[:max_rows]]
