"""A blend's printed summary."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ensemblekit._metrics.wording import title_of
from ensemblekit._utils.messages import count
from ensemblekit._utils.summary import Summary

if TYPE_CHECKING:
    from ensemblekit._blend.blend import Blend


def summarise_blend(blend: Blend) -> Summary:
    heading = f"Blend by {blend.combiner.name}"
    decision = blend._fitted.decision
    is_tuned = decision is not None and blend.combiner._threshold is None
    if is_tuned or (blend.combiner._asks_for("metric") and blend.pool._target is not None):
        heading += f" for {title_of(blend.metric)}"
    heading += f", using {len(blend.uses)} of {count(len(blend.pool.names), 'member')}"

    table = None
    weights = blend.weights
    if weights is not None:
        largest_first = weights[blend.uses].sort_values(key=abs, ascending=False, kind="stable")
        table = largest_first.map("{:.3f}".format).to_frame()

    notes = []
    if hasattr(blend._fitted.rule, "describe"):
        notes.append(blend._fitted.rule.describe())
    if decision is not None:
        notes = [" ".join([*map(str, notes), decision.description])]
    if blend.pool._members:
        hint = "blend.predict(X_new)"
    else:
        hint = "blend.predict(new_pool), or blend.predict() for these rows"
    return Summary(heading, table, notes, hint)
