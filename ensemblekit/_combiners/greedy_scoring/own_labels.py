"""Shortcuts for functions that read the target's own labels, so that a search costs little more than calling them."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ensemblekit._combiners.greedy_scoring.any_metric import Mixture
from ensemblekit._combiners.protocol import TIE
from ensemblekit._metrics.metric import Metric
from ensemblekit._utils.arrays import Array


class OwnLabelsMixture(Mixture):
    """It decodes the truth once, and not for each candidate."""

    def loss_on(self, metric: Metric, y: Array, sample_weight: Array | None) -> Callable[[Array], float]:
        truth = metric._truth(y)
        inputs = metric._fixed_inputs | metric._row_inputs(len(y), sample_weight, None)
        return lambda column: metric._as_loss(lambda: metric._evaluate(truth, self.predicted(column), inputs))

    def predicted(self, column: Array) -> Array:
        return self.metric._predicted(column)


class PositiveClassMixture(OwnLabelsMixture):
    """Of two classes it averages only the one that the function reads."""

    def member_values(self, member: int) -> Array:
        return self.supports(member)[:, self.positive]

    def predicted(self, column: Array) -> Array:
        return column


class TwoLabelsMixture(OwnLabelsMixture):
    """Labels of two classes, with no member absent. One comparison gives a candidate's labels."""

    def prepare(self) -> None:
        self.leads = np.array([np.diff(self.supports(member))[:, 0] for member in range(self.n_members)])
        super().prepare()

    def member_values(self, member: int) -> Array:
        return self.leads[member]

    def _candidate_codes(self, step: float) -> Iterator[Array]:
        needed = (TIE * (self.weights.sum() + step) - self.totals) / step
        return ((lead > needed).view(np.int8) for lead in self.leads)

    @cached_property
    def labels_are_codes(self) -> bool:
        classes = self.metric._classes
        return classes is not None and classes.dtype.kind in "biuf" and classes.tolist() == [0, 1]

    def predicted(self, column: Array) -> Array:
        if self.labels_are_codes:
            return column.astype(np.asarray(self.metric._classes).dtype)
        return super().predicted(column)
