"""The cached scores and blends of the explorer's settings."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ensemblekit._analysis.compare import DEFAULT_COMBINERS
from ensemblekit._analysis.comparison import Comparison
from ensemblekit._analysis.contributions import contributions
from ensemblekit._analysis.views.layout import ViewLayout
from ensemblekit._analysis.views.view_contributions import as_view_table, view_contributions
from ensemblekit._blend.blend import Blend, blend
from ensemblekit._blend.evaluation import EvaluationPlan, evaluation_plan
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.protocol import FittedCombiner
from ensemblekit._data.outputs import LABELS
from ensemblekit._data.predictions import Predictions
from ensemblekit._explorer.setting import Setting
from ensemblekit._metrics.evaluator import ROUNDING
from ensemblekit._metrics.metric import Metric, OutOfDomainError
from ensemblekit._pool.pool import Pool
from ensemblekit._pool.scoring import metric_for_pool
from ensemblekit._utils.arrays import ALL, Array, Rows
from ensemblekit._utils.progress import progress

Value = TypeVar("Value")
N_COMPARISONS = len(DEFAULT_COMBINERS) - 1  # the Bonferroni correction of `compare`, so that both give the same verdict


class LruCache:
    """Results by key. When it is full, the least recently used one is dropped."""

    def __init__(self, max_size: int) -> None:
        self.max_size = max_size
        self._results: OrderedDict[Hashable, Any] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._results

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._results:
            self._results[key] = compute()
        self._results.move_to_end(key)
        if len(self._results) > self.max_size:
            self._results.popitem(last=False)
        return self._results[key]


class _SubsetCombiner(Combiner):
    """Combines only the ticked members, but is scored on the whole pool's folds and against its best member."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting.combiner)
        self.members = setting.members

    def _fit(
        self, pool: Pool, metric: Metric, rows: Rows = ALL, predictions: Predictions | None = None
    ) -> FittedCombiner:
        return super()._fit(pool[self.members], metric, rows, predictions)


class _InteractiveComparison(Comparison):
    """Shows the progress of learned combiners."""

    def _columns(self, plan: EvaluationPlan, combiner: Combiner | str) -> list[Array]:
        assert isinstance(combiner, Combiner)
        if len(plan.repeats) > 1 or not combiner._learns(plan.pool, self.metric):
            return plan.predict(combiner, self.metric)
        (repeat,) = plan.repeats
        fits = progress(plan.fits(combiner, self.metric, repeat), len(repeat.steps), f"Fitting {combiner.name}")
        return plan.predict(combiner, self.metric, fits=list(fits))

    def _row(self, kind: str, columns: list[Array], scored: tuple[float, int], tail: float) -> dict[str, Any]:
        """With both scores on the rows that the blend shares with `best`, as the gain is theirs."""
        row = super()._row(kind, columns, scored, tail)
        repeats = list(zip(self.plan.evaluators(self.metric), columns, self.baseline))
        if all(np.array_equal(evaluator.covered(own), evaluator.covered(best)) for evaluator, own, best in repeats):
            return row | {"best": self.best_score, "shared_score": row["score"], "shared_rows": row["rows"]}
        shared = pd.DataFrame(
            [[each.score(column, each.covered(own, best)) for column in (own, best)] for each, own, best in repeats]
        ).mean()
        n_shared = (self.plan.scored(self.metric, columns) & self.plan.scored(self.metric, self.baseline)).sum()
        return row | {"best": float(shared[1]), "shared_score": float(shared[0]), "shared_rows": int(n_shared)}

    @cached_property
    def best_score(self) -> float:
        score, _ = self.plan.score(self.metric, self.baseline)
        return score

    @cached_property
    def member_ahead(self) -> str | None:
        """The member with the best score of its own, if that is better than the score of `best`."""
        leads = {}
        for name in self.plan.pool.names:
            with suppress(OutOfDomainError):
                leads[name] = self.metric.sign * (self._member_score(name)[0] - self.best_score)
        ahead = [name for name, lead in leads.items() if lead > ROUNDING * abs(self.best_score)]
        return max(ahead, key=leads.__getitem__, default=None)


class Evaluator:
    """Computes and caches the score and the blend of each setting."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._comparisons = LruCache(8)
        self._rows = LruCache(10_000)
        self._blends = LruCache(4)
        self._contributions = LruCache(4)
        self._combiners_tried: set[str] = set()

    def metric(self, setting: Setting) -> Metric:
        if setting.metric.value is None:
            return self.pool._resolve_metric()
        return metric_for_pool(self.pool, setting.metric.value)

    def check(self, setting: Setting) -> None:
        """Raise an error if the setting cannot make a blend."""
        if not setting.members:
            raise ValueError("Tick at least one member.")
        metric = None
        if self.pool._target is not None:
            metric = self.pool._resolve_metric(setting.metric.value)
        setting.combiner._check_compatible(self.pool, metric)

    def row(self, setting: Setting) -> dict[str, Any]:
        """The setting's row in a comparison with the best member of the whole pool."""
        self.check(setting)
        row = self._rows.get(setting, lambda: self._compute_row(setting))
        return row | {"hand_tuned": bool(self.chosen_by_hand(setting))}

    def cached_row(self, setting: Setting) -> dict[str, Any] | None:
        """The row if it has been computed, so that a failure is not repeated."""
        if setting not in self._rows:
            return None
        return self.row(setting)

    def chosen_by_hand(self, setting: Setting) -> list[str]:
        """The choices that the interval does not allow for."""
        choices = []
        if len(setting.members) < len(self.pool.names):
            choices.append("members")
        if setting.weights is not None:
            choices.append("weights")
        if setting.threshold is not None and self.metric(setting).needs is LABELS:
            choices.append("the threshold")
        n_tried = len(self._combiners_tried - {"best"})
        if n_tried > N_COMPARISONS:
            choices.append(f"one of {n_tried} combiners")
        return choices

    def member_ahead_of_best(self, setting: Setting) -> str | None:
        return self._comparison(setting).member_ahead

    def _compute_row(self, setting: Setting) -> dict[str, Any]:
        comparison = self._comparison(setting)
        has_all = list(setting.members) == self.pool.names  # then its fits are those of every other question
        row = comparison.combiner_row(setting.combiner if has_all else _SubsetCombiner(setting))
        self._combiners_tried.add(setting.rule.name)
        return row | {"evaluation": comparison.plan.name}

    def _comparison(self, setting: Setting) -> _InteractiveComparison:
        def compare_with_best() -> _InteractiveComparison:
            plan = evaluation_plan(self.pool, setting.nested)
            return _InteractiveComparison(plan, self.metric(setting), Combiner("best"), N_COMPARISONS)

        return self._comparisons.get((setting.metric, setting.rivals, setting.nested), compare_with_best)

    def contributions(self, setting: Setting, shapley: bool) -> pd.DataFrame:
        def compute() -> pd.DataFrame:
            return contributions(self.pool[setting.members], setting.combiner, self.metric(setting), shapley=shapley)

        return self._contributions.get((replace(setting, nested=False), shapley), compute)

    def view_contributions(self, setting: Setting) -> pd.DataFrame:
        """Where each member is a view of its own, the views' gains are the members', and are not computed again."""
        pool = self.pool[setting.members]
        layout = ViewLayout.of(pool)
        if list(layout.views.values()) != [[name] for name in pool.names] or setting.combiner._asks_for("X"):
            return view_contributions(pool, setting.combiner, self.metric(setting), shapley=False)
        table = self.contributions(setting, shapley=False).rename(dict(zip(pool.names, layout.views)))
        return as_view_table(table, layout, self.metric(setting))

    def blend(self, setting: Setting) -> Blend:
        self.check(setting)
        metric = None
        if self.pool._target is not None:
            metric = setting.metric.value
        return self._blends.get(setting, lambda: blend(self.pool[setting.members], setting.combiner, metric))
