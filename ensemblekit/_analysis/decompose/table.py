"""`decompose`: the table of bias, variance and diversity by ensemble size."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.decompose.accumulators import LossTally, VarianceTally, difference
from ensemblekit._analysis.decompose.losses import LOG, Loss, as_block, get_loss
from ensemblekit._analysis.decompose.training_sets import (
    TrainingSet,
    differ_only_in_seeds,
    predictions_by_round,
    refuse_test_rows,
    resampled,
    unseeded,
)
from ensemblekit._analysis.tables import Table
from ensemblekit._data.classes import sorted_classes
from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import presence
from ensemblekit._data.target import encode_target
from ensemblekit._members.inspection import is_frozen, named_members
from ensemblekit._pool.cross_fit import empty_pool
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing

MAX_ROUNDS = 100_000
ENOUGH = 0.05  # how far above its floor the variance may stay


def decompose(
    members: Any,
    X: Any,
    y: Any,
    loss: str | None = None,
    rounds: int = 50,
    cv: Any = 0.3,
    sampler: Any = None,
    truth: Any = None,
    training_sets: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    task: str | None = None,
) -> pd.DataFrame:
    """Split the expected loss of the first 1, 2, ... members into bias, variance and diversity (Wood et al., 2023).

    Each member is fitted once on each of many training sets, and always predicts the same test rows.

    Parameters
    ----------
    members : dict, list or one estimator
        Members that differ only in their seeds, such as those of `ek.bag`, count as copies and are seeded afresh for
        each fit. Others keep any seed that they have.
    loss : {"squared", "log", "zero_one"}, optional
        By default ``squared`` for regression and ``zero_one`` for classes. It sets how members are combined: by their
        mean, their normalised geometric mean, or a vote whose ties are shared. For classes ``squared`` is Brier's.
    rounds : int
        How many training sets to draw.
    cv : float, splitter or list of (train, test)
        The test rows, as in `cross_fit`. Of several splits the last is used.
    sampler : optional
        Draws each training set from the other rows: by default ``bootstrap``, or ``block`` in time order.
    truth : function of X, or its values, optional
        The true function in a simulation: the mean of y, or the chances of the classes. It splits out the noise, and
        losses are then taken in expectation over y.
    training_sets : iterable of (X, y), optional
        Your own training sets, in place of `rounds`, `cv` and `sampler`. All of X and y are then test rows.
    groups, sample_weight, n_jobs, random_state, task
        As in `cross_fit`.

    Returns
    -------
    DataFrame
        A row for each ensemble size, on which loss = noise + bias + variance - diversity exactly.

        - ``loss``: the ensemble's, averaged over the training sets.
        - ``noise``, ``bias``: the loss of the true function, and what a member's average prediction adds to it.
          Without `truth` they cannot be told apart, and the one column is ``bias_and_noise``.
        - ``variance``: what a member loses by straying from its own average.
        - ``diversity``: what combining wins back. For ``zero_one``, this and the variance can be negative.
        - ``ensemble_bias`` (or ``ensemble_bias_and_noise``), ``ensemble_variance``: the same loss, split for the
          ensemble as one model.
        - ``measured_variance``, ``predicted_variance``: for copies, the sample variance of their mean number or
          probability, and rho s² + (1 - rho) s² / size (Louppe, 2014).

        For copies, ``attrs`` holds ``s2``, one copy's variance; its parts ``training_variance`` and
        ``randomisation_variance``; ``rho``, the first part's share, corrected for the finite number of copies; and
        ``enough``, the size at which the variance is within 5% of its floor.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> table = decompose(ek.bag(DecisionTreeRegressor(), 8), *make_friedman1(200, random_state=0), rounds=10)
    >>> bool(table.loc[8, "diversity"] > table.loc[8, "variance"] / 2), table.loc[1, "diversity"].item()
    (True, 0.0)
    """
    estimators = named_members([members] if hasattr(members, "fit") else members)
    if frozen := [name for name, estimator in estimators.items() if is_frozen(estimator)]:
        raise ValueError(f"Frozen members ({listing(frozen)}) cannot be trained again. Give the unfitted estimators.")
    first, *others = estimators.values()
    if copies := bool(others) and all(differ_only_in_seeds(first, other) for other in others):
        estimators = dict.fromkeys(estimators, unseeded(first))
    if training_sets is None and isinstance(cv, str):
        raise ValueError(f"cv={cv!r} sets no test rows apart. Give their share, such as cv=0.3, or a splitter.")
    cv = cv if training_sets is None else "oob"  # whose one split tests every row
    pool = empty_pool(estimators, X, y, cv, groups, sample_weight, n_jobs, random_state, task)
    job = pool._job
    assert job is not None
    classes, sets = pool.classes, resampled(job, sampler, rounds)
    if training_sets is not None:
        given = [_checked(pair, estimators, pool) for pair in islice(training_sets, MAX_ROUNDS + 1)]
        refuse_test_rows(given, TrainingSet(job.X, job.y))
        if classes is not None:
            classes = sorted_classes(np.concatenate([classes, *(pd.unique(data.y) for data in given)]), len(job.y))
        sets, rounds = iter(given), len(given)
    if not isinstance(rounds, Integral) or not 2 <= rounds <= MAX_ROUNDS:
        raise ValueError(f"Variance takes from 2 to {MAX_ROUNDS:,} rounds, or training sets, not {rounds!r}.")
    n_classes = 0 if classes is None else len(classes)
    chosen = get_loss(loss, n_classes)
    if chosen is LOG and (hard := [name for name, e in estimators.items() if not hasattr(e, "predict_proba")]):
        raise ValueError(f'Log loss needs probabilities, which {listing(hard)} cannot give. Use loss="zero_one".')

    test = job.splits.pairs[-1][1]
    weights = np.ones(len(test)) if job.sample_weight is None else job.sample_weight[test]
    observed = encode_target(job.y[test], classes)
    known = None if truth is None else _true_column(truth, pool, classes)[test]
    by_round = predictions_by_round(estimators, sets, rounds, take_rows(job.X, test), classes, job)
    return _table(by_round, list(estimators), chosen, n_classes, observed, known, weights, copies)


def _checked(pair: Any, estimators: dict[str, Any], pool: Pool) -> TrainingSet:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError("Each of training_sets must be a pair (X, y).")
    job = empty_pool(estimators, pair[0], pair[1], "oob", task=pool.task)._job
    assert job is not None
    return TrainingSet(job.X, job.y)


def _true_column(truth: Any, pool: Pool, classes: Array | None) -> Array:
    values = truth(pool.X) if callable(truth) else truth
    column = Pool.from_predictions({"truth": values}, pool.y, classes, pool.task)._predictions.columns["truth"]
    if not presence(column).all():
        raise ValueError(f"truth has no value for the rows {listing(pool.index[~presence(column)])}. Give every row.")
    return column


def _table(
    by_round: Iterator[list[Array]],
    names: list[str],
    loss: Loss,
    n_classes: int,
    observed: Array,
    known: Array | None,
    weights: Array,
    copies: bool,
) -> pd.DataFrame:
    reference = observed if known is None else known
    target = as_block(reference, n_classes) if n_classes else np.zeros((len(observed), 1))
    first = next(by_round)
    present = np.array([presence(column) for column in first])
    if not weights @ present.any(axis=0):
        raise ValueError("No member predicts a test row that has weight. Choose other test rows with cv.")
    losses = LossTally(loss, target, n_classes, weights, present)
    variances = VarianceTally(n_classes, weights * present.all(axis=0), len(names)) if copies else None
    for columns in chain([first], by_round):
        if unsteady := [n for n, c, rows in zip(names, columns, present) if not np.array_equal(presence(c), rows)]:
            raise ValueError(
                f"Some training sets have no rows for {listing(unsteady)}, which is therefore absent at times. "
                "Give it more rows or leave it out."
            )
        columns = columns if n_classes else [column - reference for column in columns]
        losses.add(columns)
        if variances:
            variances.add(columns)

    terms = losses.terms()
    if known is None:
        terms = {name + "_and_noise" * name.endswith("bias"): values for name, values in terms.items()}
    elif n_classes:
        noise = losses.over_rows(loss.of(loss.read(known, n_classes), target))
        terms |= {name: difference(terms[name], noise) for name in ("bias", "ensemble_bias")}
        terms = {"loss": terms.pop("loss"), "noise": noise, **terms}
    else:  # the residuals were taken from the true function, so they hold no noise yet
        noise = losses.over_rows((observed - known) ** 2)
        terms = {"loss": terms.pop("loss") + noise, "noise": noise, **terms}
    table = Table(terms, pd.RangeIndex(1, len(names) + 1, name="size"))
    notes = [f"Loss: {loss.name}, over {count(losses.rounds, 'training set')} and {count(len(weights), 'test row')}."]
    if not present[0].all():
        notes.append("Each size is scored on the rows where it has a member, so sizes may differ in their rows.")
    table.attrs = {"metric": loss.name, "notes": notes}
    return table if variances is None else _with_rho(table, variances)


def _with_rho(table: pd.DataFrame, variances: VarianceTally) -> pd.DataFrame:
    training, randomisation = variances.training, variances.randomisation
    table["measured_variance"] = variances.measured
    table["predicted_variance"] = training + randomisation / table.index.to_numpy()
    s2 = training + randomisation
    rho = training / s2 if s2 else math.nan
    enough = 1 if not randomisation else math.ceil(randomisation / training / ENOUGH) if training else math.inf
    if not randomisation:
        advice = "The copies are not random, so one is enough."
    elif not training:
        advice = "No floor shows in these rounds: the variance keeps falling with more members."
    else:
        advice = f"With {count(int(enough), 'member')}, the variance is within {ENOUGH:.0%} of its floor."
    table.attrs["notes"].append(f"One copy's variance is {s2:.3g}, and rho is {rho:.2f}. {advice}")
    parts = {"training_variance": training, "randomisation_variance": randomisation}
    table.attrs |= {"rho": rho, "s2": s2, **parts, "enough": enough}
    return table
