"""All that one set of held-out rows teaches about trusting a blend."""

import numpy as np

from ensemblekit.analysis.trust.abstention import RiskCurve
from ensemblekit.analysis.trust.calibration import Chance, ErrorSize
from ensemblekit.analysis.trust.conformal import ENOUGH_ROWS, Conformal
from ensemblekit.analysis.trust.evidence import Evidence, pick
from ensemblekit.blending import Blend
from ensemblekit.columns import Array, take
from ensemblekit.evaluation import TIME_BLOCKS


def error_measure(blend: Blend) -> str:
    """What `max_error` limits."""
    return "error rate" if blend.classes is not None else "mae" if blend.metric.name == "mae" else "rmse"


def stretches(n_rows: int) -> Array:
    """Units for rows in time order, where neighbours err together."""
    return np.arange(n_rows) * TIME_BLOCKS // n_rows


class Lesson:
    """A calibrator, conformal scores and a risk curve, from the evidence about some `rows` of the blend's pool.

    In time order the rows come earliest first. It keeps neither the blend nor its features.
    """

    def __init__(self, blend: Blend, rows: Array, evidence: Evidence) -> None:
        pool = blend.pool
        y, groups = pool.truth("confidence")[rows], take(pool.groups, rows)
        weights = np.ones(len(rows)) if pool.sample_weight is None else pool.sample_weight[rows]
        self.calibrator: Chance | ErrorSize
        if pool.classes is None:
            errors = np.abs(y - evidence.answer)
            self.calibrator = ErrorSize(evidence, errors, weights)
            sizes = self.calibrator(evidence)
            trust, scores = -sizes, errors / sizes
        else:
            errors = (y != evidence.answer) * 1.0
            self.calibrator = Chance(evidence, errors == 0, weights, blend.combiner.traits.output == "scores")
            trust, scores = self.calibrator(evidence), pick(evidence.oddness, y)
        self.conformal = Conformal(scores, weights, groups, y, _kinds(evidence))
        units = stretches(len(rows)) if pool.ordered else groups
        self.curve = RiskCurve.learn(trust, errors, weights, units, error_measure(blend))
        self.n_rows, self.patterns = len(rows), np.unique(evidence.pattern)
        # The fewest members that it has seen often.
        self.fewest = int(np.sort(evidence.members)[min(ENOUGH_ROWS, len(rows)) - 1])

    def assess(self, evidence: Evidence) -> dict[str, Array]:
        """The columns that depend on neither the coverage nor the error limit."""
        values = self.calibrator(evidence)
        if isinstance(self.calibrator, Chance):
            return {"confidence": values, "risk": self.curve(values)}
        return {"expected_error": values, "risk": self.curve(-values)}

    def limits(self, evidence: Evidence, coverage: float, by_class: bool) -> Array:
        """The largest score to allow, of shape (rows, 1), or (rows, classes) by class."""
        labels = range(evidence.supports.shape[1]) if by_class and evidence.supports is not None else [None]
        return np.column_stack([self.conformal.limits(_kinds(evidence), coverage, label) for label in labels])


def _kinds(evidence: Evidence) -> dict[str, Array]:
    return {"members": evidence.members, "pattern": evidence.pattern}
