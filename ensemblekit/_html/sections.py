"""The answers that the report and the explorer both show, as HTML. A part that cannot be computed says why."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit import plot
from ensemblekit._analysis.confidence_checks import coverage, reliability, risk_coverage, with_whole_labels
from ensemblekit._analysis.contributions import contributions
from ensemblekit._analysis.diversity import diversity
from ensemblekit._analysis.member_subsets.budget import NO_SHORTCUTS
from ensemblekit._analysis.pairwise.measures import pairwise
from ensemblekit._analysis.views.layout import ViewLayout
from ensemblekit._analysis.views.view_contributions import view_contributions
from ensemblekit._analysis.views.view_patterns import view_patterns
from ensemblekit._analysis.views.view_presence import view_presence
from ensemblekit._html.markup import GAINS, aligned, attempt, heading, notes, paragraph, side_by_side, table
from ensemblekit._html.svg import Drawing, draw, height_of
from ensemblekit._members.view import view_in
from ensemblekit._pool.pool import Pool

MOST_PLOTTED = 30
EVALUATIONS = {
    "nested": "Nested: combiners learned from members that never saw the scored fold.",
    "held-out": "Held out: neither members nor combiners learned from the scored rows.",
    "cross-fitted": "Cross-fitted: combiners were cross-validated over the members' held-out predictions.",
}


def obstacle(section: str, pool: Pool) -> str | None:
    """Why a section does not apply to a pool, if it does not."""
    if section in ("Diversity", "Contributions", "Views") and len(pool.names) < 2:
        return f"This takes two members or more, and there is only {pool.names[0]!r}."
    if section == "Views":
        if any(view_in(member.estimator) for member in pool._members.values()):
            return (
                None if len(ViewLayout.of(pool).views) > 1 else "All members see the same columns, which are one view."
            )
        if pool.out_of_bag:
            return "This pool has no views: its members are absent only from the rows that they were fitted on."
        if pool._predictions.present[:, pool._predictions.covered].all():
            return (
                "This pool has no views: no member is an ek.View, and all predict the same rows. ek.per_view makes a "
                "member for each group of columns."
            )
    elif section != "Diversity" and pool._target is None:
        return "This needs the truth, which the pool lacks. Pass y= (truth= for files)."
    return None


def comparison_plot(scores: pd.DataFrame) -> str:
    shown = scores.head(MOST_PLOTTED)
    drawing = draw(plot.compare, shown, "Gains over the best member", height_of(len(shown)))
    return drawing.html() + notes([f"The first {len(shown)} of {len(scores):,}."] * (len(shown) < len(scores)))


def comparison_table(scores: pd.DataFrame, marked: bool = False) -> str:
    """With a line above the members and, if `marked`, the first row set off."""
    columns = ["score", "gain", "gain_low", "gain_high", "verdict"] + ["rows"] * (scores["rows"].nunique() > 1)
    reference = (scores[list(GAINS)] == 0).all(axis=1)  # which needs no verdict on itself
    looks = {int((scores["kind"] == "combiner").sum()): "parted"} | ({0: "marked"} if marked else {})
    return table(scores[columns].assign(verdict=scores["verdict"].mask(reference.to_numpy())), looks)


def comparison_notes(scores: pd.DataFrame, *more: str) -> str:
    return notes([*scores.attrs["notes"], EVALUATIONS[scores["evaluation"].iloc[0]], *more])


def pairs_section(pool: Pool, measure: str | None = None) -> str:
    def render() -> str:
        pairs = pairwise(pool, measure)
        drawing = draw(plot.pairwise, pairs, pairs.attrs["title"], min(1.9 + 0.07 * len(pairs), 4))
        return drawing.html() + notes(pairs.attrs["notes"])

    return heading("Which members are alike") + attempt(render)


def variety_section(pool: Pool) -> str:
    def render() -> str:
        values = diversity(pool)
        html = ""
        if "shares" in values.attrs:
            html = heading("How hard the rows are") + draw(plot.diversity, values, "The difficulty of the rows").html()
        if np.isfinite(worth := values.get("effective_members", np.nan)):
            html += paragraph(
                f"These {len(pool.names):,} members average out errors like {worth:.1f} independent ones."
            )
        listed = table(values.astype(object).rename_axis("measure").to_frame("value"))
        return f"{html}<details><summary>Diversity in numbers</summary>{listed}</details>{notes(values.attrs['notes'])}"

    return attempt(render)


def contributions_section(pool: Pool, combiner: Any, metric: Any, **options: Any) -> str:
    return _exhibit(lambda: contributions(pool, combiner, metric, **options), plot.contributions, "Members' gains")


def view_worth_section(pool: Pool, combiner: Any, metric: Any, **options: Any) -> str:
    return heading("What each view adds") + _exhibit(
        lambda: view_contributions(pool, combiner, metric, **options), plot.view_contributions, "Views' gains"
    )


def absence_section(pool: Pool, combiner: Any, metric: Any) -> str:
    """Nothing, if every row has every view."""

    def presence() -> str:
        has = view_presence(pool)
        shown = has.iloc[:, :MOST_PLOTTED]
        first = [f"The first {shown.shape[1]} views are shown."] * (shown.shape != has.shape)
        drawing = draw(plot.view_presence, shown, "The rows that have each view", height_of(shown.shape[1]))
        return drawing.html() + notes(has.attrs["notes"] + first)

    if ViewLayout.of(pool).present().all():
        return ""
    return (
        heading("Which rows have which views")
        + attempt(presence)
        + heading("How well each kind of row is served")
        + _exhibit(lambda: view_patterns(pool, combiner, metric), plot.view_patterns, "Scores by views present")
    )


def _exhibit(compute: Callable[[], pd.DataFrame], plotter: Callable[..., Any], about: str) -> str:
    """A table beside its plot, above its notes."""

    def render() -> str:
        found = compute()
        drawing = draw(plotter, found, about, height_of(min(len(found), MOST_PLOTTED)))
        listed = table(found.drop(columns=["shapley_error", "views"], errors="ignore"))
        said = [note for note in found.attrs.get("notes", []) if note != NO_SHORTCUTS]  # a reader can pass no budget
        return side_by_side(drawing.html(), listed) + notes(said)

    return attempt(render)


def risk_drawing(rows: pd.DataFrame) -> Drawing:
    return draw(plot.risk_coverage, risk_coverage(rows), "The error against the share of rows answered")


def calibration_plot(rows: pd.DataFrame) -> str:
    """Whether the confidence, or for regression the intervals, can be taken at their word."""
    if "low" in rows:
        return draw(plot.intervals, rows, "Prediction intervals and the truth").html()
    return draw(plot.reliability, reliability(rows), "Accuracy against confidence").html()


def coverage_sentence(rows: pd.DataFrame) -> str:
    seen, asked = (coverage(rows, by="members").attrs[key] for key in ("overall", "coverage"))
    kind = "intervals" if "low" in rows else "sets of plausible classes"
    return f"The {asked:.0%} {kind} held the truth on {seen:.1%} of the held-out rows."


def rows_table(rows: pd.DataFrame) -> str:
    """Some rows of a confidence table. Labels are shown as the user wrote them, even if they are numbers."""
    rows = rows.set_axis(rows.index.to_flat_index()).rename_axis("row")
    if "low" in rows:
        return table(rows[["truth", "prediction", "low", "high", "expected_error", "members"]])
    shown = with_whole_labels(rows[["truth", "prediction", "confidence", "agreement", "members", "set"]])
    empty = f"An empty set marks a row that is less clear than {rows.attrs['coverage']:.0%} of the rows are."
    return table(shown.astype({"truth": str, "prediction": str})) + notes([empty] * (() in set(rows["set"])))


def gain_in_words(row: Any) -> str:
    """A row of a comparison.

    >>> gain_in_words({"score": 2.0, "gain": 0.5, "gain_low": -0.25, "gain_high": 1.25})
    '0.500 (95% interval -0.250 to 1.250)'
    """
    gains = [row[name] for name in GAINS]
    return "{} (95% interval {} to {})".format(*map(aligned([row["score"]], gains), gains))
