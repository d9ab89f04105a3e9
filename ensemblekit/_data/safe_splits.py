"""Splits that suit the rows: forward in time for an index of dates, and with copies of a row on one side."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.column_kinds import columns_of
from ensemblekit._data.dates import ISO, exchanged
from ensemblekit._data.duplicates import find_copies, find_copies_by_predictions, join_groups
from ensemblekit._data.frames import take_rows
from ensemblekit._data.interchange import column_names
from ensemblekit._data.predictions import Predictions
from ensemblekit._data.raw_columns import date_format, order_doubt, parse_numbers, read_numbers
from ensemblekit._data.splits import Split, Splits, make_splits
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing

DEFAULT_FOLDS = 5
SAMPLE_DATES = 200
MIN_SORTED_DATES = 10  # fewer may be in order by chance
BY_DATE = "The index holds dates, so each fold is predicted from earlier dates. Pass cv=5 for shuffled folds."
BY_GROUP = (
    "The index holds dates, but the groups last through them, so the folds hold out groups and the scores are for new "
    "groups in the same period. Leave out groups= to predict later dates."
)
MIN_SPLIT_SHARE = 0.01  # fewer copies hardly move a score
SPLIT_COPIES = (
    "Some rows have copies in other folds, so members were scored on rows that they had seen, and scores and "
    "confidence are too good. Use folds that keep copies together, as cross_fit does by default."
)
KEPT_COPIES = (
    "Copies of a row stay together in every split, as one group. If the members' own folds split them, scores and "
    "confidence are too good all the same."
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
    dated = sorted_date_column(X) if isinstance(cv, Integral) and groups is None else None
    if dated is not None and not isinstance(index, pd.DatetimeIndex):
        notes.append(
            f"The rows are in the order of the dates in {dated!r}, but the folds are shuffled. To score predictions of "
            "later dates, index X and y by that column and leave out cv=."
        )

    given = None
    if not isinstance(cv, Real | str) or len(y) < 2:
        given = make_splits(cv, X, y, strata, groups, seed)
        if given.ordered and len(given.pairs) > 1:  # a later copy of a row is what the future brings
            return ChosenSplits(given, groups, given.known_from())

    copies = find_copies(X, y)
    joined = _groups_with_copies(copies, groups)
    if joined is not None and given is not None and _separates(given, joined):
        notes += [SPLIT_COPIES] * _are_many(copies)
        joined = None  # the user's own splits are obeyed
    if joined is not None:
        notes.append(_describe_copies(groups, joined))
        groups = joined
    splits = given or make_splits(cv, X, y, strata, groups, seed)
    return ChosenSplits(splits, groups, splits.known_from(), " ".join(notes), groups_hold_copies=joined is not None)


def sorted_date_column(X: Any) -> Any:
    """The name of a column whose dates rise or fall from row to row, as far as a sample tells, or None."""
    if column_names(X) is None:
        return None
    sample = take_rows(X, slice(None, None, 1 + len(X) // SAMPLE_DATES))
    for column in columns_of(sample, "MOU"):
        if column.dtype == object and not all(map(pd.api.types.is_hashable, column)):
            continue
        written_as = ISO if column.dtype.kind == "M" else date_format(column, stray_words=True)
        if written_as is not None:
            times = pd.Series(parse_numbers(column, written_as, utc=True)).dropna()
            if times.nunique() >= MIN_SORTED_DATES and (times.is_monotonic_increasing or times.is_monotonic_decreasing):
                return column.name
    return None


def _groups_with_copies(copies: Array | None, groups: Array | None) -> Array | None:
    """Groups that keep copies together. None if `groups` do so already."""
    if copies is None or (groups is not None and (groups == groups[copies]).all()):
        return None
    return join_groups(groups, copies)


def groups_for_predictions(
    predictions: Predictions, X: Any, y: Array, groups: Array | None, folds: Array | None
) -> tuple[Array | None, str]:
    """Groups that keep copies together when combiners are scored, and a note. None if `folds` split them."""
    copies = find_copies_by_predictions(predictions.stored.values(), y) if X is None else find_copies(X, y)
    joined = _groups_with_copies(copies, groups)
    if joined is None or len(pd.unique(joined)) < 2:
        return None, ""
    if folds is not None and pd.Series(folds).groupby(joined).nunique().max() > 1:
        return None, SPLIT_COPIES * _are_many(copies)
    return joined, KEPT_COPIES


def _are_many(copies: Array | None) -> bool:
    return copies is not None and bool(np.mean(copies != np.arange(len(copies))) >= MIN_SPLIT_SHARE)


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
    if written_as is None:
        return labels
    seconds = pd.Series(read_numbers(texts, written_as, utc=True))
    doubt = order_doubt(texts.rename(labels.name or "index"), written_as)
    if doubt and not seconds.rank().equals(pd.Series(parse_numbers(texts, exchanged(written_as), utc=True)).rank()):
        raise ValueError(f"The index decides the order of the folds. {doubt}")
    return pd.to_datetime(seconds.to_numpy(), unit="s")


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
