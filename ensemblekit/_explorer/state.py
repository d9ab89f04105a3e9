"""What the explorer's controls stand for, and the scores and blends that they have led to."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from ensemblekit._analysis.compare import DEFAULT_COMBINERS, Comparison
from ensemblekit._blend.blend import Blend, blend
from ensemblekit._blend.evaluation import EvaluationPlan, evaluation_plan
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.protocol import FittedCombiner
from ensemblekit._data.predictions import Predictions
from ensemblekit._metrics.definitions import Metric
from ensemblekit._plugins.registry import combiners
from ensemblekit._plugins.signatures import parameters_of
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import ALL, Array, Rows
from ensemblekit._utils.progress import progress

Value = TypeVar("Value")
RIVALS = len(DEFAULT_COMBINERS) - 1  # as in `compare`, so that both give one verdict


class Memory:
    """The results last asked for, by key."""

    def __init__(self, size: int) -> None:
        self.size, self._results = size, dict[Hashable, Any]()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._results

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        self._results[key] = result = self._results.pop(key) if key in self else compute()
        if len(self._results) > self.size:
            del self._results[next(iter(self._results))]
        return result


class Registered:
    """What a combiner's name means just now. It differs once the plugin's cell has been run again."""

    def __init__(self, name: str) -> None:
        self.name, self.plugin = name, combiners[name]

    @property
    def takes_weights(self) -> bool:
        try:
            return Combiner(self.plugin)._asks_for("weights")
        except TypeError:  # it is no combiner at all, as scoring it will say
            return False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Registered) and self.name == other.name and self.plugin is other.plugin

    def __hash__(self) -> int:
        return id(self.plugin)


@dataclass(frozen=True)
class Setting:
    """One state of the controls. `weights` is None where they are equal, or the combiner takes none."""

    members: tuple[str, ...]
    rule: Registered
    metric: str
    weights: tuple[float, ...] | None
    nested: bool

    @property
    def params(self) -> dict[str, Any]:
        return {} if self.weights is None else {"weights": dict(zip(self.members, self.weights))}

    @property
    def combiner(self) -> Combiner:
        return Combiner(self.rule.plugin, **self.params)


class _Among(Combiner):
    """A combiner of some members, so that it is scored on the whole pool's folds and against its best member."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting.combiner)
        self.members = setting.members

    def _fit(
        self, pool: Pool, metric: Metric, rows: Rows = ALL, predictions: Predictions | None = None
    ) -> FittedCombiner:
        return super()._fit(pool[self.members], metric, rows, predictions)


class _Contest(Comparison):
    """Shows the progress of learned combiners, and runs a fixed rule once for both of its tests."""

    _last: tuple[Combiner, list[Array]] | None = None

    def _columns(self, plan: EvaluationPlan, who: Combiner | str) -> list[Array]:
        assert isinstance(who, Combiner)
        if not who._learns(plan.pool):
            if self._last is None or self._last[0] is not who:
                self._last = who, plan.predict(who, self.metric)
            return self._last[1]
        if len(plan.repeats) > 1:
            return plan.predict(who, self.metric)
        (repeat,) = plan.repeats
        fits = progress(plan.fits(who, self.metric, repeat), len(repeat.steps), f"Teaching {who.name}")
        return plan.predict(who, self.metric, fits=list(fits))


class Trials:
    """Scores and blends of one pool, each computed once. `metrics` holds names or scorers by label."""

    def __init__(self, pool: Pool, metrics: dict[str, Any]) -> None:
        self.pool, self.metrics = pool, metrics
        self._contests, self._rows, self._blends = Memory(8), Memory(10_000), Memory(4)

    def metric(self, setting: Setting) -> Metric:
        return self.pool._resolve_metric(self.metrics[setting.metric])

    def check(self, setting: Setting) -> None:
        """Raise what stands in the way of a setting."""
        if not setting.members:
            raise ValueError("Tick at least one member.")
        metric = None if self.pool._target is None else self.metric(setting)
        setting.combiner._check_compatible(self.pool, metric)

    def row(self, setting: Setting) -> dict[str, Any]:
        """The setting's row in a comparison with the best member of the whole pool, and that one's score."""
        self.check(setting)

        def compute() -> dict[str, Any]:
            contest, best = self._contests.get((setting.metric, setting.nested), lambda: self._contest(setting))
            return contest.combiner_row(_Among(setting)) | {"evaluation": contest.plan.name, "best": best}

        return self._rows.get(setting, compute)

    def known_row(self, setting: Setting) -> dict[str, Any] | None:
        """The row if it has been computed, so that a failure is not repeated."""
        return self.row(setting) if setting in self._rows else None

    def _contest(self, setting: Setting) -> tuple[Comparison, float]:
        contest = _Contest(evaluation_plan(self.pool, setting.nested), self.metric(setting), Combiner("best"), RIVALS)
        return contest, contest.plan.score(contest.metric, contest.baseline)[0]

    def blend(self, setting: Setting) -> Blend:
        self.check(setting)
        metric = None if self.pool._target is None else self.metrics[setting.metric]
        return self._blends.get(setting, lambda: blend(self.pool[setting.members], setting.combiner, metric))


def nested_fits(pool: Pool) -> tuple[int, int]:
    """How many fits nesting takes, 0 if the pool cannot be nested, and how many of them have yet to be made."""
    try:
        plan = evaluation_plan(pool, nested=True)
    except ValueError:  # too many folds
        return 0, 0
    keys = {key for repeat in plan.repeats for step in repeat.steps for key in step.nested}
    return len(keys) * len(pool._members), sum(len(keys - member.fits.keys()) for member in pool._members.values())


def check_serves(combiner: Combiner, pool: Pool) -> None:
    """Raise a ValueError if a combiner cannot serve a pool, whatever the metric."""
    if pool.X is None and not combiner._is_estimator and combiner._asks_for("X"):
        parts = [getattr(combiner.plugin, method, combiner.plugin) for method in ("fit", "combine")]
        if any(p.name == "X" and p.default is p.empty for part in filter(callable, parts) for p in parameters_of(part)):
            raise ValueError(f"The combiner {combiner.name!r} reads the features. Pass X= to Pool.from_predictions.")
    combiner._check_compatible(pool)


def serving(pool: Pool) -> tuple[str, ...]:
    """The registered names that can serve a pool."""

    def serves(name: str) -> bool:
        try:
            check_serves(Combiner(name), pool)
        except ValueError:
            return False
        except TypeError:  # it is listed, and shows what is wrong with it when it is picked
            pass
        return True

    return tuple(filter(serves, combiners))
