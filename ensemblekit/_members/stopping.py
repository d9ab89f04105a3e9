"""Carry the rounds at which a booster stopped in its folds to its refit."""

from statistics import fmean
from typing import Any

from sklearn.compose import TransformedTargetRegressor

from ensemblekit._members.context import Stopping
from ensemblekit._members.inspection import final_step
from ensemblekit._members.libraries import adapter_for
from ensemblekit._members.wrappers import Wrapper, inner_estimator


def _learner(member: Any) -> Any:
    """The estimator at the end of a member's pipelines, wrappers and target transforms."""
    member = final_step(member)
    if isinstance(member, Wrapper):
        return _learner(inner_estimator(member))
    if isinstance(member, TransformedTargetRegressor):
        return _learner(getattr(member, "regressor_", member.regressor))
    return member


def stops_early(member: Any) -> bool:
    """Whether the member's refit needs the rounds of its folds."""
    learner = _learner(member)
    return adapter_for(learner).stops_early(learner)


def stopping_of(fitted: Any) -> Stopping | None:
    """Where a fitted member stopped; None if it is not a booster that stops early."""
    learner = _learner(fitted)
    adapter = adapter_for(learner)
    return adapter.stopping(learner) if adapter.stops_early(learner) else None


def mean_stopping(stoppings: list[Stopping | None]) -> Stopping | None:
    """The folds' mean of each parameter, whole if theirs are."""
    known = [stopping for stopping in stoppings if stopping]
    if not known:
        return None
    means = {}
    for name, example in known[0].items():
        mean = fmean(stopping[name] for stopping in known if name in stopping)
        means[name] = round(mean) if isinstance(example, int) else mean
    return means
