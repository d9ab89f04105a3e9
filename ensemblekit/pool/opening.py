"""The fields of a pool of the members inside a fitted ensemble."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from ensemblekit.columns import Array
from ensemblekit.pool.inputs import (
    as_table,
    as_vector,
    checked_weights,
    copy_of,
    refuse_recoded,
    shared_index,
    sorted_classes,
    without_gaps,
)
from ensemblekit.pool.inspecting import final_step
from ensemblekit.pool.members import Fit, Job, Member
from ensemblekit.pool.models import wrap_fitted
from ensemblekit.pool.parts import BAGS, classes_of, member_input, parts_of
from ensemblekit.pool.predictions import Predictions
from ensemblekit.pool.recognising import refuse_training_rows, samples_drawn_from
from ensemblekit.pool.splits import Splits
from ensemblekit.pool.target import Labels, encode_target


@dataclass(frozen=True)
class Shown:
    """The checked rows that a fitted model is to predict. `y` holds the user's labels, and `target` the kit's."""

    X: Any
    index: pd.Index
    labels: Labels
    y: Array | None
    target: Array | None
    groups: Array | None
    sample_weight: Array | None

    @classmethod
    def to(cls, fitted: Any, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> "Shown":
        X, truth, classes = as_table(X), as_vector(y, "y"), classes_of(fitted)
        index = shared_index(X=X, y=y, groups=groups, sample_weight=sample_weight)
        values = None if truth is None else without_gaps(truth, "y", index)
        if values is not None and classes is not None:
            known, given = set(classes.tolist()), set(pd.unique(values).tolist())
            refuse_recoded([*known], [*given], len(index), "The ensemble", "Give y in the labels that it learned.")
            if known & given and given - known:  # a class that training never met
                classes = sorted_classes(list(known | given), len(index))
        groups = as_vector(groups, "groups")
        return cls(
            X,
            index,
            Labels.of(truth, classes),
            values,
            None if values is None else encode_target(values, classes),
            None if groups is None else without_gaps(groups, "groups", index),
            checked_weights(as_vector(sample_weight, "sample_weight"), index),
        )


def opened(fitted: Any, X: Any, y: Any, groups: Any, sample_weight: Any, out_of_bag: bool | None) -> dict[str, Any]:
    """What `Pool.from_ensemble` makes its pool of."""
    parts = parts_of(fitted)
    shown = Shown.to(fitted, X, y, groups, sample_weight)
    X, classes, everywhere = copy_of(shown.X), shown.labels.classes, np.arange(len(shown.index))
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
        "predictions": Predictions.of(outputs, job.n_classes),
        "folds": None if in_training else np.zeros_like(everywhere),
        "out_of_bag": in_training,
        "frozen": not in_training,
        "members": members,
        "job": job,
        "X": X,
    } | {name: getattr(shown, name) for name in ("index", "labels", "target", "groups", "sample_weight")}


def _unseen_rows(fitted: Any, shown: Shown, out_of_bag: bool | None) -> list[Array] | None:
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
        refuse_training_rows(fitted, shown.X, shown.y)  # they may be there in another order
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
