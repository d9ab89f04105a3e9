"""Dynamic selection: each row trusts the members that did well on the pool's most similar rows.

On probabilities the trusted members are averaged; on labels that is the weighted vote of the original methods.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ensemblekit._combiners.feature_space import FeatureSpace
from ensemblekit._combiners.parameters import check_counts, check_positive
from ensemblekit._combiners.voting import inverse_weights, mean_by_row, squared_errors
from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import as_codes
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, sample_rows

JITTER = 1e-5  # settles equal distances, which rounding would settle one way for a lone row and another in a batch
MAX_ROWS = 5000


class DynamicSelection:
    """Finds each row's `k` nearest among at most `max_rows` of the pool's rows. A subclass turns them into weights."""

    def __init__(self, k: int = 7, max_rows: int = MAX_ROWS) -> None:
        check_counts(k=k, max_rows=max_rows)
        self.k, self.max_rows = k, max_rows

    def fit(self, predictions: Array, y: Array, X: Any, present: Array, sample_weight: Array | None = None) -> None:
        rows = sample_rows(len(y), self.max_rows)
        self.n_rows_, X, present = len(y), take_rows(X, rows), present[:, rows]
        self.feature_space_ = FeatureSpace(X)
        points = self.feature_space_(X)
        self.points_ = points + JITTER * np.random.default_rng(0).normal(size=points.shape)
        vars(self).pop("_search", None)
        # By row and member, so that a neighbour's record is read in one piece.
        self.row_weights_ = (present * (1.0 if sample_weight is None else sample_weight[rows])).T.copy()
        self.errors_ = self.errors(predictions[:, rows], y[rows], present).T * self.row_weights_
        seen = self.row_weights_.sum(axis=0)
        overall = self.errors_.sum(axis=0)[seen > 0] / seen[seen > 0]
        self.overall_errors_ = np.full(len(seen), overall.max())
        self.overall_errors_[seen > 0] = overall

    def combine(self, predictions: Array, X: Any, present: Array) -> Array:
        neighbours = self._search.kneighbors(self.feature_space_(X), return_distance=False)
        return mean_by_row(predictions, self.trust(neighbours.T, present), present)

    @cached_property
    def _search(self) -> Any:
        from sklearn.neighbors import NearestNeighbors

        algorithm = "kd_tree" if self.points_.shape[1] <= 6 else "brute"
        return NearestNeighbors(n_neighbors=min(self.k, len(self.points_)), algorithm=algorithm).fit(self.points_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_search"}

    def errors(self, predictions: Array, y: Array, present: Array) -> Array:
        """Each member's error on each row: by default, whether its label is wrong."""
        return np.array([as_codes(member) != y for member in predictions])

    def trust(self, neighbours: Array, present: Array) -> Array:
        """Weights of shape (members, rows), from the positions of each row's neighbours, of shape (k, rows)."""
        raise NotImplementedError

    def local_errors(self, neighbours: Array, present: Array) -> Array:
        """Mean errors over the neighbours; over the whole pool for a member that predicts none of them."""
        errors, seen = (sum(record.take(n, axis=0) for n in neighbours) for record in (self.errors_, self.row_weights_))
        means = np.divide(errors, seen, out=np.tile(self.overall_errors_, (present.shape[1], 1)), where=seen > 0)
        return np.where(present, means.T, np.inf)

    def describe(self) -> str:
        among = f"a sample of {self.max_rows:,}" if self.n_rows_ > self.max_rows else f"{self.n_rows_:,}"
        return f"Each row's weights come from its {min(self.k, len(self.points_))} nearest among {among} rows."


@combiners.register("knora_u", tasks="classification")
class KnoraUnion(DynamicSelection):
    """A member gets a vote for each of the `k` nearest rows that it gets right (Ko, Sabourin and Britto, 2008)."""

    def trust(self, neighbours: Array, present: Array) -> Array:
        return 1 - self.local_errors(neighbours, present)


@combiners.register("knora_e", tasks="classification")
class KnoraEliminate(DynamicSelection):
    """Only members that get all `k` nearest rows right take part (Ko, Sabourin and Britto, 2008).

    If there is none, `k` shrinks until there is, and at 0 all take part. Rows where a member is absent are skipped.
    """

    def trust(self, neighbours: Array, present: Array) -> Array:
        flawless, runs = np.ones(present.shape[::-1], bool), np.zeros(present.shape[::-1], int)
        for neighbour in neighbours:
            flawless &= self.errors_[neighbour] == 0
            runs += flawless & (self.row_weights_[neighbour] > 0)
        return (runs.T * present).max(axis=0) == runs.T


@combiners.register("ola", tasks="classification")
class OverallLocalAccuracy(DynamicSelection):
    """The member that is most accurate on the `k` nearest rows answers (Woods, Kegelmeyer and Bowyer, 1997).

    Members that tie are averaged, so that their order does not matter.
    """

    def trust(self, neighbours: Array, present: Array) -> Array:
        errors = self.local_errors(neighbours, present)
        return errors <= errors.min(axis=0) + 1e-12


@combiners.register("local_error")
class LocalError(DynamicSelection):
    """Weights that fall with a member's RMSE on the `k` nearest rows (after Rooney et al., 2004).

    A weight is that error to the power of `-power`; a large `power` selects one member. For classes the error is the
    root of Brier's score.
    """

    def __init__(self, k: int = 50, power: float = 8.0, max_rows: int = MAX_ROWS) -> None:
        super().__init__(k, max_rows)
        check_positive(power=power)
        self.power = power

    def errors(self, predictions: Array, y: Array, present: Array) -> Array:
        return squared_errors(predictions, y, present)

    def trust(self, neighbours: Array, present: Array) -> Array:
        return inverse_weights(self.local_errors(neighbours, present), self.power / 2)
