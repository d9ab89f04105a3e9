"""Splits that suit the rows: forward in time for an index of dates, and with copies of a row on one side."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.duplicates import find_copies, join_groups
from ensemblekit._data.raw_columns import date_format, read_numbers
from ensemblekit._data.splits import Split, Splits, make_splits
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing

DEFAULT_FOLDS = 5
BY_DATE = "The index holds dates, so each fold is predicted from earlier dates. Pass cv=5 for shuffled folds."
BY_GROUP = (
    "The index holds dates, but the groups last through them, so the folds hold out groups and the scores are for new "
    "groups in the same period. Leave out groups= to predict later dates."
)


@dataclass(frozen=True)
class ChosenSplits:
    """The splits, with the groups that later splits must keep whole and a note on what was chosen for the user."""

    splits: Splits
    groups: Array | None
    known_from: Array | None
    note: str = ""
    groups_hold_copies: bool = False


def choose_splits(
    cv: Any, X: Any, y: Array, index: pd.Index, strata: Array | None, groups: Array | None, seed: int
) -> ChosenSplits:
    """`cv` as splits. None chooses between forward splits and shuffled folds."""
    notes = []
    if cv is None:
        cv = DEFAULT_FOLDS
        times = date_ranks(index)
        if times is not None:
            forward = _forward_splits(times, groups)
            if forward is not None:
                return ChosenSplits(forward, groups, _known_from(forward, times), BY_DATE)
            notes.append(BY_GROUP)

    given = None
    if not isinstance(cv, Real | str) or len(y) < 2:
        given = make_splits(cv, X, y, strata, groups, seed)
        if given.ordered and len(given.pairs) > 1:  # a later copy of a row is what the future brings
            return ChosenSplits(given, groups, given.known_from())

    joined = _groups_with_copies(X, y, groups)
    if joined is not None and given is not None and _separates(given, joined):
        joined = None  # the user's own splits are obeyed
    if joined is not None:
        notes.append(_describe_copies(groups, joined))
        groups = joined
    splits = given or make_splits(cv, X, y, strata, groups, seed)
    return ChosenSplits(splits, groups, splits.known_from(), " ".join(notes), groups_hold_copies=joined is not None)


def _groups_with_copies(X: Any, y: Array, groups: Array | None) -> Array | None:
    """Groups that keep copies together. None if `groups` do so already."""
    copies = find_copies(X, y)
    if copies is None or (groups is not None and (groups == groups[copies]).all()):
        return None
    return join_groups(groups, copies)


def groups_for_predictions(X: Any, y: Array, groups: Array | None, folds: Array | None) -> Array | None:
    """Groups that keep copies together when combiners are scored. None if not needed, or if `folds` split them."""
    joined = _groups_with_copies(X, y, groups)
    if joined is None or len(pd.unique(joined)) < 2:
        return None
    if folds is not None and pd.Series(folds).groupby(joined).nunique().max() > 1:
        return None
    return joined


def _separates(splits: Splits, groups: Array) -> bool:
    codes, _ = pd.factorize(groups)
    return any(np.isin(codes[test], codes[train]).any() for train, test in splits.pairs)


def _describe_copies(groups: Array | None, joined: Array) -> str:
    if groups is None:
        n_copies = len(joined) - len(pd.unique(joined))
        return (
            f"Copies of a row stay together in every split, as one group ({count(n_copies, 'repeated row')}). "
            "To split them, pass cv=KFold(5, shuffle=True)."
        )
    linked = listing(pd.unique(groups[np.isin(joined, joined[groups != joined])]))
    if len(pd.unique(joined)) < 2:
        raise ValueError(
            f"The groups {linked} share exact copies of rows, so none can be held out. Drop the copies, or pass "
            "cv=GroupKFold() to split by group regardless."
        )
    return f"The groups {linked} share copies of rows, so they were joined. To keep them apart, pass cv=GroupKFold()."


def date_ranks(index: pd.Index) -> Array | None:
    """The rank of each row's date, if the index or one of its levels holds several dates."""
    for level in range(index.nlevels):
        labels = _as_dates(index.get_level_values(level))
        if labels.inferred_type not in ("datetime64", "datetime", "date", "period"):
            continue
        times, dates = pd.factorize(labels, sort=True)
        if len(dates) < 2:
            continue
        if (times < 0).any():
            raise ValueError(
                f"The index holds dates, so the splits run forward in time, but it has none at the positions "
                f"{listing(np.flatnonzero(times < 0))}. Drop those rows, or pass cv=5 for shuffled folds."
            )
        return times
    return None


def _as_dates(labels: pd.Index) -> pd.Index:
    """The labels, as dates if they are text that holds dates, as `read_csv` leaves it."""
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(np.asarray(labels))
    if labels.inferred_type != "string":
        return labels
    texts = pd.Series(labels)
    written_as = date_format(texts)
    return labels if written_as is None else pd.to_datetime(read_numbers(texts, written_as), unit="s")


def _forward_splits(times: Array, groups: Array | None) -> Splits | None:
    """As `TimeSeriesSplit`, for rows in any order and with each date whole. None if groups last too long for that."""
    n_rows = len(times)
    order = np.argsort(times, kind="stable")
    date_starts = np.flatnonzero(np.diff(times[order])) + 1
    starts = date_starts
    if len(date_starts) > DEFAULT_FOLDS:
        even_starts = n_rows - n_rows // (DEFAULT_FOLDS + 1) * np.arange(1, DEFAULT_FOLDS + 1)
        starts = np.unique([date_starts[np.abs(date_starts - start).argmin()] for start in even_starts])
    codes = None if groups is None else pd.factorize(groups)[0]
    pairs: list[Split] = []
    for start, stop in zip(starts, [*starts[1:], n_rows]):
        train = order[:start]
        test = np.sort(order[start:stop])
        if codes is not None:
            train = train[~np.isin(codes[train], codes[test])]
        if 2 * len(train) >= start:
            pairs.append((train, test))
    if 2 * len(pairs) <= len(starts):
        return None
    return Splits(pairs, n_rows, ordered=True)


def _known_from(splits: Splits, times: Array) -> Array | None:
    """Unless each row is later than the one before, a row's target is known only from the next fold on."""
    if (np.diff(times) > 0).all():
        return None
    return splits.folds(splits.repeats[0]) + 1
