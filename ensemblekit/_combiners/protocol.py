"""The one door to every combiner: what it is given, and what it must give back."""

from dataclasses import dataclass, field
from inspect import Parameter
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import (
    LABELS,
    SCORES,
    absent_like,
    as_codes,
    code_type,
    kind_of_stack,
)
from ensemblekit._data.predictions import Predictions
from ensemblekit._plugins.errors import PluginError
from ensemblekit._plugins.pickling import PluginPickleMixin
from ensemblekit._plugins.signatures import parameter_names, parameters_of
from ensemblekit._plugins.traits import Traits
from ensemblekit._utils.arrays import ALL, Array, Rows, batch_slices, pattern_ids

# What a plugin gets by naming it as a parameter: about the rows at hand, the rows it learns from, and the whole task.
ROW_INPUTS = {"present", "features", "X", "groups", "sample_weight", "folds"}
SETTINGS = {"weights", "metric", "n_classes", "ordered", "out_of_bag", "overwrite"}
CHUNK_CELLS = 2**19  # keeps a chunk and a rule's temporaries near the processor's cache
MIN_CHUNK_ROWS = 1024
TIE = 1e-12


def fill_absent(values: Array, present: Array) -> Array:
    """In place, give absent members the mean of those present."""
    if not present.all():
        values[~present] = 0
        mean = (values.sum(axis=0).T / present.sum(axis=0)).T
        np.copyto(values, mean, where=~present if values.ndim == 2 else ~present[..., None])
    return values


@dataclass
class FittedCombiner(PluginPickleMixin):
    """A combiner that is ready to combine the members `names`. `rule` is the function or the fitted object."""

    _holds = "combiner", "rule"

    name: str
    traits: Traits
    rule: Any
    names: list[str]
    settings: dict[str, Any]
    params: dict[str, Any] = field(default_factory=dict)
    training_predictions: Predictions | None = (
        None  # what it was fitted on, if `fit` left its answer for those rows in `own_`
    )

    @property
    def used(self) -> Array:
        """Which members it reads. The others stand in only on rows where all of these are absent."""
        used = getattr(self.rule, "used_", None)
        return np.ones(len(self.names), bool) if used is None or not np.any(used) else np.asarray(used, bool)

    @property
    def weights(self) -> pd.Series | None:
        weights = getattr(self.rule, "weights_", self.settings["weights"])
        if weights is None or np.shape(weights) != (len(self.names),):
            return None
        return pd.Series(weights, self.names, float, "weight", copy=True)

    def call(self, function: Any, *values: Any, **inputs: Any) -> Any:
        """Call part of the plugin, adding the settings that it names."""
        settings = {name: self.settings[name] for name in parameter_names(function) & SETTINGS}
        try:
            return function(*values, **settings | inputs)
        except Exception as error:
            raise PluginError(f"The combiner {self.name!r} failed: {type(error).__name__}: {error}") from error

    def teaching(
        self, predictions: Predictions, rows: Rows, y: Array | None, present: Array, row_metadata: dict[str, Any]
    ) -> tuple[Array, Array | None, dict[str, Any]]:
        """What `fit` gets for these rows: the predictions, the truth, and the row inputs that it names."""
        values = None
        # Log loss reads one class a row, so the same scores come from a problem that has only that class.
        one_class = getattr(self.rule, "only_scores", False) and self.settings["metric"].built_in == "log_loss"
        if one_class and y is not None and predictions.kind is not LABELS:
            values, y = predictions.true_class_proba(rows, y)[..., None], np.zeros_like(y)
        values, inputs = self.inputs(self.rule.fit, predictions, rows, present, row_metadata, values)
        return values, y, inputs

    def _read(self, predictions: Predictions, rows: Rows, present: Array) -> Array:
        """The predictions of these rows, absent wherever `present` says so."""
        if self.traits.takes_codes and predictions.kind is LABELS:
            return predictions.codes(rows) if present.all() else np.where(present, predictions.codes(rows), -1)
        visible = np.logical_or.reduce(present, axis=1)
        values = predictions.supports(rows, visible)
        if not present.all() and (hidden := ~present & predictions.present_on(rows) & visible[:, None]).any():
            values[hidden] = np.nan
        return values

    def inputs(
        self,
        function: Any,
        predictions: Predictions,
        rows: Rows,
        present: Array,
        row_metadata: dict[str, Any],
        values: Array | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        """The members' predictions of these rows as the function takes them, and the row inputs that it names."""
        wanted = {parameter.name: parameter for parameter in parameters_of(function)}
        values = self._read(predictions, rows, present) if values is None else values
        if "present" not in wanted and hasattr(self.rule, "combine") and kind_of_stack(values) is not LABELS:
            fill_absent(values, present)
        inputs: dict[str, Any] = {"present": present} if "present" in wanted else {}
        if "features" in wanted:
            inputs["features"] = predictions.features(rows, values)
        for name in wanted.keys() & ROW_INPUTS - inputs.keys():
            given = row_metadata.get(name)
            if name == "X" and given is None and wanted[name].default is Parameter.empty:
                raise ValueError(f"The combiner {self.name!r} reads the features. Pass X= to Pool.from_predictions.")
            inputs[name] = take_rows(given, rows)
        return values, inputs

    def combine(self, predictions: Predictions, rows: Rows = ALL, decide: bool = False, **row_metadata: Any) -> Array:
        """One column for these rows: numbers or supports, or class positions with `decide`.

        `row_metadata` holds X and the like for all rows of `predictions`. A row with no member is absent. If it holds `y`,
        a rule that has `follow` is given the rows in order with their truth: it predicts each, then learns from it.
        If it holds `supports`, an earlier result for those rows, only deciding is left to do.
        """
        n_classes, n_rows = predictions.n_classes, predictions.n_rows
        predictions = predictions.select(self.names)
        decide = decide and n_classes > 0
        kind = np.empty(0, code_type(n_classes)) if decide else np.empty((0, n_classes) if n_classes else 0)
        positions = np.arange(n_rows)[rows]
        column = absent_like(kind, len(positions))
        width = 1 if self.traits.takes_codes and predictions.kind is LABELS else max(n_classes, 1)
        size = max(MIN_CHUNK_ROWS, getattr(self.rule, "chunk_cells", CHUNK_CELLS) // (len(self.names) * width))
        for span in batch_slices(len(positions), size):
            place: Rows = span
            chunk = place if rows is ALL else positions[place]
            if not (covered := predictions.covered[chunk]).all():
                place, chunk = span.start + np.flatnonzero(covered), positions[place][covered]
            if covered.any():
                column[place] = self._combine_chunk(predictions, chunk, decide, row_metadata)
        return column

    def _combine_chunk(self, predictions: Predictions, rows: Rows, decide: bool, row_metadata: dict[str, Any]) -> Array:
        present, used = predictions.present_on(rows), self.used
        if not used.all():
            present &= used[:, None] | ~present[used].any(axis=0)
        y = [row_metadata["y"][rows]] if row_metadata.get("y") is not None and hasattr(self.rule, "follow") else []
        function = getattr(self.rule, "follow" if y else "combine", self.rule)
        if (supports := row_metadata.get("supports")) is not None:
            output = supports[rows]
        elif predictions is self.training_predictions:
            output = self._checked(self.rule.own_[rows], present.shape[1])
        else:
            values, inputs = self.inputs(function, predictions, rows, present, row_metadata)
            if function is self.rule and "present" not in inputs and not present.all():
                output = self._by_pattern(values, present, inputs)
            else:
                output = self._checked(self.call(function, values, *y, **inputs, **self.params), present.shape[1])
        if not decide:
            return output
        if not hasattr(self.rule, "decide"):
            return _winners(output, predictions, rows, present)
        codes = np.asarray(self.call(self.rule.decide, output))
        if codes.shape != output.shape[:1] or not np.isin(codes, range(output.shape[1])).all():
            raise PluginError(f"The combiner {self.name!r} must decide on one class position for each row.")
        return codes

    def _by_pattern(self, values: Array, present: Array, inputs: dict[str, Any]) -> Array:
        """Call a simple rule once for each set of present members."""
        patterns = pattern_ids(present)
        order = np.argsort(patterns, kind="stable")
        outputs = []
        for rows in np.split(order, np.flatnonzero(np.diff(patterns[order])) + 1):
            members = present[:, rows[0]]
            own = {name: take_rows(given, rows) for name, given in inputs.items()}
            if (weights := self.settings["weights"]) is not None:
                own["weights"] = weights[members] / weights[members].sum()
            output = self.call(self.rule, values[np.ix_(members, rows)], **own, **self.params)
            outputs.append(self._checked(output, len(rows)))
        return np.concatenate(outputs)[np.argsort(order)]

    def _checked(self, output: Any, n_rows: int) -> Array:
        n_classes = self.settings["n_classes"]
        shape = (n_rows, n_classes) if n_classes else (n_rows,)
        if output is None:
            raise PluginError(f"The combiner {self.name!r} gave None in place of {shape}. Return its result.", "shape")
        try:
            output = np.asarray(output, dtype=float)
        except (TypeError, ValueError) as error:
            raise PluginError(f"The combiner {self.name!r} gave something other than numbers: {error}") from error
        if output.shape != shape:
            raise PluginError(
                f"The combiner {self.name!r} gave shape {output.shape} in place of {shape}. Members are on axis 0.",
                "shape",
            )
        if not np.isfinite(output).all():
            raise PluginError(
                f"The combiner {self.name!r} gave NaN or infinity. Guard its divisions and logarithms.", "finite"
            )
        if not n_classes or self.traits.output is SCORES:
            return output
        if (lowest := output.min()) < -TIE:
            raise PluginError(
                f'The combiner {self.name!r} gave negative supports. Clip them, or register it with output="scores".'
            )
        output = np.maximum(output, 0) if lowest < 0 else output
        totals = output @ np.ones(n_classes)
        if not totals.all():  # no support for any class is no preference
            output, totals = output + (totals == 0)[:, None], np.where(totals == 0, n_classes, totals)
        return output if np.abs(totals - 1).max() < 1e-15 and output.max() <= 1 else output / totals[:, None]


def _winners(supports: Array, predictions: Predictions, rows: Rows, present: Array) -> Array:
    """The class with most support; in a tie the one with the highest mean probability, then the first."""
    by_class = np.ascontiguousarray(supports.T)  # reductions along short rows are slow
    leading = by_class >= by_class.max(axis=0) - TIE
    countdown = np.arange(len(leading), 0, -1, dtype=np.min_scalar_type(len(leading)))
    winners = len(leading) - (leading * countdown[:, None]).max(axis=0)  # the first; argmax is slow on this axis
    if predictions.kind is not LABELS and len(tied := np.flatnonzero(leading.sum(axis=0) > 1)):
        members = predictions.supports(np.arange(predictions.n_rows)[rows][tied])
        totals = np.where(present[:, tied, None], members, 0).sum(axis=0)
        winners[tied] = as_codes(np.where(leading.T[tied], totals.round(12), -1))
    return winners
