"""The fields of a pool of the members inside a fitted ensemble."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from ensemblekit._data.classes import check_same_coding, sorted_classes
from ensemblekit._data.frames import as_table, copy_table
from ensemblekit._data.predictions import Predictions
from ensemblekit._data.splits import Splits
from ensemblekit._data.target import TargetEncoding, encode_target
from ensemblekit._data.validation import as_vector, check_no_missing, check_sample_weight, shared_index
from ensemblekit._fitting.member import Fit, Job, Member
from ensemblekit._members.inspection import final_step
from ensemblekit._members.model import wrap_fitted
from ensemblekit._members.sklearn_ensembles import BAGS, classes_of, ensemble_members, member_input
from ensemblekit._members.training_rows import check_not_training_rows, samples_drawn_from
from ensemblekit._utils.arrays import Array


@dataclass(frozen=True)
class EvaluationData:
    """The checked rows that a fitted model is to predict. `y` holds the user's labels, and `target` the kit's."""

    X: Any
    index: pd.Index
    labels: TargetEncoding
    y: Array | None
    target: Array | None
    groups: Array | None
    sample_weight: Array | None

    @classmethod
    def to(cls, fitted: Any, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> "EvaluationData":
        X, truth, classes = as_table(X), as_vector(y, "y"), classes_of(fitted)
        index = shared_index(X=X, y=y, groups=groups, sample_weight=sample_weight)
        values = None if truth is None else check_no_missing(truth, "y", index)
        if values is not None and classes is not None:
            known, given = set(classes.tolist()), set(pd.unique(values).tolist())
            check_same_coding([*known], [*given], len(index), "The ensemble", "Give y in the labels that it learned.")
            if known & given and given - known:  # a class that training never met
                classes = sorted_classes(list(known | given), len(index))
        groups = as_vector(groups, "groups")
        return cls(
            X,
            index,
            TargetEncoding.of(truth, classes),
            values,
            None if values is None else encode_target(values, classes),
            None if groups is None else check_no_missing(groups, "groups", index),
            check_sample_weight(as_vector(sample_weight, "sample_weight"), index),
        )


def opened(fitted: Any, X: Any, y: Any, groups: Any, sample_weight: Any, out_of_bag: bool | None) -> dict[str, Any]:
    """What `Pool.from_ensemble` makes its pool of."""
    parts = ensemble_members(fitted)
    shown = EvaluationData.to(fitted, X, y, groups, sample_weight)
    X, classes, everywhere = copy_table(shown.X), shown.labels.classes, np.arange(len(shown.index))
    table, unseen = member_input(fitted, X), _unseen_rows(fitted, shown, out_of_bag)
    in_training = unseen is not None
    splits = Splits([(everywhere if in_training else everywhere[:0], everywhere)], len(everywhere), False, in_training)
    given = everywhere[:0] if shown.y is None else shown.target if classes is None else shown.y
    job = Job(X, np.asarray(given), classes, shown.groups, shown.sample_weight, splits, None, 0)
    outputs, members = {}, {}
    for number, (name, part) in enumerate(parts.items()):
        rows = None if unseen is None else unseen[number]
        outputs[name] = wrap_fitted(part.for_member_input(), classes).predict(table, rows)
        members[name] = Member(name, FrozenEstimator(part), job, {(0,): Fit(wrap_fitted(part, classes))})
    return {
        "_predictions": Predictions.of(outputs, job.n_classes),
        "folds": None if in_training else np.zeros_like(everywhere),
        "out_of_bag": in_training,
        "frozen": not in_training,
        "_members": members,
        "_job": job,
        "X": X,
        "_encoding": shown.labels,
        "_target": shown.target,
    } | {name: getattr(shown, name) for name in ("index", "groups", "sample_weight")}


def _unseen_rows(fitted: Any, shown: EvaluationData, out_of_bag: bool | None) -> list[Array] | None:
    """The rows that each member did not draw, if X is the training table; None if the rows are new."""
    ensemble, n_rows = final_step(fitted), len(shown.index)
    if out_of_bag:
        if not isinstance(ensemble, BAGS):
            raise ValueError(f"A {type(ensemble).__name__} leaves no rows out of bag. Give rows that it has not seen.")
        samples = ensemble.estimators_samples_
        if max(rows.max() for rows in samples) >= n_rows:
            raise ValueError(f"The ensemble was trained on more than these {n_rows:,} rows. Give its training table.")
    elif out_of_bag is not None or shown.y is None:
        return None
    if shown.y is not None and (recognised := samples_drawn_from(fitted, shown.X, shown.y)) is not None:
        samples = recognised
    elif shown.y is not None:
        check_not_training_rows(fitted, shown.X, shown.y)  # they may be there in another order
        if not out_of_bag:
            return None
    if shown.groups is not None and len(pd.unique(shown.groups)) < n_rows:
        raise ValueError(
            "These are the training rows, and the ensemble drew them without regard to groups, so its members have "
            'seen the groups of their out-of-bag rows. Give new groups, or use ek.bag with cv="oob" and groups.'
        )
    unseen = [np.flatnonzero(np.bincount(rows, minlength=n_rows) == 0) for rows in samples]
    if not any(map(len, unseen)):
        raise ValueError(
            "These are the training rows, and every member was trained on all of them. Give new rows, or fit the "
            "ensemble with bootstrap=True."
        )
    return unseen
