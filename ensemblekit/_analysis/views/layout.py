"""Which members make up each view of a pool, which rows have it, and what X looks like without it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.column_selection import mask_columns
from ensemblekit._data.frames import same_values
from ensemblekit._members.inspection import presence_method
from ensemblekit._members.view import EARLY, EarlyFusion, View, selected_columns, view_in
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing, unknown


@dataclass(frozen=True)
class ViewLayout:
    """The members of each view by name, and the early-fusion baseline if the pool has one."""

    pool: Pool
    views: dict[str, list[str]]
    early: str | None

    @classmethod
    def of(cls, pool: Pool, views: Mapping[str, Any] | None = None) -> "ViewLayout":
        check_is_pool(pool)
        found = {name: view_in(member.estimator) for name, member in pool._members.items()}
        # Without its model, as in a loaded pool, the baseline is known by the name that no view may have.
        early = [n for n in pool.names if (isinstance(found[n], EarlyFusion) if n in found else n == EARLY)]
        if views is None:
            chosen = _by_columns({name: found.get(name) for name in pool.names if name not in early})
        else:
            chosen = {str(view): [names] if isinstance(names, str) else list(names) for view, names in views.items()}
        members = pd.Index([name for names in chosen.values() for name in names])
        for name in (name for name in members if name not in pool):
            raise ValueError(f"views lists the members of each view. {unknown('member', name, pool.names)}")
        if members.has_duplicates:
            raise ValueError(f"{listing(members[members.duplicated()])} cannot belong to two views.")
        if not chosen or not all(chosen.values()):
            raise ValueError("There must be at least one view, and a member in each. See ek.per_view.")
        return cls(pool, chosen, next((name for name in early if name not in members), None))

    def check(self, names: Iterable[Any], where: str) -> None:
        for name in (name for name in names if name not in self.views):
            raise ValueError(f"In {where}: {unknown('view', name, self.views)}")

    def members(self, views: Iterable[str]) -> list[str]:
        return [name for view in views for name in self.views[view]]

    def present(self) -> Array:
        """Booleans of shape (views, rows): who has the view, whether or not the split ever predicts that row."""
        return np.array([np.any([self._has(name) for name in names], axis=0) for names in self.views.values()])

    def _has(self, name: str) -> Array:
        if (member := self.pool._members.get(name)) is None:
            return self.pool._predictions.present[self.pool.names.index(name)]
        has = presence_method(member.estimator)
        return np.asarray(has(member.job.X)) if has else np.ones(len(self.pool.index), bool)

    def features(self, kept: Iterable[str]) -> Any:
        """X without the columns that only other views read."""
        staying = self._keys(kept)
        return mask_columns(self.pool.X, [key for key in self._keys(self.views) if key not in staying])

    def _keys(self, views: Iterable[str]) -> dict[Any, None]:
        members = [self.pool._members[name] for name in self.members(views) if name in self.pool._members]
        jobs = {job for job in {member.job for member in members} if same_values(job.X, self.pool.X)}
        found = [view for member in members if (view := view_in(member.estimator)) and member.job in jobs]
        return dict.fromkeys(key for view in found for key in selected_columns(view, self.pool.X) or [])


def in_words(some: Sequence[str], views: Sequence[str]) -> str:
    """A set of views, by those that it has or those that it lacks.

    >>> in_words("ab", "abcd"), in_words("abc", "abcd")
    ('a + b', 'all but d')
    """
    lacking = [view for view in views if view not in some]
    if len(lacking) < len(some):
        return f"all but {', '.join(lacking)}" if lacking else "all views"
    return " + ".join(some) or "no view"


def _by_columns(members: dict[str, View | None]) -> dict[str, list[str]]:
    """Members on the same columns and rows, such as those of a bag, are one view; any other member is its own."""
    alike: dict[Any, list[str]] = {}
    for name, view in members.items():
        columns: Any = None if view is None else view.columns
        listed = tuple(columns) if pd.api.types.is_list_like(columns) else repr(columns)
        alike.setdefault(name if view is None or columns is None else (listed, view.rows), []).append(name)
    views: dict[str, list[str]] = {}
    for names in alike.values():
        start = "".join(letters[0] for letters in takewhile(lambda letters: len(set(letters)) == 1, zip(*names)))
        label = start.rstrip("0123456789").rstrip("-_ ") if len(names) > 1 else start
        clashes = label in views or (label in members and label not in names)
        views["/".join(names) if clashes or len(label) < 2 else label] = names
    return views
