"""Every way to say `cv`, as one list of checked splits."""

import warnings
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection as selection

from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing

MAX_SPLITS = 2000
TIME_BLOCKS = 10
MAX_BALANCED_GROUPS = 500  # StratifiedGroupKFold takes a millisecond a group; many groups balance by themselves
Split = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Splits:
    """Training and test positions. `ordered` splits run forward in time, and no two of them test one row."""

    pairs: list[Split]
    n_rows: int
    ordered: bool = False
    out_of_bag: bool = False

    @cached_property
    def repeats(self) -> list[list[int]]:
        """The splits' numbers, in runs that test no row twice."""
        runs: list[list[int]] = [[]]
        tested = np.zeros(self.n_rows, bool)
        for number, (_, test) in enumerate(self.pairs):
            if tested[test].any():
                runs.append([])
                tested[:] = False
            runs[-1].append(number)
            tested[test] = True
        return runs

    def folds(self, repeat: list[int]) -> Array:
        """The split that tests each row in one repeat, or -1."""
        folds = np.full(self.n_rows, -1)
        for number in repeat:
            folds[self.pairs[number][1]] = number
        return folds

    def known_from(self) -> Array | None:
        """For ordered splits that leave a gap before their test rows: the first split that may learn from each row."""
        if not self.ordered:
            return None
        numbers = list(range(len(self.pairs)))
        if all(train.max() < test.min() for train, test in self.pairs):
            if all(train.max() + 1 == test.min() for train, test in self.pairs):
                return None
            reach = np.maximum.accumulate([train.max() for train, _ in self.pairs])
            return np.searchsorted(reach, np.arange(self.n_rows))
        first = np.full(self.n_rows, len(numbers))  # the table is not sorted by time, so positions tell nothing
        for number in reversed(numbers):
            first[self.pairs[number][0]] = number
        return first if (first > self.folds(numbers) + 1)[self.test(tuple(numbers))].any() else None

    def train(self, numbers: tuple[int, ...]) -> Array:
        """The rows on which all of these splits train: every row for none."""
        rows = self.pairs[numbers[0]][0] if numbers else np.arange(self.n_rows)
        for number in numbers[1:]:
            rows = rows[np.isin(rows, self.pairs[number][0], kind="table")]
        return rows

    def test(self, numbers: tuple[int, ...]) -> Array:
        """The rows that any of these splits tests."""
        return np.concatenate([np.empty(0, int), *(self.pairs[number][1] for number in numbers)])

    def equals(self, other: "Splits") -> bool:
        return self is other or (
            len(self.pairs) == len(other.pairs)
            and all(np.array_equal(a, b) for ours, theirs in zip(self.pairs, other.pairs) for a, b in zip(ours, theirs))
        )


def assign_folds(n_folds: int, n_rows: int, strata: Array | None, groups: Array | None, seed: int) -> Array:
    """A fold for each row: shuffled, stratified as far as the classes allow, and with groups kept whole."""
    if groups is None:
        enough = strata is not None and np.bincount(strata).max() >= n_folds
        splitter = selection.StratifiedKFold if enough else selection.KFold
        return _folds_by(splitter(min(n_folds, n_rows), shuffle=True, random_state=seed), n_rows, strata, None)
    _, first_rows, groups = np.unique(pd.factorize(groups)[0], return_index=True, return_inverse=True)
    if len(first_rows) <= n_folds:
        return groups
    if strata is not None and len(first_rows) <= MAX_BALANCED_GROUPS and np.bincount(strata).max() >= n_folds:
        splitter = selection.StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed)
        folds = _folds_by(splitter, n_rows, strata, groups)
        if len(np.unique(folds)) == n_folds:
            return folds
    return assign_folds(n_folds, len(first_rows), None if strata is None else strata[first_rows], None, seed)[groups]


def _folds_by(splitter: Any, n_rows: int, strata: Array | None, groups: Array | None) -> Array:
    folds = np.empty(n_rows, int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        for number, (_, test) in enumerate(splitter.split(folds, strata, groups)):
            folds[test] = number
    return folds


def time_blocks(n_rows: int, n_blocks: int = TIME_BLOCKS) -> Array:
    """For rows in time order, the number of each one's block. The blocks are consecutive and about equally long.

    >>> time_blocks(5, 2)
    array([0, 0, 0, 1, 1])
    """
    return np.arange(n_rows) * n_blocks // n_rows


def fold_numbers(folds: Array, groups: Array | None, ordered: bool) -> Array:
    """The user's name for each row's fold as 0, 1, 2, ..., keeping -1 for a row that was never held out."""
    held = folds != -1
    if not held.any():
        raise ValueError("Every fold is -1, which means that no row was held out. Number the folds from 0.")
    numbers = np.full(len(folds), -1)
    # Text would sort "10" before "2", so in time order it counts in order of appearance.
    by_appearance = ordered and isinstance(folds[held][0], str)
    numbers[held], names = pd.factorize(folds[held], sort=not by_appearance)
    if by_appearance and (text := list(map(str, names))) != sorted(text):
        newest_first = text == sorted(text, reverse=True) and len(set(map(len, text))) == 1
        if newest_first or (np.diff(numbers[held]) < 0).any():
            raise ValueError(f"The order in time of the folds {listing(text)} is unclear. Give numbers or dates.")
    if groups is not None and not ordered:
        spread = pd.Series(numbers[held]).groupby(groups[held]).nunique()
        if (spread > 1).any():
            raise ValueError(
                f"The groups {listing(spread.index[spread > 1])} lie in several folds, so the members have seen the "
                "groups that they predict. Make the predictions again with folds that keep groups whole."
            )
    return numbers


def check_dates(index: pd.Index, folds: Array | None) -> None:
    """Refuse a time order, by fold or else by position, that the rows' own dates contradict."""
    if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        return
    rows = np.flatnonzero(index.notna() & (True if folds is None else folds >= 0))
    blocks = folds[rows] if folds is not None and folds.max() > 0 else rows
    dates = index[rows[np.lexsort((index.asi8[rows], blocks))]]
    if len(back := np.flatnonzero(np.diff(dates.asi8) < 0)):
        raise ValueError(
            f"The rows are taken to run forward in time, but {dates[back[0]]} comes before {dates[back[0] + 1]}, so "
            "the past would be predicted from the future. Sort the rows with sort_index(), or drop the index if it "
            "is not the time."
        )


def make_splits(cv: Any, X: Any, y: Array, strata: Array | None, groups: Array | None, seed: int) -> Splits:
    """`cv` as splits of the rows of X. `strata` holds the class positions, if there are classes."""
    n_rows = len(y)
    if n_rows < 2:
        raise ValueError(f"Cannot split {count(n_rows, 'sample')}: at least 2 rows are needed.")
    if isinstance(cv, str) and cv == "oob":
        return Splits([(np.arange(n_rows), np.arange(n_rows))], n_rows, out_of_bag=True)
    if isinstance(cv, Real):
        if groups is not None and len(pd.unique(groups)) < 2:
            raise ValueError(
                "All rows are in one group, so none can be held out. Leave out groups, or give finer ones."
            )
        if isinstance(cv, Integral) and 2 <= int(cv) <= MAX_SPLITS:
            folds = assign_folds(int(cv), n_rows, strata, groups, seed)
            return Splits([(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)], n_rows)
        if 0 < float(cv) < 1:
            return Splits([_hold_out(float(cv), n_rows, strata, groups, seed)], n_rows)
    if isinstance(cv, Real | str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise ValueError(
            f"cv={cv!r} is not a way to split. Give a number of folds (2 to {MAX_SPLITS:,}), a hold-out fraction "
            'between 0 and 1, "oob", a scikit-learn splitter or a list of (train, test) positions.'
        )
    given = _from_splitter(cv, X, y, groups, seed) if hasattr(cv, "split") else list(islice(cv, MAX_SPLITS + 1))
    if not 0 < len(given) <= MAX_SPLITS:
        raise ValueError(
            f"cv gives more than {MAX_SPLITS:,} splits, each a fit of every member. Use fewer, such as cv=10."
            if given
            else "cv gives no splits. If it is a generator that was used already, pass list(...) of a new one."
        )
    group_codes = None if groups is None else pd.factorize(groups)[0]
    pairs = [_checked(number, split, n_rows, groups, group_codes) for number, split in enumerate(given)]
    return _in_time_order(pairs, n_rows) or Splits(pairs, n_rows)


def _hold_out(share: float, n_rows: int, strata: Array | None, groups: Array | None, seed: int) -> Split:
    rows, options = np.arange(n_rows), {"test_size": share, "random_state": seed}
    if groups is not None:
        return next(selection.GroupShuffleSplit(1, **options).split(rows, groups=pd.factorize(groups)[0]))
    sizes = None if strata is None else np.unique(strata, return_counts=True)[1]
    enough = sizes is not None and sizes.min() >= 2 and min(share, 1 - share) * n_rows >= len(sizes)
    train, test = selection.train_test_split(rows, stratify=strata if enough else None, **options)
    return np.sort(train), np.sort(test)


def seeded_splitter(splitter: Any, seed: int) -> Any:
    """A copy with this seed if it shuffles and has none; or else the splitter itself."""
    if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
        splitter = copy(splitter)
        splitter.random_state = seed
    return splitter


def _from_splitter(splitter: Any, X: Any, y: Array, groups: Array | None, seed: int) -> list[Split]:
    splitter = seeded_splitter(splitter, seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The groups parameter is ignored")
        try:
            return list(islice(splitter.split(X, y, groups), MAX_SPLITS + 1))
        except UserWarning as warning:
            if "groups parameter" not in str(warning):
                raise
            raise ValueError(
                f"{type(splitter).__name__} ignores groups, so one group could be on both sides of a split. Use a "
                "number of folds (cv=5) or a splitter for groups, such as GroupKFold."
            ) from None


def _checked(number: int, split: Any, n_rows: int, groups: Array | None, group_codes: Array | None) -> Split:
    try:
        train, test = (np.arange(n_rows)[np.asarray(side)] if len(side) else np.empty(0, int) for side in split)
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"Fold {number} of cv is not a (train, test) pair of positions between 0 and {n_rows - 1}: {error}. "
            "For a fold number on each row, use sklearn.model_selection.PredefinedSplit."
        ) from error
    if not (len(train) and len(test)):
        raise ValueError(f"Fold {number} of cv has no {'test' if len(train) else 'training'} rows. Leave it out.")
    if (both := np.isin(test, train, kind="table")).any():
        raise ValueError(f"Fold {number} of cv trains on rows that it tests ({listing(test[both])}). Keep them apart.")
    if (
        groups is not None
        and group_codes is not None
        and (both := np.isin(group_codes[test], group_codes[train])).any()
    ):
        raise ValueError(
            f"Fold {number} of cv has the groups {listing(pd.unique(groups[test[both]]))} on both sides. Use a number "
            "of folds (cv=5) or a splitter for groups, such as GroupKFold."
        )
    return train, np.unique(test)


def _in_time_order(pairs: list[Split], n_rows: int) -> Splits | None:
    """The splits, earliest first, if they run forward in time."""
    if all(train.max() < test.min() for train, test in pairs):
        pairs = sorted(pairs, key=lambda pair: (pair[1].min(), pair[0].max()))
        latest = Splits(pairs, n_rows).folds(
            list(range(len(pairs)))
        )  # where windows overlap, the freshest model counts
        trimmed = [(train, test[latest[test] == number]) for number, (train, test) in enumerate(pairs)]
        return Splits([pair for pair in trimmed if len(pair[1])], n_rows, ordered=True)
    # The table need not be sorted by time: then no split has met the rows that a later one tests.
    for forward in (pairs, pairs[::-1]):
        met = np.zeros(n_rows, bool)
        for train, test in forward:
            if met[test].any():
                break
            met[train] = met[test] = True
        else:
            return Splits(forward, n_rows, ordered=True) if len(pairs) > 1 else None
    return None
