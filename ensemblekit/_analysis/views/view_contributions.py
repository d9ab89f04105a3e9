"""What each view adds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.contributions import contributions
from ensemblekit._analysis.member_subsets.scorer import combiner_and_metric
from ensemblekit._analysis.views.layout import ViewLayout
from ensemblekit._pool.pool import Pool


def view_contributions(
    pool: Pool, combiner: Any = "auto", metric: Any = None, views: Mapping[str, Any] | None = None, **options: Any
) -> pd.DataFrame:
    """What each view adds to the others, the combiner being taught anew without it.

    It is `contributions` with a view's members dropped together, and without the early-fusion baseline, which would
    make up for any view.

    Parameters
    ----------
    views : dict, optional
        As in `view_presence`.
    **options
        ``shapley``, ``budget`` and ``nested``, as in `contributions`.

    Returns
    -------
    DataFrame
        A row for each view, the most missed first: ``rows``, how many have it, and the columns of `contributions`.
        Gains are over all rows, so a view that few rows have gains little even if it serves those well.

    Examples
    --------
    >>> y = np.arange(20.0)
    >>> pool = Pool.from_predictions({"a": y + 1, "b": y - 3}, y, task="regression")
    >>> view_contributions(pool, "mean")["gain"].to_dict()
    {'a': 2.0, 'b': 0.0}
    """
    layout = ViewLayout.of(pool, views)
    pool = pool[layout.members(layout.views)]
    if (rule := combiner_and_metric(pool, combiner, metric, "Scoring the views")[0])._asks_for("X"):
        raise ValueError(
            f"The combiner {rule.name!r} reads the features, so it would still see a view that is dropped. Use another "
            "combiner, or view_subsets and view_loss, which hide the columns too."
        )
    table = contributions(pool, combiner, metric, members=layout.views, **options)
    table.insert(0, "rows", pd.Series(np.sum(layout.present(), axis=1), list(layout.views)))
    return table.rename_axis("view")
