"""A confidence table sorted once, so that any threshold is a look-up."""

import numpy as np
import pandas as pd

from ensemblekit._utils.arrays import Array

LISTS = ("just short of the threshold", "just within the threshold", "worst among the answered")


class Cutoff:
    """The rows that have a confidence, surest first. For regression, a threshold is the highest expected error.

    >>> cutoff = Cutoff(pd.DataFrame({"confidence": [0.9, 0.6, 0.8], "correct": [True, True, False]}))
    >>> cutoff.answered(0.8), cutoff.point(2)[1]
    (2, 0.5)
    """

    def __init__(self, rows: pd.DataFrame) -> None:
        self.rows, self.regression = rows, "expected_error" in rows
        self.power = 2 if rows.attrs.get("measure") == "rmse" else 1
        if self.regression:
            self.doubt, errors = rows["expected_error"].to_numpy(), rows["error"].to_numpy()
        else:
            self.doubt, errors = -rows["confidence"].to_numpy(), 1 - rows["correct"].to_numpy(float, na_value=np.nan)
        weights = rows["weight"].to_numpy() if "weight" in rows else np.ones(len(rows))
        judged = np.flatnonzero(~np.isnan(self.doubt + errors) & (weights > 0))
        self.order = judged[np.argsort(self.doubt[judged], kind="stable")]
        self._doubts, self._errors = self.doubt[self.order], errors[self.order]
        self._weight = weights[self.order].cumsum()
        self._loss = (weights[self.order] * self._errors**self.power).cumsum()
        self._worst = np.argsort(-self._errors, kind="stable")[: np.count_nonzero(self._errors)]

    def _limit(self, threshold: float) -> float:
        return threshold if self.regression else -threshold

    def answered(self, threshold: float) -> int:
        return int(np.searchsorted(self._doubts, self._limit(threshold), side="right"))

    def abstain(self, threshold: float) -> Array:
        return ~(self.doubt <= self._limit(threshold))

    def point(self, answered: int) -> tuple[float, float]:
        """The weighted share of rows that so many are, and their error."""
        weight = self._weight[answered - 1]
        return float(weight / self._weight[-1]), float((self._loss[answered - 1] / weight) ** (1 / self.power))

    def listed(self, which: str, answered: int, most: int) -> pd.DataFrame:
        """The first rows of one of the `LISTS`."""
        if which == LISTS[0]:
            chosen = self.order[answered:]
        elif which == LISTS[1]:
            chosen = self.order[:answered][::-1]
        else:
            chosen = self.order[self._worst[self._worst < answered][:most]]
        return self.rows.iloc[chosen[:most]]
