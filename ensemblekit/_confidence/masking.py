"""Fit a `ConfidenceModel` for rows with few members, by hiding members of held-out rows and combining them again."""

from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._blend.blend import Blend
from ensemblekit._confidence.confidence_model import ConfidenceModel
from ensemblekit._confidence.conformal import MIN_STRATUM_ROWS
from ensemblekit._confidence.row_features import counted_members, member_predictions, row_features
from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import scatter
from ensemblekit._data.predictions import Predictions
from ensemblekit._plugins.errors import PluginError
from ensemblekit._utils.arrays import ALL, Array, take

MAX_ROWS = 4000


def fit_for_members(blend: Blend, rows: Array, members: Array) -> ConfidenceModel | None:
    """A model for rows that have just these `members`, a mask. None if too few of the `rows` have them all."""
    predictions = member_predictions(blend, blend.pool)
    rows = rows[predictions.present[members].all(axis=0)[rows]]
    if len(rows) < MIN_STRATUM_ROWS:
        return None
    rows = _subsample(rows, np.random.default_rng(0))
    kept = np.repeat(members[:, None], len(rows), axis=1)
    return _fit_masked(blend, predictions, rows, kept)


def fit_for_member_count(blend: Blend, rows: Array, active: Array, n_members: int) -> ConfidenceModel | None:
    """A model for rows that have any `n_members` of the `active` members. None if too few `rows` have that many."""
    predictions = member_predictions(blend, blend.pool)
    rows = rows[predictions.present[active].sum(axis=0)[rows] >= n_members]
    if len(rows) < MIN_STRATUM_ROWS:
        return None
    rng = np.random.default_rng(0)
    rows = _subsample(rows, rng)
    present = counted_members(predictions.present_on(rows), active)
    # Rank each row's members in a random order, the absent ones last, and keep the first.
    kept = np.where(present, rng.random(present.shape), 2).argsort(axis=0).argsort(axis=0) < n_members
    return _fit_masked(blend, predictions, rows, kept)


def _subsample(rows: Array, rng: np.random.Generator) -> Array:
    return rows[np.sort(rng.permutation(len(rows))[:MAX_ROWS])]


def _fit_masked(blend: Blend, predictions: Predictions, rows: Array, kept: Array) -> ConfidenceModel | None:
    masked = _mask(predictions, rows, kept)
    try:
        column, prediction = _combine_out_of_fold(blend, masked, rows)
    except PluginError:  # a rule that needs more members will never predict such a row
        return None
    return ConfidenceModel(blend, rows, row_features(blend, masked, ALL, kept, column, prediction))


def _mask(predictions: Predictions, rows: Array, kept: Array) -> Predictions:
    """The predictions of some rows, on which only the members `kept`, of shape (members, rows), are present."""

    def mask_column(column: Array, is_kept: Array) -> Array:
        return scatter([(np.flatnonzero(is_kept), column[rows[is_kept]])], len(rows))

    columns = {}
    margins = {}
    for name, is_kept in zip(predictions.names, kept):
        columns[name] = mask_column(predictions.columns[name], is_kept)
        if name in predictions.margins:
            margins[name] = mask_column(predictions.margins[name], is_kept)
    return Predictions(columns, predictions.n_classes, margins)


def _combine_out_of_fold(blend: Blend, masked: Predictions, rows: Array) -> tuple[Array, Array]:
    """The blend's column and prediction for the pool's `rows`, from combiners that were not fitted on them."""
    pool = blend.pool
    row_metadata: dict[str, Any] = {
        "X": take_rows(pool.X, rows) if blend.combiner._asks_for("X") else None,
        "groups": take(pool.groups, rows),
        "sample_weight": take(pool.sample_weight, rows),
    }
    if blend._learns(decide=True):
        fits = [(np.flatnonzero(pd.Index(rows).isin(step.test)), fitted) for step, fitted in blend._fold_fits]
    else:
        fits = [(np.arange(len(rows)), blend._fitted)]

    def combine(**options: Any) -> Array:
        pieces = [(test, fitted.combine(masked, test, **row_metadata, **options)) for test, fitted in fits]
        return scatter(pieces, len(rows))

    column = combine()
    if not blend._fitted.decides:
        return column, column
    return column, combine(decide=True, supports=column)
