"""A pool fold by fold: its splits, its fold models and its scores in each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ensemblekit._data.outputs import scatter
from ensemblekit._data.predictions import Predictions
from ensemblekit._data.splits import Splits
from ensemblekit._fitting.scheduler import models_for
from ensemblekit._members.function import FunctionMember
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._pool.scoring import score_member
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count

if TYPE_CHECKING:
    from ensemblekit._pool.pool import Pool


class BriefList(list[Any]):
    """A list that prints as one line, and is pickled as a plain list, which opens without the kit."""

    def __init__(self, items: list[Any], description: str) -> None:
        super().__init__(items)
        self._description = description

    def __repr__(self) -> str:
        return f"[{self._description}]"

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def known_splits(pool: Pool) -> Splits | None:
    """The splits that the members were fitted on, unless only their folds are known."""
    return pool._splits if pool._job is None else pool._job.splits


def splits_of(pool: Pool) -> Splits:
    splits = known_splits(pool) or splits_from_folds(pool)
    if splits is not None:
        return splits
    if pool.folds is None:
        raise ValueError("This pool holds predictions only, and its folds are unknown. Make it again with folds=.")
    raise ValueError(
        "This pool is in time order but its rows are not, so what each fold may train on is unknown. Sort the rows "
        "by time, and make it again."
    )


def splits_from_folds(pool: Pool) -> Splits | None:
    """Each fold trains on the other rows, or in time order on the earlier ones. None if that cannot be told."""
    folds = pool.folds
    if folds is None or (pool.ordered and (np.diff(folds[folds >= 0]) < 0).any()):
        return None
    positions = np.arange(len(folds))
    pairs = []
    for fold in range(folds.max() + 1):
        test = np.flatnonzero(folds == fold)
        may_train = positions < test[0] if pool.ordered else folds != fold
        if pool._known_from is not None:
            may_train &= pool._known_from <= fold
        if pool.groups is not None:
            may_train &= ~pd.Index(pool.groups).isin(pool.groups[test])
        pairs.append((np.flatnonzero(may_train), test))
    return Splits(pairs, len(folds), pool.ordered)


def list_splits(pool: Pool) -> list[tuple[Array, Array]]:
    if pool.out_of_bag:
        raise ValueError("An out-of-bag pool has no splits. See pool.present for the rows that each member left out.")
    pairs = [(train.copy(), test.copy()) for train, test in splits_of(pool).pairs]
    trains, tests = zip(*pairs)
    description = f"{count(len(pairs), 'split')} of positions: {_sizes(trains)} to train, {_sizes(tests)} to test"
    return BriefList(pairs, description)


def _sizes(parts: tuple[Array, ...]) -> str:
    sizes = sorted({len(part) for part in parts})
    return f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,}-{sizes[-1]:,}"


def fitted_estimators(pool: Pool, name: str, refit: bool) -> list[Any]:
    members = list(pool[[name]]._members.values())
    if not members:
        raise ValueError(
            f"There are no models for {name!r}, only predictions. A pool that was saved with its models loads them "
            "with trusted=True."
        )
    (models,) = models_for(members, refit).values()
    estimators = [model.estimator for model in models]
    estimators = [fitted.model_ if isinstance(fitted, FunctionMember) else fitted for fitted in estimators]
    kinds = ", ".join(dict.fromkeys(type(estimator).__name__ for estimator in estimators))
    return BriefList(estimators, f"{count(len(estimators), 'fitted model')} of {name!r}: {kinds}")


def scores_by_fold(pool: Pool, evaluator: ScoreEvaluator) -> pd.DataFrame:
    """A row for each member and a column for each fold."""
    needs = evaluator.metric.needs
    scores = [
        [score_member(evaluator, name, fold.column_for(name, needs)) for name in pool.names]
        for fold in _predictions_by_fold(pool)
    ]
    return pd.DataFrame(scores, columns=pool.names).rename_axis(index="fold", columns=evaluator.metric.name).T


def _predictions_by_fold(pool: Pool) -> Iterator[Predictions]:
    """The members' predictions in each fold, absent on the other rows."""
    predictions = pool._predictions
    if pool.folds is not None:
        for fold in range(pool.folds.max() + 1):
            rows = np.flatnonzero(pool.folds == fold)
            yield Predictions(_only(predictions.columns, rows), predictions.n_classes, _only(predictions.margins, rows))
    elif pool._job is not None and not pool.out_of_bag and len(pool._members) == len(pool.names):
        for key in pool._job.folds:  # the pool holds the mean of the repeats, but the members hold each
            outputs = {name: pool._members[name].assemble([key]) for name in pool.names}
            yield Predictions.of(outputs, predictions.n_classes)
    else:
        raise ValueError(
            "Scores by fold need the fold of each prediction, which this pool lacks. Make it with folds=, or with a "
            "cv that holds out each row once."
        )


def _only(columns: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    return {name: scatter([(rows, column[rows])], len(column)) for name, column in columns.items()}
