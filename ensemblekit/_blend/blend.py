"""The `Blend`: a combiner fitted on a pool, which predicts."""

import warnings
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ensemblekit._blend.evaluation import Fits, evaluation_plan
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.protocol import FittedCombiner
from ensemblekit._data.alignment import align_rows
from ensemblekit._data.frames import align_columns, as_table, copy_table, index_of
from ensemblekit._data.outputs import (
    LABELS,
    absent_like,
    kind_of,
    presence,
)
from ensemblekit._data.predictions import Predictions
from ensemblekit._data.target import encode_target
from ensemblekit._data.validation import as_vector, check_no_missing, shared_index
from ensemblekit._fitting.member import average_outputs
from ensemblekit._fitting.scheduler import MemberError, models_for
from ensemblekit._members.inspection import presence_method
from ensemblekit._members.model import Model
from ensemblekit._metrics.definitions import Metric
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing
from ensemblekit._utils.summary import Summary


def blend(pool: Pool, combiner: Any = "auto", metric: Any = None, refit: bool = True, **params: Any) -> "Blend":
    """Fit a combiner on a pool's held-out predictions.

    Parameters
    ----------
    combiner
        A name from `ek.combiners`, a plugin, a `Combiner` or any scikit-learn estimator.
    metric
        What a learned combiner aims for: a name or a scikit-learn scorer.
    refit
        Predict new rows with members refitted on all rows, on first need; or else with the fold models' mean.
    **params
        The combiner's parameters, such as ``weights``, ``rounds`` or, for an estimator, ``passthrough``.

    Examples
    --------
    >>> pool = Pool.from_predictions({"a": [1.5, 2.5], "b": [5.5, 6.5]})
    >>> blend(pool, "mean", weights={"a": 3, "b": 1}).predict().tolist()
    [2.5, 3.5]
    """
    check_is_pool(pool)
    combiner = Combiner(combiner.combiner if isinstance(combiner, Blend) else combiner, **params)
    if combiner._is_estimator:  # it is fitted again later, by when the user's own may have been changed
        combiner.plugin = clone(combiner.plugin)
    if metric is not None:
        combiner._check_compatible(pool, pool._resolve_metric(metric))
    aim = combiner._resolve_metric(pool, metric)
    return Blend(pool, combiner, combiner._fit(pool, aim), aim, refit)


@dataclass(frozen=True, eq=False, repr=False)
class Blend:
    """A combiner fitted on a pool. Make one with `blend`."""

    pool: Pool
    combiner: Combiner
    _fitted: FittedCombiner
    metric: Metric
    refit: bool = True
    _held_out_columns: dict[bool, Array] = field(default_factory=dict, init=False)
    _calibration: dict[str, Any] = field(default_factory=dict, init=False)  # what `confidence` has learned about it

    @property
    def classes(self) -> Array | None:
        return self.pool.classes

    @property
    def weights(self) -> pd.Series | None:
        """Each member's weight, or None if the combiner has none."""
        weights = self._fitted.weights
        return None if weights is None else weights.reindex(self.pool.names, fill_value=0.0)

    @cached_property
    def uses(self) -> list[str]:
        """The members that it relies on."""
        return [name for name, used in zip(self._fitted.names, self._fitted.used) if used]

    @cached_property
    def _models(self) -> dict[str, list[Model]]:
        """The models that predict new rows: of the members in use, and of stand-ins if those can all be absent."""
        members = self.pool._members
        if bare := [name for name in self.uses if name not in members]:
            raise ValueError(
                f"There are no models for {listing(bare)}, only predictions. Pass the members' predictions of the new "
                "rows as a Pool, from ek.Pool.from_predictions or ek.read_predictions. A saved pool's models "
                "load with trusted=True."
            )
        may_miss = all(presence_method(members[name].estimator) for name in self.uses)
        names = [name for name in self._fitted.names if name in members] if may_miss else self.uses
        if not self.pool[names]._shares_features:
            raise ValueError(
                "The members were fitted on different features, so one table cannot serve them all. Fit them on one X, "
                "each with a pipeline or an ek.View, or pass their predictions of the new rows as a Pool."
            )
        return models_for([members[name] for name in names], self.refit)

    def predict(self, new: Any = None) -> pd.Series:
        """Labels or numbers for new features, or for a Pool of the same members' predictions.

        Without `new`, the pool's own rows, each from a combiner that did not learn from it. A row without any member
        is NaN, as is the first block in time order if the combiner learns.
        """
        column, index = self._column(new, decide=True)
        return self.pool._encoding.series(column, index)

    def predict_proba(self, new: Any = None) -> pd.DataFrame:
        """A column for each class, for the same rows as `predict`. Combiners that give scores give them here."""
        if self.classes is None:
            raise ValueError("A regression blend has no probabilities. Use predict.")
        column, index = self._column(new, decide=False)
        return pd.DataFrame(column, index, self.classes, copy=new is None)

    def update(self, new: Any, y: Any = None) -> "Blend":
        """A blend by ``"online"`` that has also learned from these later rows, in order. This one stays as it is.

        `new` holds features, or is a Pool of the members' predictions, which may bring its own `y` and row weights.
        Further members in that Pool join the blend. No member is refitted, and the blend's pool gains no rows.

        Examples
        --------
        >>> old = blend(Pool.from_predictions({"a": [1.5], "b": [2.5]}, y=[1.5], ordered=True), "online")
        >>> new = old.update(Pool.from_predictions({"a": [1.5] * 9, "b": [2.5] * 9}), y=[2.5] * 9)
        >>> old.weights.idxmax(), new.weights.idxmax()
        ('a', 'b')
        """
        if not hasattr(self._fitted.rule, "follow"):
            raise TypeError(f'The combiner {self.combiner.name!r} does not learn as rows arrive. Blend with "online".')
        pool, own = self.pool, self.pool._predictions
        if isinstance(new, Pool):
            y = new.y if y is None else align_rows(y, new.index, "y")
            nowhere = {n: absent_like(c, own.n_rows) for n, c in new._predictions.columns.items() if n not in pool}
            pool = replace(pool, _predictions=own.join(Predictions(nowhere, own.n_classes))) if nowhere else pool
        else:
            shared_index(X=as_table(new), y=y)
        if (truth := as_vector(y, "y")) is None:
            raise ValueError("Updating needs the truth of the new rows. Pass y=.")
        names = self._fitted.names + pool.names[len(own.names) :]
        updated = replace(self, pool=pool, _fitted=replace(self._fitted, rule=deepcopy(self._fitted.rule), names=names))
        rows = updated._new_pool(new)
        target = encode_target(check_no_missing(truth, "y", rows.index), self.classes)
        updated._fitted.combine(rows._predictions, y=target, X=rows.X, sample_weight=rows.sample_weight)
        return updated

    def _column(self, new: Any = None, decide: bool = False) -> tuple[Array, pd.Index]:
        """The answer in the kit's own terms (supports, class positions with `decide`, or numbers), and its index."""
        if new is None:
            if not len(self.pool.index):
                raise ValueError(
                    "A saved blend does not carry its pool's rows. Pass new rows, or save the pool instead."
                )
            return self._held_out(decide and self.classes is not None), self.pool.index
        rows = self._new_pool(new)
        column = self._combine(rows, decide)
        if not (covered := presence(column)).all():
            lost = f"{count(int((~covered).sum()), 'row')} ({listing(rows.index[~covered])})"
            warnings.warn(f"No member is present for {lost}, so the prediction there is NaN.", stacklevel=3)
        return column, rows.index

    def _combine(self, rows: Pool, decide: bool = False, supports: Array | None = None) -> Array:
        """The column for a pool from `new_pool`. Its `supports`, if they are known, spare combining again to decide."""
        row_metadata = {"X": rows.X, "groups": rows.groups, "sample_weight": rows.sample_weight, "supports": supports}
        return self._fitted.combine(rows._predictions, decide=decide, **row_metadata)

    @cached_property
    def _fold_fits(self) -> Fits:
        """The learned combiners that predict the pool's own rows, each with the rows that it learned from."""
        plan = evaluation_plan(self.pool)
        return list(plan.fits(self.combiner, self.metric, plan.repeats[0]))

    def _held_out(self, decide: bool) -> Array:
        if decide not in self._held_out_columns:
            supports = self._held_out_columns.get(False)
            if self.combiner._learns(self.pool):
                # A rule that follows drift learns as it predicts, so its fits serve only once.
                fits = None if hasattr(self._fitted.rule, "follow") else self._fold_fits
                (self._held_out_columns[decide],) = evaluation_plan(self.pool).predict(
                    self.combiner, self.metric, decide, fits, supports=supports
                )
            else:
                self._held_out_columns[decide] = self._combine(self.pool, decide, supports)
        return self._held_out_columns[decide]

    def _new_pool(self, new: Any) -> Pool:
        """The members' predictions of new rows, in this blend's order of members and classes."""
        if isinstance(new, Pool):
            X = align_columns(self.pool.X, new.X) if self.combiner._asks_for("X") else new.X
            outputs, index, row_metadata = self._read(new), new.index, (new.groups, new.sample_weight, X)
        else:
            names = list(self._models)
            X = align_columns(self.pool._members[names[0]].job.X, as_table(new))
            outputs, index, row_metadata = {name: self._ask(name, X) for name in names}, index_of(X), (None, None, X)
        own = self.pool._predictions
        everyone = {
            name: outputs.get(name) or (absent_like(own.columns[name], len(index)), None) for name in self._fitted.names
        }
        return Pool(Predictions.of(everyone, own.n_classes), index, self.pool._encoding, None, None, *row_metadata)

    def _ask(self, name: str, X: Any) -> tuple[Array, Array | None]:
        try:  # a transformer that edits its input must not change what the next model sees
            outputs = [model.predict(copy_table(X)) for model in self._models[name]]
            return average_outputs(outputs, self.pool._predictions.n_classes)
        except Exception as error:
            raise MemberError(f"Member {name!r} failed on the new rows: {type(error).__name__}: {error}") from error

    def _read(self, new: Pool) -> dict[str, tuple[Array, Array | None]]:
        if missing := [name for name in self.uses if name not in new]:
            raise ValueError(
                f"The new predictions lack {listing(missing)}, which this blend uses; they have "
                f"{listing(new.names, 10)}. Add them, or blend a pool without them."
            )
        positions = self._class_positions(new)
        outputs = {}
        for name in filter(new.__contains__, self._fitted.names):
            column, margins = new._predictions.columns[name], new._predictions.margins.get(name)
            if positions is not None:
                column, margins = _reordered(column, positions, self.pool._predictions.n_classes), None
            if self.combiner._is_estimator and (
                kind_of(column) is not kind_of(self.pool._predictions.columns[name])
                or (margins is None and name in self.pool._predictions.margins)
            ):
                raise ValueError(
                    f"The new predictions of {name!r} are not of the kind (labels, probabilities or a decision "
                    "function) that the final estimator learned from. Give the same kind, or the new features."
                )
            outputs[name] = column, margins if name in self.pool._predictions.margins else None
        return outputs

    def _class_positions(self, new: Pool) -> Array | None:
        """Where each class of the new pool stands among ours; None if they are in place."""
        if new.task != self.pool.task:
            raise ValueError(f'The new predictions are for {new.task}. Make their pool with task="{self.pool.task}".')
        if self.classes is None or new.classes is None:
            return None
        ours, theirs = self.classes.tolist(), new.classes.tolist()
        if ours == theirs or (len(ours) == len(theirs) and not new._encoding.named):
            return None
        if not (new._encoding.named and set(theirs) <= set(ours)):
            raise ValueError(
                f"The new predictions have the classes {listing(theirs, 10)}, but the blend has {listing(ours, 10)}. "
                "Make their pool with classes=blend.classes."
            )
        return np.array([ours.index(label) for label in theirs])

    def _summary(self) -> Summary:
        aim = f" for {self.metric.name}" if self.combiner._asks_for("metric") and self.pool._target is not None else ""
        heading = (
            f"Blend by {self.combiner.name}{aim}, using {len(self.uses)} of {count(len(self.pool.names), 'member')}"
        )
        weights = self.weights
        table = None if weights is None else weights[self.uses].sort_values(key=abs, ascending=False, kind="stable")
        notes = [self._fitted.rule.describe()] if hasattr(self._fitted.rule, "describe") else []
        hint = (
            "blend.predict(X_new)"
            if self.pool._members
            else "blend.predict(new_pool), or blend.predict() for these rows"
        )
        return Summary(heading, None if table is None else table.map("{:.3f}".format).to_frame(), notes, hint)

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()


def _reordered(column: Array, positions: Array, n_classes: int) -> Array:
    if kind_of(column) is LABELS:
        return np.append(positions, -1).astype(np.min_scalar_type(-n_classes))[column]
    supports = np.zeros((len(column), n_classes))
    supports[:, positions] = column
    supports[~presence(column)] = np.nan
    return supports
