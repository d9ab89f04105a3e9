"""The combiner protocol: what a plugin is given, and what it must give back."""

from dataclasses import dataclass, field
from inspect import Parameter
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._combiners.decisions.rules import Decision
from ensemblekit._data.frames import copy_table, take_rows
from ensemblekit._data.lazy_stack import read_stack
from ensemblekit._data.outputs import (
    LABELS,
    NUMBERS,
    PROBABILITIES,
    SCORES,
    OutputKind,
    as_codes,
    code_type,
    column_shape,
)
from ensemblekit._data.predictions import Predictions
from ensemblekit._plugins.errors import PluginError
from ensemblekit._plugins.pickling import PluginPickleMixin
from ensemblekit._plugins.signatures import parameter_names, parameters_of
from ensemblekit._plugins.traits import Traits
from ensemblekit._utils.arrays import ALL, Array, Rows, batch_slices, pattern_ids

# A plugin gets these by naming them as parameters. Row inputs describe the rows at hand, and settings the whole task.
ROW_INPUTS = {"present", "decisions", "features", "X", "groups", "sample_weight", "folds"}
SETTINGS = {"weights", "metric", "target_quantile", "n_classes", "ordered", "out_of_bag", "overwrite"}
CHUNK_CELLS = 2**19  # keeps a chunk and a rule's temporary arrays near the processor's cache
MIN_CHUNK_ROWS = 1024
TIE = 1e-12  # supports that differ by less are equal


def fill_absent(values: Array, present: Array) -> Array:
    """In place, impute each absent member with the mean of the members present."""
    if not present.all():
        members, rows = np.nonzero(~present)
        values[members, rows] = 0
        mean = (values.sum(axis=0).T / present.sum(axis=0)).T
        values[members, rows] = mean.take(rows, axis=0)
    return values


@dataclass
class FittedCombiner(PluginPickleMixin):
    """A combiner that is ready to combine the members `names`.

    `rule` is the plugin's function or its fitted object, and `params` are a function's parameters.
    `training_predictions` are those that it was fitted on, if `fit` left its result for them in `own_`.
    `decision` is a fixed or tuned step from the rule's result to labels or grades, in place of the rule's own.
    """

    _holds = "combiner", "rule"

    name: str
    traits: Traits
    rule: Any
    names: list[str]
    settings: dict[str, Any]
    params: dict[str, Any] = field(default_factory=dict)
    training_predictions: Predictions | None = None
    decision: Decision | None = None

    @property
    def used(self) -> Array:
        """A mask of the members that it reads. The others are read only on rows where all of these are absent."""
        used = getattr(self.rule, "used_", None)
        if used is None or not np.any(used):
            return np.ones(len(self.names), bool)
        return np.asarray(used, bool)

    @property
    def weights(self) -> pd.Series | None:
        """The members' weights, learned or given, if there is one for each."""
        weights = getattr(self.rule, "weights_", self.settings["weights"])
        if weights is None or np.shape(weights) != (len(self.names),):
            return None
        return pd.Series(weights, index=self.names, dtype=float, name="weight", copy=True)

    def input_kind(self, predictions: Predictions) -> OutputKind:
        """What the rule is given. Labels become one-hot probabilities, unless it takes codes."""
        if predictions.kind is LABELS and not self.traits.takes_codes:
            return PROBABILITIES
        return predictions.kind

    @property
    def output_kind(self) -> OutputKind:
        """What the rule gives back, before any class is decided on."""
        if self.traits.output is SCORES:
            return SCORES
        if self.settings["n_classes"]:
            return PROBABILITIES
        return NUMBERS

    @property
    def decides(self) -> bool:
        """Whether a step follows the rule. For numbers there is none but cut points."""
        return bool(self.settings["n_classes"]) or self.decision is not None

    def call(self, function: Any, *values: Any, **inputs: Any) -> Any:
        """Call part of the plugin, adding the settings that it names."""
        settings = {name: self.settings[name] for name in parameter_names(function) & SETTINGS}
        try:
            return function(*values, **(settings | inputs))
        except Exception as error:
            raise PluginError(f"The combiner {self.name!r} failed: {type(error).__name__}: {error}") from error

    def fit_arguments(
        self, predictions: Predictions, rows: Rows, y: Array | None, present: Array, row_metadata: dict[str, Any]
    ) -> tuple[Array, Array | None, dict[str, Any]]:
        """What `fit` gets for these rows: the predictions, the target, and the row inputs that it names."""
        # Log loss reads only the true class, so a problem with that one class gives the same scores in less memory.
        only_scores = getattr(self.rule, "only_scores", False)
        only_log_loss = only_scores and self.settings["metric"].built_in == "log_loss"
        if only_log_loss and y is not None and self.input_kind(predictions) is not LABELS:
            values = predictions.true_class_proba(rows, y)[..., None]
            y = np.zeros_like(y)
        elif (
            getattr(self.rule, "scores_alone", False)
            and self.settings["metric"].needs is LABELS
            and predictions.margins
        ):
            values = _decisions(predictions, rows, present)
        elif self._reads_in_blocks(predictions, present):
            values = read_stack(predictions, rows)
        else:
            values = self._read(predictions, rows, present)
        inputs = self._prepare_inputs(self.rule.fit, values, predictions, rows, present, row_metadata)
        return values, y, inputs

    def _reads_in_blocks(self, predictions: Predictions, present: Array) -> bool:
        """Whether `fit` can do without an array of all supports. Imputing needs one."""
        if not getattr(self.rule, "reads_in_blocks", False) or self.input_kind(predictions) is LABELS:
            return False
        return "present" in parameter_names(self.rule.fit) or bool(present.all())

    def combine(self, predictions: Predictions, rows: Rows = ALL, decide: bool = False, **row_metadata: Any) -> Array:
        """One column for these rows: numbers or supports, or with `decide` codes or grades. Absent where all are.

        `row_metadata` holds X, groups and so on, for all rows of `predictions`. Two keys have a special meaning:

        - `y`: a rule that has `follow` gets the rows in order with their target. It predicts each, then learns from it.
        - `supports`: an earlier result for those rows, so that only deciding is left to do.
        """
        predictions = predictions.select(self.names)
        decide = decide and self.decides
        kind = LABELS if decide and predictions.n_classes else self.output_kind
        positions = np.arange(predictions.n_rows)[rows]
        column = kind.absent_column(len(positions), predictions.n_classes)
        for batch in batch_slices(len(positions), self._chunk_rows(predictions)):
            chunk = batch if rows is ALL else positions[batch]
            destination: Rows = batch
            covered = predictions.covered[chunk]
            if not covered.all():
                chunk = positions[batch][covered]
                destination = batch.start + np.flatnonzero(covered)
            if covered.any():
                column[destination] = self._combine_chunk(predictions, chunk, decide, row_metadata)
        return column

    def _chunk_rows(self, predictions: Predictions) -> int:
        cells_per_row = len(self.names)
        if self.input_kind(predictions) is not LABELS:
            cells_per_row *= predictions.width
        chunk_cells = getattr(self.rule, "chunk_cells", CHUNK_CELLS)
        return max(MIN_CHUNK_ROWS, chunk_cells // cells_per_row)

    def _combine_chunk(self, predictions: Predictions, rows: Rows, decide: bool, row_metadata: dict[str, Any]) -> Array:
        present = predictions.present_on(rows)
        used = self.used
        if not used.all():
            present &= used[:, None] | ~present[used].any(axis=0)

        if row_metadata.get("supports") is not None:
            output = row_metadata["supports"][rows]
        elif predictions is self.training_predictions:
            output = self._check_output(self.rule.own_[rows], n_rows=present.shape[1])
        else:
            output = self._apply_rule(predictions, rows, present, row_metadata)

        if not decide:
            return output
        if self.decision is not None:
            return self.decision(output)
        if hasattr(self.rule, "decide"):
            inputs = self._prepare_inputs(self.rule.decide, None, predictions, rows, present, row_metadata)
            return self._decide_by_rule(output, inputs)
        return _decide_by_support(output, predictions, rows, present)

    def _apply_rule(self, predictions: Predictions, rows: Rows, present: Array, row_metadata: dict[str, Any]) -> Array:
        """The checked result of the rule's `follow` or `combine`, or of the rule itself if it is a function."""
        values = self._read(predictions, rows, present)
        function = getattr(self.rule, "combine", self.rule)
        arguments = [values]
        if row_metadata.get("y") is not None and hasattr(self.rule, "follow"):
            function = self.rule.follow
            arguments.append(row_metadata["y"][rows])
        inputs = self._prepare_inputs(function, values, predictions, rows, present, row_metadata)
        if function is self.rule and "present" not in inputs and not present.all():
            return self._apply_by_pattern(values, present, inputs)
        output = self.call(function, *arguments, **inputs, **self.params)
        return self._check_output(output, n_rows=present.shape[1])

    def _apply_by_pattern(self, values: Array, present: Array, inputs: dict[str, Any]) -> Array:
        """Call a function once for each set of present members, so that it never sees an absent one."""
        patterns = pattern_ids(present)
        order = np.argsort(patterns, kind="stable")
        boundaries = np.flatnonzero(np.diff(patterns[order])) + 1
        weights = self.settings["weights"]
        outputs = []
        for rows in np.split(order, boundaries):
            members = present[:, rows[0]]
            pattern_inputs = {name: take_rows(given, rows) for name, given in inputs.items() if name != "decisions"}
            if "decisions" in inputs:
                decisions = inputs["decisions"]
                pattern_inputs["decisions"] = None if decisions is None else decisions[np.ix_(members, rows)]
            if weights is not None:
                pattern_inputs["weights"] = weights[members] / weights[members].sum()
            output = self.call(self.rule, values[np.ix_(members, rows)], **pattern_inputs, **self.params)
            outputs.append(self._check_output(output, n_rows=len(rows)))
        return np.concatenate(outputs)[np.argsort(order)]

    def _read(self, predictions: Predictions, rows: Rows, present: Array) -> Array:
        """A copy of the predictions of these rows, absent wherever `present` is False."""
        if self.input_kind(predictions) is LABELS:
            codes = predictions.codes(rows)
            if present.all():
                return codes
            return np.where(present, codes, -1)
        needed = np.logical_or.reduce(present, axis=1)
        values = predictions.supports(rows, needed)
        if not present.all():
            hidden = ~present & predictions.present_on(rows) & needed[:, None]
            if hidden.any():
                values[hidden] = np.nan
        return values

    def _prepare_inputs(
        self,
        function: Any,
        values: Array | None,
        predictions: Predictions,
        rows: Rows,
        present: Array,
        row_metadata: dict[str, Any],
    ) -> dict[str, Any]:
        """The row inputs that the function names. For a method that does not name `present`, it imputes `values`."""
        parameters = {parameter.name: parameter for parameter in parameters_of(function)}
        if values is None and "features" in parameters:
            values = self._read(predictions, rows, present)
        inputs: dict[str, Any] = {}
        if "present" in parameters:
            inputs["present"] = present
        elif values is not None and hasattr(self.rule, "combine") and self.input_kind(predictions) is not LABELS:
            fill_absent(values, present)
        if "decisions" in parameters and predictions.n_classes:
            are_codes = values is not None and self.input_kind(predictions) is LABELS
            inputs["decisions"] = values if are_codes else _decisions(predictions, rows, present)
        if values is not None and "features" in parameters:
            inputs["features"] = predictions.features(rows, values)
        for name in parameters.keys() & (ROW_INPUTS - inputs.keys()):
            given = row_metadata.get(name)
            if name == "X" and given is None and parameters[name].default is Parameter.empty:
                raise ValueError(f"The combiner {self.name!r} reads the features. Pass X= to Pool.from_predictions.")
            inputs[name] = copy_table(take_rows(given, rows))  # the plugin may edit it
        return inputs

    def _check_output(self, output: Any, n_rows: int) -> Array:
        """The plugin's result as finite floats of the right shape. Probabilities are scaled to sum to 1."""
        shape = column_shape(n_rows, self.settings["n_classes"])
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
        if self.output_kind is PROBABILITIES:
            return self._normalise(output)
        return output

    def _normalise(self, supports: Array) -> Array:
        lowest = supports.min()
        if lowest < -TIE:
            raise PluginError(
                f'The combiner {self.name!r} gave negative supports. Clip them, or register it with output="scores".'
            )
        if lowest < 0:
            supports = np.maximum(supports, 0)
        n_classes = supports.shape[1]
        totals = supports @ np.ones(n_classes)
        if not totals.all():  # where no class has any support, all are equally likely
            unsupported = totals == 0
            supports = supports + unsupported[:, None]
            totals[unsupported] = n_classes
        if np.abs(totals - 1).max() < 1e-15 and supports.max() <= 1:
            return supports
        return supports / totals[:, None]

    def _decide_by_rule(self, supports: Array, inputs: dict[str, Any]) -> Array:
        n_rows, n_classes = supports.shape
        codes = np.asarray(self.call(self.rule.decide, supports, **inputs))
        if codes.shape != (n_rows,) or not np.isin(codes, range(n_classes)).all():
            raise PluginError(f"The combiner {self.name!r} must decide on one class position for each row.")
        return codes


def _decisions(predictions: Predictions, rows: Rows, present: Array) -> Array:
    """The members' own class positions, of shape (members, rows), and -1 wherever `present` is False."""
    codes = np.full(present.shape, -1, code_type(predictions.n_classes))
    for name, member_codes, is_present in zip(predictions.names, codes, present):
        if is_present.any():
            np.copyto(member_codes, predictions.decisions(name, rows), where=is_present)
    return codes


def _decide_by_support(supports: Array, predictions: Predictions, rows: Rows, present: Array) -> Array:
    """The class with most support. A tie goes to the highest mean probability, and then to the first class."""
    n_classes = supports.shape[1]
    by_class = np.ascontiguousarray(supports.T)  # reductions along short rows are slow
    is_top = by_class >= by_class.max(axis=0) - TIE
    # This finds the first top class. `argmax` would too, but is slow on this axis.
    countdown = np.arange(n_classes, 0, -1, dtype=np.min_scalar_type(n_classes))
    codes = n_classes - (is_top * countdown[:, None]).max(axis=0)
    if predictions.kind is LABELS:
        return codes
    tied = np.flatnonzero(is_top.sum(axis=0) > 1)
    if len(tied):
        member_proba = predictions.supports(np.arange(predictions.n_rows)[rows][tied])
        totals = np.where(present[:, tied, None], member_proba, 0).sum(axis=0)
        codes[tied] = as_codes(np.where(is_top.T[tied], totals.round(12), -1))
    return codes
