"""`confidence`: how far each prediction can be trusted."""

from __future__ import annotations

import warnings
from math import ceil
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.tables import Table
from ensemblekit._blend.blend import Blend
from ensemblekit._confidence.adaptation import Adaptation
from ensemblekit._confidence.assessment import Assessment, assess_new_rows, assess_pool_rows
from ensemblekit._confidence.confidence_model import error_measure
from ensemblekit._confidence.row_features import pattern_keys, take_class
from ensemblekit._data.frames import Features
from ensemblekit._data.outputs import NUMBERS, presence
from ensemblekit._data.splits import time_blocks
from ensemblekit._data.validation import as_numbers, as_vector, shared_index
from ensemblekit._pool.pool import Pool
from ensemblekit._pool.seen_rows import check_rows_are_new
from ensemblekit._utils.arrays import Array, pattern_ids
from ensemblekit._utils.messages import count, listing
from ensemblekit._utils.types import Estimator, Vector

MAX_NAMED_PATTERNS = 256
FIRST_COLUMNS = ["prediction", "confidence", "set", "low", "high", "expected_error", "abstain", "risk", "members"]


def confidence(
    blend: Blend | Estimator,
    new: Features | Pool | None = None,
    coverage: float = 0.9,
    max_error: float | None = None,
    by_class: bool | None = None,
    y: Vector | None = None,
) -> pd.DataFrame:
    """Estimate the uncertainty of each of a blend's predictions.

    For classification it gives a calibrated confidence and a conformal prediction set. For regression it gives a
    conformal prediction interval and the error to expect. It can also abstain on the least certain rows, to keep the
    error on the others under a limit.

    All this is learned from the blend's out-of-fold predictions, so the pool needs the target. What is learned is
    kept with the blend, so later calls are quick, with any coverage or error limit. After `Blend.update`, the sets and
    intervals of new rows follow the errors seen since.

    Parameters
    ----------
    blend : Blend, or fitted EnsembleClassifier or EnsembleRegressor
        The ensemble whose predictions are assessed.
    new : DataFrame, array-like of shape (n_rows, n_features), dict of sources or Pool, optional
        The features of new rows, or a Pool of the members' predictions of them. By default the pool's own rows, each
        calibrated on the other folds, or in time order on earlier blocks.
    coverage : float, default=0.9
        The share of rows whose set or interval should hold the true value, for each common pattern of present members.
    max_error : float, optional
        Abstain so that, with 90% confidence, the error among the answered rows is at most this: the share of wrong
        classes, or for regression the RMSE (the MAE if that is the blend's metric).
    by_class : bool, optional
        By default the coverage is reached within each true class that has enough rows, however rare. True also puts
        the classes with too few rows in every set. False reaches it only over all rows, which gives smaller sets.
    y : array-like of shape (n_rows,), optional
        The target of the new rows. It is only used to check the results, never to fit anything. The blend's own
        training rows are refused with it.

    Returns
    -------
    DataFrame
        A row for each input row, with the columns

        - ``prediction``: as from `Blend.predict`.
        - ``confidence`` (classification): the calibrated probability that the prediction is correct.
        - ``set`` (classification): a tuple of the plausible classes. It is empty if the row is less clear than the
          share `coverage` of the rows, which happens when the blend is correct more often than that.
        - ``low``, ``high``, ``expected_error`` (regression): the prediction interval, which follows the target's
          skew and bounds, and the mean absolute error of rows like this one.
        - ``abstain``: whether to leave the row unanswered.
        - ``risk``: the smallest `max_error` at which it is answered; NaN where there is no confidence.
        - ``members``, ``pattern``: how many members are present, and which. On new features, members that the blend
          does not use are not run, and so are absent.
        - ``spread``: their disagreement: a standard deviation, or for classification ``entropy`` minus ``noise``.
        - ``agreement``, ``margin`` (classification): the share of them that predict the same class as the blend, and
          the blend's support for that class minus its support for the next.
        - ``entropy``, ``noise`` (classification): the entropy of their mean, and the mean of their entropies, in bits.
        - Where the target is known: ``truth``, ``correct`` or the absolute ``error``, ``covered``, and any ``weight``
          and ``unit`` (the group, or the period of time).

    See Also
    --------
    reliability : Check the confidences against the target.
    coverage : Check how often the sets or intervals hold the true value.
    risk_coverage : See how the error grows as more rows are answered.
    mistakes : List the most confident mistakes.

    References
    ----------
    Vovk, Gammerman and Shafer, Algorithmic Learning in a Random World, 2005. Sadinle, Lei and Wasserman, Least
    Ambiguous Set-Valued Classifiers, 2019. Depeweg et al., Decomposition of Uncertainty, 2018.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=2000)
    >>> pool = ek.Pool.from_predictions({name: y + rng.normal(size=2000) for name in "abcd"}, y)
    >>> table = ek.confidence(ek.blend(pool, "mean"))
    >>> print(f"{table.covered.mean():.0%} covered, mean width {(table.high - table.low).mean():.1f}")
    90% covered, mean width 1.7
    """
    blend = _as_blend(blend)
    _check_options(blend, coverage, max_error, by_class)
    if new is None:
        if y is not None:
            raise ValueError("y is the truth of new rows, but there are none. The pool's own truth is used without it.")
        pool = blend.pool
        truth = pool.y
        assessment = assess_pool_rows(blend)
    else:
        pool = blend._member_predictions(new)
        truth = _truth_of_new_rows(new, pool.index, y)
        advice = "Give rows that it has not seen, or leave out new and y to check its own rows out of fold."
        check_rows_are_new(blend.pool, new if isinstance(new, Pool) else pool.X, truth, pool.index, "The blend", advice)
        available = new if isinstance(new, Pool) else blend._models
        assessment = assess_new_rows(blend, pool, available)

    adaptation = None if new is None else blend._adaptation
    thresholds = _score_thresholds(assessment, coverage, by_class, blend.pool._predictions.n_classes, adaptation)
    columns = _columns(blend, pool, assessment, thresholds, max_error, truth)
    first_columns = {name: columns[name] for name in FIRST_COLUMNS if name in columns}
    table = Table(first_columns | columns, pool.index)

    notes = _coverage_warnings(blend, thresholds, coverage) + _abstention_warnings(blend, assessment, max_error)
    if new is not None:
        notes += _absence_warnings(assessment, pool.index)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    notes += _uncalibrated_notes(blend, assessment, thresholds)
    if assessment.spread_factor > 1:
        notes.append(
            "The members agree more on these rows than on the held-out rows, as means of fold models do. That makes "
            f"the errors no smaller, so their spread counts {assessment.spread_factor:.2f} times."
        )
    if adaptation is not None:
        notes.append(adaptation.note(blend))
    table.attrs = {"coverage": coverage, "max_error": max_error, "measure": error_measure(blend), "notes": notes}
    return table


def _as_blend(model: Any) -> Blend:
    blend = getattr(model, "blend_", model)
    if not isinstance(blend, Blend):
        raise TypeError(f"Expected a Blend, not a {type(blend).__name__}. Make one with ek.blend(pool).")
    blend.pool._require_target("confidence")
    return blend


def _check_options(blend: Blend, coverage: Any, max_error: Any, by_class: bool | None) -> None:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage={coverage!r} must be a share between 0 and 1, such as 0.9.")
    is_regression = blend.pool._kind is NUMBERS
    if is_regression:
        upper_limit = np.inf
        hint = "in the target's units"
    else:
        upper_limit = 1
        hint = "and below 1, such as 0.05"
    if max_error is not None and not (isinstance(max_error, Real) and 0 < float(max_error) < upper_limit):
        raise ValueError(f"max_error={max_error!r} must be a number above 0 {hint}.")
    if by_class and is_regression:
        raise ValueError("A regression blend has no classes. Leave out by_class.")


def _truth_of_new_rows(new: Features | Pool, index: pd.Index, y: Vector | None) -> pd.Series | None:
    if y is not None:
        shared_index(new=pd.Series(0, index), y=y)
        return as_vector(y, "y")
    if isinstance(new, Pool):
        return new.y
    return None


def _score_thresholds(
    assessment: Assessment, coverage: float, by_class: bool | None, n_classes: int, adaptation: Adaptation | None
) -> Array:
    """The largest nonconformity score to allow for each class, or on each side. NaN where there is no model."""
    n_columns = n_classes or 2
    thresholds = np.full((len(assessment.prediction), n_columns), np.nan)
    for batch in assessment.batches:
        if batch.model is None:
            continue
        if adaptation is None:
            thresholds[batch.rows] = batch.model.score_thresholds(batch.features, coverage, by_class)
        else:
            thresholds[batch.rows] = adaptation.score_thresholds(batch, coverage, by_class)
    return thresholds


def _columns(
    blend: Blend,
    pool: Pool,
    assessment: Assessment,
    thresholds: Array,
    max_error: float | None,
    truth: pd.Series | None,
) -> dict[str, Any]:
    if max_error is None:
        answered = presence(assessment.prediction)
    else:
        answered = assessment.columns["risk"] <= max_error
    columns: dict[str, Any] = {
        "prediction": pool._encoding.values(assessment.prediction),
        "abstain": ~answered,
        "members": assessment.present.sum(axis=0),
        **assessment.columns,
        "pattern": _pattern_column(assessment.present, blend._fitted.names),
    }
    if blend.classes is None:
        columns |= _interval_columns(assessment, thresholds, truth)
    else:
        columns |= _set_columns(assessment, thresholds, blend.classes, blend.pool._encoding.ordered, truth)
    if truth is not None:
        columns |= _weight_and_unit_columns(pool)
    return columns


def _interval_columns(assessment: Assessment, thresholds: Array, truth: pd.Series | None) -> dict[str, Any]:
    reaches = thresholds.T * assessment.columns["expected_error"]
    ends = assessment.prediction + reaches * [[-1], [1]]
    for batch in assessment.batches:
        if batch.model is not None:
            ends[:, batch.rows] = ends[:, batch.rows].clip(*batch.model.bounds)
    low, high = ends
    if truth is None:
        return {"low": low, "high": high}
    if truth.hasnans:
        y = truth.to_numpy(na_value=np.nan)
    else:
        y = truth.to_numpy()
    y = as_numbers(y, "For regression, y")
    covered = pd.arrays.BooleanArray((low <= y) & (y <= high), mask=np.isnan(y) | np.isnan(low))
    return {"low": low, "high": high, "truth": y, "error": np.abs(y - assessment.prediction), "covered": covered}


def _set_columns(
    assessment: Assessment, thresholds: Array, classes: Array, is_ordered: bool, truth: pd.Series | None
) -> dict[str, Any]:
    in_set = np.ones((len(thresholds), len(classes)), bool)  # without a threshold, no class is ruled out
    for batch in assessment.batches:
        assert batch.features.nonconformity is not None
        in_set[batch.rows] = ~(batch.features.nonconformity > thresholds[batch.rows])
    if is_ordered:  # a set holds every grade between its ends
        in_set = np.logical_or.accumulate(in_set, axis=1) & np.logical_or.accumulate(in_set[:, ::-1], axis=1)[:, ::-1]
    # Each distinct tuple is built only once.
    _, first_rows, inverse = np.unique(pattern_ids(in_set.T), return_index=True, return_inverse=True)
    distinct_sets = (tuple(classes[in_set[row]].tolist()) for row in first_rows)
    sets = np.fromiter(distinct_sets, object, len(first_rows))[inverse]
    if truth is None:
        return {"set": sets}

    # A class that the pool never had gets -1, and counts as a miss.
    y = pd.Index(classes, dtype=object).get_indexer(truth.astype(object))
    is_missing = truth.isna().to_numpy()
    if (y < 0).all() and not is_missing.all():
        raise ValueError(
            f"y has the labels {listing(truth.unique())}, none of them among the classes {listing(classes, 10)}. "
            "Spell the labels alike everywhere."
        )
    correct = y == assessment.prediction
    covered = (y >= 0) & take_class(in_set, y)
    return {
        "set": sets,
        "truth": truth.array,
        "correct": pd.arrays.BooleanArray(correct, mask=is_missing | (assessment.prediction < 0)),
        "covered": pd.arrays.BooleanArray(covered, mask=is_missing | np.isnan(thresholds[:, 0])),
    }


def _weight_and_unit_columns(pool: Pool) -> dict[str, Array]:
    """What the checks need in order to weight the rows, and to know which rows have correlated errors."""
    if not pool.ordered:
        clusters = pool.groups
    elif pool.folds is None or np.ptp(pool.folds[pool._held_out]) == 0:
        clusters = time_blocks(len(pool.index))
    else:
        clusters = pool.folds
    columns = {"weight": pool.sample_weight, "unit": clusters}
    return {name: values for name, values in columns.items() if values is not None}


def _pattern_column(present: Array, names: list[str]) -> pd.Categorical:
    """Each row's members by name, or just their number if there are too many patterns to read."""
    _, first_rows, inverse = np.unique(pattern_keys(present), return_index=True, return_inverse=True)
    if len(first_rows) > MAX_NAMED_PATTERNS:
        counts, inverse = np.unique(present.sum(axis=0), return_inverse=True)
        labels = [count(int(n_members), "member") for n_members in counts]
    else:
        labels = [_pattern_label(pattern, np.array(names, str)) for pattern in present[:, first_rows].T]
    return pd.Categorical(labels).take(inverse)


def _pattern_label(pattern: Array, names: Array) -> str:
    if pattern.all():
        return "all"
    if not pattern.any():
        return "none"
    if pattern.sum() <= max(2, len(names) / 2):
        return " + ".join(names[pattern])
    return "all but " + ", ".join(names[~pattern])


def _coverage_warnings(blend: Blend, thresholds: Array, coverage: float) -> list[str]:
    """Say why some intervals are infinite, or some sets hold every class."""
    infinite = np.isinf(thresholds)
    if not infinite.any():
        return []
    rows = "held-out rows"
    infinite_classes = infinite.any(axis=0)
    if blend.classes is None:
        result = "intervals are infinite"
    elif infinite_classes.all():
        result = "sets hold every class"
    else:
        rows += f" of the classes {listing(blend.classes[infinite_classes])}"
        result = "sets hold them"
    needed = f"{ceil(coverage / (1 - coverage) - 1e-9):,}"
    if blend.pool.groups is not None or blend.pool.sample_weight is not None:
        needed += " independent, equal"
    affected = count(int(infinite.any(axis=1).sum()), "row")
    return [
        f"Too few {rows} for coverage={coverage}, which takes at least {needed} rows: on {affected} the {result}. "
        "Lower the coverage, or hold out more rows."
    ]


def _abstention_warnings(blend: Blend, assessment: Assessment, max_error: float | None) -> list[str]:
    """Say why no row at all can be answered."""
    models = [batch.model for batch in assessment.batches if batch.model is not None]
    if max_error is None or not models:
        return []
    lowest_risk = min(model.lowest_risk() for model in models)
    if not lowest_risk > max_error:
        return []
    if lowest_risk < np.inf:
        best_possible = f"the least that they can show is {lowest_risk:.3g}"
    else:
        best_possible = "they are too few to show any"
    rows = count(max(model.n_rows for model in models), "held-out row")
    return [
        f"Abstaining on every row: {rows} cannot show an {error_measure(blend)} of at most max_error={max_error} with "
        f"90% confidence, even for the surest predictions; {best_possible}. Raise max_error, or add rows or better "
        "members."
    ]


def _absence_warnings(assessment: Assessment, index: pd.Index) -> list[str]:
    absent = index[~presence(assessment.prediction)]
    if not len(absent):
        return []
    return [
        f"No member is present for {count(len(absent), 'row')} ({listing(absent)}), so the prediction there is NaN."
    ]


def _uncalibrated_notes(blend: Blend, assessment: Assessment, thresholds: Array) -> list[str]:
    """Say why some rows have no confidence."""
    n_uncalibrated = int(np.isnan(thresholds[:, 0]).sum())
    if not n_uncalibrated:
        return []
    if all(batch.model is None for batch in assessment.batches):
        reason = "too few rows to learn from"
    elif blend.pool.ordered:
        reason = "no member predicts them, or no earlier rows could be learned from"
    else:
        reason = "no member predicts them"
    return [f"No confidence for {count(n_uncalibrated, 'row')} ({reason})."]
