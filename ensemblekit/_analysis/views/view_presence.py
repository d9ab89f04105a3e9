"""`view_presence`: which views each row has."""

from __future__ import annotations

import pandas as pd

from ensemblekit._analysis.tables import Table
from ensemblekit._analysis.views.layout import ViewLayout, ViewMembers
from ensemblekit._data.alignment import align_rows
from ensemblekit._data.validation import as_vector
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.messages import count
from ensemblekit._utils.types import Vector


def view_presence(pool: Pool, by: Vector | None = None, views: ViewMembers | None = None) -> pd.DataFrame:
    """Show which views each row has, and which are missing.

    A view is one modality or source of multimodal data, such as the lab results or the scans.

    Parameters
    ----------
    pool : Pool
        Predictions such as those of members from `per_view`. The target is not needed.
    by : array-like of shape (n_rows,), optional
        A label for each row, such as its hospital.
    views : dict of str to list of str, optional
        The members of each view. By default members on the same columns are one view, any other member is a view
        alone, and the early-fusion baseline is in no view.

    Returns
    -------
    DataFrame
        A column for each view: True or False for each row, or with `by` the share of each label's rows that have it.

    See Also
    --------
    per_view : Make a member for each view.
    view_patterns : Score the rows of each pattern of missing views.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> pool = ek.Pool.from_predictions({"lab": [0.5, np.nan, 2.5], "scan": [1.5, 1.5, np.nan]})
    >>> ek.view_presence(pool, by=["a", "a", "b"])["lab"].to_dict()
    {'a': 0.5, 'b': 1.0}
    """
    layout = ViewLayout.of(pool, views)
    table = Table(layout.present().T, index=pool.index, columns=list(layout.views))
    n_complete = int(table.all(axis=1).sum())
    n_empty = int((~table.any(axis=1)).sum())
    note = f"Of {count(len(pool.index), 'row')}, {n_complete:,} have every view"
    if n_empty:
        note += f" and {n_empty:,} none"

    labels = as_vector(align_rows(by, pool.index, "by"), "by")
    if labels is not None:
        table = Table(table.groupby(pd.Index(labels), observed=True, dropna=False).mean())
    table.attrs = {"notes": [f"{note}."]}
    return table
