"""How the layers of `auto` do on held-out rows: by leaving out one row at a time, or by an inner cross-validation."""

import numpy as np
import pandas as pd

from ensemblekit._combiners.auto.aim import Aim
from ensemblekit._combiners.auto.layer_weights import best_shares
from ensemblekit._combiners.auto.layers import MIN_STACKING_ROWS, LayerFit
from ensemblekit._combiners.auto.shortlist import LONG_LIST, SHORT_LIST, Shortlist
from ensemblekit._combiners.auto.training_data import MAX_MEMBERS, TrainingData
from ensemblekit._combiners.voting import mean
from ensemblekit._data.outputs import PROBABILITIES, per_row
from ensemblekit._utils.arrays import ALL, Array, Rows, weighted_sum

TrainTestPairs = list[tuple[Array, Array]]

CLEAR_GAIN = 3.0  # standard errors
MAX_GROUP_SIZE = 2  # the mean over the rows; leaving out more moves the fit too far for one step


class Trial:
    """The layers' held-out `columns` for some `rows`, and their best `shares`."""

    def __init__(self, data: TrainingData, aim: Aim, rows: Rows, columns: Array, row_importance: Array) -> None:
        self.rows = rows
        self.held_out = data
        if not isinstance(rows, slice):
            self.held_out = data.of_members(np.arange(len(data.present)) == 0)[rows]  # no prediction is read
        self.columns = columns
        self.shares = best_shares(columns, self.held_out, self.held_out.weights * row_importance, aim.loss)

    def errors(self) -> Array:
        y = self.held_out.y
        truth = np.eye(self.held_out.n_classes)[y] if self.held_out.kind is PROBABILITIES else y
        return truth - weighted_sum(self.shares, self.columns)

    def squared_error(self) -> float:
        return float(np.sum(self.held_out.weights @ self.errors() ** 2))

    def misses(self, column: Array) -> bool:
        """Whether what this column adds to the blend clearly predicts the blend's errors, by a score test."""
        parts = (column[self.rows], weighted_sum(self.shares, self.columns), self.errors())
        column, blended, errors = (values - values.mean(axis=0) for values in parts)
        news = column - blended * (np.vdot(column, blended) / (np.vdot(blended, blended) + 1e-300))
        scores = (news * errors * per_row(self.held_out.weights, errors[None])).reshape(len(errors), -1).sum(axis=1)
        return bool(scores.sum() > CLEAR_GAIN * np.linalg.norm(scores))


def fit_and_try(data: TrainingData, aim: Aim, ordered: bool) -> tuple[LayerFit, Trial] | None:
    """The final layers and their trial. There are none if no rows can be held out, or the target is constant."""
    if len(data) < MIN_STACKING_ROWS or np.ptp(data.y) == 0:
        return None
    if not ordered and _can_leave_one_out(data, aim.for_layers(data)):
        members = np.logical_or.reduce(data.present, axis=1)
        fit = LayerFit(data.of_members(members), aim.for_layers(data), members)
        row_importance = fit.layers.row_importance(data.predictions, data.present)
        return fit, Trial(data, aim, ALL, fit.left_out_columns(), row_importance)

    splits = list(data.splits(ordered))
    if not splits:
        return None
    shortlist, fit, trial = _best_cross_validation(data, splits, aim)
    if not data.can_skip_refit(ordered):
        members = shortlist.choose()
        fit = LayerFit(data.of_members(members), aim.for_layers(data), members)
    return fit, trial


def _can_leave_one_out(data: TrainingData, aim: Aim) -> bool:
    """It takes smooth losses and no choice of members. Of a sample, one held-out part costs no more."""
    if aim.loss == "absolute" or aim.metric is not None or len(data.present) > MAX_MEMBERS:
        return False
    if data.groups is None:
        return not data.sampled
    sizes = np.bincount(pd.factorize(data.groups)[0])
    return bool(sizes @ sizes <= MAX_GROUP_SIZE * len(data))


def _best_cross_validation(data: TrainingData, splits: TrainTestPairs, aim: Aim) -> tuple[Shortlist, LayerFit, Trial]:
    """That of the short list, unless the long one does better.

    That is tried only if the plain mean of all members knows something more, as with independent views or bagged trees.
    """
    short = _cross_validate(data, splits, aim, SHORT_LIST)
    if len(data.present) <= MAX_MEMBERS or not short[-1].misses(mean(data.predictions, None, data.present)):
        return short
    return min(short, _cross_validate(data, splits, aim, LONG_LIST), key=lambda result: result[-1].squared_error())


def _cross_validate(
    data: TrainingData, splits: TrainTestPairs, aim: Aim, size: int
) -> tuple[Shortlist, LayerFit, Trial]:
    """With the last split's fit. Each split chooses its own `size` members, so the held-out rows have no say in it."""
    shortlist = Shortlist(data, aim.for_layers(data).loss, size)
    imputes = data.sampled or not data.present.all()  # the layers of a sample may be kept for new rows
    columns = []
    row_importance = []
    for train, test in splits:
        members = shortlist.choose(train)
        fit = LayerFit(data.of_members(members)[train], aim.for_layers(data), members, imputes)
        held_out = data[test]
        columns.append(fit.layers.predict(held_out.predictions, held_out.present))
        row_importance.append(fit.layers.row_importance(held_out.predictions, held_out.present))
    rows = np.concatenate([test for _, test in splits])
    return shortlist, fit, Trial(data, aim, rows, np.concatenate(columns, axis=1), np.concatenate(row_importance))
