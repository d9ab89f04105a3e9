"""The kinds of decision. Each is called with a blend's column, none of it absent, and holds only plain data."""

from dataclasses import dataclass

import numpy as np

from ensemblekit._utils.arrays import Array


def positive_support(supports: Array, positive: int, reads_scores: bool) -> Array:
    """What a threshold is set on: the positive class's probability.

    Two scores need not sum to 1, so there it is the positive class's lead, moved so that 0.5 is a tie.
    """
    if reads_scores:
        return (1 + supports[:, positive] - supports[:, 1 - positive]) / 2
    return supports[:, positive]


def as_proba(supports: Array, temperature: float | None) -> Array:
    """Probabilities as they are, or with a temperature the softmax of scores."""
    if temperature is None:
        return supports
    odds = np.exp((supports - supports.max(axis=1, keepdims=True)) / temperature)
    return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Threshold:
    """The class at position `positive` where its support is at least `value`, and otherwise the other one."""

    value: float
    positive: int
    reads_scores: bool = False
    description: str = ""

    def __call__(self, supports: Array) -> Array:
        reached = positive_support(supports, self.positive, self.reads_scores) >= self.value
        return np.where(reached, self.positive, 1 - self.positive)

    def recentre(self, proba: Array) -> Array:
        """Probabilities whose likeliest class is this decision's. The map is affine, so that holds of their means."""
        lead = (proba[:, self.positive] - min(self.value, 1)) / 2
        return 0.5 + np.outer(lead, [-1, 1] if self.positive else [1, -1])


@dataclass(frozen=True, eq=False)
class ClassFactors:
    """The likeliest class once each probability is multiplied by its factor or, with `costs`, the cheapest.

    `costs` has a row for each true class and a column for each predicted one.
    """

    factors: Array
    costs: Array | None = None
    temperature: float | None = None
    description: str = ""

    def __call__(self, supports: Array) -> Array:
        merits = as_proba(supports, self.temperature) * self.factors
        if self.costs is not None:
            merits = merits @ -self.costs
        return merits.round(12).argmax(axis=1)

    def recentre(self, proba: Array) -> Array:
        """As `Threshold.recentre`."""
        n_classes = len(self.factors)
        merits = np.diag(self.factors) if self.costs is None else self.factors[:, None] * -self.costs
        merits = merits - merits.mean(axis=1, keepdims=True)
        return (1 + proba @ merits / (np.abs(merits).max() or 1)) / n_classes


@dataclass(frozen=True, eq=False)
class CutPoints:
    """The grade whose range holds the number, or for ordered classes the expected position among them.

    Each of the rising `cuts` starts the next of the `grades`, which are None for classes.
    """

    cuts: Array
    grades: Array | None = None
    temperature: float | None = None
    description: str = ""

    def __call__(self, column: Array) -> Array:
        if self.grades is None:
            return np.searchsorted(self.cuts, expected_position(as_proba(column, self.temperature)), side="right")
        return self.grades[np.searchsorted(self.cuts, column, side="right")]


def expected_position(proba: Array) -> Array:
    return proba @ np.arange(proba.shape[1])


Decision = Threshold | ClassFactors | CutPoints
