"""A blend cut down to what predicts new rows."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._blend.blend import Blend
from ensemblekit._confidence.assessment import calibration_for_saving
from ensemblekit._data.frames import schema_of
from ensemblekit._data.predictions import Predictions
from ensemblekit._estimators import EnsembleClassifier, EnsembleRegressor
from ensemblekit._fitting.member import Fit, Member
from ensemblekit._plugins.pickling import Pickler
from ensemblekit._pool.pool import Pool

NO_ROWS = np.empty(0, int)


def without_rows(pool: Pool) -> Pool:
    """The members' names and kinds, the classes and the flags."""
    columns, margins = pool._predictions.columns, pool._predictions.margins
    outputs = {name: (column[:0], margins[name][:0] if name in margins else None) for name, column in columns.items()}
    return Pool(
        Predictions.of(outputs, pool._predictions.n_classes),
        pd.RangeIndex(0),
        pool._encoding,
        None if pool._target is None else pool._target[:0],
        ordered=pool.ordered,
        out_of_bag=pool.out_of_bag,
        frozen=pool.frozen,
    )


def blend_parts(blend: Blend, models: bool) -> dict[str, Any]:
    """What to pickle: the fitted combiner, what confidence has learned, and the models in use."""
    return _predicting_parts(blend, models) | {"memory": calibration_for_saving(blend)}


def _predicting_parts(blend: Blend, models: bool) -> dict[str, Any]:
    parts = {"combiner": blend.combiner, "fitted": replace(blend._fitted, answered=None), "metric": blend.metric}
    members = {}
    if models and all(name in blend.pool._members for name in blend.uses) and blend.pool[blend.uses]._shares_features:
        first = blend.pool._members[blend.uses[0]].job
        splits = replace(first.splits, pairs=[(NO_ROWS, NO_ROWS)] * len(first.folds), n_rows=0)
        job = replace(first, X=schema_of(first.X), y=NO_ROWS, groups=None, sample_weight=None, splits=splits)
        for name, own in blend._models.items():
            member = blend.pool._members[name]
            members[name] = Member(
                name, member.estimator, job, dict(zip(member.keys_to_predict(blend.refit), map(Fit, own)))
            )
    return parts | {"refit": blend.refit, "members": members}


def blend_from(pool: Pool, parts: dict[str, Any]) -> Blend:
    pool = replace(pool, _members=parts["members"])
    blend = Blend(pool, parts["combiner"], parts["fitted"], parts["metric"], parts["refit"])
    blend._calibration.update(parts["memory"])
    return blend


class BlendPickler(Pickler):
    """Cuts down the kit's own estimators too, as members or as a second layer: each holds a pool."""

    def reducer_override(self, obj: Any) -> Any:
        if not (isinstance(obj, EnsembleClassifier | EnsembleRegressor) and hasattr(obj, "blend_")):
            return super().reducer_override(obj)
        small = copy(obj)
        small.blend_ = blend_from(without_rows(obj.pool_), _predicting_parts(obj.blend_, models=True) | {"memory": {}})
        small.pool_ = small.blend_.pool
        return small.__reduce_ex__(5)
