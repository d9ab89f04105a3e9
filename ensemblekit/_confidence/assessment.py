"""`Assessment`: the confidence of some rows, each from a `Calibrator` that was not fitted on it.

What is fitted stays in the dict `Blend._calibration`. Its ``"calibrators"`` is a list of at most two for new rows, with
different active members. Its ``"assessment"`` is that of the pool's own rows.
"""

from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np

from ensemblekit._blend.blend import Blend
from ensemblekit._blend.evaluation import evaluation_plan
from ensemblekit._confidence.calibrator import Calibrator, RowBatch
from ensemblekit._confidence.confidence_model import ConfidenceModel
from ensemblekit._confidence.row_features import (
    RowFeatures,
    counted_members,
    mean_entropy,
    member_predictions,
    row_features,
)
from ensemblekit._data.outputs import NUMBERS, presence
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import ALL, Array, Rows, select_rows


@dataclass(frozen=True, eq=False)
class Assessment:
    """All the results for some rows that do not depend on the coverage or the error limit.

    Attributes
    ----------
    prediction
        The blend's class positions or numbers.
    present
        Which members count on each row, of shape (members, rows).
    columns
        Columns of the `confidence` table, by name.
    batches
        The rows that have a prediction, split by their model.
    spread_factor
        The largest factor by which a batch's spread was raised to the usual.
    """

    prediction: Array
    present: Array
    columns: dict[str, Array]
    batches: list[RowBatch]
    spread_factor: float = 1.0


class _BlendOutput:
    """A blend's predictions of `new` rows, or else of its pool's, with features that count the `active` members."""

    def __init__(self, blend: Blend, active: Array, new: Pool | None = None) -> None:
        self.is_regression = blend.pool._kind is NUMBERS
        if new is None:
            column = blend._column()[0]
            self.members = member_predictions(blend, blend.pool)
        else:
            column = blend._combine(new)
            self.members = member_predictions(blend, new)

        if not blend._fitted.decides:
            self.prediction = column
        elif new is None:
            self.prediction = blend._column(decide=True)[0]
        else:
            self.prediction = blend._combine(new, decide=True, supports=column)

        self.active = active
        self.present = counted_members(self.members.present, active)
        self.is_predicted = presence(self.prediction)
        rows: Rows = ALL if self.is_predicted.all() else np.flatnonzero(self.is_predicted)
        self.predicted_rows = rows
        self._features = row_features(
            blend, self.members, rows, self.present[:, rows], select_rows(column, rows), self.prediction[rows]
        )

    def features(self, rows: Array) -> RowFeatures:
        """The features of some rows that have a prediction."""
        positions = (self.is_predicted.cumsum() - 1)[rows]
        return self._features[positions]

    def table_statistics(self) -> dict[str, Array]:
        """The columns of the table that describe the members' agreement, for the `predicted_rows`."""
        statistics = self._features.statistics
        if self.is_regression:
            return statistics
        entropy = statistics["entropy"]
        noise = mean_entropy(self.members, self.predicted_rows, self.present[:, self.predicted_rows])
        noise = np.minimum(noise, entropy)  # rounding must not make the spread negative
        return {
            "agreement": statistics["agreement"],
            "margin": statistics["margin"],
            "entropy": entropy,
            "noise": noise,
            "spread": entropy - noise,
        }


def assess_new_rows(blend: Blend, new: Pool, available: Container[str]) -> Assessment:
    """Assess new rows, calibrated on all held-out rows.

    `available` names the members that were asked. It is a pool if they were given as predictions.
    """
    all_members = all(name in available for name in blend._fitted.names)
    calibrator = _calibrator_for_new_rows(blend, all_members)
    output = _BlendOutput(blend, calibrator.active, new)
    may_be_averaged = isinstance(available, Pool) or not blend.refit
    restores_spread = may_be_averaged and not blend.pool.ordered  # in time order, calm periods are to be expected
    return _assess(blend, output, [(np.arange(len(new.index)), calibrator)], restores_spread)


def assess_pool_rows(blend: Blend) -> Assessment:
    """The pool's own rows, each calibrated on the other folds, or in time order on earlier blocks."""
    if "assessment" not in blend._calibration:
        output = _BlendOutput(blend, active=np.ones(len(blend._fitted.names), bool))
        (repeat,) = evaluation_plan(blend.pool).repeats
        calibrators = [(step.test, _fit_calibrator(blend, output, step.train)) for step in repeat.steps]
        if repeat.steps:
            untested = np.flatnonzero(repeat.folds < 0)
        else:
            untested = np.arange(len(repeat.folds))
        calibrators.append((untested, Calibrator(np.empty(0, int), output.active, model=None)))
        blend._calibration["assessment"] = _assess(blend, output, calibrators)
    return blend._calibration["assessment"]


def calibrators_for_saving(blend: Blend) -> list[Calibrator]:
    """The calibrators that give the same results on new rows, without the pool's rows."""
    if blend.pool._target is None:
        return []
    try:
        for all_members in (True, False):
            _calibrator_for_new_rows(blend, all_members)
    except ValueError:  # too few rows to hold any out
        return []
    return [calibrator.without_rows(blend) for calibrator in blend._calibration["calibrators"]]


def restore_calibrators(blend: Blend, calibrators: list[Calibrator]) -> None:
    blend._calibration["calibrators"] = calibrators


def _calibrator_for_new_rows(blend: Blend, all_members: bool) -> Calibrator:
    """The calibrator that counts all members, or just those that the blend uses. It is fitted only once."""
    active = blend._fitted.used | all_members
    calibrators = blend._calibration.setdefault("calibrators", [])
    for calibrator in calibrators:
        if np.array_equal(calibrator.active, active):
            return calibrator
    if not len(blend.pool.index):
        raise ValueError(
            "This blend was loaded without its pool's rows, and has no calibration: it had too few held-out rows, "
            "or was updated since. Make it again from a pool with enough rows."
        )
    calibrator = _fit_calibrator(blend, _BlendOutput(blend, active), np.arange(len(blend.pool.index)))
    calibrators.append(calibrator)
    return calibrator


def _fit_calibrator(blend: Blend, output: _BlendOutput, rows: Array) -> Calibrator:
    """Fit on those of the pool's `rows` that were held out, and have a positive weight and a prediction."""
    usable = output.is_predicted & blend.pool._usable
    rows = blend.pool._earliest_first(rows[usable[rows]])
    if not len(rows):
        return Calibrator(rows, output.active, model=None)
    return Calibrator(rows, output.active, ConfidenceModel(blend, rows, output.features(rows)))


def _assess(
    blend: Blend, output: _BlendOutput, calibrators: list[tuple[Array, Calibrator]], restores_spread: bool = False
) -> Assessment:
    """Each calibrator comes with the rows that it is for."""
    estimate_name = "expected_error" if output.is_regression else "confidence"
    statistics = output.table_statistics()
    columns = {name: np.full(len(output.prediction), np.nan) for name in [estimate_name, *statistics, "risk"]}
    for name, values in statistics.items():
        columns[name][output.predicted_rows] = values

    batches = []
    for rows, calibrator in calibrators:
        rows = rows[output.is_predicted[rows]]
        if len(rows):
            batches += calibrator.batches(blend, rows, output.present[:, rows], output.features(rows))
    factors = [1.0]
    for batch in batches:
        if batch.model is not None:
            features = batch.features
            if restores_spread and output.is_regression:
                factors.append(batch.model.spread_factor(features))
                features = replace(features, statistics={"spread": factors[-1] * features.statistics["spread"]})
            estimates, risks = batch.model.predict(features)
            columns[estimate_name][batch.rows] = estimates
            columns["risk"][batch.rows] = risks
    return Assessment(output.prediction, output.present, columns, batches, max(factors))
