"""Tables that check a `confidence` table against the truth."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ensemblekit._analysis.tables import Table
from ensemblekit._confidence.risk_curve import quantile_thresholds, rate_upper_bound
from ensemblekit._confidence.sample_size import effective_sample_size
from ensemblekit._utils.arrays import Array, take
from ensemblekit._utils.messages import unknown

TAIL = 0.025
MOST_LEVELS = 12


def reliability(table: pd.DataFrame, bins: int = 10) -> pd.DataFrame:
    """Whether rows given a confidence of 0.8 are right 80% of the time.

    Parameters
    ----------
    table
        From `confidence`, with the truth. To check another score, put it in the column ``confidence``.
    bins
        How many bins of about equal size. Equal confidences share a bin.

    Returns
    -------
    DataFrame
        A row for each bin: ``rows``, the mean ``confidence``, and the ``accuracy`` with its 95% interval (``low``,
        ``high``). ``attrs["calibration_error"]`` is the mean gap between the two (Naeini et al., 2015).

    Examples
    --------
    >>> table = pd.DataFrame({"confidence": [0.5, 0.5, 0.9, 0.9], "correct": [True, False, True, True]})
    >>> round(reliability(table).attrs["calibration_error"], 3)
    0.05
    """
    rows = _scored(table, "reliability", "confidence", "correct")
    keys = _bins(rows["confidence"], _positive(bins, "bins"))
    result = _rates(rows, keys, "correct", "accuracy", confidence=rows["confidence"]).reset_index(drop=True)
    gaps = (result["accuracy"] - result["confidence"]).abs()
    error = float(np.average(gaps, weights=pd.Series(_weights(rows)).groupby(keys).sum()))
    result.attrs = {"calibration_error": error, "notes": [f"Calibration error: {error:.3f}"]}
    return result.rename_axis("bin")


def agreement(table: pd.DataFrame) -> pd.DataFrame:
    """Whether the blend is right more often where more members agree with it.

    Returns
    -------
    DataFrame
        A row for each level of ``agreement`` (tenths, if there are many): ``rows``, the mean ``confidence``, and the
        ``accuracy`` with its 95% interval (``low``, ``high``). Rows with a single member, who cannot disagree, are
        kept apart, at the level NaN.

    Examples
    --------
    >>> table = pd.DataFrame({"agreement": [0.6, 0.6, 1], "correct": [True, False, True]})
    >>> agreement(table.assign(confidence=0.7, members=5))["accuracy"].to_dict()
    {0.6: 0.5, 1.0: 1.0}
    """
    rows = _scored(table, "agreement", "confidence", "correct", "agreement", "members")
    levels = rows["agreement"].round(3).where(rows["members"] > 1)
    levels = levels if levels.nunique() <= MOST_LEVELS else np.floor(levels * 10 + 1e-9) / 10
    result = _rates(rows, levels.to_numpy(), "correct", "accuracy", confidence=rows["confidence"])
    result.attrs = {"notes": ["The level NaN holds the rows with a single member."] * bool(levels.hasnans)}
    return result.rename_axis("agreement")


def coverage(table: pd.DataFrame, by: Any = "pattern") -> pd.DataFrame:
    """How often the sets or intervals hold the truth, for each kind of row.

    Parameters
    ----------
    table
        From `confidence`, with the truth.
    by
        ``"pattern"``, ``"members"``, ``"class"`` (the true one), or any other column of the table.

    Returns
    -------
    DataFrame
        A row for each kind: ``rows``, the mean ``size`` of the sets or ``width`` of the intervals, and the
        ``coverage`` with its 95% interval (``low``, ``high``). ``attrs["overall"]`` is the coverage of all rows.

    Examples
    --------
    >>> table = pd.DataFrame({"truth": list("aab"), "set": [("a",), (), ("a", "b")], "covered": [True, False, True]})
    >>> coverage(table, by="class")["coverage"].to_dict()
    {'a': 0.5, 'b': 1.0}
    """
    _require(table, "coverage", ["covered"])
    sets = "set" in table
    column = "truth" if sets and by == "class" else by
    if column not in table:
        raise ValueError("In by: " + unknown("column", by, ["class"] * sets + list(table.columns)))
    rows = _scored(table, "coverage", "covered", others=[column, "set", "low", "high"])
    extent = {"size": rows["set"].map(len)} if sets else {"width": rows["high"] - rows["low"]}
    result = _rates(rows, rows[column], "covered", "coverage", **extent)
    overall, asked = (
        float(np.average(rows["covered"].to_numpy(float), weights=_weights(rows))),
        table.attrs.get("coverage"),
    )
    note = f"Overall: {overall:.1%}" + ("" if asked is None else f", where {100 * asked:g}% was asked for")
    result.attrs = {"coverage": asked, "overall": overall, "notes": [note]}
    return result.rename_axis(by)


def risk_coverage(table: pd.DataFrame, steps: int = 100) -> pd.DataFrame:
    """How the error grows as more rows are answered, the surest first (El-Yaniv and Wiener, 2010).

    The errors are those seen on these rows. A threshold picked from them promises nothing: `max_error` does.

    Returns
    -------
    DataFrame
        Up to `steps` rows, with the ``threshold`` (the lowest confidence answered, or for regression the highest
        expected error), how many ``rows`` reach it, their share (``answered``), and their ``error``.

    Examples
    --------
    >>> risk_coverage(pd.DataFrame({"confidence": [0.9, 0.6, 0.8, 0.6], "correct": [True, False, True, True]}))
       threshold  rows  answered  error
    0        0.9     1      0.25   0.00
    1        0.8     2      0.50   0.00
    2        0.6     4      1.00   0.25
    """
    if isinstance(table, pd.DataFrame) and "expected_error" in table:
        rows = _scored(table, "risk_coverage", "expected_error", "error", others=["abstain"])
        sign, trust, errors = -1, -rows["expected_error"].to_numpy(), rows["error"].to_numpy()
    else:
        rows = _scored(table, "risk_coverage", "confidence", "correct", others=["abstain"])
        sign, trust, errors = 1, rows["confidence"].to_numpy(), 1 - rows["correct"].to_numpy(float)
    measure = table.attrs.get("measure", "error rate" if sign > 0 else "rmse")
    power, weights, order = 2 if measure == "rmse" else 1, _weights(rows), np.argsort(-trust)
    thresholds, sizes = quantile_thresholds(trust[order], _positive(steps, "steps"))
    total, loss = (values[order].cumsum()[sizes - 1] for values in (weights, weights * errors**power))
    answered, error = total / total[-1], (loss / total) ** (1 / power)
    result = Table({"threshold": sign * thresholds, "rows": sizes, "answered": answered, "error": error})
    result.attrs = {"measure": measure, "max_error": table.attrs.get("max_error")}
    if result.attrs["max_error"] is not None and "abstain" in rows and (kept := ~rows["abstain"].to_numpy()).any():
        share = float(weights[kept].sum() / weights.sum())
        seen = float(np.average(errors[kept] ** power, weights=weights[kept]) ** (1 / power))
        note = f"At max_error={result.attrs['max_error']}, {share:.0%} are answered, with an {measure} of {seen:.3g}."
        result.attrs |= {"chosen": (share, seen), "notes": [note]}
    return result


def mistakes(table: pd.DataFrame, n: int = 10) -> pd.DataFrame:
    """The `n` most confident mistakes, worst first: a good place to look for wrong labels and for shift.

    For regression they are the rows whose error is largest against the error expected.

    Examples
    --------
    >>> mistakes(pd.DataFrame({"confidence": [0.6, 0.99, 0.9], "correct": [False, True, False]})).index.tolist()
    [2, 0]
    """
    if isinstance(table, pd.DataFrame) and "expected_error" in table:
        _require(table, "mistakes", ["error"])
        surprise = (table["error"] / table["expected_error"]).where(table["error"] > 0).to_numpy()
        shown = ["truth", "prediction", "low", "high", "error", "expected_error", "spread", "members"]
    else:
        _require(table, "mistakes", ["confidence", "correct"])
        surprise = np.where(table["correct"].to_numpy(bool, na_value=True), np.nan, table["confidence"])
        shown = ["truth", "prediction", "confidence", "agreement", "members", "set"]
    worst = pd.Series(surprise).dropna().nlargest(_positive(n, "n")).index
    result = Table(with_whole_labels(table.iloc[worst][[name for name in shown if name in table]]))
    result.attrs = {"coverage": table.attrs.get("coverage")}
    return result


def with_whole_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows that all have a prediction, with the class 1 as 1 again where rows without one had made it 1.0."""
    if {"confidence", "truth", "prediction"} <= set(rows) and infer_dtype(rows["truth"].tolist()) == "integer":
        return rows.astype({"prediction": int}) if rows["prediction"].dtype == float else rows
    return rows


def _require(table: Any, purpose: str, columns: Any) -> None:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"{purpose} takes the table from ek.confidence(blend), not a {type(table).__name__}.")
    if "expected_error" in table and "confidence" in columns:
        raise ValueError(f"{purpose} is for classes. For regression, see ek.coverage and ek.risk_coverage.")
    for name in (name for name in columns if name not in table):
        if name in ("correct", "error", "covered"):
            raise ValueError(
                f"{purpose} needs the truth. Use ek.confidence(blend, new, y=...), or the pool's own rows."
            )
        raise ValueError(f"{purpose} needs the column {name!r} of the table from ek.confidence(blend).")


def _scored(table: Any, purpose: str, *columns: str, others: Any = ()) -> pd.DataFrame:
    """The rows that have all these columns and some weight, with any of the `others`."""
    _require(table, purpose, columns)
    rows = table[[name for name in dict.fromkeys([*columns, *others, "weight", "unit"]) if name in table]]
    kept = np.logical_and.reduce([rows[name].notna().to_numpy() for name in columns]) & (_weights(rows) > 0)
    if not kept.any():
        raise ValueError(f"No row has both a confidence and a truth, which {purpose} needs. Hold out more rows.")
    return rows if kept.all() else rows[kept]


def _positive(number: Any, name: str) -> int:
    if not (isinstance(number, Integral) and int(number) > 0):
        raise ValueError(f"{name}={number!r} must be a whole number, at least 1.")
    return min(int(number), 1_000_000)


def _weights(rows: pd.DataFrame) -> Array:
    return rows["weight"].to_numpy() if "weight" in rows else np.ones(len(rows))


def _bins(values: pd.Series, bins: int) -> Array:
    thresholds, _ = quantile_thresholds(np.sort(values.to_numpy())[::-1], bins)
    return np.searchsorted(thresholds[::-1], values.to_numpy(), side="right")


def _rates(rows: pd.DataFrame, keys: Any, hit: str, name: str, **averaged: pd.Series) -> Table:
    """For each key the share of hits, with Clopper and Pearson's interval on the effective number of rows."""
    codes, levels = pd.factorize(keys, sort=True, use_na_sentinel=False)
    hits, weights, units = (
        rows[hit].to_numpy(float),
        _weights(rows),
        rows["unit"].to_numpy() if "unit" in rows else None,
    )
    sizes, totals = np.bincount(codes), np.bincount(codes, weights)
    means = {key: np.bincount(codes, weights * values.to_numpy(float)) / totals for key, values in averaged.items()}
    rate = np.bincount(codes, weights * hits) / totals
    cells = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    worth = np.array([effective_sample_size(hits[cell], weights[cell], take(units, cell), TAIL) for cell in cells])
    ends = {"low": 1 - rate_upper_bound(1 - rate, worth, TAIL), "high": rate_upper_bound(rate, worth, TAIL)}
    return Table({"rows": sizes, **means, name: rate, **ends}, pd.Index(np.asarray(levels)))
