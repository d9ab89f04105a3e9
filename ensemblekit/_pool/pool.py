"""The `Pool`: held-out predictions of several members on the same rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.alignment import align_rows, common_index
from ensemblekit._data.frames import as_table, copy_table, same_values
from ensemblekit._data.outputs import (
    LABELS,
    OutputKind,
    kind_of,
)
from ensemblekit._data.predictions import Predictions
from ensemblekit._data.splits import check_dates, fold_numbers
from ensemblekit._data.target import TargetEncoding, encode_target
from ensemblekit._data.validation import as_vector, check_no_missing, check_sample_weight
from ensemblekit._fitting.member import Job, Member
from ensemblekit._fitting.scheduler import run_fits
from ensemblekit._members.inspection import is_frozen, named_members
from ensemblekit._members.seeding import seeded
from ensemblekit._metrics.definitions import DEFAULT_METRICS, Metric
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._metrics.scorers import get_metric
from ensemblekit._pool.from_predictions import named_predictions, parse_members
from ensemblekit._pool.joining import check_joinable, check_members
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import UnknownNameError, count, listing, unknown
from ensemblekit._utils.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Pool:
    """The members' held-out predictions. Make one with `cross_fit` or `Pool.from_predictions`; it never changes.

    Attributes
    ----------
    predictions
        A column for each member.
    index
        The rows' labels.
    labels
        The target's classes, name and type.
    target
        Class positions or numbers; None if the truth is unknown. `y` gives it in the user's labels.
    folds
        The fold that held out each row, -1 for none. None if unknown, or if rows were held out more than once.
    groups, sample_weight, X
        As given, or None.
    ordered
        Whether the rows run forward in time: by fold if there are folds, or else by position.
    out_of_bag
        Whether each member predicts just the rows that its own sample left out.
    frozen
        Whether no member was fitted on any of these rows.
    members, job
        The estimators with their fits, and the data and splits behind them, where the kit did the fitting.
    known_from
        If splits in time leave a gap before their test rows, the first fold that may learn from each row.
    """

    _predictions: Predictions
    index: pd.Index
    _encoding: TargetEncoding
    _target: Array | None = None
    folds: Array | None = None
    groups: Array | None = None
    sample_weight: Array | None = None
    X: Any = None
    ordered: bool = False
    out_of_bag: bool = False
    frozen: bool = False
    _members: Mapping[str, Member] = field(default_factory=dict)
    _job: Job | None = None
    _known_from: Array | None = None

    def __post_init__(self) -> None:
        for array in (self._target, self.folds, self.groups, self.sample_weight):
            if array is not None:
                array.flags.writeable = False

    @classmethod
    def from_predictions(
        cls,
        predictions: Any,
        y: Any = None,
        classes: Any = None,
        task: str | None = None,
        folds: Any = None,
        groups: Any = None,
        X: Any = None,
        ordered: bool = False,
        sample_weight: Any = None,
    ) -> "Pool":
        """A pool of predictions that were made elsewhere. pandas inputs are aligned by index and class label.

        Parameters
        ----------
        predictions : dict or DataFrame
            For each member labels, numbers, the probability of the last class, or a column a class. NaN, or a row
            left out, means absent.
        y : array-like of shape (rows,), optional
            The truth. No member may have been fitted on the row that it predicts.
        classes : array-like, optional
            The classes, in the order of the members' columns. By default, every label mentioned, sorted.
        task : {"classification", "regression"}, optional
            Needed where the values could be either.
        folds : array-like of shape (rows,), optional
            The fold that held out each row; one value throughout for a single hold-out set, and -1 for rows that
            were never held out. Knowing them makes `compare` much sharper.
        groups, sample_weight : array-like of shape (rows,), optional
            Rows that belong together, and how much each row counts.
        X : table, optional
            Features, for the combiners that read them.
        ordered : bool
            Whether the rows run forward in time (by fold, if `folds` is given).

        Examples
        --------
        >>> pool = Pool.from_predictions({"a": [0.9, 0.2, 0.6], "b": [0.7, 0.4, 0.1]}, y=["yes", "no", "yes"])
        >>> pool.scores("accuracy").round(2).to_dict()
        {'a': 1.0, 'b': 0.67}
        """
        members = named_predictions(predictions)
        row_metadata = {"folds": folds, "groups": groups, "sample_weight": sample_weight, "X": X}
        index = common_index(members, y, row_metadata)
        truth = as_vector(align_rows(y, index, "y"), "y")
        folds, groups, sample_weight = (
            as_vector(align_rows(row_metadata[name], index, name), name)
            for name in ("folds", "groups", "sample_weight")
        )
        values = None if truth is None else check_no_missing(truth, "y", index)
        if truth is not None and task is None and isinstance(truth.dtype, pd.CategoricalDtype):
            task = "classification"
        columns, classes, named = parse_members(members, index, values, classes, task)
        groups = None if groups is None else check_no_missing(groups, "groups", index)
        folds = None if folds is None else fold_numbers(check_no_missing(folds, "folds", index), groups, ordered)
        if ordered:
            check_dates(index, folds)
        return cls(
            Predictions(columns, 0 if classes is None else len(classes)),
            index,
            TargetEncoding.of(truth, classes, named),
            None if values is None else encode_target(values, classes),
            folds,
            groups,
            check_sample_weight(sample_weight, index),
            None if X is None else copy_table(align_rows(as_table(X, index.to_series()), index, "X")),
            ordered,
        )

    @classmethod
    def from_ensemble(
        cls,
        ensemble: Any,
        X: Any,
        y: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        out_of_bag: bool | None = None,
    ) -> "Pool":
        """A pool of the members of a fitted random forest, extra trees, bagger, voter or AdaBoost.

        ``ek.blend(pool, ek.combiner_of(ensemble))`` gives the ensemble's own predictions; for a forest or a bagger
        that is ``"mean"``. Where the ensemble counts votes, the members give labels.

        Parameters
        ----------
        ensemble
            One of scikit-learn's, alone or at the end of a pipeline.
        X, y
            Rows that it has not seen; or the training rows of a forest or bagger, in their order, and then each
            member is present only on those that it left out. Without y nothing can be scored, and nothing is hidden.
        groups, sample_weight : array-like of shape (rows,), optional
            Rows that belong together, and how much each row counts.
        out_of_bag : bool, optional
            True for the training rows, False for new ones. By default the training set is recognised, from the rows
            in each leaf or from one more fit of a member, and refused if it has no rows out of bag. A mere part of
            it is recognised only by deep regression trees.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> pool = Pool.from_ensemble(RandomForestClassifier(50, random_state=0).fit(X, y), X, y)
        >>> pool.out_of_bag, round(float(pool.present.to_numpy().mean()), 1)
        (True, 0.4)
        """
        from ensemblekit._pool.from_ensemble import opened  # scikit-learn's ensembles are slow to import

        return cls(**opened(ensemble, X, y, groups, sample_weight, out_of_bag))

    @property
    def names(self) -> list[str]:
        return self._predictions.names

    @property
    def classes(self) -> Array | None:
        """The class labels, the positive one last; None for regression."""
        return self._encoding.classes

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def y(self) -> pd.Series | None:
        return None if self._target is None else self._encoding.series(self._target, self.index)

    @property
    def present(self) -> pd.DataFrame:
        """Which members predict each row."""
        return pd.DataFrame(self._predictions.present.T, self.index, self.names, copy=True)

    @property
    def _kind(self) -> OutputKind:
        return self._predictions.kind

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

    def __getitem__(self, names: str | Iterable[str]) -> "Pool":
        """A pool of some members, sharing their predictions and fits."""
        if isinstance(names, int | slice):
            raise TypeError(f"Select members by name, such as pool[{self.names[:2]!r}].")
        names = [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))
        if not names:
            raise ValueError(f"Select at least one member of {listing(self.names)}.")
        for name in names:
            if name not in self._predictions.columns:
                raise UnknownNameError(unknown("member", name, self.names))
        members = {name: self._members[name] for name in names if name in self._members}
        job = next((member.job for member in members.values()), self._job)
        X = self.X if job is None else job.X
        return replace(self, _predictions=self._predictions.select(names), _members=members, _job=job, X=X)

    def __contains__(self, name: object) -> bool:
        return str(name) in self._predictions.columns

    def add(self, members: Any, refit: bool = False) -> "Pool":
        """A larger pool: new estimators are cross-fitted on the same folds, and another pool is joined as it is.

        `refit` is as in `cross_fit`.
        """
        if isinstance(members, Pool):
            check_joinable(self, members)
            return replace(
                self,
                _predictions=self._predictions.join(members._predictions),
                _members={**self._members, **members._members},
                frozen=self.frozen and members.frozen,
                _job=self._job or members._job,
                _known_from=members._known_from if self._known_from is None else self._known_from,
                X=self.X if self._job or members.X is None else members.X,
            )
        estimators = named_members(members)
        job = check_members(self, estimators)
        new = [Member(name, seeded(estimator, job.seed, name), job) for name, estimator in estimators.items()]
        try:
            keys = {member: dict.fromkeys([*job.folds, *member.keys_to_predict(refit)]) for member in new}
            run_fits([(member, key) for member in new for key in keys[member]], "Fitting")
        except BaseException as error:
            _rescued.clear()
            if (finished := [member for member in new if member.finished]) or self.names:
                _rescued.append(self._with(finished))
                error.pool = _rescued[0]  # type: ignore[attr-defined]
                error.add_note(f"ek.recover() gives a pool of the finished members: {listing(_rescued[0].names)}.")
            raise
        return self._with(new)

    def _with(self, members: list[Member]) -> "Pool":
        outputs = {member.name: member.held_out() for member in members}
        return replace(
            self,
            _predictions=self._predictions.join(Predictions.of(outputs, self._predictions.n_classes)),
            _members={**self._members, **{member.name: member for member in members}},
            frozen=self.frozen and all(is_frozen(member.estimator) for member in members),
        )

    def without_models(self) -> "Pool":
        """The same pool in less memory. A blend that needs a dropped model fits it again, or reads the cache."""
        return replace(self, _members={name: member.without_models() for name, member in self._members.items()})

    def to_frame(self) -> pd.DataFrame:
        """The predictions, NaN where absent: a column a member, or one a (member, class) if any gives probabilities."""
        if self.classes is None or self._kind is LABELS:
            columns = self._predictions.columns.items()
            return pd.DataFrame({name: self._encoding.values(column) for name, column in columns}, self.index)
        header = pd.MultiIndex.from_product([self.names, self.classes], names=["member", "class"])
        return pd.DataFrame(np.hstack(list(self._predictions.supports())), self.index, header, copy=False)

    def _resolve_metric(self, metric: Any = None) -> Metric:
        """A metric for this pool: by default `rmse`, `log_loss`, or `accuracy` if there are only labels."""
        if metric is None:
            metric = DEFAULT_METRICS[self._kind]
        return get_metric(metric, self.classes)

    def _require_target(self, purpose: str) -> Array:
        """The target, or an error that says what needs it."""
        if self._target is None:
            raise ValueError(f"{purpose} needs the truth, which this pool lacks. Pass y= (truth= for files).")
        return self._target

    def scores(self, metric: Any = None) -> pd.Series:
        """Each member's held-out score, on the rows where it is present."""
        evaluator = ScoreEvaluator(
            self._resolve_metric(metric), self._require_target("Scoring"), self.sample_weight, self.folds
        )
        scores = [evaluator.score(column) for column in self._predictions.columns.values()]
        return pd.Series(scores, self.names, name=evaluator.metric.name)

    def _split_in_words(self) -> str:
        n_folds = 0 if self.folds is None else int(self.folds.max()) + 1
        if self.out_of_bag:
            return "out of bag"
        if n_folds:
            return ("one hold-out" if n_folds == 1 else count(n_folds, "fold")) + " in time order" * self.ordered
        if self._job:
            return f"mean of {count(len(self._job.splits.repeats), 'repeat')}"
        return "time order" if self.ordered else "members fitted elsewhere" if self.frozen else "folds unknown"

    def _summary(self) -> Summary:
        facts = ["regression" if self.classes is None else count(len(self.classes), "class"), self._split_in_words()]
        facts += [] if self.groups is None else [count(len(pd.unique(self.groups)), "group")]
        facts += [] if self.sample_weight is None else ["weighted"]
        numbers = "numbers" if self.classes is None else "probabilities"
        gives = ["labels" if kind_of(column) is LABELS else numbers for column in self._predictions.columns.values()]
        table = pd.DataFrame({"gives": gives, "rows": self._predictions.present.sum(axis=1)}, self.names)
        hint = 'ek.blend(pool, "mean").predict(); scores need y='
        if self._target is not None:
            mixed = "labels" in gives and self._kind is not LABELS
            metrics = [None, "accuracy"] if mixed else [None]
            table = pd.concat([*map(self.scores, metrics), table], axis=1)
            table = table.sort_values(
                table.columns[0], ascending=not self._resolve_metric().greater_is_better, kind="stable"
            )
            hint = "ek.compare(pool) tells whether combining helps; ek.blend(pool) predicts"
        uncovered = int((~self._predictions.covered).sum())
        notes = [f"No member predicts {count(uncovered, 'row')}, which scores leave out."] if uncovered else []
        heading = f"Pool of {count(len(self.names), 'member')} on {count(len(self.index), 'row')}: {', '.join(facts)}"
        return Summary(heading, table, notes, hint)

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()


def check_is_pool(given: Any) -> None:
    if not isinstance(given, Pool):
        raise TypeError(
            f"Expected a Pool, not a {type(given).__name__}. Make one with ek.cross_fit or ek.Pool.from_predictions; "
            "a blend keeps its own in .pool, and a fitted estimator in .pool_."
        )


_rescued: list[Pool] = []  # a notebook shows an error but does not hand it over


def recover() -> Pool:
    """The members that had finished when `cross_fit` or `Pool.add` last failed or was interrupted."""
    if not _rescued:
        raise LookupError("There is nothing to recover: no member had finished, or no fit has been cut short.")
    return _rescued[0]
