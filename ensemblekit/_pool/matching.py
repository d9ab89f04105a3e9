"""Matching the members' predictions of new rows with the pool of their out-of-fold predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ensemblekit._data.outputs import LABELS, code_type, kind_of, presence
from ensemblekit._fitting.member import Output
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing

if TYPE_CHECKING:
    from ensemblekit._pool.pool import Pool


def matched_outputs(pool: Pool, new: Pool, names: list[str], require_same_kind: bool) -> dict[str, Output]:
    """The predictions in `new` of those `names` that it has, with the classes in the order of `pool`."""
    class_positions = _class_positions(pool, new)
    trained = pool._predictions
    lone_members = _open_to_reading(pool, new)
    outputs = {}
    for name in names:
        if name not in new:
            continue
        column = new._predictions.columns[name]
        margins = new._predictions.margins.get(name)
        reads_margins = name in trained.margins and kind_of(trained.columns[name]) is LABELS
        if kind_of(column) is LABELS and not reads_margins:
            margins = None
        positions = class_positions
        if name in lone_members:
            is_of_last = pool._encoding.lone == 1 or name in pool._encoding.lone_members  # joined pools may differ
            positions = None if is_of_last else np.array([1, 0])
        if positions is not None:
            column = reorder_classes(column, positions, trained.n_classes)
            if kind_of(column) is LABELS:  # a decision function of other classes is of no use
                margins = None
            elif margins is not None:
                margins = reorder_classes(margins, positions, trained.n_classes)
        lacks_margins = margins is None and reads_margins
        if require_same_kind and (lacks_margins or kind_of(column) is not kind_of(trained.columns[name])):
            raise ValueError(
                f"The new predictions of {name!r} are not of the kind (labels, probabilities or a decision "
                "function) that the final estimator learned from. Give the same kind, or the new features."
            )
        outputs[name] = column, margins
    return outputs


def _open_to_reading(pool: Pool, new: Pool) -> tuple[str, ...]:
    """The members of `new` whose single probability is of the class that it would be of in `pool`."""
    if pool._positive is not None and (pool._encoding.positive_given or not new._encoding.named):
        return new._encoding.lone_members
    return ()


def _class_positions(pool: Pool, new: Pool) -> Array | None:
    """The position in `pool.classes` of each class of `new`, or None if nothing has to move."""
    if new.task != pool.task:
        raise ValueError(f'The new predictions are for {new.task}. Make their pool with task="{pool.task}".')
    if pool.classes is None or new.classes is None:
        return None
    classes = pool.classes.tolist()
    new_classes = new.classes.tolist()
    if classes == new_classes:
        return None
    if len(classes) == len(new_classes) and not new._encoding.named:
        return pool._encoding.column_positions if pool._encoding.sorted_columns else None
    if not (new._encoding.named and set(new_classes) <= set(classes)):
        raise ValueError(
            f"The new predictions have the classes {listing(new_classes, 10)}, but the blend has "
            f"{listing(classes, 10)}. Make their pool with classes=blend.classes."
        )
    return np.array([classes.index(label) for label in new_classes])


def reorder_classes(column: Array, positions: Array, n_classes: int) -> Array:
    if kind_of(column) is LABELS:
        new_codes = np.append(positions, -1).astype(code_type(n_classes))  # so -1, for absent, stays -1
        return new_codes[column]
    proba = np.zeros((len(column), n_classes))
    proba[:, positions] = column
    proba[~presence(column)] = np.nan
    return proba
