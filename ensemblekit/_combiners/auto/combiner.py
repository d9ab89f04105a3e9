"""`auto`: which model suits the pool, and how far held-out rows trust each of its layers."""

from dataclasses import replace

import numpy as np

from ensemblekit._combiners.auto import tuning
from ensemblekit._combiners.auto.classification import WeightedVote
from ensemblekit._combiners.auto.layer_weights import best_shares, steady_share
from ensemblekit._combiners.auto.layers import FEW_ROWS, NAMES, Layers, mean_weights
from ensemblekit._combiners.auto.training_data import TrainingData, sample
from ensemblekit._combiners.solvers.least_squares import chunks, gram, one_thread, solve_nonnegative
from ensemblekit._combiners.solvers.simplex import LOSSES, Loss, loss_on, search_simplex
from ensemblekit._combiners.stack import evidence
from ensemblekit._combiners.voting import mean
from ensemblekit._data.outputs import (
    LABELS,
    NUMBERS,
    per_row,
)
from ensemblekit._metrics.definitions import Metric
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, weighted_sum

SUMMARY_ROWS = 2_000


@combiners.register("auto")
class Auto:
    """The default combiner: a weighted mean, corrected as far as held-out rows bear the corrections out.

    It fits three layers, each shrunk towards the first:

    1. the mean with the best non-negative weights (Breiman, 1996);
    2. a linear stack (Wolpert, 1992), which can also sharpen, recalibrate and remove bias;
    3. a non-linear stack, by kernel regression on the members' predictions.

    Their shares of the answer are those that do best in an inner cross-validation, as in the super learner (van der
    Laan et al., 2007), which keeps groups whole and time in order. Where errors drift over time, the stacks' shares
    shrink. Absent members are filled in from those present, so independent views add up their evidence and duplicates
    do not, in patterns never seen too.

    Classes are fitted by log loss, since true probabilities also give the best ranks and labels. Other metrics of
    probabilities choose the shares, and metrics of labels other than accuracy tune the thresholds of `predict`.
    Numbers are fitted by squared or absolute error; any other metric chooses the shares and a shift.

    With labels only it is a vote with learned weights. With under 50 rows, or none to hold out, it is the weighted
    mean alone. With no target, or out of bag, it is the plain mean or vote. Of a large pool it reads a sample of
    about 29,000 rows, or fewer if members and classes are many.

    Attributes
    ----------
    weights_
        How much each member matters, summing to 1: the weights of the mean or vote or, with stacks, those of the
        non-negative linear rule that is closest to the whole blend.
    shares_
        The three layers' shares, where they were fitted.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> parts = np.random.default_rng(0).normal(size=(2, 500))
    >>> pool = ek.Pool.from_predictions({"a": parts[0], "b": parts[1]}, parts.sum(axis=0))
    >>> new = ek.Pool.from_predictions({"a": [1.5], "b": [0.5]})
    >>> ek.blend(pool).predict(new).round(1).tolist()  # no mean could learn that the members add up
    [2.0]
    """

    uses_all = True
    draw_rows = staticmethod(sample)

    def fit(
        self,
        predictions: Array,
        y: Array | None = None,
        present: Array | None = None,
        sample_weight: Array | None = None,
        groups: Array | None = None,
        metric: Metric | None = None,
        ordered: bool = False,
        out_of_bag: bool = False,
        chances: Array | None = None,
    ) -> None:
        self.weights_ = np.full(len(predictions), 1 / len(predictions))
        self.layers_: Layers | None = None
        self.vote_: WeightedVote | None = None
        self.class_factors_: Array | None = None
        self.shift_, self.nonnegative_ = 0.0, False
        if y is None or out_of_bag:
            self.description_ = (
                f"The plain mean or vote, as {'there is no target' if y is None else 'rows are out of bag'}."
            )
            return
        present = np.ones(predictions.shape[:2], bool) if present is None else present
        lesson = TrainingData.of(predictions, y, present, sample_weight, groups, chances)
        weighted = sample_weight is not None
        with one_thread():
            if predictions.ndim == 3 and _only_votes(lesson):
                scored, column = self._fit_vote(lesson)
            else:
                scored, column = self._fit_layers(lesson, metric, ordered, weighted)
        if metric is None or metric.built_in in (*LOSSES, "accuracy"):
            return
        loss = loss_on(scored.y, scored.weights, metric, weighted)
        if metric.needs is LABELS and np.ptp(scored.y) > 0:
            self.class_factors_ = tuning.class_factors(
                column, np.bincount(lesson.y, lesson.weights, column.shape[1]), loss
            )
        elif metric.needs is NUMBERS and self.layers_ is not None:
            self.shift_ = tuning.shift(column, scored.y, loss)

    def _fit_vote(self, lesson: TrainingData) -> tuple[TrainingData, Array]:
        if len(lesson) < FEW_ROWS:
            lesson = replace(lesson, weights=lesson.weights * (FEW_ROWS / 2 / lesson.weights.sum()))
        self.vote_, self.description_ = (
            WeightedVote(lesson),
            "A vote with learned weights, as the members give only labels.",
        )
        self.weights_ = self.vote_.weights / self.vote_.weights.sum()
        return lesson, self.vote_.predict(lesson.predictions)

    def _fit_layers(
        self, lesson: TrainingData, metric: Metric | None, ordered: bool, weighted: bool
    ) -> tuple[TrainingData, Array]:
        """Returns the rows for further tuning with the blend's predictions of them, held out where it stacks."""
        name, own = ("", None) if metric is None else (metric.name, metric.built_in)
        loss: Loss = "log" if lesson.predictions.ndim == 3 else "absolute" if "absolute" in name else "squared"
        aim = LOSSES.get(own, loss)
        loss = loss if loss == "log" else aim
        splits = list(lesson.splits(ordered)) if len(lesson) >= FEW_ROWS and np.ptp(lesson.y) > 0 else []
        if not splits:
            self.weights_ = mean_weights(lesson, aim)
            self.description_ = "A weighted mean, as the rows are too few or too alike to test anything more."
            return lesson, mean(lesson.predictions, self.weights_, lesson.present)

        columns, steadiness = [], []
        for train, test in splits:
            layers, held = Layers(lesson[train], loss), lesson[test]
            columns.append(layers.predict(held.predictions, held.present))
            steadiness.append(layers.steadiness(held.predictions, held.present))
        held, trials = lesson[np.concatenate([test for _, test in splits])], np.concatenate(columns, axis=1)
        self.shares_ = best_shares(trials, held, held.weights * np.concatenate(steadiness), aim)
        if metric is not None and own not in LOSSES and metric.needs in ("numbers", "probabilities"):
            loss_of = loss_on(held.y, held.weights, metric, weighted)
            self.shares_ = search_simplex(trials, np.ones(trials.shape[:2], bool), self.shares_, loss_of)

        self.layers_ = layers if lesson.can_spare_rows(ordered) else Layers(lesson, loss)
        if ordered:
            self.shares_[1:] *= steady_share(lesson, mean(lesson.predictions, self.layers_.weights, lesson.present))
            self.shares_[0] = max(0, 1 - self.shares_[1:].sum())
        self.nonnegative_ = loss != "log" and bool(lesson.y.min() >= 0)
        self.weights_ = _closest_linear_weights(self.layers_, self.shares_, lesson)
        parts = [f"{share:.0%} {layer}" for share, layer in zip(self.shares_, NAMES) if share >= 0.005]
        self.description_ = (
            f"Chosen on held-out rows: {', '.join(parts)}. The weights show how much each member matters."
        )
        return held, weighted_sum(self.shares_, trials)

    def combine(self, predictions: Array, present: Array | None = None) -> Array:
        if self.vote_ is not None:
            return self.vote_.predict(predictions)
        if self.layers_ is None:
            return mean(predictions, self.weights_, present)
        present = np.ones(predictions.shape[:2], bool) if present is None else present
        column = weighted_sum(self.shares_, self.layers_.predict(predictions, present)) + self.shift_
        if self.nonnegative_:  # a count or a price goes below 0 only as far as some member does
            column = np.maximum(column, np.fmin.reduce(predictions, axis=0, initial=0))
        return column

    def decide(self, supports: Array) -> Array:
        return (supports if self.class_factors_ is None else supports * self.class_factors_).round(12).argmax(axis=1)

    def describe(self) -> str:
        if self.class_factors_ is None:
            return self.description_ + (f" It adds {self.shift_:.3g} to suit the metric." if self.shift_ else "")
        if len(self.class_factors_) == 2:
            threshold = self.class_factors_[0] / self.class_factors_.sum()
            return f"{self.description_} It predicts the last class above a probability of {threshold:.2g}."
        return f"{self.description_} The classes' thresholds are tuned to the metric."


def _only_votes(lesson: TrainingData) -> bool:
    parts = (lesson.predictions[:, rows] for rows in chunks(lesson.predictions))
    return not any(((part > 0) & (part < 1)).any() for part in parts)


def _closest_linear_weights(layers: Layers, shares: Array, lesson: TrainingData) -> Array:
    lesson = lesson[np.arange(0, len(lesson), -(-len(lesson) // SUMMARY_ROWS))]
    filled, _ = layers.inputs(lesson.predictions, lesson.present)
    values = np.concatenate([filled, [weighted_sum(shares, layers.predict(lesson.predictions, lesson.present))]])
    if values.ndim == 3:
        values = evidence(values)
        values -= values.mean(axis=2, keepdims=True)
    values -= values.mean(axis=1, keepdims=True)
    values[:-1] *= per_row(lesson.present[layers.seen_members], values)  # no credit for what was filled in
    products = gram(values, lesson.weights)
    weights = np.zeros(len(layers.weights))
    weights[layers.seen_members] = solve_nonnegative(products[:-1, :-1], products[-1, :-1])
    return weights / weights.sum() if weights.any() else layers.weights
