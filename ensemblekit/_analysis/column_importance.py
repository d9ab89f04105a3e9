"""Which columns do the members rely on?"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemblekit._analysis.tables import Table, with_interval
from ensemblekit._blend.evaluation import SHARED_TRAINING, evaluation_plan
from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import as_supports, presence
from ensemblekit._fitting.scheduler import models_for
from ensemblekit._members.model import Model
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import unknown
from ensemblekit._utils.progress import progress


def column_importance(pool: Pool, metric: Any = None, columns: Any = None, random_state: Any = 0) -> pd.DataFrame:
    """How much worse the members' mean gets when a column is shuffled among each member's out-of-bag rows.

    This is Breiman's permutation importance (Random forests, 2001), scored on the ensemble. Nothing is fitted again.
    Columns that can stand in for each other share their importance, so shuffle those together.

    Parameters
    ----------
    pool
        From `cross_fit` or `Pool.from_ensemble`. If it is not out of bag, each model's held-out rows serve.
    metric : str or scorer, optional
        By default `brier` or `rmse`. A few votes often give a class no support, which would swamp the log loss.
    columns : list or dict, optional
        Names, or positions if X has none; by default all. A dict such as ``data.views`` gives sets to shuffle together.

    Returns
    -------
    DataFrame
        A row for each column, the most important first, with

        - ``importance``: how much the score worsens, whatever the metric's sign.
        - ``low``, ``high``: a 95% interval over rows, groups or time blocks, for these fitted members.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.linear_model import Ridge
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["noise", "signal"])
    >>> pool = ek.cross_fit(ek.bag(Ridge(), 20), X, X["signal"], cv="oob")
    >>> column_importance(pool)["importance"].abs().round().to_dict()
    {'signal': 1.0, 'noise': 0.0}
    """
    if not isinstance(pool, Pool) or len(pool._members) < len(pool.names) or not pool._shares_features:
        raise ValueError("This needs a pool with models of one X, from ek.cross_fit or ek.Pool.from_ensemble.")
    y = pool._require_target("column_importance")
    X = np.asarray(pool.X, object) if isinstance(pool.X, list | tuple) else pool.X
    sets, pieces, rng = _column_sets(X, columns), _held_out(pool), np.random.default_rng(random_state)
    aim = pool._resolve_metric("brier" if metric is None and pool.classes is not None else metric)
    evaluator, n_classes = (
        ScoreEvaluator(aim, y, pool.sample_weight, pool.folds, evaluation_plan(pool).units),
        pool._predictions.n_classes,
    )
    times = np.bincount(np.concatenate([rows for _, rows in pieces]), minlength=len(y))

    def mean_with(shuffled: Array | None) -> Array:
        sums = np.zeros((len(y), n_classes) if n_classes else len(y))
        for model, rows in pieces:
            table = take_rows(X, rows)
            table = table if shuffled is None else _shuffled(table, shuffled, rng.permutation(len(rows)))
            sums[rows] += as_supports(model.predict(table, np.arange(len(rows)))[0], n_classes)
        return (sums.T / np.where(times, times, np.nan)).T

    intact, found = mean_with(None), {}
    for name, positions in progress(sets.items(), len(sets), "Shuffling"):
        loss = evaluator.gain(intact, mean_with(positions))
        found[name] = with_interval(replace(loss, errors=loss.errors * (1 if pool.frozen else SHARED_TRAINING)))
    table = Table(
        list(found.values()), pd.Index(list(found), name="column", tupleize_cols=False), ["importance", "low", "high"]
    )
    table = table.sort_values("importance", ascending=False, kind="stable")
    table.attrs = {"metric": aim.name, "notes": [f"How much {aim.name} worsens when shuffled, with 95% intervals."]}
    return table


def _held_out(pool: Pool) -> list[tuple[Model, Array]]:
    """Each fitted model, with the rows that it predicts for the pool."""
    pieces, models = [], models_for(list(pool._members.values()), refit=False)
    for name, member in pool._members.items():
        present = presence(pool._predictions.columns[name])
        for (_, test), model in zip(member.job.splits.pairs, cycle(models[name])):  # one frozen model serves all folds
            if model.estimator is not None and present[test].any():
                pieces.append((model, test[present[test]]))
    if not pieces:
        raise ValueError("No member predicts any row of this pool. Use more members, or folds (cv=5).")
    return pieces


def _column_sets(X: Any, columns: Any) -> dict[Any, Array]:
    if len(getattr(X, "shape", ())) != 2:
        raise ValueError("X is not one table of columns. For views and sources, use ek.view_contributions.")
    names = X.columns if isinstance(X, pd.DataFrame) else pd.RangeIndex(X.shape[1])
    if not isinstance(columns, Mapping):
        columns = {name: [name] for name in (names if columns is None else _as_list(columns))}
    for name in (name for given in columns.values() for name in _as_list(given) if name not in names):
        raise ValueError(unknown("column", name, names))
    return {label: names.get_indexer_for(_as_list(given)) for label, given in columns.items()}


def _as_list(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [given]


def _shuffled(X: Any, columns: Array, order: Array) -> Any:
    """X, which may be changed in place, with these columns in another order of rows."""
    if sparse.issparse(X):
        chosen = X @ sparse.diags_array(np.isin(np.arange(X.shape[1]), columns).astype(X.dtype), dtype=X.dtype)
        return type(X)(X - chosen + chosen.tocsr()[order])
    if isinstance(X, pd.DataFrame):
        for column in columns:
            X.isetitem(column, X.iloc[:, column].array.take(order))
    else:
        X[:, columns] = X[np.ix_(order, columns)]
    return X
