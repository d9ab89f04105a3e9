"""Three ways to combine, from simple to flexible, fitted on the same rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemblekit._combiners.auto.aim import Aim
from ensemblekit._combiners.auto.classification import ClassificationStacks
from ensemblekit._combiners.auto.imputation import FactorImputer
from ensemblekit._combiners.auto.regression import RegressionStacks
from ensemblekit._combiners.auto.training_data import MAX_MEMBERS, TrainingData
from ensemblekit._combiners.solvers.leave_one_out import LeaveOneOut
from ensemblekit._combiners.solvers.simplex import Loss, left_out_weights, simplex_weights
from ensemblekit._combiners.voting import mean, mean_by_row
from ensemblekit._data.outputs import NUMBERS, PROBABILITIES
from ensemblekit._utils.arrays import ALL, Array, batch_slices

LAYER_NAMES = ("weighted mean", "linear stack", "non-linear stack")
MIN_STACKING_ROWS = 50
CHUNK_CELLS = 2**17  # so that the features of a chunk stay in the processor's cache
PRIOR_ROWS = {"log": 10, "squared": 2, "absolute": 2}  # a few confident mistakes dominate log loss, so it needs more
LONG_LIST_PRIOR_ROWS = 32  # so many weights overfit more easily, and are used where averaging many helps


def mean_weights(data: TrainingData, aim: Aim) -> Array:
    """The best weights for a mean, shrunk towards equal ones by a prior that counts as a few rows."""
    weights = simplex_weights(*_problem_of_mean(data, aim), tolerance=1e-4)
    return aim.refine(weights, data.predictions, data.present, data)


def _problem_of_mean(data: TrainingData, aim: Aim) -> tuple[Array, Array, Array, Array, Loss, float]:
    prior_rows = LONG_LIST_PRIOR_ROWS if len(data.present) > MAX_MEMBERS else PRIOR_ROWS[aim.loss]
    shrinkage = prior_rows / max(data.weights.sum(), MIN_STACKING_ROWS)
    return data.predictions, data.y, data.present, data.weights, aim.loss, shrinkage


class LayerFit:
    """Fits `layers`, and knows what they make of their own training rows.

    They read only the mask `members`, and `data` holds just those. Without `imputes`, all must be present on every row
    that they are ever given.
    """

    def __init__(self, data: TrainingData, aim: Aim, members: Array, imputes: bool = True) -> None:
        self.data = data = data.covered()
        self.aim = aim
        self.weights = mean_weights(data, aim)
        imputer = FactorImputer(data) if imputes else None
        self.imputed = data.predictions if imputer is None else imputer.impute(data.predictions, data.present)
        blended = mean(self.imputed, self.weights)
        stacks: ClassificationStacks | RegressionStacks
        if data.kind is PROBABILITIES:
            stacks = ClassificationStacks()
            self.stack_columns = stacks.fit(self.imputed, blended, data)
        else:
            stacks = RegressionStacks()
            quantile = aim.quantile if aim.loss == "absolute" else None
            self.stack_columns = stacks.fit(self.imputed, blended, data, quantile)
        self.layers = Layers(np.zeros(len(members)), members, imputer, stacks)
        self.layers.weights[members] = self.weights

    @cached_property
    def weighted_mean(self) -> Array:
        return mean(self.data.predictions, self.weights, self.data.present)

    def columns(self) -> Array:
        """The three layers' columns for the training rows."""
        return np.stack([self.weighted_mean, *self.stack_columns(None)])

    def left_out_columns(self) -> Array:
        """About what the layers would predict for each training row, had they not seen it or its group."""
        leave_out = LeaveOneOut(self.data.groups)
        weights = left_out_weights(*_problem_of_mean(self.data, self.aim), self.weights, leave_out)
        weighted_mean = mean_by_row(self.data.predictions, weights, self.data.present)
        stacks = self.stack_columns(leave_out)
        if self.data.kind is NUMBERS:  # its stacks are added to the mean, so they move with it
            shifts = weighted_mean - self.weighted_mean
            stacks = [column + shifts for column in stacks]
        return np.stack([weighted_mean, *stacks])


@dataclass(eq=False)
class Layers:
    """A weighted mean of `seen_members`, a mask of the pool's, and a linear and a non-linear stack on top of it."""

    weights: Array
    seen_members: Array
    imputer: FactorImputer | None
    stacks: ClassificationStacks | RegressionStacks

    def stack_inputs(self, predictions: Array, present: Array) -> tuple[Array, Array]:
        """The seen members' predictions with missing values imputed, and their weighted mean."""
        seen = ALL if self.seen_members.all() else self.seen_members  # a slice makes no copy
        imputed = predictions[seen] if self.imputer is None else self.imputer.impute(predictions[seen], present[seen])
        return imputed, mean(imputed, self.weights[self.seen_members])

    def predict(self, predictions: Array, present: Array) -> Array:
        """The three layers' columns, stacked on the first axis."""
        chunk_rows = max(256, min(2048, CHUNK_CELLS // predictions[self.seen_members, 0].size))
        chunks = batch_slices(present.shape[1], chunk_rows)
        return np.concatenate([self._predict_chunk(predictions[:, rows], present[:, rows]) for rows in chunks], axis=1)

    def _predict_chunk(self, predictions: Array, present: Array) -> Array:
        imputed, blended = self.stack_inputs(predictions, present)
        linear, nonlinear = self.stacks.predict(imputed, blended)
        weighted_mean = blended if present[self.seen_members].all() else mean(predictions, self.weights, present)
        columns = np.stack([weighted_mean, linear, nonlinear])
        if not self.seen_members.all():  # the stacks know nothing about a row that has only unseen members
            only_unseen = ~present[self.seen_members].any(axis=0)
            columns[1:, only_unseen] = weighted_mean[only_unseen]
        return columns

    def row_importance(self, predictions: Array, present: Array) -> Array:
        """How much each row should count when the layers are compared."""
        if isinstance(self.stacks, ClassificationStacks):
            return np.ones(present.shape[1])
        return self.stacks.agreement(*self.stack_inputs(predictions, present))
