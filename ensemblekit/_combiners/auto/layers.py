"""Three ways to combine, from cautious to flexible, fitted on the same rows."""

import numpy as np

from ensemblekit._combiners.auto.classification import ClassificationStacks
from ensemblekit._combiners.auto.imputation import FactorImputer
from ensemblekit._combiners.auto.regression import RegressionStacks
from ensemblekit._combiners.auto.training_data import TrainingData
from ensemblekit._combiners.solvers.simplex import Loss, simplex_weights
from ensemblekit._combiners.voting import mean
from ensemblekit._utils.arrays import ALL, Array, batch_slices

NAMES = ("weighted mean", "linear stack", "non-linear stack")
FEW_ROWS = 50
PART_CELLS = 2**17  # so that the features of the rows at hand stay in the processor's cache
PRIOR_ROWS = {"log": 5, "squared": 2, "absolute": 2}  # log loss hangs on a few confident mistakes, so it needs more


def mean_weights(lesson: TrainingData, loss: Loss) -> Array:
    """The best weights for a mean, shrunk towards equal ones by a few rows' worth."""
    shrinkage = PRIOR_ROWS[loss] / max(lesson.weights.sum(), FEW_ROWS)
    return simplex_weights(lesson.predictions, lesson.y, lesson.present, lesson.weights, loss, shrinkage, 1e-4)


class Layers:
    """A weighted mean, and a linear and a non-linear stack on top of it."""

    def __init__(self, lesson: TrainingData, loss: Loss) -> None:
        self.weights = mean_weights(lesson, loss)
        self.seen_members = lesson.present.any(axis=1)
        if not self.seen_members.all():
            lesson = TrainingData(
                lesson.predictions[self.seen_members], lesson.y, lesson.present[self.seen_members], lesson.weights, None
            )
        self.imputer = FactorImputer(lesson)
        filled = self.imputer.fill(lesson.predictions, lesson.present)
        mixed = mean(filled, self.weights[self.seen_members])
        self.stacks = (
            ClassificationStacks(filled, mixed, lesson)
            if filled.ndim == 3
            else RegressionStacks(filled, mixed, lesson, absolute=loss == "absolute")
        )

    def inputs(self, predictions: Array, present: Array) -> tuple[Array, Array]:
        """The known members' predictions with the gaps filled, and their weighted mean."""
        known = ALL if self.seen_members.all() else self.seen_members
        filled = self.imputer.fill(predictions[known], present[known])
        return filled, mean(filled, self.weights[self.seen_members])

    def predict(self, predictions: Array, present: Array) -> Array:
        """The three columns, stacked as members are."""
        parts = batch_slices(present.shape[1], max(256, min(2048, PART_CELLS // predictions[:, 0].size)))
        return np.concatenate([self._predict(predictions[:, rows], present[:, rows]) for rows in parts], axis=1)

    def _predict(self, predictions: Array, present: Array) -> Array:
        mixed = mean(predictions, self.weights, present)
        columns = np.stack([mixed, *self.stacks.predict(*self.inputs(predictions, present))])
        if not self.seen_members.all():  # a member that was absent in training can only be taken at its word
            strangers = ~present[self.seen_members].any(axis=0)
            columns[1:, strangers] = mixed[strangers]
        return columns

    def steadiness(self, predictions: Array, present: Array) -> Array:
        """How much each row should count when the layers are compared."""
        if isinstance(self.stacks, ClassificationStacks):
            return np.ones(present.shape[1])
        return self.stacks.steadiness(*self.inputs(predictions, present))
