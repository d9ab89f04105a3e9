"""`decompose`: the table of bias, variance and diversity by ensemble size."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.decompose.accumulators import LossAccumulator, VarianceAccumulator, difference
from ensemblekit._analysis.decompose.losses import LOG, ZERO_ONE, Loss, as_matrix, get_loss
from ensemblekit._analysis.decompose.training_sets import (
    TrainingSet,
    check_no_test_rows,
    differ_only_in_seeds,
    predictions_by_round,
    resampled_sets,
    unseeded,
)
from ensemblekit._analysis.tables import Table
from ensemblekit._data.classes import sorted_classes
from ensemblekit._data.frames import Features, as_table, take_rows
from ensemblekit._data.outputs import NUMBERS, decisions_of, kind_of, presence
from ensemblekit._data.safe_splits import date_ranks
from ensemblekit._data.target import encode_target
from ensemblekit._data.validation import shared_index
from ensemblekit._fitting.member import Output
from ensemblekit._members.inspection import is_frozen, named_members
from ensemblekit._pool.cross_fit import empty_pool
from ensemblekit._pool.pool import Pool
from ensemblekit._samplers.protocol import SamplerLike
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing
from ensemblekit._utils.types import CV, Estimator, Matrix, Members, Seed, Vector

TEST_SHARE = 0.3
MAX_ROUNDS = 100_000
VARIANCE_TOLERANCE = 0.05  # how far above its floor the variance may stay, with "enough" members


def decompose(
    members: Members | Estimator,
    X: Features,
    y: Vector,
    loss: str | None = None,
    rounds: int = 50,
    cv: CV | None = None,
    sampler: SamplerLike | None = None,
    truth: Callable[..., Matrix] | Matrix | None = None,
    training_sets: Iterable[tuple[Features, Vector]] | None = None,
    groups: Vector | None = None,
    sample_weight: Vector | None = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    task: str | None = None,
) -> pd.DataFrame:
    """Split an ensemble's expected loss into bias, variance and diversity.

    This bias-variance decomposition (Wood et al., 2023) tells why an ensemble makes errors, and whether more members
    would help. Each member (base learner) is fitted once on each of many training sets, and always predicts the same
    test rows. The terms are given for the ensembles of the first 1, 2, ... members.

    Parameters
    ----------
    members : dict of str to estimator, list of estimators, or estimator
        Members that differ only in their seeds, such as those of `bag`, count as copies of one model and get a new
        seed for each fit. Others keep any seed that they have.
    X : DataFrame, array, sparse matrix or list of shape (n_rows, ...), or dict of these
        The features, as in `cross_fit`.
    y : array-like of shape (n_rows,)
        The target.
    loss : {"squared", "log", "zero_one"}, optional
        By default ``squared`` for regression and ``zero_one`` for classification. It sets how members are combined: by
        their mean, their normalised geometric mean, or a vote whose ties are shared. For classification ``squared`` is
        the Brier score.
    rounds : int, default=50
        How many training sets to draw.
    cv : int, float, splitter or list of (train, test), optional
        The test rows, as in `cross_fit`. Of several splits the last is used. By default a random 30%, or the latest
        sixth if the index holds dates.
    sampler : str, Sampler or callable, optional
        Draws each training set from the other rows: by default ``bootstrap``, or ``block`` in time order.
    truth : callable, or array-like of shape (n_rows,) or (n_rows, n_classes), optional
        In a simulation, the true function of X or its values: the mean of y, or the probabilities of the classes.
        With it the noise gets its own column, and losses are taken in expectation over y.
    training_sets : iterable of (X, y), optional
        Your own training sets, in place of `rounds`, `cv` and `sampler`. All of X and y are then test rows.
    groups : array-like of shape (n_rows,), optional
        Rows that belong together, such as one patient's. The split and the default sampler keep them together.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts, in fitting and in the losses.
    n_jobs : int, optional
        The number of joblib workers, which share the training sets.
    random_state : int, RandomState or None, default=0
        Seeds the split, the training sets and the members.
    task : {"classification", "regression"}, optional
        Needed only if no member says whether it is a classifier or a regressor.

    Returns
    -------
    DataFrame
        A row for each ensemble size, on which loss = noise + bias + variance - diversity exactly.

        - ``loss``: the ensemble's loss, averaged over the training sets.
        - ``noise``, ``bias``: the loss of the true function, and what a member's average prediction adds to it.
          Without `truth` they cannot be told apart, and the one column is ``bias_and_noise``.
        - ``variance``: what a member loses by varying around its own average.
        - ``diversity``: what combining wins back. For ``zero_one``, this and the variance can be negative.
        - ``ensemble_bias`` (or ``ensemble_bias_and_noise``), ``ensemble_variance``: the same loss, split for the
          ensemble as one model.
        - ``measured_variance``, ``predicted_variance``: for copies, the sample variance of their mean number or
          probability, and rho s² + (1 - rho) s² / size (Louppe, 2014).

        For copies, ``attrs`` holds ``s2``, one copy's variance; its parts ``training_variance`` and
        ``randomisation_variance``; ``rho``, the first part's share, corrected for the finite number of copies; and
        ``enough``, the size at which the variance is within 5% of its floor.

    See Also
    --------
    diversity : Diversity measures from a pool, without fitting again.
    plot.decompose : Draw the terms against the ensemble's size.
    plot.variance : Draw the measured and the predicted variance of copies.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = make_friedman1(200, random_state=0)
    >>> table = ek.decompose(ek.bag(DecisionTreeRegressor(), 8), X, y, rounds=10)
    >>> table.loc[8, ["loss", "bias_and_noise", "variance", "diversity"]].round().to_dict()
    {'loss': 11.0, 'bias_and_noise': 9.0, 'variance': 14.0, 'diversity': 12.0}
    """
    estimators, are_copies = _resolve_members(members)
    if training_sets is not None:
        cv = "oob"  # its one split has every row as a test row
    elif isinstance(cv, str):
        raise ValueError(f"cv={cv!r} sets no test rows apart. Give their share, such as cv=0.3, or a splitter.")
    elif cv is None and date_ranks(shared_index(X=as_table(X, y), y=y)) is None:
        cv = TEST_SHARE
    pool = empty_pool(estimators, X, y, cv, groups, sample_weight, n_jobs, random_state, task)
    job = pool._job
    assert job is not None

    if training_sets is None:
        sets = resampled_sets(job, sampler, rounds)
        classes = _all_classes(pool, [])
    else:
        given_sets = [_as_training_set(pair, estimators, pool) for pair in islice(training_sets, MAX_ROUNDS + 1)]
        check_no_test_rows(given_sets, TrainingSet(job.X, job.y))
        sets = iter(given_sets)
        rounds = len(given_sets)
        classes = _all_classes(pool, given_sets)
    if not isinstance(rounds, Integral) or not 2 <= rounds <= MAX_ROUNDS:
        raise ValueError(f"Variance takes from 2 to {MAX_ROUNDS:,} rounds, or training sets, not {rounds!r}.")
    loss_function = _resolve_loss(loss, estimators, pool)

    _, test = job.splits.pairs[-1]
    weights = np.ones(len(test))
    if job.sample_weight is not None:
        weights = job.sample_weight[test]
    y_test = encode_target(job.y[test], classes)
    true_values = None
    reference = y_test
    if truth is not None:
        true_values = _true_values(truth, pool, classes)[test]
        reference = true_values

    n_classes = 0 if classes is None else len(classes)
    by_round = predictions_by_round(estimators, sets, rounds, take_rows(job.X, test), classes, job)
    losses, variances = _accumulate(
        by_round, list(estimators), loss_function, n_classes, reference, weights, are_copies
    )
    table = _loss_table(losses, y_test, true_values)
    if variances is not None:
        _add_variance_of_copies(table, variances)
    return table


def _resolve_members(members: Any) -> tuple[dict[str, Any], bool]:
    """The estimators by name, and whether they are copies of one model. Copies lose their seeds."""
    if hasattr(members, "fit"):
        members = [members]
    estimators = named_members(members)
    frozen = [name for name, estimator in estimators.items() if is_frozen(estimator)]
    if frozen:
        raise ValueError(f"Frozen members ({listing(frozen)}) cannot be trained again. Give the unfitted estimators.")
    first, *others = estimators.values()
    if others and all(differ_only_in_seeds(first, other) for other in others):
        return dict.fromkeys(estimators, unseeded(first)), True
    return estimators, False


def _resolve_loss(name: str | None, estimators: dict[str, Any], pool: Pool) -> Loss:
    loss = get_loss(name, is_regression=pool._kind is NUMBERS)
    if loss is LOG:
        no_proba = [member for member, estimator in estimators.items() if not hasattr(estimator, "predict_proba")]
        if no_proba:
            raise ValueError(
                f'Log loss needs probabilities, which {listing(no_proba)} cannot give. Use loss="zero_one".'
            )
    return loss


def _as_training_set(pair: Any, estimators: dict[str, Any], pool: Pool) -> TrainingSet:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError("Each of training_sets must be a pair (X, y).")
    X, y = pair
    job = empty_pool(estimators, X, y, "oob", task=pool.task)._job
    assert job is not None
    return TrainingSet(job.X, job.y)


def _all_classes(pool: Pool, sets: list[TrainingSet]) -> Array | None:
    """The sorted classes of the test rows and of all the training sets; None for regression."""
    if pool.classes is None:
        return None
    labels = np.concatenate([pool.classes, *(pd.unique(data.y) for data in sets)])
    return sorted_classes(labels, len(pool.index))


def _true_values(truth: Any, pool: Pool, classes: Array | None) -> Array:
    """The true function on every row, read in the same way as a member's predictions."""
    if callable(truth):
        truth = truth(pool.X)
    column = Pool.from_predictions({"truth": truth}, pool.y, classes, pool.task)._predictions.columns["truth"]
    if not presence(column).all():
        raise ValueError(f"truth has no value for the rows {listing(pool.index[~presence(column)])}. Give every row.")
    return column


def _accumulate(
    by_round: Iterator[list[Output]],
    names: list[str],
    loss: Loss,
    n_classes: int,
    reference: Array,
    weights: Array,
    are_copies: bool,
) -> tuple[LossAccumulator, VarianceAccumulator | None]:
    """Run all the rounds. Losses are measured against `reference`: the true function if it is known, or else y."""
    is_regression = kind_of(reference) is NUMBERS
    if is_regression:
        target = np.zeros((len(reference), 1))
    else:
        target = as_matrix(reference, n_classes)
    first_round = next(by_round)
    present = np.array([presence(column) for column, _ in first_round])
    if not weights @ present.any(axis=0):
        raise ValueError("No member predicts a test row that has weight. Choose other test rows with cv.")

    losses = LossAccumulator(loss, target, n_classes, weights, present)
    variances = None
    if are_copies:
        variances = VarianceAccumulator(n_classes, weights * present.all(axis=0), len(names))
    for outputs in chain([first_round], by_round):
        columns = [column for column, _ in outputs]
        _check_same_rows(names, columns, present)
        if is_regression:
            columns = [column - reference for column in columns]
        losses.add([decisions_of(*output) for output in outputs] if loss is ZERO_ONE else columns)
        if variances is not None:
            variances.add(columns)
    return losses, variances


def _check_same_rows(names: list[str], columns: list[Array], present: Array) -> None:
    """Each member must predict the same test rows in every round."""
    changed = [
        name for name, column, rows in zip(names, columns, present) if not np.array_equal(presence(column), rows)
    ]
    if changed:
        raise ValueError(
            f"Some training sets have no rows for {listing(changed)}, which is therefore absent at times. "
            "Give it more rows or leave it out."
        )


def _loss_table(losses: LossAccumulator, y_test: Array, true_values: Array | None) -> pd.DataFrame:
    terms = losses.terms()
    if true_values is None:
        names = {"bias": "bias_and_noise", "ensemble_bias": "ensemble_bias_and_noise"}
        terms = {names.get(name, name): values for name, values in terms.items()}
    elif kind_of(true_values) is NUMBERS:  # the residuals are from the true function, so no term includes the noise
        noise = losses.mean_over_rows((y_test - true_values) ** 2)
        terms = {"loss": terms.pop("loss") + noise, "noise": noise, **terms}
    else:
        best_prediction = losses.loss.encode(true_values, losses.n_classes)
        target = as_matrix(true_values, losses.n_classes)
        noise = losses.mean_over_rows(losses.loss.row_losses(best_prediction, target))
        for name in ("bias", "ensemble_bias"):
            terms[name] = difference(terms[name], noise)
        terms = {"loss": terms.pop("loss"), "noise": noise, **terms}

    n_members, n_rows = losses.present.shape
    table = Table(terms, pd.RangeIndex(1, n_members + 1, name="size"))
    notes = [
        f"Loss: {losses.loss.name}, over {count(losses.n_rounds, 'training set')} and {count(n_rows, 'test row')}."
    ]
    if not losses.present[0].all():
        notes.append("Each size is scored on the rows where it has a member, so sizes may differ in their rows.")
    table.attrs = {"metric": losses.loss.name, "notes": notes}
    return table


def _add_variance_of_copies(table: pd.DataFrame, variances: VarianceAccumulator) -> None:
    training = variances.training_variance
    randomisation = variances.randomisation_variance
    table["measured_variance"] = variances.measured_variance
    table["predicted_variance"] = training + randomisation / table.index.to_numpy()
    s2 = training + randomisation
    rho = training / s2 if s2 else math.nan

    enough: float
    if not randomisation:
        enough = 1
        advice = "The copies are not random, so one is enough."
    elif not training:
        enough = math.inf
        advice = "No floor shows in these rounds: the variance keeps falling with more members."
    else:
        enough = math.ceil(randomisation / training / VARIANCE_TOLERANCE)
        advice = f"With {count(int(enough), 'member')}, the variance is within {VARIANCE_TOLERANCE:.0%} of its floor."
    table.attrs["notes"].append(f"One copy's variance is {s2:.3g}, and rho is {rho:.2f}. {advice}")
    table.attrs |= {
        "rho": rho,
        "s2": s2,
        "training_variance": training,
        "randomisation_variance": randomisation,
        "enough": enough,
    }
