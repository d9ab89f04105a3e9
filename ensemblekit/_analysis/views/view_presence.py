"""`view_presence`: which views each row has."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ensemblekit._analysis.tables import Table
from ensemblekit._analysis.views.layout import ViewLayout
from ensemblekit._data.alignment import align_rows
from ensemblekit._data.validation import as_vector
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.messages import count


def view_presence(pool: Pool, by: Any = None, views: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Which views each row has.

    Parameters
    ----------
    by : array-like of shape (rows,), optional
        A label for each row, such as its hospital.
    views : dict, optional
        The members of each view. By default members on the same columns are one view, any other member is its own,
        and the early-fusion baseline is none.

    Returns
    -------
    DataFrame
        A column for each view: True or False for each row, or with `by` the share of each label's rows that have it.

    Examples
    --------
    >>> import numpy as np
    >>> pool = Pool.from_predictions({"lab": [0.5, np.nan, 2.5], "scan": [1.5, 1.5, np.nan]})
    >>> view_presence(pool, by=["a", "a", "b"])["lab"].to_dict()
    {'a': 0.5, 'b': 1.0}
    """
    layout = ViewLayout.of(pool, views)
    table = Table(layout.present().T, pool.index, list(layout.views))
    complete, none = int(table.all(axis=1).sum()), int((~table.any(axis=1)).sum())
    if (labels := as_vector(align_rows(by, pool.index, "by"), "by")) is not None:
        table = Table(table.groupby(pd.Index(labels), observed=True, dropna=False).mean())
    bare = f" and {none:,} none" if none else ""
    table.attrs = {"notes": [f"Of {count(len(pool.index), 'row')}, {complete:,} have every view{bare}."]}
    return table
