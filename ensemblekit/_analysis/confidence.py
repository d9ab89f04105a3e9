"""`confidence`: how far each prediction can be trusted."""

import warnings
from math import ceil
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.tables import Table
from ensemblekit._blend.blend import Blend
from ensemblekit._confidence.assessment import Assessment, assess_new, assess_own
from ensemblekit._confidence.model import error_measure
from ensemblekit._confidence.row_features import pattern_keys, pick
from ensemblekit._data.outputs import presence
from ensemblekit._data.splits import time_blocks
from ensemblekit._data.validation import as_numbers, as_vector, shared_index
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, pattern_ids
from ensemblekit._utils.messages import count, listing

NAMED_PATTERNS = 256
ORDER = ["prediction", "confidence", "set", "low", "high", "expected_error", "abstain", "risk", "members"]


def confidence(
    blend: Blend,
    new: Any = None,
    coverage: float = 0.9,
    max_error: float | None = None,
    by_class: bool = False,
    y: Any = None,
) -> pd.DataFrame:
    """Say how far each of a blend's predictions can be trusted, going by its record on held-out rows.

    What is learned is kept with the blend, so later calls are quick, with any coverage or error limit.

    Parameters
    ----------
    new : features or Pool, optional
        By default the pool's own rows, each judged by the other folds, or by earlier blocks in time order.
    coverage
        The share of rows whose set or interval should hold the truth, for each common pattern of members.
    max_error
        Abstain so that, with 90% confidence, the error among the answered rows is at most this: the share of wrong
        classes, or for regression the RMSE (the MAE if that is the blend's metric).
    by_class
        Reach the coverage within each true class.
    y : array-like, optional
        The truth of the new rows. It is only compared with, never learned from.

    Returns
    -------
    DataFrame
        A row for each input row, with the columns

        - ``prediction``: as from `Blend.predict`.
        - ``confidence`` (classes): the calibrated chance that it is right.
        - ``set`` (classes): a tuple of the plausible classes. It is empty if the row is less clear than `coverage`
          of the rows are, which happens when the blend is right more often than that.
        - ``low``, ``high``, ``expected_error`` (regression): the prediction interval, and the mean absolute error
          of rows like this one.
        - ``abstain``: whether to leave the row unanswered.
        - ``risk``: the smallest `max_error` at which it is answered; NaN where there is no confidence.
        - ``members``, ``pattern``: how many members are present, and which. On new features, those that the blend
          has no use for are not asked, and so are absent.
        - ``spread``: their disagreement: a standard deviation, or for classes ``entropy`` less ``noise``.
        - ``agreement``, ``margin`` (classes): the share of them that predict the same class as the blend, and the
          blend's support for it less that for the next.
        - ``entropy``, ``noise`` (classes): the entropy of their mean, and the mean of their entropies, in bits.
        - Where the truth is known: ``truth``, ``correct`` or the absolute ``error``, ``covered``, and any ``weight``
          and ``unit`` (the group, or the stretch of time).

    References
    ----------
    Vovk, Gammerman and Shafer, Algorithmic Learning in a Random World, 2005. Sadinle, Lei and Wasserman, Least
    Ambiguous Set-Valued Classifiers, 2019. Depeweg et al., Decomposition of Uncertainty, 2018.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=2000)
    >>> pool = ek.Pool.from_predictions({name: y + rng.normal(size=2000) for name in "abcd"}, y)
    >>> table = confidence(ek.blend(pool, "mean"))
    >>> print(f"{table.covered.mean():.2f} {(table.high - table.low).mean():.1f}")
    0.90 1.7
    """
    blend = _checked(blend, coverage, max_error, by_class)
    if new is None and y is not None:
        raise ValueError("y is the truth of new rows, but there are none. The pool's own truth is used without it.")
    pool = blend.pool if new is None else blend._new_pool(new)
    truth = _truth(blend.pool if new is None else new, pool.index, y)
    found = (
        assess_own(blend) if new is None else assess_new(blend, pool, new if isinstance(new, Pool) else blend._models)
    )

    limits = np.full((len(pool.index), len(blend.classes) if by_class and blend.classes is not None else 1), np.nan)
    for part in found.parts:
        if part.lesson is not None:
            limits[part.rows] = part.lesson.limits(part.evidence, coverage, by_class)
    judged = ~np.isnan(limits[:, 0])
    columns: dict[str, Any] = {
        "prediction": pool._encoding.values(found.answer),
        "abstain": ~presence(found.answer) if max_error is None else ~(found.columns["risk"] <= max_error),
        "members": found.present.sum(axis=0),
        **found.columns,
        "pattern": _patterns(found.present, blend._fitted.names),
    }
    if blend.classes is None:
        columns |= _intervals(found, limits[:, 0], truth)
    else:
        columns |= _sets(found, limits, blend.classes, truth)
    if truth is not None:
        columns |= _sampling(pool)
    table = Table({name: columns[name] for name in ORDER if name in columns} | columns, pool.index)

    troubles = _troubles(blend, found, np.isinf(limits), coverage, max_error)
    if new is not None and not (answered := presence(found.answer)).all():
        lost = f"{count(int((~answered).sum()), 'row')} ({listing(pool.index[~answered])})"
        troubles.append(f"No member is present for {lost}, so the prediction there is NaN.")
    for trouble in troubles:
        warnings.warn(trouble, stacklevel=2)
    notes = []
    if not judged.all():
        why = "no member predicts them" + ", or no earlier rows could be learned from" * blend.pool.ordered
        why = why if found.parts and any(part.lesson for part in found.parts) else "too few rows to learn from"
        notes.append(f"No confidence for {count(int((~judged).sum()), 'row')} ({why}).")
    table.attrs = {"coverage": coverage, "max_error": max_error, "measure": error_measure(blend)}
    table.attrs["notes"] = troubles + notes
    return table


def _checked(blend: Any, coverage: Any, max_error: Any, by_class: bool) -> Blend:
    blend = getattr(blend, "blend_", blend)
    if not isinstance(blend, Blend):
        raise TypeError(f"Expected a Blend, not a {type(blend).__name__}. Make one with ek.blend(pool).")
    blend.pool._require_target("confidence")
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage={coverage!r} must be a share between 0 and 1, such as 0.9.")
    most, example = (np.inf, "in the target's units") if blend.classes is None else (1, "and below 1, such as 0.05")
    if max_error is not None and not (isinstance(max_error, Real) and 0 < float(max_error) < most):
        raise ValueError(f"max_error={max_error!r} must be a number above 0 {example}.")
    if by_class and blend.classes is None:
        raise ValueError("A regression blend has no classes. Leave out by_class.")
    return blend


def _truth(source: Any, index: pd.Index, y: Any) -> pd.Series | None:
    if y is None:
        return source.y if isinstance(source, Pool) else None
    shared_index(new=pd.Series(0, index), y=y)
    return as_vector(y, "y")


def _intervals(found: Assessment, limits: Array, truth: pd.Series | None) -> dict[str, Any]:
    reach = limits * found.columns["expected_error"]
    low, high = found.answer - reach, found.answer + reach
    if truth is None:
        return {"low": low, "high": high}
    y = as_numbers(truth.to_numpy(na_value=np.nan) if truth.hasnans else truth.to_numpy(), "For regression, y")
    covered = pd.arrays.BooleanArray((low <= y) & (y <= high), np.isnan(y) | np.isnan(reach))
    return {"low": low, "high": high, "truth": y, "error": np.abs(y - found.answer), "covered": covered}


def _sets(found: Assessment, limits: Array, classes: Array, truth: pd.Series | None) -> dict[str, Any]:
    inside = np.ones((len(limits), len(classes)), bool)  # with nothing to go on, no class is ruled out
    for part in found.parts:
        assert part.evidence.oddness is not None
        inside[part.rows] = ~(part.evidence.oddness > limits[part.rows])
    _, first, kind = np.unique(pattern_ids(inside.T), return_index=True, return_inverse=True)
    sets = np.fromiter((tuple(classes[inside[row]].tolist()) for row in first), object, len(first))[kind]
    if truth is None:
        return {"set": sets}
    # A class that the pool never had is simply missed.
    y, unknown = pd.Index(classes, dtype=object).get_indexer(truth.astype(object)), truth.isna().to_numpy()
    if (y < 0).all() and not unknown.all():
        raise ValueError(
            f"y has the labels {listing(truth.unique())}, none of them among the classes {listing(classes, 10)}. "
            "Spell the labels alike everywhere."
        )
    return {
        "set": sets,
        "truth": truth.array,
        "correct": pd.arrays.BooleanArray(y == found.answer, unknown | (found.answer < 0)),
        "covered": pd.arrays.BooleanArray((y >= 0) & pick(inside, y), unknown | np.isnan(limits[:, 0])),
    }


def _sampling(pool: Pool) -> dict[str, Array]:
    """What the summaries need in order to weigh the rows and to know which ones err together."""
    units = pool.groups
    if pool.ordered:
        units = (
            time_blocks(len(pool.index))
            if pool.folds is None or np.ptp(pool.folds[pool.folds >= 0]) == 0
            else pool.folds
        )
    return {
        name: values for name, values in {"weight": pool.sample_weight, "unit": units}.items() if values is not None
    }


def _patterns(present: Array, names: list[str]) -> pd.Categorical:
    """Each row's members by name; by number if the patterns are too many to read."""
    _, first, kind = np.unique(pattern_keys(present), return_index=True, return_inverse=True)
    if len(first) > NAMED_PATTERNS:
        counts, kind = np.unique(present.sum(axis=0), return_inverse=True)
        labels = [count(int(number), "member") for number in counts]
    else:
        labels = [_in_words(pattern, np.array(names, str)) for pattern in present[:, first].T]
    return pd.Categorical(labels).take(kind)


def _in_words(pattern: Array, names: Array) -> str:
    if pattern.all() or not pattern.any():
        return "all" if pattern.all() else "none"
    return (
        " + ".join(names[pattern])
        if pattern.sum() <= max(2, len(names) / 2)
        else "all but " + ", ".join(names[~pattern])
    )


def _troubles(blend: Blend, found: Assessment, endless: Array, coverage: float, max_error: float | None) -> list[str]:
    """Why an answer that is sound is of no use."""
    lessons, troubles = [part.lesson for part in found.parts if part.lesson is not None], []
    if endless.any():
        rows, result = "held-out rows", "intervals are infinite" if blend.classes is None else "sets hold every class"
        if blend.classes is not None and not endless.any(axis=0).all():
            rows, result = f"{rows} of the classes {listing(blend.classes[endless.any(axis=0)])}", "sets hold them"
        alike = "" if blend.pool.groups is None and blend.pool.sample_weight is None else " independent, equal"
        troubles.append(
            f"Too few {rows} for coverage={coverage}, which takes at least {ceil(coverage / (1 - coverage) - 1e-9):,}"
            f"{alike} rows: on {count(int(endless.any(axis=1).sum()), 'row')} the {result}. Lower the coverage, or "
            "hold out more rows."
        )
    surest = np.array([np.inf])
    if max_error is not None and lessons and (least := min(lesson.risk(surest)[0] for lesson in lessons)) > max_error:
        shown = f"the least that they can show is {least:.3g}" if least < np.inf else "they are too few to show any"
        troubles.append(
            f"Abstaining on every row: {count(max(lesson.n_rows for lesson in lessons), 'held-out row')} cannot show "
            f"an {error_measure(blend)} of at most max_error={max_error} with 90% confidence, even for the surest "
            f"predictions; {shown}. Raise max_error, or add rows or better members."
        )
    return troubles
