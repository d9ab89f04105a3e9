"""How diverse is the pool as a whole, and what does that buy?"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ensemblekit._analysis.pairwise.contingency import chunks, counted_rows, together
from ensemblekit._analysis.pairwise.measures import MEASURES, accuracies, warn_once, why_undefined
from ensemblekit._combiners.voting import mean, vote
from ensemblekit._data.outputs import (
    LABELS,
)
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.arrays import Array, Rows, take
from ensemblekit._utils.messages import listing

PAIR_MEANS = ("q", "correlation", "disagreement", "double_fault", "label_disagreement", "error_pearson")
MOST_BARS = 30


def diversity(pool: Pool) -> pd.Series:
    """The pool's diversity in single numbers. Those that need classes or the truth appear only where it has them.

    Each row counts with its weight and with the members present on it.

    Returns
    -------
    Series
        The first ten are Kuncheva and Whitaker's (2003), of being right or wrong; (+) rises with diversity.

        - ``q``, ``correlation``, ``disagreement`` (+), ``double_fault``: means over the pairs that share rows.
        - ``kohavi_wolpert`` (+), ``interrater_kappa``, ``entropy`` (+), ``difficulty``, ``generalized_diversity``
          (+), ``coincident_failure`` (+): from how many members are right on each row that has two or more.
        - ``label_disagreement`` (+), ``error_pearson``: means over pairs too; see `pairwise`.
        - ``effective_members``: how many independent members would average out errors as well as these M do,
          M / (1 + (M - 1) error_pearson).
        - ``oracle``: the accuracy, or for regression the RMSE, of choosing each row's best member with hindsight.
        - ``member_loss``, ``ambiguity``, ``ensemble_loss``: the members' mean squared error (for classes, Brier
          score), their spread around their mean, and that mean's error. The last is exactly the first less the second
          (Krogh and Vedelsby, 1995).

        An undefined value is NaN, and one warning says why.

    Examples
    --------
    >>> pool = Pool.from_predictions({"a": [1.5, 2.5, 2.5], "b": [0.5, 2.5, 4.5]}, y=[1.0, 2.0, 3.5])
    >>> diversity(pool)[["member_loss", "ambiguity", "ensemble_loss"]].round(3).tolist()
    [0.5, 0.417, 0.083]
    """
    check_is_pool(pool)
    if len(pool.names) < 2:
        raise ValueError(f"Diversity takes two members or more, and this pool has only {listing(pool.names)}.")
    rows, sharing = _by_row(pool)
    if not sharing[np.triu_indices_from(sharing, 1)].any():
        raise ValueError("No two members predict the same row, so there is nothing to compare them on.")
    means, notes = _pair_means(pool, sharing)
    values = {name: means.pop(name) for name in PAIR_MEANS[:4] if name in means}
    if "wrong" in rows:
        with np.errstate(invalid="ignore", divide="ignore"):
            values |= (votes := _of_votes(rows))
        if undefined := [name for name, value in votes.items() if np.isnan(value)]:
            notes.append(
                f"The members are all always right or all always wrong, which leaves {listing(undefined)} NaN."
            )
    values |= means
    average = _averager(rows["weight"])
    if pool._target is not None:
        share = (1 + (len(pool.names) - 1) * values["error_pearson"]) / len(pool.names)
        values["effective_members"] = np.inf if share < 1e-12 else 1 / share  # the errors may cancel altogether
        hits = average(rows["wrong"] < rows["members"]) if "wrong" in rows else None
        values["oracle"] = average(rows["closest"]) ** 0.5 if hits is None else hits
    values |= {name: average(rows[name]) for name in ("member_loss", "ambiguity", "ensemble_loss") if name in rows}
    series = pd.Series(values, name="diversity", dtype=float)
    series.attrs = {
        "notes": warn_once(notes),
        "task": pool.task,
        **({} if pool._target is None else _difficulty(pool, rows)),
    }
    return series


def _averager(weights: Array) -> Callable[[Array], float]:
    return lambda values: values @ weights / weights.sum()


def _pair_means(pool: Pool, sharing: Array) -> tuple[dict[str, float], list[str]]:
    """Each measure's mean over the pairs, and what was undefined.

    A member without a value leaves the mean without one. Pairs that merely share too few rows are left out.
    """
    means, notes, pairs = {}, [], np.triu(sharing, 1)
    for name in (name for name in PAIR_MEANS if MEASURES[name].suits(pool)):
        values = MEASURES[name](pool)
        undefined = np.isnan(values) & sharing
        lost = undefined.diagonal().any() or undefined[pairs].all()
        means[name] = np.nan if lost else values[pairs & ~undefined].mean()
        if undefined.any():
            outcome = "So is its mean; select the others with pool[names]." if lost else "Its mean leaves them out."
            notes.append(f"{why_undefined(name, undefined, pool.names)} {outcome}")
    return means, notes


def _by_row(pool: Pool) -> tuple[dict[str, Array], Array]:
    """Some figures for each row that has a member, and which pairs of members share a row."""
    n_members, width = len(pool.names), max(pool._predictions.n_classes, 1)
    pieces, sharing = [], np.zeros((n_members, n_members), bool)
    for rows in chunks(counted_rows(pool), 4 * (n_members + width if pool._kind is LABELS else n_members * width)):
        with np.errstate(invalid="ignore"):
            piece, present = _of_chunk(pool, rows)
        weights = take(pool.sample_weight, rows)
        piece["weight"] = np.ones(present.shape[1]) if weights is None else weights
        pieces.append({name: values[piece["members"] > 0] for name, values in piece.items()})
        if not sharing.all():
            sharing |= together(present, present, None) > 0
    names = list(pieces[0]) if pieces else []
    return {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in names}, sharing


def _of_chunk(pool: Pool, rows: Rows) -> tuple[dict[str, Array], Array]:
    predictions, y = pool._predictions, take(pool._target, rows)
    n_classes = predictions.n_classes
    if not n_classes:
        errors = predictions.supports(rows) - (0 if y is None else y)
        present = ~np.isnan(errors)
        centre = mean(errors, None, present)
        piece = {"members": present.sum(axis=0), "ambiguity": mean((errors - centre) ** 2, None, present)}
        if y is not None:
            squares = errors**2
            piece["closest"] = np.fmin.reduce(squares)
            piece |= {"member_loss": mean(squares, None, present), "ensemble_loss": centre**2}
        return piece, present
    codes = predictions.codes(rows)
    present = codes >= 0
    scale = 0.5 if n_classes == 2 else 1.0  # as in the Brier score
    if predictions.kind is LABELS:
        centre, squares = vote(codes, None, present, n_classes), np.ones(codes.shape[1])
    else:
        supports = predictions.supports(rows)
        centre = mean(supports, None, present)
        squares = mean(np.einsum("mrc,mrc->mr", supports, supports), None, present)
    own = np.einsum("rc,rc->r", centre, centre)
    piece = {"members": present.sum(axis=0), "ambiguity": scale * np.maximum(squares - own, 0)}
    if y is not None:
        rest = 1 - 2 * centre[np.arange(len(y)), y]
        piece["wrong"] = piece["members"] - (codes == y.astype(codes.dtype)).sum(axis=0)
        piece |= {"member_loss": scale * (squares + rest), "ensemble_loss": scale * (own + rest)}
    return piece, present


def _of_votes(rows: dict[str, Array]) -> dict[str, float]:
    """The six measures that read only how many members are wrong on each row."""
    several = rows["members"] > 1
    members, wrong, average = rows["members"][several], rows["wrong"][several], _averager(rows["weight"][several])
    right = members - wrong
    error, split = average(wrong / members), average(wrong * right / (members * (members - 1)))
    return {
        "kohavi_wolpert": average(wrong * right / members**2),
        "interrater_kappa": 1 - split / (error * average(right / members)),
        "entropy": average(np.minimum(wrong, right) / (members // 2)),
        "difficulty": average((wrong / members - error) ** 2),
        "generalized_diversity": split / error,
        "coincident_failure": average((wrong > 0) * right / (members - 1)) / average(wrong > 0),
    }


def _difficulty(pool: Pool, rows: dict[str, Array]) -> dict[str, list[float]]:
    """A histogram of how hard the rows are, for the plot; for classes also that of independent members."""
    weights, n_members = rows["weight"] / rows["weight"].sum(), len(pool.names)
    if pool.classes is None:
        sizes = np.sqrt(rows["member_loss"])
        shares, edges = np.histogram(sizes, MOST_BARS, (0, sizes.max() or 1), weights=weights)
        return {"edges": edges.tolist(), "shares": shares.tolist()}
    steps = min(int(rows["members"].max()), 100)
    edges = (np.arange(steps + 2) - 0.5) / steps
    shares = np.histogram(rows["wrong"] / rows["members"], edges, weights=weights)[0]
    histogram = {"edges": edges.tolist(), "shares": shares.tolist()}
    if rows["members"].min() == n_members:
        chances = np.ones(1)
        for accuracy in accuracies(pool):
            chances = np.convolve(chances, [accuracy, 1 - accuracy])
        histogram["independent"] = np.histogram(np.linspace(0, 1, n_members + 1), edges, weights=chances)[0].tolist()
    return histogram
