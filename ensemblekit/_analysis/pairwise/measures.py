"""The measures of a pair of members, and `pairwise`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import UndefinedMetricWarning

from ensemblekit._analysis.pairwise.contingency import (
    chance_disagreement,
    contingency_tables,
    label_disagreement,
    label_shares,
)
from ensemblekit._analysis.pairwise.correlation import correlations
from ensemblekit._analysis.pairwise.kendall_sampled import DECIMALS, N_DRAWS, estimated_kendall, is_too_large_to_sort
from ensemblekit._analysis.tables import Table
from ensemblekit._data.outputs import NUMBERS
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing, unknown


def _yules_q(pool: Pool) -> Array:
    both, first_only, second_only, neither = contingency_tables(pool)
    concordant = both * neither
    discordant = first_only * second_only
    return (concordant - discordant) / (concordant + discordant)


def _phi_coefficient(pool: Pool) -> Array:
    both, first_only, second_only, neither = contingency_tables(pool)
    variance = (both + first_only) * (second_only + neither)
    return (both * neither - first_only * second_only) / np.sqrt(variance * variance.T)


def _disagreement(pool: Pool) -> Array:
    counts = contingency_tables(pool)
    return (counts.first_only + counts.second_only) / counts.total


def _double_fault(pool: Pool) -> Array:
    counts = contingency_tables(pool)
    return counts.neither / counts.total


def _cohens_kappa(pool: Pool) -> Array:
    return 1 - label_disagreement(pool) / chance_disagreement(label_shares(pool))


@dataclass(frozen=True)
class Measure:
    """A measure of pairs of members. `undefined_for` describes a member that has no value, for the warning."""

    compute: Callable[[Pool], Array]
    title: str
    needs_classes: bool = False
    needs_target: bool = False
    undefined_for: str = ""

    def unmet_need(self, pool: Pool) -> str | None:
        """What the measure needs and the pool lacks, in words."""
        if self.needs_classes and pool._kind is NUMBERS:
            return "classes"
        if self.needs_target and pool._target is None:
            return "the truth (y=, or truth= for files)"
        return None

    def suits(self, pool: Pool) -> bool:
        return self.unmet_need(pool) is None

    def __call__(self, pool: Pool) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            values = self.compute(pool)
        return (values + values.T) / 2  # symmetric to the last digit


def _correlation_measure(method: str, of_errors: bool) -> Measure:
    subject = "errors" if of_errors else "predictions"
    return Measure(
        partial(correlations, method=method, of_errors=of_errors),
        f"{method.title()} correlation of {subject}",
        needs_target=of_errors,
        undefined_for=f"constant {subject}",
    )


_correctness_measure = partial(Measure, needs_classes=True, needs_target=True)

ONE_OUTCOME = "always right or always wrong"
MEASURES = {
    "error_pearson": _correlation_measure("pearson", of_errors=True),
    "error_spearman": _correlation_measure("spearman", of_errors=True),
    "q": _correctness_measure(_yules_q, "Yule's Q of being right", undefined_for=ONE_OUTCOME),
    "correlation": _correctness_measure(_phi_coefficient, "Correlation of being right", undefined_for=ONE_OUTCOME),
    "disagreement": _correctness_measure(_disagreement, "Share of rows where just one is right"),
    "double_fault": _correctness_measure(_double_fault, "Share of rows where both are wrong"),
    "pearson": _correlation_measure("pearson", of_errors=False),
    "spearman": _correlation_measure("spearman", of_errors=False),
    "kendall": _correlation_measure("kendall", of_errors=False),
    "label_disagreement": Measure(label_disagreement, "Share of rows with different labels", needs_classes=True),
    "kappa": Measure(
        _cohens_kappa, "Cohen's kappa of labels", needs_classes=True, undefined_for="one label throughout"
    ),
}


def measures_for(pool: Pool) -> list[str]:
    """The measures that suit a pool, the default first."""
    return [name for name, measure in MEASURES.items() if measure.suits(pool)]


def undefined_note(name: str, undefined: Array, members: list[str]) -> str:
    """Say which members have no value of a measure, and which pairs of the other members have none."""
    member_cause = "no rows"
    pair_cause = "no rows in common"
    cause = MEASURES[name].undefined_for
    if cause:
        member_cause = f"{cause}, or {member_cause}"
        pair_cause = f"{cause} on their shared rows, or {pair_cause}"

    subjects = []
    undefined_members = undefined.diagonal()
    if undefined_members.any():
        names = [members[i] for i in np.flatnonzero(undefined_members)]
        subjects.append(f"{listing(names)} ({member_cause})")
    undefined_pairs = np.triu(undefined & ~undefined_members & ~undefined_members[:, None])
    if undefined_pairs.any():
        pairs = [(members[i], members[j]) for i, j in np.argwhere(undefined_pairs)]
        subjects.append(f"the pairs {listing(pairs, 3)} ({pair_cause})")
    return f"{name} is undefined (NaN) for {' and for '.join(subjects)}."


def warn_undefined(notes: list[str]) -> None:
    """Give one warning with all the notes, if there are any. It points at the caller of the public function."""
    if notes:
        warnings.warn(" ".join(notes), UndefinedMetricWarning, stacklevel=3)


def accuracies(pool: Pool) -> Array:
    counts = contingency_tables(pool)
    with np.errstate(invalid="ignore"):
        return counts.both.diagonal() / counts.total.diagonal()


def pairwise(pool: Pool, measure: str | None = None, exact: bool = False) -> pd.DataFrame:
    """Measure how similar each pair of members is, by correlation or by a diversity measure.

    Use it to find near-copies among the members (base learners), and members whose errors differ. Each pair is
    compared on the rows where both are present, with the pool's row weights.

    Parameters
    ----------
    pool : Pool
        The members' out-of-fold predictions.
    measure : str, optional
        By default ``error_pearson``, or ``pearson`` if the pool has no target.

        - ``q``, ``correlation``, ``disagreement``, ``double_fault``: of being right or wrong (Kuncheva and Whitaker,
          2003).
        - ``label_disagreement``, ``kappa``: of the predicted labels (Cohen, 1960). No target is needed.
        - ``pearson``, ``spearman``, ``kendall``: of the predicted numbers or probabilities. No target is needed.
        - ``error_pearson``, ``error_spearman``: of the residuals, or of the probability given to wrong classes, less
          the member's mean in the row's class.
    exact : bool, default=False
        Compute ``kendall`` exactly however long it takes. By default, where that means sorting over 100 million
        rows, it is estimated from a seeded sample with a standard error of at most 0.001, and a note says so.
        The other measures are always exact.

    Returns
    -------
    DataFrame
        A row and a column for each member. An undefined value is NaN, and one warning says why. For the plots,
        ``attrs["scores"]`` holds each member's accuracy or RMSE, if the pool has a target.
        ``attrs["standard_error"]`` bounds the estimated values' standard errors, and is 0 if all are exact.

    See Also
    --------
    diversity : Single numbers for the whole pool.
    plot.pairwise : Draw the table as a clustered heatmap.
    plot.member_map : Draw similar members close together.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}, y=[0, 0, 1, 0])
    >>> ek.pairwise(pool, "disagreement")
         a    b
    a  0.0  0.5
    b  0.5  0.0
    """
    check_is_pool(pool)
    name = _resolve_measure(pool, measure)
    if name == "kendall" and not exact and is_too_large_to_sort(pool):
        values, standard_error = estimated_kendall(pool)
    else:
        values = MEASURES[name](pool)
        standard_error = 0.0

    notes = []
    if np.isnan(values).any():
        notes.append(undefined_note(name, np.isnan(values), pool.names))
    warn_undefined(notes)
    title = MEASURES[name].title
    if standard_error:
        title += ", estimated"
        notes.append(
            f"Estimated from a seeded sample of {N_DRAWS:,} pairs of rows, with a standard error of at most "
            f"{standard_error:g}, and rounded to {DECIMALS} decimals. Pass exact=True for the exact values, which take "
            "longer."
        )
    table = Table(values, index=pool.names, columns=pool.names)
    table.attrs = {"measure": name, "title": title, "notes": notes, "standard_error": standard_error}
    if pool._target is not None:
        table.attrs |= _member_scores(pool)
    return table


def _resolve_measure(pool: Pool, name: Any) -> str:
    if name is None:
        return measures_for(pool)[0]
    if not isinstance(name, str) or name not in MEASURES:
        raise ValueError(unknown("measure", name, measures_for(pool)))
    need = MEASURES[name].unmet_need(pool)
    if need:
        raise ValueError(
            f"The measure {name!r} needs {need}, which this pool lacks. "
            f"Without, choose from {listing(measures_for(pool), len(MEASURES))}."
        )
    return name


def _member_scores(pool: Pool) -> dict[str, Any]:
    if pool._kind is NUMBERS:
        metric = "rmse"
        scores = pool.scores(metric).tolist()
    else:
        metric = "accuracy"
        scores = accuracies(pool).tolist()
    return {"metric": metric, "scores": dict(zip(pool.names, scores))}
