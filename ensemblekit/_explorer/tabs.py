"""The tabs. Each computes only when told to show itself, and remembers what was slow."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, ClassVar

import ipywidgets as widgets
import pandas as pd

from ensemblekit._analysis.compare import DEFAULT_COMBINERS, compare
from ensemblekit._analysis.confidence import confidence
from ensemblekit._analysis.pairwise.measures import MEASURES, measures_for
from ensemblekit._explorer.state import Memory, Registered, Setting, Trials
from ensemblekit._explorer.threshold import LISTS, Cutoff
from ensemblekit._html import sections
from ensemblekit._html.markup import attempt, cell, notes, paragraph, side_by_side
from ensemblekit._html.svg import Drawing
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.messages import count

BUDGET_SECONDS = 3
SMALL_POOL_CELLS = 200_000  # beyond, the learned combiners would keep the first tick waiting
LISTED_ROWS = 10
UNFITTED = 1e18  # the end of a slider whose range is not known yet, so that any value set from code holds


def labelled(description: str, width: str = "auto") -> dict[str, Any]:
    """The options of a control that is as wide as it needs to be."""
    return {"description": description, "style": {"description_width": "initial"}, "layout": {"width": width}}


class Tab(widgets.VBox):
    """Some controls above some HTML. `compute` is the slow part, done once for each `key`; `present` is quick."""

    title: ClassVar[str]
    remembered: ClassVar[int] = 32

    def __init__(self, trials: Trials) -> None:
        self.trials, self.memory = trials, Memory(self.remembered)
        self.controls = {} if sections.obstacle(self.title, trials.pool) else self.make_controls()
        self.content = widgets.HTML().add_class("ek-content")
        bar = widgets.HBox(list(self.controls.values())).add_class("ek-bar")
        super().__init__([bar, self.content] if self.controls else [self.content])

    def make_controls(self) -> dict[str, Any]:
        return {}

    def key(self, setting: Setting) -> Hashable:
        return replace(setting, nested=False), *(control.value for control in self.controls.values())

    def compute(self, setting: Setting) -> Any:
        raise NotImplementedError

    def present(self, result: Any, setting: Setting) -> str:
        return result

    def obstacle(self, setting: Setting) -> str | None:
        pool = self.trials.pool
        if why := sections.obstacle(self.title, pool):
            return why
        return sections.obstacle(self.title, pool[setting.members]) if setting.members else "Tick at least one member."

    def is_quick(self, setting: Setting) -> bool:
        return bool(self.obstacle(setting)) or self.key(setting) in self.memory

    def result(self, setting: Setting) -> Any:
        return self.memory.get(self.key(setting), lambda: self.compute(setting))

    def show(self, setting: Setting) -> None:
        why = self.obstacle(setting)
        html = paragraph(why, "why") if why else attempt(lambda: self.present(self.result(setting), setting))
        self.content.value = html


class ComparisonTab(Tab):
    """`compare` of the whole pool, under the row of the current blend."""

    title = "Comparison"

    def make_controls(self) -> dict[str, Any]:
        own = self.trials.pool._predictions
        small = len(own.names) * own.n_rows * max(own.n_classes, 1) <= SMALL_POOL_CELLS
        return {"usual": widgets.Checkbox(small, indent=False, **labelled("Compare the usual combiners too (slower)"))}

    def obstacle(self, setting: Setting) -> str | None:
        return sections.obstacle(self.title, self.trials.pool)

    def key(self, setting: Setting) -> Hashable:
        return setting.metric, setting.nested, *(Registered(name) for name in self._names() if name in combiners)

    def _names(self) -> tuple[str, ...]:
        return DEFAULT_COMBINERS if self.controls["usual"].value else ("best",)

    def compute(self, setting: Setting) -> tuple[pd.DataFrame, str]:
        scores = compare(self.trials.pool, self._names(), self.trials.metric(setting), nested=setting.nested)
        return scores, sections.comparison_plot(scores)

    def present(self, result: tuple[pd.DataFrame, str], setting: Setting) -> str:
        scores, plot = result
        row = self.trials.known_row(setting)
        both = scores if row is None else pd.concat([pd.DataFrame([row], ["your blend"]), scores])
        return side_by_side(plot, sections.comparison_table(both, marked=row is not None)) + sections.comparison_notes(
            scores, "Only your blend follows the ticks and weights."
        )


class DiversityTab(Tab):
    title = "Diversity"

    def make_controls(self) -> dict[str, Any]:
        options = [(MEASURES[name].title, name) for name in measures_for(self.trials.pool)]
        self._variety = Memory(self.remembered)  # it does not depend on the measure
        return {"measure": widgets.Dropdown(options=options, **labelled("Measure"))}

    def key(self, setting: Setting) -> Hashable:
        return setting.members, *(control.value for control in self.controls.values())

    def compute(self, setting: Setting) -> str:
        pool = self.trials.pool[setting.members]
        variety = self._variety.get(setting.members, lambda: sections.variety_section(pool))
        return side_by_side(sections.pairs_section(pool, self.controls["measure"].value), variety)


class ContributionsTab(Tab):
    title = "Contributions"

    def make_controls(self) -> dict[str, Any]:
        return {"shapley": widgets.Checkbox(indent=False, **labelled("Add Shapley values (slower)"))}

    def compute(self, setting: Setting) -> str:
        self.trials.check(setting)
        pool, shapley = self.trials.pool[setting.members], self.controls["shapley"].value
        return sections.contributions_section(
            pool, setting.combiner, self.trials.metric(setting), shapley=shapley, budget=BUDGET_SECONDS
        )


class ViewsTab(Tab):
    title = "Views"

    def compute(self, setting: Setting) -> str:
        self.trials.check(setting)
        pool, metric = self.trials.pool[setting.members], self.trials.metric(setting)
        worth = sections.view_worth_section(pool, setting.combiner, metric, shapley=False, budget=BUDGET_SECONDS)
        return worth + sections.absence_section(pool, setting.combiner, metric)


class ConfidenceTab(Tab):
    """Answer only the rows that reach a threshold, and see which those are."""

    title = "Confidence"
    remembered = 4  # each result holds several columns as long as the pool

    def make_controls(self) -> dict[str, Any]:
        if self.trials.pool.classes is None:
            what, options = "expected error is at most", {"max": UNFITTED, "readout_format": ".3r"}
        else:
            what, options = "confidence is at least", {"value": 0.8, "max": 1, "step": 0.01}
        return {
            "threshold": widgets.FloatSlider(**options, **labelled(f"Answer if the {what}", "480px")),
            "rows": widgets.Dropdown(options=LISTS, **labelled("List the rows")),
        }

    def key(self, setting: Setting) -> Hashable:
        return replace(setting, nested=False)

    def compute(self, setting: Setting) -> tuple[Cutoff, Drawing, str]:
        rows = confidence(replace(self.trials.blend(setting)))  # a copy, so that the rows go when this tab forgets
        drawing, cutoff = sections.risk_drawing(rows), Cutoff(rows)
        if cutoff.regression:
            self._fit_slider(rows["expected_error"])
        calibration = paragraph(sections.coverage_sentence(rows)) + sections.calibration_plot(rows)
        warning = "A threshold picked on these rows promises nothing for new ones; ek.confidence(max_error=) does."
        footer = f"<details><summary>Is the confidence deserved?</summary>{calibration}</details>"
        return cutoff, drawing, footer + notes([warning, *rows.attrs["notes"]])

    def _fit_slider(self, errors: pd.Series) -> None:
        slider = self.controls["threshold"]
        step = 10.0 ** math.floor(math.log10(errors.median() / 50 or 1e-3))
        fresh, slider.step = slider.max == UNFITTED, step
        slider.max = max(slider.value if fresh else slider.max, (errors.max() // step + 1) * step)
        if fresh and not slider.value:
            slider.value = (errors.quantile(0.8) // step + 1) * step

    def present(self, result: tuple[Cutoff, Drawing, str], setting: Setting) -> str:
        cutoff, drawing, footer = result
        answered, total = cutoff.answered(self.controls["threshold"].value), len(cutoff.order)
        point = cutoff.point(answered) if answered else None
        sentence = "No row reaches this threshold."
        if point:
            errors = point[1], cutoff.point(total)[1]
            some, every = (cell(error) if cutoff.regression else f"{error:.1%}" for error in errors)
            measure = cutoff.rows.attrs["measure"].upper() if cutoff.regression else "error rate"
            share = f"{point[0]:.0%}" + " by weight" * ("weight" in cutoff.rows)
            sentence = (
                f"{answered:,} of {count(total, 'row')} ({share}) are answered. Their {measure} is {some}, "
                f"against {every} on all."
            )
        listed = cutoff.listed(self.controls["rows"].value, answered, LISTED_ROWS)
        rows = sections.rows_table(listed) if len(listed) else paragraph("There are no such rows.", "note")
        return paragraph(sentence, "lead") + side_by_side(drawing.html(point), rows) + footer

    def rows(self, setting: Setting) -> pd.DataFrame:
        self.trials.pool._require_target("Confidence")
        cutoff = self.result(setting)[0]
        return cutoff.rows.assign(abstain=cutoff.abstain(self.controls["threshold"].value))


TABS = (ComparisonTab, DiversityTab, ContributionsTab, ViewsTab, ConfidenceTab)
