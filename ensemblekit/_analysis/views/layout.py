"""Which members make up each view of a pool, which rows have the view, and what X looks like without it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ensemblekit._data.column_selection import mask_columns
from ensemblekit._data.frames import same_values
from ensemblekit._members.inspection import presence_method
from ensemblekit._members.view import EARLY, EarlyFusion, View, find_view, selected_columns
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing, unknown

ViewMembers: TypeAlias = Mapping[str, str | Iterable[str]]  # the names of each view's members


@dataclass(frozen=True)
class ViewLayout:
    """The names of each view's members, and the name of the early-fusion baseline if the pool has one."""

    pool: Pool
    views: dict[str, list[str]]
    early_fusion: str | None

    @classmethod
    def of(cls, pool: Pool, views: ViewMembers | None = None) -> "ViewLayout":
        check_is_pool(pool)
        baselines = [name for name in pool.names if _is_early_fusion(pool, name)]
        if views is None:
            members = _group_by_columns({name: _view_of(pool, name) for name in pool.names if name not in baselines})
        else:
            members = {str(view): as_names(names) for view, names in views.items()}

        in_views = pd.Index([name for names in members.values() for name in names])
        for name in in_views:
            if name not in pool:
                raise ValueError(f"views lists the members of each view. {unknown('member', name, pool.names)}")
        if in_views.has_duplicates:
            raise ValueError(f"{listing(in_views[in_views.duplicated()])} cannot belong to two views.")
        if not members or not all(members.values()):
            raise ValueError("There must be at least one view, and a member in each. See ek.per_view.")
        early_fusion = next((name for name in baselines if name not in in_views), None)
        return cls(pool, members, early_fusion)

    def check_views(self, views: Iterable[Any], parameter: str) -> None:
        """Raise a ValueError if the user's `parameter` names an unknown view."""
        for view in views:
            if view not in self.views:
                raise ValueError(f"In {parameter}: {unknown('view', view, self.views)}")

    def members(self, views: Iterable[str]) -> list[str]:
        return [name for view in views for name in self.views[view]]

    def all_but(self, lost: Sequence[str]) -> list[str]:
        return [view for view in self.views if view not in lost]

    def present(self) -> Array:
        """Booleans of shape (views, rows): which rows have each view, including rows that no fold predicts."""
        return np.array([np.any([self._rows_of(name) for name in names], axis=0) for names in self.views.values()])

    def _rows_of(self, name: str) -> Array:
        """A mask of the rows that have a member's input."""
        member = self.pool._members.get(name)
        if member is None:
            return self.pool._predictions.present[self.pool.names.index(name)]
        find_present = presence_method(member.estimator)
        if not find_present:
            return np.ones(len(self.pool.index), bool)
        return np.asarray(find_present(member.job.X))

    def features(self, views: Iterable[str]) -> Any:
        """X with missing values in the columns that only other views read."""
        kept = self._columns_of(views)
        return mask_columns(self.pool.X, [column for column in self._columns_of(self.views) if column not in kept])

    def _columns_of(self, views: Iterable[str]) -> dict[Any, None]:
        """The columns or sources of the pool's X that these views read, as an ordered set."""
        members = [self.pool._members[name] for name in self.members(views) if name in self.pool._members]
        jobs = {member.job for member in members}
        jobs_on_pool_X = {job for job in jobs if same_values(job.X, self.pool.X)}
        columns = []
        for member in members:
            view = find_view(member.estimator)
            if view is not None and member.job in jobs_on_pool_X:
                columns += selected_columns(view, self.pool.X) or []
        return dict.fromkeys(columns)


def as_names(names: str | Iterable[str]) -> list[str]:
    """One name or several, as a list."""
    if isinstance(names, str):
        return [names]
    return list(names)


def describe_views(some: Sequence[str], views: Sequence[str]) -> str:
    """Describe some of the views, by those that are included or by those that are not.

    >>> describe_views("ab", "abcd"), describe_views("abc", "abcd")
    ('a + b', 'all but d')
    """
    missing = [view for view in views if view not in some]
    if len(missing) >= len(some):
        return " + ".join(some) or "no view"
    if missing:
        return f"all but {', '.join(missing)}"
    return "all views"


def _view_of(pool: Pool, name: str) -> View | None:
    if name not in pool._members:
        return None
    return find_view(pool._members[name].estimator)


def _is_early_fusion(pool: Pool, name: str) -> bool:
    if name not in pool._members:  # without its model, as in a loaded pool, it is known by its reserved name
        return name == EARLY
    return isinstance(_view_of(pool, name), EarlyFusion)


def _group_by_columns(members: dict[str, View | None]) -> dict[str, list[str]]:
    """Members on the same columns and rows, such as those of a bag, are one view. Any other member is a view alone."""
    groups: dict[Any, list[str]] = {}
    for name, view in members.items():
        key: Any
        if view is None or view.columns is None:
            key = name
        elif pd.api.types.is_list_like(view.columns):
            key = (tuple(view.columns), view.rows)
        else:
            key = (repr(view.columns), view.rows)
        groups.setdefault(key, []).append(name)

    views: dict[str, list[str]] = {}
    for names in groups.values():
        label = commonprefix(names)  # noqa: RUF071 (these are not paths)
        if len(names) > 1:  # "image-0" and "image-1" become "image"
            label = label.rstrip("0123456789").rstrip("-_ ")
        is_taken = label in views or (label in members and label not in names)
        if is_taken or len(label) < 2:
            label = "/".join(names)
        views[label] = names
    return views
