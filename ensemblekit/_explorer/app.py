"""`explore`: the controls, and what happens when one moves."""

import asyncio
import inspect
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from threading import RLock
from time import monotonic
from typing import Any

import ipywidgets as widgets
import pandas as pd

from ensemblekit._blend.blend import Blend
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._explorer import headline
from ensemblekit._explorer.member_panel import MemberPanel
from ensemblekit._explorer.state import Memory, Registered, Setting, Trials, check_serves, nested_fits, serving
from ensemblekit._explorer.tabs import TABS, Tab, labelled
from ensemblekit._html.markup import attempt, cell, paragraph, stylesheet
from ensemblekit._metrics.definitions import metrics_for
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.messages import count
from ensemblekit._utils.progress import watching

REST_SECONDS = 0.4  # how long the controls must rest before a slow tab follows them
PROGRESS_SECONDS = 0.1


def explore(pool: Pool, combiner: str = "mean", metric: Any = None) -> "Explorer":
    """Open a pool in JupyterLab: tick members, pick a combiner, drag weights, and watch the held-out verdict.

    Opening it fits no member. It uses nested fits if `compare` has made them, and otherwise offers to.

    Parameters
    ----------
    combiner
        The name to start with, from `ek.combiners`.
    metric : str or scorer, optional
        The one to start with. By default `log_loss`, `accuracy` for labels only, or `rmse`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=500)
    >>> pool = Pool.from_predictions({name: y + rng.normal(size=500) for name in "abcd"}, y)
    >>> explorer = explore(pool)
    >>> explorer.ticks["d"].value = False
    >>> explorer
    Explorer: mean of 3 members, rmse 0.5908 (better, hand-tuned)
    >>> print(explorer.code)
    blend = ek.blend(pool[["a", "b", "c"]], "mean", metric="rmse")
    """
    check_is_pool(pool)
    if not isinstance(combiner, str):
        raise TypeError('Give the combiner by name. @ek.combiners.register("my_name") gives a plugin one.')
    check_serves(Combiner(combiner), pool)
    caller = getattr(inspect.currentframe(), "f_back", None)
    return Explorer(pool, combiner, metric, ChainMap(caller.f_locals, caller.f_globals) if caller else {})


class Explorer(widgets.VBox):
    """The app that `explore` opens. Setting a control's ``value`` from code is the same as moving it.

    Attributes
    ----------
    ticks, weights : dict
        Each member's checkbox and slider, by name.
    controls : dict
        ``combiner``, ``metric`` and ``nested``; and of the tabs that apply, ``usual``, ``measure``, ``shapley``,
        ``threshold`` and ``rows``.
    tabs : ipywidgets.Tab
    """

    def __init__(self, pool: Pool, combiner: str, metric: Any, namespace: Mapping[str, Any]) -> None:
        aim, suited = Combiner(combiner)._resolve_metric(pool, metric), metrics_for(pool._predictions.n_classes)
        metrics: dict[str, Any] = {name: name for name in suited} | ({} if metric is None else {aim.name: metric})
        self.pool, self._trials, self._tried = pool, Trials(pool, metrics), set[str]()
        self._pool_name = headline.name_of(pool, namespace, "pool")
        self._scorer_name = headline.name_of(metric, namespace, "metric") or "metric"
        self._lock, self._busy = RLock(), False  # a kernel may run controls and timers in different threads
        self._timer: asyncio.TimerHandle | None = None
        self._scored: Setting | None = None
        self._told, self._summary, self._learned = 0.0, "", Memory(10_000)

        self.members = MemberPanel(pool.names, self._refresh)
        self.ticks, self.weights = self.members.ticks, self.members.weights
        self.controls = self._make_controls(combiner, aim.name)
        self.headline, self.line, self.status = widgets.HTML(), widgets.HTML(), widgets.HTML().add_class("ek-status")
        bar = widgets.HBox(list(self.controls.values())).add_class("ek-bar")
        right = widgets.VBox([bar, self.headline]).add_class("ek-result")
        self.tabs = widgets.Tab([tab(self._trials) for tab in TABS], titles=[tab.title for tab in TABS])
        self.tabs.selected_index = next((n for n, tab in enumerate(self._tabs) if not tab.obstacle(self._setting())), 0)
        style = stylesheet("ensemblekit._html", "shared.css") + stylesheet(__package__, "explorer.css")
        top = widgets.HBox([self.members, right]).add_class("ek-head")
        super().__init__([widgets.HTML(style, layout={"display": "none"}), top, self.line, self.status, self.tabs])
        for name in ("ek", "ek-explorer", "mathjax_ignore", "tex2jax_ignore"):
            self.add_class(name)

        for control in self.controls.values():
            control.observe(self._refresh, "value")
        for tab in self._tabs:
            self.controls |= tab.controls
            for control in tab.controls.values():
                control.observe(self._show_tab, "value")
        self.tabs.observe(self._show_tab, "selected_index")
        self._refresh()

    def _make_controls(self, combiner: str, metric: str) -> dict[str, Any]:
        needed, missing = nested_fits(self.pool)
        scored = self.pool._target is not None
        nested = widgets.Checkbox(
            value=needed > 0 and not missing,
            disabled=not needed,
            indent=False,
            tooltip="Score learned combiners as ek.compare does: one more fit of each member for each pair of folds",
            **labelled("Nested fits"),
        )
        nested.layout.display = None if needed else "none"
        return {
            "combiner": widgets.Dropdown(options=serving(self.pool), value=combiner, **labelled("Combiner")),
            "metric": widgets.Dropdown(
                options=list(self._trials.metrics), value=metric, disabled=not scored, **labelled("Metric")
            ),
            "nested": nested,
        }

    @property
    def blend(self) -> Blend:
        """The current blend, ready to predict."""
        with self._lock:
            return self._trials.blend(self._setting())

    @property
    def code(self) -> str:
        """The line that makes the current blend."""
        setting = self._setting()
        metric = self._trials.metrics[setting.metric]
        spelled = headline.literal(metric) if isinstance(metric, str) else self._scorer_name
        # Without a variable of its own, it was probably selected from `pool` in the call.
        whole = self._pool_name is not None and len(setting.members) == len(self.pool.names)
        return headline.code(setting, self._pool_name or "pool", whole, None if self.pool._target is None else spelled)

    @property
    def result(self) -> pd.Series:
        """The current blend's row, as in `compare`, against the best member of the whole pool; and ``hand_tuned``."""
        with self._lock:
            setting = self._setting()
            return pd.Series(self._trials.row(setting) | {"hand_tuned": bool(self._tuning(setting))})

    @property
    def rows(self) -> pd.DataFrame:
        """The current blend's table from `confidence`, with ``abstain`` as the threshold has it."""
        with self._working("Judging confidence"):
            return self.tabs.children[-1].rows(self._setting())

    @property
    def _tabs(self) -> tuple[Tab, ...]:
        return self.tabs.children

    def _setting(self) -> Setting:
        chosen, rule = self.members.chosen(), Registered(self.controls["combiner"].value)
        weighted = rule.takes_weights and (len(set(chosen.values())) > 1 or 0 in chosen.values())
        weights = tuple(chosen.values()) if weighted else None
        return Setting(tuple(chosen), rule, self.controls["metric"].value, weights, self.controls["nested"].value)

    def _tuning(self, setting: Setting) -> str | None:
        return headline.hand_tuned(setting, len(self.pool.names), len(self._tried - {"best"}))

    def _refresh(self, change: Any = None, wait: bool = True) -> None:
        """Score a new setting at once. With `wait`, a slow tab follows only once the controls have rested."""
        with self._working("Scoring") as outermost:
            if not outermost:
                return
            self._list_plugins()
            if (setting := self._setting()) != self._scored:
                self._score(setting)
            if self._timer:
                self._timer.cancel()
            if self.tabs.selected_index is None:
                return
            tab = self._tabs[self.tabs.selected_index]
            if not tab.is_quick(setting):
                tab.content.add_class("ek-stale")
                if wait and (loop := _running_loop()):
                    self._timer = loop.call_later(REST_SECONDS, self._show_tab)
                    return
                self.status.value = f"<progress></progress> {tab.title}"
            tab.show(setting)
            tab.content.remove_class("ek-stale")

    def _show_tab(self, change: Any = None) -> None:
        self._refresh(wait=False)

    def _score(self, setting: Setting) -> None:
        self._scored, self._summary = None, "no score"  # as it stays if the work is interrupted
        self.members.allow_weights(setting.rule.takes_weights)
        self.line.value = f'<pre class="ek-code">{escape(self.code)}</pre>' if setting.members else ""
        self.headline.add_class("ek-stale")
        self.headline.value = attempt(lambda: self._headline(setting))
        self.headline.remove_class("ek-stale")
        self._scored = setting

    def _list_plugins(self) -> None:
        """Pick up the plugins that have come or gone since the last move."""
        control, names = self.controls["combiner"], serving(self.pool)
        if control.options != names:
            value, control.options = control.value, names
            control.value = value if value in names else "mean"

    def _headline(self, setting: Setting) -> str:
        self._trials.check(setting)
        what = f"{setting.rule.name} of {count(len(setting.members), 'member')}"
        if self.pool._target is None:
            self._summary = f"{what}, no truth to score it by"
            return paragraph("Scores need the truth, which this pool lacks. Pass y= (truth= for files).", "why")
        row, metric, learned = self._trials.row(setting), self._trials.metric(setting), ""
        if setting.combiner._learns(self.pool):
            learned = self._learned.get(setting, lambda: headline.learned(self._trials.blend(setting)))
        self._tried.add(setting.rule.name)
        tuning = self._tuning(setting)
        self._summary = f"{what}, {metric.name} {cell(row['score'])} ({row['verdict']}{', hand-tuned' * bool(tuning)})"
        return headline.card(row, metric, bool(tuning)) + learned + (paragraph(tuning, "caution") if tuning else "")

    @contextmanager
    def _working(self, task: str) -> Iterator[bool]:
        """Show progress meanwhile. It gives False within other work, as when that adjusts a control."""
        with self._lock:
            if self._busy:
                yield False
                return
            self._busy, self._told = True, monotonic()
            self.status.value = f"<progress></progress> {task}"
            self.status.add_class("ek-busy")
            try:
                with watching(self._tell):
                    yield True
            finally:
                self._busy = False
                self.status.remove_class("ek-busy")

    def _tell(self, description: str, done: int, total: int) -> None:
        if done < total and monotonic() - self._told >= PROGRESS_SECONDS:
            self._told = monotonic()
            self.status.value = (
                f'<progress value="{done}" max="{total}"></progress> {escape(description)}: {done:,} of {total:,}'
            )

    def __repr__(self) -> str:
        return f"Explorer: {self._summary}"


def _running_loop() -> asyncio.AbstractEventLoop | None:
    """A kernel has one; a script has none, and nobody to keep waiting."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
