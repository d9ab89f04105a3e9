"""The `auto` combiner: it chooses a model for the pool, and weighs that model's layers on held-out rows."""

from dataclasses import replace
from math import ceil

import numpy as np

from ensemblekit._combiners.auto.aim import Aim
from ensemblekit._combiners.auto.classification import WeightedVote
from ensemblekit._combiners.auto.layer_weights import drift_discount, geometric_mean
from ensemblekit._combiners.auto.layers import LAYER_NAMES, MIN_STACKING_ROWS, LayerFit, Layers, mean_weights
from ensemblekit._combiners.auto.shortlist import LONG_LIST, Shortlist
from ensemblekit._combiners.auto.training_data import MAX_MEMBERS, TrainingData, draw_rows
from ensemblekit._combiners.auto.trial import fit_and_try
from ensemblekit._combiners.diverged import usual_limits, wild_numbers
from ensemblekit._combiners.solvers.chunking import gram, row_chunks
from ensemblekit._combiners.solvers.least_squares import solve_nonnegative
from ensemblekit._combiners.stack import smoothed_log
from ensemblekit._combiners.voting import mean
from ensemblekit._data.outputs import NUMBERS, PROBABILITIES, kind_of_stack, per_row
from ensemblekit._metrics.metric import Metric
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, weighted_sum
from ensemblekit._utils.threads import one_thread

MAX_SUMMARY_ROWS = 2_000  # for the weights that summarise the stacks


@combiners.register("auto")
class Auto:
    """The default combiner: a weighted mean, corrected by stacking as far as held-out rows support it.

    It fits three layers to the out-of-fold predictions of the base learners, each shrunk towards the first:

    1. the mean with the best non-negative weights (Breiman, 1996);
    2. a linear stack (Wolpert, 1992), a meta-learner that can also sharpen, recalibrate and remove bias;
    3. a non-linear stack, by kernel regression on the members' predictions.

    Their shares of the answer are those that do best on held-out rows, as in the super learner (van der Laan et al.,
    2007). One Newton step from the fit tells how each row would be predicted if it were left out (Rahnama Rad and
    Maleki, 2020). Where that step cannot serve, as with large groups or time order, an inner cross-validation keeps
    groups whole and time in order. Where errors drift over time, the stacks' shares shrink. The fewer the rows, the
    more evidence the non-linear stack needs.

    Missing predictions, as in multimodal data, are imputed from the members present. So independent views add up their
    evidence and duplicates do not, even in a pattern of absence that the training rows never had. A wild number, which
    lies more than ten times the target's range from the member's median, counts as missing.

    Classes are fitted by log loss, since true probabilities also give the best ranks and labels. Numbers are fitted
    by squared, absolute or pinball loss, whichever the metric behaves like. Any other metric of numbers, probabilities
    or ranks then chooses the mean's weights and the shares and, for numbers, a shift or a factor.

    With labels only it is a vote with learned weights. With under 50 rows, or none to hold out, it is the weighted
    mean alone. With no target, or out of bag, it is the plain mean or vote. Of a large pool it reads a sample of
    about 29,000 rows, or fewer if members and classes are many.

    Of more than 64 members, as from a tuning run, it reads the 32 that give the best weighted mean, chosen anew in each
    inner split. If held-out rows show that the others clearly add something, as independent views do, it tries 128.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        How much each member matters, summing to 1, shown as ``blend.weights``. These are the weights of the mean or
        vote or, with stacks, those of the non-negative linear rule that is closest to the whole blend.
    used_ : ndarray of bool of shape (n_members,)
        The members that it reads. The others need not be refitted or run.
    shares_ : ndarray of shape (3,)
        The three layers' shares. It is set only if the stacks were fitted.
    shift_ : float
        The constant that is added to numbers to suit the metric, or 0.
    scale_ : float
        The factor on numbers to suit the metric, or 1.
    floor_ : float
        The lowest prediction, if the metric cannot score 0 or negative numbers.
    nonnegative_ : bool
        Whether the stacks were fitted to numbers of which none was negative. If so, a prediction goes below 0 only as
        far as some member's does.
    geometric_ : bool
        Whether the layers' probabilities are pooled by a geometric mean, as they are for log loss.
    limits_ : ndarray of shape (2, n_members, 1) or None
        Each member's lowest and highest number that is not wild.
    description_ : str
        Which model was chosen, and why.

    See Also
    --------
    ensemblekit.compare : Test whether it beats simpler combiners and the best member.

    Examples
    --------
    The target is the sum of the two members, which no mean could learn:

    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> a, b = np.random.default_rng(0).normal(size=(2, 500))
    >>> pool = ek.Pool.from_predictions({"a": a, "b": b}, y=a + b)
    >>> new = ek.Pool.from_predictions({"a": [1.5], "b": [0.5]})
    >>> ek.blend(pool, "auto").predict(new).round(1).tolist()
    [2.0]
    """

    uses_all = True  # of all but the largest pools
    skips_diverged = True
    scale_ = 1.0
    floor_ = -np.inf
    geometric_ = False
    limits_: Array | None = None
    draw_rows = staticmethod(draw_rows)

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
        self.shift_ = 0.0
        self.scale_ = 1.0
        self.floor_ = -np.inf
        self.nonnegative_ = False
        self.geometric_ = False
        self.limits_ = None
        self.used_ = np.ones(len(predictions), bool)
        if y is None:
            self.description_ = "The plain mean or vote, as there is no target."
            return
        if out_of_bag:
            self.description_ = "The plain mean or vote, as rows are out of bag."
            return

        if present is None:
            present = np.ones(predictions.shape[:2], bool)
        if kind_of_stack(predictions) is NUMBERS:
            self.limits_ = usual_limits(predictions, y)
            predictions, present = self._without_wild(predictions, present)
        metric_groups = None if metric is None else metric._groups
        data = TrainingData.from_arrays(predictions, y, present, sample_weight, groups, chances, metric_groups)
        with one_thread():
            if _has_only_votes(data):
                self._fit_vote(data)
            else:
                self._fit_layers(data, Aim.of(metric, data, user_weighted=sample_weight is not None), ordered)

    def _without_wild(self, predictions: Array, present: Array) -> tuple[Array, Array]:
        """With wild numbers absent."""
        if self.limits_ is not None:
            wild = wild_numbers(predictions, self.limits_)
            if wild.any():
                return np.where(wild, np.nan, predictions), present & ~wild
        return predictions, present

    def _fit_vote(self, data: TrainingData) -> None:
        if len(data) < MIN_STACKING_ROWS:  # against the prior, every small pool counts as the same number of rows
            data = replace(data, weights=data.weights * (MIN_STACKING_ROWS / 2 / data.weights.sum()))
        if len(data.present) > LONG_LIST:
            self.used_ = Shortlist(data, "squared", LONG_LIST).choose()
        self.vote_ = WeightedVote(data.of_members(self.used_), self.used_)
        self.weights_ = self.vote_.weights / self.vote_.weights.sum()
        self.description_ = "A vote with learned weights, as the members give only labels."

    def _fit_layers(self, data: TrainingData, aim: Aim, ordered: bool) -> None:
        self.floor_ = aim.floor
        tried = fit_and_try(data, aim, ordered)
        if tried is None:
            if len(data.present) > LONG_LIST:
                self.used_ = Shortlist(data, aim.for_layers(data).loss, LONG_LIST).choose()
            self.weights_[:] = 0
            self.weights_[self.used_] = mean_weights(data.of_members(self.used_).covered(), aim)
            self.description_ = "A weighted mean, as the rows are too few or too alike to test anything more."
            return
        fit, trial = tried
        columns = trial.columns
        self.shares_ = aim.refine(trial.shares, columns, np.ones(columns.shape[:2], bool), trial.held_out)

        layers = fit.layers
        if len(data.present) > MAX_MEMBERS:
            self.used_ = layers.seen_members
        if ordered:
            self.shares_[1:] *= drift_discount(data, mean(data.predictions, layers.weights, data.present))
            self.shares_[0] = max(0, 1 - self.shares_[1:].sum())
        self.layers_ = layers
        self.geometric_ = aim.loss == "log" and aim.metric is None and bool(self.shares_[0] < 1)
        self.nonnegative_ = data.kind is NUMBERS and bool(data.y.min() >= 0)
        self.weights_ = _closest_linear_weights(fit, self.shares_)
        shares = ", ".join(f"{share:.0%} {name}" for share, name in zip(self.shares_, LAYER_NAMES) if share >= 0.005)
        self.description_ = f"Chosen on held-out rows: {shares}. The weights show how much each member matters."
        self.scale_, self.shift_ = aim.scale_and_shift(weighted_sum(self.shares_, columns), trial.held_out)

    def combine(self, predictions: Array, present: Array | None = None) -> Array:
        if self.vote_ is not None:
            return self.vote_.predict(predictions)
        if present is None:
            present = np.ones(predictions.shape[:2], bool)
        predictions, present = self._without_wild(predictions, present)
        if self.layers_ is None:
            return np.maximum(mean(predictions, self.weights_, present), self.floor_)
        columns = self.layers_.predict(predictions, present)
        if self.geometric_:
            return geometric_mean(self.shares_, columns)
        column = weighted_sum(self.scale_ * self.shares_, columns) + self.shift_
        if self.nonnegative_:  # a count or a price goes below 0 only as far as some member does
            column = np.maximum(column, np.fmin.reduce(predictions, axis=0, initial=0))
        return np.maximum(column, self.floor_, out=column)

    def decide(self, supports: Array) -> Array:
        return supports.round(12).argmax(axis=1)

    def describe(self) -> str:
        if self.scale_ != 1:
            return f"{self.description_} It multiplies by {self.scale_:.3g} to suit the metric."
        if self.shift_:
            return f"{self.description_} It adds {self.shift_:.3g} to suit the metric."
        return self.description_


def _has_only_votes(data: TrainingData) -> bool:
    """Whether every probability is 0 or 1."""
    if data.kind is not PROBABILITIES:
        return False
    chunks = (data.predictions[:, rows] for rows in row_chunks(data.predictions))
    return not any(((chunk > 0) & (chunk < 1)).any() for chunk in chunks)


def _closest_linear_weights(fit: LayerFit, shares: Array) -> Array:
    """Regress the blend on the members with non-negative weights, and scale those to sum to 1."""
    data = fit.data
    layers = fit.layers
    rows = slice(None, None, ceil(len(data) / MAX_SUMMARY_ROWS))
    values = np.concatenate([fit.imputed[:, rows], [weighted_sum(shares, fit.columns()[:, rows])]])
    if data.kind is PROBABILITIES:
        values = smoothed_log(values)
        values -= np.einsum("mrc->mr", values)[..., None] / data.n_classes  # `mean` is slow along a short axis
    values -= np.einsum("mr...->m...", values)[:, None] / values.shape[1]
    values[:-1] *= per_row(data.present[:, rows], values)  # a member gets no credit for imputed values
    products = gram(values, data.weights[rows])
    weights = np.zeros(len(layers.weights))
    weights[layers.seen_members] = solve_nonnegative(products[:-1, :-1], products[-1, :-1])
    if not weights.any():
        return layers.weights
    return weights / weights.sum()
