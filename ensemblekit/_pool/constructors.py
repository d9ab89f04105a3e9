"""The ways to make a `Pool` without fitting anything."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from ensemblekit._data.frames import Features
from ensemblekit._pool.add_predictions import add_test_predictions
from ensemblekit._pool.from_predictions import pool_from_predictions
from ensemblekit._utils.types import Estimator, Matrix, Vector

if TYPE_CHECKING:
    from ensemblekit._pool.pool import Pool


class PoolConstructors:
    """The class methods of `Pool`."""

    @classmethod
    def from_predictions(
        cls: Any,
        predictions: Mapping[str, Matrix] | pd.DataFrame,
        y: Vector | None = None,
        classes: Vector | None = None,
        task: str | None = None,
        folds: Vector | None = None,
        groups: Vector | None = None,
        X: Features | None = None,
        ordered: bool = False,
        sample_weight: Vector | None = None,
        positive: object = None,
        test: Mapping[str, Matrix] | pd.DataFrame | Pool | tuple[Any, Vector] | None = None,
    ) -> Pool:
        """Make a pool of out-of-fold or test predictions that were made elsewhere.

        Parameters
        ----------
        predictions : dict of str to array-like, or DataFrame of shape (n_rows, n_members)
            For each member: labels, numbers, one probability (of `positive`), or a column for each class. Use NaN,
            or leave out the row, where a member is absent. pandas inputs are aligned by index and class label.
        y : array-like of shape (n_rows,), optional
            The target. No member may have been fitted on the row that it predicts.
        classes : array-like of shape (n_classes,), optional
            The classes, in the order of the members' columns. By default, every label that occurs, sorted.
        task : {"classification", "regression"}, optional
            Needed where the values could be either.
        folds : array-like of shape (n_rows,), optional
            The fold that held out each row, which narrows the intervals of `compare` a lot. Give one value throughout
            for a single hold-out set, and -1 for rows that were never held out.
        groups : array-like of shape (n_rows,), optional
            Rows that belong together, such as one patient's.
        X : array-like or DataFrame of shape (n_rows, n_features), optional
            Features, for the combiners that read them.
        ordered : bool, default=False
            Whether the rows run forward in time (by fold, if `folds` is given).
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts.
        positive : label, optional
            The positive one of two classes, by default as in `cross_fit`. Without it, one probability is of the last.
        test : dict of str to array-like, DataFrame, Pool, or a tuple of that and the truth, optional
            The members' predictions of the test rows, read like `predictions`. They become `Pool.test`.

        Returns
        -------
        Pool
            It has no models, so a blend of it takes new rows as another pool.

        See Also
        --------
        read_predictions : The same, from files.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> pool = ek.Pool.from_predictions({"a": [0.9, 0.2, 0.6], "b": [0.7, 0.4, 0.1]}, y=["yes", "no", "yes"])
        >>> pool.scores("accuracy").round(2).to_dict()
        {'a': 1.0, 'b': 0.67}
        """
        row_metadata = {"folds": folds, "groups": groups, "sample_weight": sample_weight, "X": X}
        pool = pool_from_predictions(cls, predictions, y, row_metadata, classes, task, ordered, positive)
        return add_test_predictions(pool, test, pool.names)

    @classmethod
    def from_ensemble(
        cls: Any,
        ensemble: Estimator,
        X: Features,
        y: Vector | None = None,
        groups: Vector | None = None,
        sample_weight: Vector | None = None,
        out_of_bag: bool | None = None,
        positive: object = None,
    ) -> Pool:
        """Make a pool of the members of a fitted random forest, extra trees, bagging, voting or AdaBoost ensemble.

        Parameters
        ----------
        ensemble : estimator
            One of scikit-learn's, alone or at the end of a pipeline.
        X : array-like or DataFrame of shape (n_rows, n_features)
            Rows that it has not seen. Or the training rows of a forest or bagging ensemble, in their order: then each
            member is present only on its out-of-bag rows.
        y : array-like of shape (n_rows,), optional
            The target. Without it nothing can be scored, and by default every member predicts every row.
        groups, sample_weight : array-like of shape (n_rows,), optional
            Rows that belong together, and how much each row counts.
        out_of_bag : bool, optional
            True for the training rows, False for new ones. By default the training set is recognised, from the rows
            in each leaf or from one more fit of a member, and refused if it has no out-of-bag rows. A subset of it is
            recognised only by deep regression trees.
        positive : label, optional
            The positive one of two classes, by default as in `cross_fit`.

        Returns
        -------
        Pool
            The members' predictions of `X`. Where the ensemble counts votes, they are labels.

        See Also
        --------
        combiner_of : The combiner that gives the ensemble's own predictions. For a forest or bagging it is the mean.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> from sklearn.ensemble import RandomForestRegressor
        >>> data = ek.datasets.load("concrete")
        >>> forest = RandomForestRegressor(5, random_state=0).fit(data.X, data.y)
        >>> ek.Pool.from_ensemble(forest, data.X, data.y).out_of_bag
        True
        """
        from ensemblekit._pool.from_ensemble import pool_from_ensemble  # scikit-learn's ensembles are slow to import

        return pool_from_ensemble(cls, ensemble, X, y, groups, sample_weight, out_of_bag, positive)
