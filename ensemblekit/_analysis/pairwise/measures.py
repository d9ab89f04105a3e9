"""The measures of a pair of members, and `pairwise`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.exceptions import UndefinedMetricWarning

from ensemblekit._analysis.pairwise.contingency import chance_disagreement, label_disagreement, label_shares, outcomes
from ensemblekit._analysis.pairwise.correlation import correlations
from ensemblekit._analysis.pairwise.kendall_sampled import DECIMALS, DRAWS, estimated_kendall, is_too_large_to_sort
from ensemblekit._analysis.tables import Table
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing, unknown


def _q(pool: Pool) -> Array:
    both, first, second, neither = outcomes(pool)
    return (both * neither - first * second) / (both * neither + first * second)


def _correlation(pool: Pool) -> Array:
    both, first, second, neither = outcomes(pool)
    spread = (both + first) * (second + neither)
    return (both * neither - first * second) / np.sqrt(spread * spread.T)


def _disagreement(pool: Pool) -> Array:
    counts = outcomes(pool)
    return (counts.first_only + counts.second_only) / counts.total


def _double_fault(pool: Pool) -> Array:
    counts = outcomes(pool)
    return counts.neither / counts.total


def _kappa(pool: Pool) -> Array:
    return 1 - label_disagreement(pool) / chance_disagreement(label_shares(pool))


@dataclass(frozen=True)
class Measure:
    """A measure of pairs. `flat` says what is the matter with a member for which it is undefined."""

    compute: Callable[[Pool], Array]
    title: str
    needs_classes: bool = False
    needs_truth: bool = False
    flat: str = ""

    def suits(self, pool: Pool) -> bool:
        return not ((self.needs_classes and pool.classes is None) or (self.needs_truth and pool._target is None))

    def __call__(self, pool: Pool) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            values = self.compute(pool)
        return (values + values.T) / 2  # symmetric to the last digit


def _correlating(method: str, of_errors: bool) -> Measure:
    what = "errors" if of_errors else "predictions"
    compute = partial(correlations, method=method, of_errors=of_errors)
    return Measure(compute, f"{method.title()} correlation of {what}", False, of_errors, f"constant {what}")


ONE_OUTCOME = "always right or always wrong"
MEASURES = {
    "error_pearson": _correlating("pearson", of_errors=True),
    "error_spearman": _correlating("spearman", of_errors=True),
    "q": Measure(_q, "Yule's Q of being right", True, True, ONE_OUTCOME),
    "correlation": Measure(_correlation, "Correlation of being right", True, True, ONE_OUTCOME),
    "disagreement": Measure(_disagreement, "Share of rows where just one is right", True, True),
    "double_fault": Measure(_double_fault, "Share of rows where both are wrong", True, True),
    "pearson": _correlating("pearson", of_errors=False),
    "spearman": _correlating("spearman", of_errors=False),
    "kendall": _correlating("kendall", of_errors=False),
    "label_disagreement": Measure(label_disagreement, "Share of rows with different labels", True),
    "kappa": Measure(_kappa, "Cohen's kappa of labels", True, False, "one label throughout"),
}


def measures_for(pool: Pool) -> list[str]:
    """The measures that suit a pool, the default first."""
    return [name for name, measure in MEASURES.items() if measure.suits(pool)]


def why_undefined(name: str, undefined: Array, members: list[str]) -> str:
    """Say which members, or else which pairs, have no value of a measure."""
    flat = [MEASURES[name].flat] if MEASURES[name].flat else []
    alone = undefined.diagonal()
    culprits = [member for member, culprit in zip(members, alone) if culprit]
    pairs = [(members[i], members[j]) for i, j in np.argwhere(np.triu(undefined & ~alone & ~alone[:, None]))]
    reasons = [f"{listing(culprits)} ({', or '.join([*flat, 'no rows'])})"] if culprits else []
    if pairs:
        reasons.append(
            f"the pairs {listing(pairs, 3)} ({' on their shared rows, or '.join([*flat, 'no rows in common'])})"
        )
    return f"{name} is undefined (NaN) for {' and for '.join(reasons)}."


def warn_once(sentences: list[str]) -> list[str]:
    """One warning with all the sentences, addressed to whoever asked the question."""
    if sentences:
        warnings.warn(" ".join(sentences), UndefinedMetricWarning, stacklevel=3)
    return sentences


def accuracies(pool: Pool) -> Array:
    counts = outcomes(pool)
    with np.errstate(invalid="ignore"):
        return counts.both.diagonal() / counts.total.diagonal()


def pairwise(pool: Pool, measure: str | None = None, exact: bool = False) -> pd.DataFrame:
    """How alike each two members are, on the rows that they share and with the pool's row weights.

    Parameters
    ----------
    measure : str, optional
        By default ``error_pearson``, or ``pearson`` if the pool has no truth.

        - ``q``, ``correlation``, ``disagreement``, ``double_fault``: of being right or wrong (Kuncheva and Whitaker,
          2003).
        - ``label_disagreement``, ``kappa``: of the predicted labels (Cohen, 1960). No truth is needed.
        - ``pearson``, ``spearman``, ``kendall``: of the predicted numbers or probabilities. No truth is needed.
        - ``error_pearson``, ``error_spearman``: of the residuals, or of the probability given to wrong classes.
    exact : bool
        Compute ``kendall`` exactly however long it takes. By default, where that means sorting over 100 million
        rows, it is estimated from a seeded sample with a standard error of at most 0.001, and a note says so.
        The other measures are always exact.

    Returns
    -------
    DataFrame
        A row and a column for each member. An undefined value is NaN, and one warning says why. For the plots,
        ``attrs["scores"]`` holds each member's accuracy or RMSE, where there is a truth.
        ``attrs["standard_error"]`` bounds the estimated values' standard errors, and is 0 if all are exact.

    Examples
    --------
    >>> pool = Pool.from_predictions({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}, y=[0, 0, 1, 0])
    >>> pairwise(pool, "disagreement")
         a    b
    a  0.0  0.5
    b  0.5  0.0
    """
    check_is_pool(pool)
    name = measures_for(pool)[0] if measure is None else measure
    if not isinstance(name, str) or name not in MEASURES:
        raise ValueError(unknown("measure", name, measures_for(pool)))
    chosen = MEASURES[name]
    if not chosen.suits(pool):
        lacking = "classes" if chosen.needs_classes and pool.classes is None else "the truth (y=, or truth= for files)"
        raise ValueError(
            f"The measure {name!r} needs {lacking}, which this pool lacks. "
            f"Without, choose from {listing(measures_for(pool), len(MEASURES))}."
        )
    estimating = name == "kendall" and not exact and is_too_large_to_sort(pool)
    values, error = estimated_kendall(pool) if estimating else (chosen(pool), 0.0)
    notes = warn_once([why_undefined(name, np.isnan(values), pool.names)] if np.isnan(values).any() else [])
    if error:
        notes.append(
            f"Estimated from a seeded sample of {DRAWS:,} pairs of rows, with a standard error of at most {error:g}, "
            f"and rounded to {DECIMALS} decimals. Pass exact=True for the exact values, which take longer."
        )
    table = Table(values, pool.names, pool.names)
    table.attrs = {"measure": name, "title": chosen.title + ", estimated" * bool(error)}
    table.attrs |= {"notes": notes, "standard_error": error}
    if pool._target is not None:
        metric, scores = ("rmse", pool.scores("rmse")) if pool.classes is None else ("accuracy", accuracies(pool))
        table.attrs |= {"metric": metric, "scores": dict(zip(pool.names, scores.tolist()))}
    return table
