"""The `Blend`: a combiner fitted on a pool, which predicts."""

import warnings
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ensemblekit.columns import Array, absent_like, is_codes, presence
from ensemblekit.combining.combiner import Combiner
from ensemblekit.combining.door import Fitted
from ensemblekit.evaluation import Fits, plan_for
from ensemblekit.metrics import Metric
from ensemblekit.pool.aligning import aligned
from ensemblekit.pool.core import Pool, expect_pool
from ensemblekit.pool.display import Summary
from ensemblekit.pool.fitting import MemberError, models_for
from ensemblekit.pool.inputs import arranged_like, as_table, as_vector, copy_of, index_of, shared_index, without_gaps
from ensemblekit.pool.inspecting import presence_rule
from ensemblekit.pool.members import average_outputs
from ensemblekit.pool.models import Model
from ensemblekit.pool.predictions import Predictions
from ensemblekit.pool.target import encode_target
from ensemblekit.wording import count, listing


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
    expect_pool(pool)
    combiner = Combiner(combiner.combiner if isinstance(combiner, Blend) else combiner, **params)
    if combiner.is_estimator:  # it is fitted again later, by when the user's own may have been changed
        combiner.plugin = clone(combiner.plugin)
    if metric is not None and (objection := combiner.objection(pool, pool.metric(metric))):
        raise ValueError(objection)
    aim = combiner.aim(pool, metric)
    return Blend(pool, combiner, combiner.fit(pool, aim), aim, refit)


@dataclass(frozen=True, eq=False, repr=False)
class Blend:
    """A combiner fitted on a pool. Make one with `blend`."""

    pool: Pool
    combiner: Combiner
    fitted: Fitted
    metric: Metric
    refit: bool = True
    _own_rows: dict[bool, Array] = field(default_factory=dict, init=False)
    memory: dict[str, Any] = field(default_factory=dict, init=False)  # what `confidence` has learned about it

    @property
    def classes(self) -> Array | None:
        return self.pool.classes

    @property
    def weights(self) -> pd.Series | None:
        """Each member's weight, or None if the combiner has none."""
        weights = self.fitted.weights
        return None if weights is None else weights.reindex(self.pool.names, fill_value=0.0)

    @cached_property
    def uses(self) -> list[str]:
        """The members that it relies on."""
        return [name for name, used in zip(self.fitted.names, self.fitted.used) if used]

    @cached_property
    def models(self) -> dict[str, list[Model]]:
        """The models that predict new rows: of the members in use, and of stand-ins if those can all be absent."""
        members = self.pool.members
        if bare := [name for name in self.uses if name not in members]:
            raise ValueError(
                f"There are no models for {listing(bare)}, only predictions. Pass the members' predictions of the new "
                "rows as a Pool, from ek.Pool.from_predictions or ek.read_predictions. A saved pool's models "
                "load with trusted=True."
            )
        may_miss = all(presence_rule(members[name].estimator) for name in self.uses)
        names = [name for name in self.fitted.names if name in members] if may_miss else self.uses
        if not self.pool[names].shares_features:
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
        column, index = self.column(new, decide=True)
        return self.pool.labels.series(column, index)

    def predict_proba(self, new: Any = None) -> pd.DataFrame:
        """A column for each class, for the same rows as `predict`. Combiners that give scores give them here."""
        if self.classes is None:
            raise ValueError("A regression blend has no probabilities. Use predict.")
        column, index = self.column(new, decide=False)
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
        if not hasattr(self.fitted.rule, "follow"):
            raise TypeError(f'The combiner {self.combiner.name!r} does not learn as rows arrive. Blend with "online".')
        pool, own = self.pool, self.pool.predictions
        if isinstance(new, Pool):
            y = new.y if y is None else aligned(y, new.index, "y")
            nowhere = {n: absent_like(c, own.n_rows) for n, c in new.predictions.columns.items() if n not in pool}
            pool = replace(pool, predictions=own.join(Predictions(nowhere, own.n_classes))) if nowhere else pool
        else:
            shared_index(X=as_table(new), y=y)
        if (truth := as_vector(y, "y")) is None:
            raise ValueError("Updating needs the truth of the new rows. Pass y=.")
        names = self.fitted.names + pool.names[len(own.names) :]
        updated = replace(self, pool=pool, fitted=replace(self.fitted, rule=deepcopy(self.fitted.rule), names=names))
        rows = updated.new_pool(new)
        target = encode_target(without_gaps(truth, "y", rows.index), self.classes)
        updated.fitted.combine(rows.predictions, y=target, X=rows.X, sample_weight=rows.sample_weight)
        return updated

    def column(self, new: Any = None, decide: bool = False) -> tuple[Array, pd.Index]:
        """The answer in the kit's own terms (supports, class positions with `decide`, or numbers), and its index."""
        if new is None:
            if not len(self.pool.index):
                raise ValueError(
                    "A saved blend does not carry its pool's rows. Pass new rows, or save the pool instead."
                )
            return self._held_out(decide and self.classes is not None), self.pool.index
        rows = self.new_pool(new)
        column = self.combine(rows, decide)
        if not (covered := presence(column)).all():
            lost = f"{count(int((~covered).sum()), 'row')} ({listing(rows.index[~covered])})"
            warnings.warn(f"No member is present for {lost}, so the prediction there is NaN.", stacklevel=3)
        return column, rows.index

    def combine(self, rows: Pool, decide: bool = False, supports: Array | None = None) -> Array:
        """The column for a pool from `new_pool`. Its `supports`, if they are known, spare combining again to decide."""
        beside = {"X": rows.X, "groups": rows.groups, "sample_weight": rows.sample_weight, "supports": supports}
        return self.fitted.combine(rows.predictions, decide=decide, **beside)

    @cached_property
    def fold_fits(self) -> Fits:
        """The learned combiners that predict the pool's own rows, each with the rows that it learned from."""
        plan = plan_for(self.pool)
        return list(plan.fits(self.combiner, self.metric, plan.repeats[0]))

    def _held_out(self, decide: bool) -> Array:
        if decide not in self._own_rows:
            supports = self._own_rows.get(False)
            if self.combiner.learns(self.pool):
                # A rule that follows drift learns as it predicts, so its fits serve only once.
                fits = None if hasattr(self.fitted.rule, "follow") else self.fold_fits
                (self._own_rows[decide],) = plan_for(self.pool).predict(
                    self.combiner, self.metric, decide, fits, supports=supports
                )
            else:
                self._own_rows[decide] = self.combine(self.pool, decide, supports)
        return self._own_rows[decide]

    def new_pool(self, new: Any) -> Pool:
        """The members' predictions of new rows, in this blend's order of members and classes."""
        if isinstance(new, Pool):
            X = arranged_like(self.pool.X, new.X) if self.combiner.asks_for("X") else new.X
            outputs, index, beside = self._read(new), new.index, (new.groups, new.sample_weight, X)
        else:
            names = list(self.models)
            X = arranged_like(self.pool.members[names[0]].job.X, as_table(new))
            outputs, index, beside = {name: self._ask(name, X) for name in names}, index_of(X), (None, None, X)
        own = self.pool.predictions
        everyone = {
            name: outputs.get(name) or (absent_like(own.columns[name], len(index)), None) for name in self.fitted.names
        }
        return Pool(Predictions.of(everyone, own.n_classes), index, self.pool.labels, None, None, *beside)

    def _ask(self, name: str, X: Any) -> tuple[Array, Array | None]:
        try:  # a transformer that edits its input must not change what the next model sees
            outputs = [model.predict(copy_of(X)) for model in self.models[name]]
            return average_outputs(outputs, self.pool.predictions.n_classes)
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
        for name in filter(new.__contains__, self.fitted.names):
            column, margins = new.predictions.columns[name], new.predictions.margins.get(name)
            if positions is not None:
                column, margins = _reordered(column, positions, self.pool.predictions.n_classes), None
            if self.combiner.is_estimator and (
                is_codes(column) != is_codes(self.pool.predictions.columns[name])
                or (margins is None and name in self.pool.predictions.margins)
            ):
                raise ValueError(
                    f"The new predictions of {name!r} are not of the kind (labels, probabilities or a decision "
                    "function) that the final estimator learned from. Give the same kind, or the new features."
                )
            outputs[name] = column, margins if name in self.pool.predictions.margins else None
        return outputs

    def _class_positions(self, new: Pool) -> Array | None:
        """Where each class of the new pool stands among ours; None if they are in place."""
        if new.task != self.pool.task:
            raise ValueError(f'The new predictions are for {new.task}. Make their pool with task="{self.pool.task}".')
        if self.classes is None or new.classes is None:
            return None
        ours, theirs = self.classes.tolist(), new.classes.tolist()
        if ours == theirs or (len(ours) == len(theirs) and not new.labels.named):
            return None
        if not (new.labels.named and set(theirs) <= set(ours)):
            raise ValueError(
                f"The new predictions have the classes {listing(theirs, 10)}, but the blend has {listing(ours, 10)}. "
                "Make their pool with classes=blend.classes."
            )
        return np.array([ours.index(label) for label in theirs])

    def _summary(self) -> Summary:
        aim = f" for {self.metric.name}" if self.combiner.asks_for("metric") and self.pool.target is not None else ""
        heading = (
            f"Blend by {self.combiner.name}{aim}, using {len(self.uses)} of {count(len(self.pool.names), 'member')}"
        )
        weights = self.weights
        table = None if weights is None else weights[self.uses].sort_values(key=abs, ascending=False, kind="stable")
        notes = [self.fitted.rule.describe()] if hasattr(self.fitted.rule, "describe") else []
        hint = (
            "blend.predict(X_new)"
            if self.pool.members
            else "blend.predict(new_pool), or blend.predict() for these rows"
        )
        return Summary(heading, None if table is None else table.map("{:.3f}".format).to_frame(), notes, hint)

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()


def _reordered(column: Array, positions: Array, n_classes: int) -> Array:
    if is_codes(column):
        return np.append(positions, -1).astype(np.min_scalar_type(-n_classes))[column]
    supports = np.zeros((len(column), n_classes))
    supports[:, positions] = column
    supports[~presence(column)] = np.nan
    return supports
