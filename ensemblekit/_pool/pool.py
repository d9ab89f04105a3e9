"""The `Pool`: held-out predictions of several members on the same rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.frames import Features, same_values
from ensemblekit._data.outputs import NUMBERS, OutputKind
from ensemblekit._data.predictions import Predictions
from ensemblekit._data.target import TargetEncoding
from ensemblekit._fitting.member import Job, Member
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._metrics.metric import Metric
from ensemblekit._pool.display import predictions_frame, summarise_pool
from ensemblekit._pool.from_predictions import pool_from_predictions
from ensemblekit._pool.membership import add_estimators, join_pools, select_members
from ensemblekit._pool.recovery import recover as recover
from ensemblekit._pool.scoring import resolve_metric, score_member
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.types import Estimator, Matrix, Members, MetricLike, Vector


@dataclass(frozen=True, eq=False, repr=False)
class Pool:
    """The out-of-fold predictions of several members (base learners) on the same rows.

    Make one with `cross_fit` or `Pool.from_predictions`. It never changes; ``pool[["a", "b"]]`` selects members.

    Attributes
    ----------
    names : list of str
        The members' names.
    index : Index of shape (n_rows,)
        The rows' labels.
    classes : ndarray of shape (n_classes,) or None
        The class labels. None for regression.
    positive : label or None
        The positive class, if there are two classes.
    task : {"classification", "regression"}
        What the members predict.
    y : Series of shape (n_rows,) or None
        The target, if it is known.
    X : DataFrame, array, sparse matrix, list, Sources or None
        The features, as given.
    folds : ndarray of shape (n_rows,) or None
        The fold that held out each row, -1 for none. None if unknown, or if rows were held out more than once.
    groups, sample_weight : ndarray of shape (n_rows,) or None
        The group and the weight of each row, as given. `cross_fit` also puts copies of a row in one group.
    present : DataFrame of shape (n_rows, n_members)
        Which members predict each row.
    ordered : bool
        Whether the rows run forward in time: by fold if there are folds, or else by position.
    out_of_bag : bool
        Whether each member predicts only the rows that its own sample left out.
    frozen : bool
        Whether no member was fitted on any of these rows.

    See Also
    --------
    compare, blend : Find out whether combining the members helps, and combine them.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> ek.Pool.from_predictions({"a": [1.5, 2.5], "b": [1.2, 2.2]}, y=[1.4, 2.1])["b"].names
    ['b']
    """

    _predictions: Predictions
    index: pd.Index
    _encoding: TargetEncoding
    _target: Array | None = None  # y as class positions or floats
    folds: Array | None = None
    groups: Array | None = None
    sample_weight: Array | None = None
    X: Any = None
    ordered: bool = False
    out_of_bag: bool = False
    frozen: bool = False
    _members: Mapping[str, Member] = field(default_factory=dict)  # those that have an estimator, with their fits
    _job: Job | None = None  # the data and splits on which to fit more members
    _known_from: Array | None = None  # if splits in time leave a gap: the first fold that may learn from each row
    _split_note: str = ""  # what was chosen about the splits, and how to choose otherwise
    _groups_hold_copies: bool = False  # whether `groups` were made or joined to keep copies of a row together

    def __post_init__(self) -> None:
        for array in (self._target, self.folds, self.groups, self.sample_weight):
            if array is not None:
                array.flags.writeable = False

    @classmethod
    def from_predictions(
        cls,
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
        return pool_from_predictions(cls, predictions, y, row_metadata, classes, task, ordered, positive)

    @classmethod
    def from_ensemble(
        cls,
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

    @property
    def names(self) -> list[str]:
        """The members' names."""
        return self._predictions.names

    @property
    def classes(self) -> Array | None:
        """The class labels. None for regression."""
        return self._encoding.classes

    @property
    def positive(self) -> Any:
        """The positive class, or None unless there are two classes."""
        return None if self.classes is None or self._positive is None else self.classes.tolist()[self._positive]

    @property
    def task(self) -> str:
        """Either ``"classification"`` or ``"regression"``."""
        return "regression" if self._kind is NUMBERS else "classification"

    @property
    def y(self) -> pd.Series | None:
        """The target, or None if it is unknown."""
        return None if self._target is None else self._encoding.series(self._target, self.index)

    @property
    def present(self) -> pd.DataFrame:
        """Which members predict each row."""
        return pd.DataFrame(self._predictions.present.T, index=self.index, columns=self.names, copy=True)

    def add(self, members: Members | Pool, refit: bool = False) -> Pool:
        """Make a larger pool, without fitting the present members again.

        Parameters
        ----------
        members : dict of str to estimator, list of estimators, or Pool
            Estimators to cross-fit on the same folds, or another pool of the same rows and folds to join.
        refit : bool, default=False
            Whether to fit the new estimators on all rows now, and not when a blend first needs that.

        Returns
        -------
        Pool
            The old and the new members.

        See Also
        --------
        recover : The members that finished, if this fails or is interrupted.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> from sklearn.linear_model import Lasso, Ridge
        >>> data = ek.datasets.load("concrete")
        >>> ek.cross_fit([Ridge()], data.X, data.y).add([Lasso()]).names
        ['ridge', 'lasso']
        """
        if isinstance(members, Pool):
            return join_pools(self, members)
        return add_estimators(self, members, refit)

    def without_models(self) -> Pool:
        """Drop the fitted models, to save memory.

        Returns
        -------
        Pool
            The same predictions. A blend that needs a dropped model fits it again, or reads it from the cache.

        See Also
        --------
        cross_fit : With ``keep_models=False``, the fold models are never kept.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> from sklearn.linear_model import Ridge
        >>> data = ek.datasets.load("concrete")
        >>> ek.cross_fit([Ridge()], data.X, data.y).without_models().scores().round(1).to_dict()
        {'ridge': 10.5}
        """
        return replace(self, _members={name: member.without_models() for name, member in self._members.items()})

    def to_frame(self) -> pd.DataFrame:
        """Get the out-of-fold predictions as a table.

        Returns
        -------
        DataFrame
            A column for each member, or for each (member, class) if any member gives probabilities. Absent is NaN.

        See Also
        --------
        write_predictions : Write predictions to a file.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> ek.Pool.from_predictions({"a": [1.5, 2.5], "b": [3.5, None]}).to_frame().to_dict("list")
        {'a': [1.5, 2.5], 'b': [3.5, nan]}
        """
        return predictions_frame(self)

    def scores(self, metric: MetricLike | None = None) -> pd.Series:
        """Score each member's out-of-fold predictions, on the rows where it is present.

        Parameters
        ----------
        metric : str, Metric or scorer, optional
            By default `rmse` (`pinball` for quantile members), `log_loss`, or `accuracy` if there are only labels.

        Returns
        -------
        Series of shape (n_members,)
            The score of each member.

        See Also
        --------
        compare : Also scores combiners, and gives intervals for the differences.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> ek.Pool.from_predictions({"a": [1.5, 2.5], "b": [2.5, 3.5]}, y=[1.5, 3.0]).scores("mae").to_dict()
        {'a': 0.25, 'b': 0.75}
        """
        resolved = self._resolve_metric(metric)
        evaluator = ScoreEvaluator(resolved, self._require_target("Scoring"), self.sample_weight, self.folds)
        scores = [
            score_member(evaluator, name, self._predictions.column_for(name, resolved.needs)) for name in self.names
        ]
        return pd.Series(scores, index=self.names, name=resolved.name)

    def __getitem__(self, names: str | Iterable[str]) -> Pool:
        return select_members(self, names)

    def __contains__(self, name: object) -> bool:
        return str(name) in self._predictions.columns

    def __repr__(self) -> str:
        return summarise_pool(self).text()

    def _repr_html_(self) -> str:
        return summarise_pool(self).html()

    @property
    def _kind(self) -> OutputKind:
        return self._predictions.kind

    @property
    def _positive(self) -> int | None:
        return self._encoding.positive

    @cached_property
    def _held_out(self) -> Array:
        """A mask of the rows that are in some fold. Without folds, that is all of them."""
        if self.folds is None:
            return np.ones(len(self.index), bool)
        return self.folds >= 0

    @cached_property
    def _usable(self) -> Array:
        """A mask of the rows that may be learned from or counted: held out, and with a positive weight."""
        if self.sample_weight is None:
            return self._held_out
        return self._held_out & (self.sample_weight > 0)

    def _earliest_first(self, rows: Array) -> Array:
        """The positions sorted by time if the pool is in time order, and otherwise as they are."""
        if not self.ordered or self.folds is None:
            return rows
        return rows[np.argsort(self.folds[rows], kind="stable")]

    @property
    def _shares_features(self) -> bool:
        """Whether all the estimators were fitted on one X, as they are unless pools were joined."""
        return all(same_values(job.X, self.X) for job in {member.job for member in self._members.values()})

    def _resolve_metric(self, metric: Any = None) -> Metric:
        return resolve_metric(self, metric)

    def _require_target(self, purpose: str) -> Array:
        if self._target is None:
            raise ValueError(f"{purpose} needs the truth, which this pool lacks. Pass y= (truth= for files).")
        return self._target


def check_is_pool(given: Any) -> None:
    if not isinstance(given, Pool):
        raise TypeError(
            f"Expected a Pool, not a {type(given).__name__}. Make one with ek.cross_fit or ek.Pool.from_predictions; "
            "a blend keeps its own in .pool, and a fitted estimator in .pool_."
        )
