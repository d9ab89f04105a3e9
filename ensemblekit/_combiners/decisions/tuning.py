"""Finding the decision that suits a metric, from a blend's column on rows whose truth may be learned from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ensemblekit._combiners.decisions.cuts import SortedRows
from ensemblekit._combiners.decisions.factors import tune_class_factors
from ensemblekit._combiners.decisions.rules import (
    ClassFactors,
    CutPoints,
    Decision,
    Threshold,
    as_proba,
    expected_position,
    positive_support,
)
from ensemblekit._data.target import TargetEncoding
from ensemblekit._metrics.metric import Metric
from ensemblekit._utils.arrays import Array, take

MAX_ROWS = 100_000  # for more than two classes, where each try reads every row
CLEAR_SAVING = 2.0  # standard errors


@dataclass(frozen=True, eq=False)
class Tuner:
    """A blend's `column` of supports or numbers, none absent, with the truth of the same rows."""

    metric: Metric
    encoding: TargetEncoding
    reads_scores: bool
    column: Array
    y: Array
    weights: Array | None = None
    groups: Array | None = None

    def decision(self) -> Decision | None:
        """None if the truth has only one value, which leaves nothing to tune."""
        if np.ptp(self.y) == 0:
            return None
        if self.encoding.positive is not None:
            return self._threshold(self.encoding.positive)
        tuner = self._sample()
        if self.encoding.classes is None:
            return tuner._grades()
        return tuner._many_classes()

    def _loss(self, y: Array, predicted: Array, weights: Array | None) -> float:
        return self.metric.loss(y, predicted, weights, self.groups)

    def _sample(self) -> "Tuner":
        if len(self.y) <= MAX_ROWS:
            return self
        rows = np.sort(np.random.default_rng(0).choice(len(self.y), MAX_ROWS, replace=False))
        return replace(
            self,
            column=self.column[rows],
            y=self.y[rows],
            weights=take(self.weights, rows),
            groups=take(self.groups, rows),
        )

    def sorted_rows(self, positive: int) -> SortedRows:
        """The rows of two classes, by the positive one's support."""
        values = positive_support(self.column, positive, self.reads_scores)
        return SortedRows(values, self.y, self.weights, self._loss, np.array([1 - positive, positive]))

    def _threshold(self, positive: int) -> Threshold:
        by_costs = self._threshold_of_costs(positive)
        rows = self.sorted_rows(positive)
        best = rows.best_cut(preferred=rows.cut_at(0.5 if by_costs is None else by_costs.value))
        value = rows.value_of(rows.steadier_cut(best, are_proba=not self.reads_scores))
        if not self.reads_scores:  # keep it a probability, where one gives the same labels
            value = max(value, 0.0)
            if value > 1 > self.column[:, positive].max():
                value = 1.0
        tuned = threshold_at(value, self.encoding, self.reads_scores, f"tuned for {self.metric.name}")
        if by_costs is None or self._is_clearly_cheaper(tuned, by_costs):
            return tuned
        return by_costs

    def _threshold_of_costs(self, positive: int) -> Threshold | None:
        """The cheapest threshold if the probabilities are true (Elkan, 2001)."""
        if self._costs is None:
            return None
        negative = 1 - positive
        false_alarm = self._costs[negative, positive] - self._costs[negative, negative]
        miss = self._costs[positive, negative] - self._costs[positive, positive]
        if min(false_alarm, miss) < 0 or false_alarm + miss == 0:
            return None
        return threshold_at(false_alarm / (false_alarm + miss), self.encoding, False, "as the costs imply")

    @cached_property
    def _costs(self) -> Array | None:
        """The cost of each true and predicted class, if the metric is their mean and the column holds probabilities."""
        if self.metric.built_in != "cost" or self.reads_scores:
            return None
        rows = np.arange(self.encoding.n_classes)[:, None]
        return np.array([[self.metric.loss(true, predicted) for predicted in rows] for true in rows])

    def _is_clearly_cheaper(self, decision: Decision, reference: Decision) -> bool:
        """The costs' own decision has no noise, so it gives way only where the probabilities are plainly off."""
        assert self._costs is not None
        savings = self._costs[self.y, reference(self.column)] - self._costs[self.y, decision(self.column)]
        if self.weights is not None:
            savings = savings * self.weights
        return bool(savings.mean() > CLEAR_SAVING * savings.std() / np.sqrt(len(savings)))

    def _many_classes(self) -> Decision:
        temperature = None
        if self.reads_scores:
            temperature = float(self.column.std(axis=1).mean()) or 1.0
        proba = as_proba(self.column, temperature)
        untuned = ClassFactors(np.ones(proba.shape[1]), self._costs, temperature)

        def loss(factors: Array) -> float:
            return self._loss(self.y, ClassFactors(factors, self._costs)(proba), self.weights)

        factors = tune_class_factors(loss, np.bincount(self.y, self.weights, proba.shape[1]), len(self.y))
        tuned = replace(
            untuned, factors=factors, description=f"The classes' thresholds are tuned for {self.metric.name}."
        )
        if self._costs is None:
            return self._ordered_classes(proba, temperature, must_beat=loss(factors)) or tuned
        if self._is_clearly_cheaper(tuned, untuned):
            return tuned
        return replace(untuned, description="It predicts the class with the lowest expected cost.")

    def _ordered_classes(self, proba: Array, temperature: float | None, must_beat: float) -> CutPoints | None:
        """Cut points, if the classes have an order that the metric rewards."""
        assert self.encoding.classes is not None
        if self.metric.built_in == "qwk":
            must_beat = np.inf
        elif not self.encoding.ordered and self.encoding.classes.dtype.kind not in "iuf":
            return None
        positions = np.arange(proba.shape[1])
        rows = SortedRows(expected_position(proba), self.y, self.weights, self._loss, positions)
        cuts = _best_cut_points(rows, positions, must_beat)
        if cuts is None:
            return None
        description = (
            f"It cuts the expected position among the classes at {_numbers(cuts)}, tuned for {self.metric.name}."
        )
        return CutPoints(cuts, None, temperature, description)

    def _grades(self) -> CutPoints:
        grades = self.metric._classes
        assert grades is not None

        def loss(y: Array, predicted: Array, weights: Array | None) -> float:
            return self._loss(grades[y], grades[predicted], weights)

        rows = SortedRows(self.column, np.searchsorted(grades, self.y), self.weights, loss, np.arange(len(grades)))
        cuts = _best_cut_points(rows, grades, must_beat=np.inf)
        assert cuts is not None
        description = f"It cuts at {_numbers(cuts)} into the grades {_numbers(grades)}, tuned for {self.metric.name}."
        return CutPoints(cuts, grades, description=description)


def _best_cut_points(rows: SortedRows, grades: Array, must_beat: float) -> Array | None:
    halfway = (grades[:-1] + grades[1:]) / 2
    cuts = rows.best_cuts([rows.cut_at(value) for value in halfway], must_beat)
    if cuts is None:
        return None
    # Where plain rounding cuts the rows at the same place, it is the better guess for the gap between them.
    values = [value if rows.cut_at(value) == cut else rows.value_of(cut) for cut, value in zip(cuts, halfway)]
    return np.sort(values)


def threshold_at(value: float, encoding: TargetEncoding, reads_scores: bool, reason: str) -> Threshold:
    assert encoding.classes is not None
    assert encoding.positive is not None
    label = encoding.classes.tolist()[encoding.positive]
    support = "score" if reads_scores else "probability"
    description = f"It predicts {label!r} from a {support} of {_number(value)}, {reason}."
    return Threshold(float(value), encoding.positive, reads_scores, description)


def _number(value: float) -> str:
    """Three digits, and more where those would round it to 1."""
    if 0.99 < value < 1:
        return f"{value:.{2 - int(np.floor(np.log10(1 - value)))}f}".rstrip("0")
    return f"{value:.3g}"


def _numbers(values: Array) -> str:
    return ", ".join(np.format_float_positional(value, precision=3, trim="-") for value in values.astype(float))
