"""`report`: one page for a colleague."""

import os
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.compare import compare
from ensemblekit._analysis.confidence import confidence
from ensemblekit._analysis.confidence_checks import mistakes
from ensemblekit._analysis.views.layout import ViewLayout
from ensemblekit._blend.blend import blend
from ensemblekit._html import sections
from ensemblekit._html.markup import attempt, cell, heading, notes, paragraph, side_by_side, stylesheet
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.atomic import atomic_write
from ensemblekit._utils.progress import progress

BUDGET_SECONDS = 5
PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Ensemble report</title>
<link rel="icon" href="data:,">
{style}
</head>
<body class="ek ek-page">
<h1>Does combining these models help?</h1>
{facts}
{verdict}
{sections}
<footer>Made with ensemblekit.</footer>
</body>
</html>
"""


def report(pool: Pool, path: str | os.PathLike[str], metric: Any = None, nested: bool = True) -> Path:
    """Write one HTML page that needs no network, no scripts and no other file, and return its path.

    It gives the verdict in a sentence, then the comparison, diversity, contributions, any views, and confidence. The
    last three are of the leading combiner. A section that cannot be computed says why. The page lists the ten most
    confident mistakes, with their row labels and truth.

    Parameters
    ----------
    metric : str or scorer, optional
        By default `log_loss`, `accuracy` for labels only, or `rmse`.
    nested : bool
        Whether members may be fitted once more for each pair of folds, as in `compare`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=300)
    >>> pool = Pool.from_predictions({name: y + rng.normal(size=300) for name in "abc"}, y)
    >>> "Combining helps" in report(pool, getfixture("tmp_path") / "report.html").read_text("utf-8")
    True
    """
    check_is_pool(pool)
    findings = _Findings(pool, metric, nested)
    with atomic_write(path) as temporary:
        temporary.touch()  # a bad path fails before the work
        temporary.write_text(findings.page(), "utf-8", errors="backslashreplace")
    return Path(path).expanduser()


def leader(scores: pd.DataFrame) -> str:
    """The combiner of the largest gain, preferring those that are clearly better."""
    rivals = scores[scores["kind"] == "combiner"].drop(scores.attrs["against"])
    return min(rivals.index, key=lambda name: ["better", "unclear", "worse"].index(rivals["verdict"][name]))


def verdict_sentence(scores: pd.DataFrame) -> str:
    """What a table from `compare` comes to."""
    name, metric = leader(scores), scores.attrs["metric"]
    row = scores.loc[name]
    if np.isnan(row["gain"]):
        return f"No verdict: {metric} is undefined on these rows."
    both = f"scores {cell(row['score'])} in {metric} against {cell(scores['score']['best'])} for picking one member"
    opening = {
        "better": f"Combining helps: the combiner {name!r}",
        "unclear": f"Combining shows no clear gain: the leading combiner, {name!r},",
        "worse": f"Combining does harm: even the leading combiner, {name!r},",
    }[row["verdict"]]
    return f"{opening} {both}, a gain of {sections.gain_in_words(row)}."


class _Findings:
    """The sections in order. The comparison settles the verdict, and the combiner that the later ones are about."""

    def __init__(self, pool: Pool, metric: Any, nested: bool) -> None:
        self.pool, self.metric, self.nested = pool, pool._resolve_metric(metric), nested
        self.combiner, self.verdict = "mean", "unclear"
        self.sentence = "No verdict: the members could not be compared, for the reason given below."
        if pool._target is None:
            self.sentence = "No verdict: without the truth, these predictions cannot be scored."

    def page(self) -> str:
        parts: dict[str, Callable[[], str]] = {
            "Comparison": self.comparison,
            "Diversity": self.diversity,
            "Contributions": self.contributions,
            "Views": self.views,
            "Confidence": self.confidence,
        }
        if sections.obstacle("Views", self.pool):  # few pools have any, so a reader does not miss them
            del parts["Views"]
        written = []
        for title, render in progress(parts.items(), len(parts), "Reporting"):
            why = sections.obstacle(title, self.pool)
            body = paragraph(why, "why") if why else attempt(render)
            written.append(f'<section id="{title.lower()}"><h2>{title}</h2>{body}</section>')
        return PAGE.format(
            style=stylesheet("ensemblekit._html", "shared.css") + stylesheet(__package__, "page.css"),
            facts=paragraph(repr(self.pool).splitlines()[0], "note"),
            verdict=f'<p class="ek-verdict ek-{self.verdict}">{escape(self.sentence)}</p>',
            sections="\n".join(written),
        )

    def comparison(self) -> str:
        scores = compare(self.pool, metric=self.metric, nested=self.nested)
        self.combiner, self.sentence = leader(scores), verdict_sentence(scores)
        self.verdict = scores["verdict"][self.combiner]
        if len(self.pool.names) == 1:
            self.sentence, self.verdict = "There is nothing to combine: the pool has one member.", "unclear"
        return (
            paragraph(
                "The ways of combining come first, then the members alone. Each is set against 'best', which picks "
                "the best member without seeing the rows that it is scored on. A positive gain is an improvement."
            )
            + side_by_side(sections.comparison_plot(scores), sections.comparison_table(scores))
            + sections.comparison_notes(scores)
        )

    def diversity(self) -> str:
        both = side_by_side(sections.pairs_section(self.pool), sections.variety_section(self.pool))
        return paragraph("Combining gains most where the members make different mistakes.") + both

    def contributions(self) -> str:
        return paragraph(
            f"What the combiner {self.combiner!r} loses when a member is dropped. Twins each gain nothing, as either "
            "makes up for the other; the Shapley values split the credit between them."
        ) + sections.contributions_section(self.pool, self.combiner, self.metric, budget=BUDGET_SECONDS)

    def views(self) -> str:
        if len(ViewLayout.of(self.pool).views) == len(self.pool.names):
            worth = paragraph("Each member is a view of its own, so the contributions above are also the views'.")
        else:
            worth = sections.view_worth_section(self.pool, self.combiner, self.metric, budget=BUDGET_SECONDS)
        return worth + sections.absence_section(self.pool, self.combiner, self.metric)

    def confidence(self) -> str:
        rows = confidence(blend(self.pool, self.combiner, self.metric))
        worst = mistakes(rows)
        plots = side_by_side(
            heading("Whether its confidence is deserved") + sections.calibration_plot(rows),
            heading("What answering only the surest rows gains") + sections.risk_drawing(rows).html(),
        )
        return (
            paragraph(f"How far the blend by {self.combiner!r} can be trusted. {sections.coverage_sentence(rows)}")
            + plots
            + heading("The most confident mistakes")
            + (sections.rows_table(worst) if len(worst) else paragraph("There are none."))
            + notes(rows.attrs["notes"])
        )
