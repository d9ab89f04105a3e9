"""The score, the verdict and the line of code above the tabs."""

import json
import math
from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np

from ensemblekit._blend.blend import Blend
from ensemblekit._data.outputs import presence
from ensemblekit._explorer.state import N_COMPARISONS, Setting
from ensemblekit._html.markup import badge, notes, paragraph
from ensemblekit._html.sections import gain_in_words
from ensemblekit._html.tables import format_value
from ensemblekit._metrics.metric import Metric
from ensemblekit._metrics.wording import title_of
from ensemblekit._utils.arrays import take
from ensemblekit._utils.messages import count

MAX_LISTED_WEIGHTS = 8
VERDICT_PHRASES = {
    "better": "Better than the best member",
    "unclear": "Not clearly different from the best member",
    "worse": "Worse than the best member",
}


def score_card(row: dict[str, Any], metric: Metric, hand_tuned: bool) -> str:
    """The held-out score and its gain over the best member."""
    if np.isnan(row["score"]):
        return paragraph(f"{metric.name} is undefined on these rows. Choose another metric.", "why")
    direction = "higher" if metric.greater_is_better else "lower"
    caption = f"{escape(title_of(metric))}, {direction} is better<br>{count(row['rows'], 'row')}, {row['evaluation']}"
    badges = badge(row["verdict"])
    if hand_tuned:
        badges += ' <span class="ek-badge ek-tuned">hand-tuned</span>'
    return (
        f'<div class="ek-card ek-{row["verdict"]}"><div><div class="ek-score">{format_value(row["score"])}</div>'
        f'<div class="ek-note">{caption}</div></div>'
        f"<div><div class='ek-judged'><span>{badges}</span>{_gauge(row)}</div>"
        f"{paragraph(_gain_sentence(row))}</div></div>"
    )


def _gain_sentence(row: dict[str, Any]) -> str:
    if row["gain_low"] == row["gain_high"] == 0:
        return "It scores just as the best member does."
    if np.isnan(row["gain"]):
        return "It shares too few rows with the best member to be compared with it."
    return f"{VERDICT_PHRASES[row['verdict']]} ({format_value(row['best'])}): a gain of {gain_in_words(row)}."


def _gauge(row: dict[str, Any]) -> str:
    """The gain's interval on a scale around zero. The scale is a power of two, so a small change rarely rescales it."""
    gains = np.array([row["gain_low"], row["gain"], row["gain_high"]])
    if np.isnan(gains).any():
        return ""
    largest = abs(gains[np.isfinite(gains)]).max() or 1
    scale = 2.0 ** math.ceil(math.log2(largest))
    low, gain, high = np.clip(0.5 + gains / scale / 2, 0, 1)
    return (
        f'<span class="ek-gauge" aria-hidden="true"><span class="ek-span" style="left:{low:.1%};right:{1 - high:.1%}">'
        f'</span><span class="ek-dot" style="left:{gain:.1%}"></span><i>worse</i><i>better</i></span>'
    )


def hand_tuning_warning(setting: Setting, n_members: int, n_combiners_tried: int, scores_labels: bool) -> str | None:
    """A warning about the choices that the interval does not allow for, or None if there are none."""
    choices = []
    if len(setting.members) < n_members:
        choices.append("members")
    if setting.weights is not None:
        choices.append("weights")
    if setting.threshold is not None and scores_labels:
        choices.append("the threshold")
    if n_combiners_tried > N_COMPARISONS:
        choices.append(f"one of {n_combiners_tried} combiners")
    if not choices:
        return None
    return (
        f"You chose {' and '.join(choices)} by hand on the same rows that score them, so the score is optimistic and "
        "the verdict is no fair test. Confirm it on new rows, or let greedy or auto choose from all members."
    )


def learned_note(blend: Blend) -> str:
    """What the blend's combiner learned: its own description, its largest weights and its decision."""
    rule = blend._fitted.rule
    sentences = []
    if hasattr(rule, "describe"):
        sentences.append(rule.describe())
    weights = blend.weights
    if weights is not None and hasattr(rule, "weights_"):
        largest_first = weights[blend.uses].sort_values(key=abs, ascending=False, kind="stable")
        listed = [f"{name} {weight:.2f}" for name, weight in largest_first.head(MAX_LISTED_WEIGHTS).items()]
        if len(largest_first) > MAX_LISTED_WEIGHTS:
            listed.append("...")
        sentences.append(f"Learned weights: {', '.join(listed)}.")
    if blend._fitted.decision is not None:
        sentences.append(blend._fitted.decision.description + _precision_and_recall(blend))
    return notes(sentences)


def _precision_and_recall(blend: Blend) -> str:
    pool = blend.pool
    if blend.threshold is None or pool._target is None:
        return ""
    labels, _ = blend._column(decide=True)
    rows = presence(labels) & pool._usable
    scored = pool._target[rows], labels[rows], take(pool.sample_weight, rows)
    precision, recall = (pool._resolve_metric(name)(*scored) for name in ("precision", "recall"))
    return f" Precision {precision:.1%}, recall {recall:.1%}."


def variable_name(value: Any, namespace: Mapping[str, Any], preferred: str) -> str | None:
    """The user's variable that holds the value. Names with a leading underscore, such as IPython's, are skipped."""
    names = [name for name, held in list(namespace.items()) if held is value]
    if preferred in names:
        return preferred
    return next((name for name in names if name.isidentifier() and not name.startswith("_")), None)


def blend_code(setting: Setting, pool_code: str, metric_code: str | None) -> str:
    """The call that makes the setting's blend, given the code for its pool and its metric."""
    arguments = [pool_code, literal(setting.entry.name)]
    if metric_code:
        arguments.append(f"metric={metric_code}")
    arguments += [f"{name}={literal(value)}" for name, value in setting.params.items()]
    return f"blend = ek.blend({', '.join(arguments)})"


def metric_code(metric: Any) -> str | None:
    """Code for a metric's name, or for a `Metric` whose parameters are numbers or text. Others need a variable."""
    if isinstance(metric, str):
        return literal(metric)
    if not isinstance(metric, Metric) or metric._scorer is not None:
        return None
    if any(type(value) not in (int, float, str) for value in metric.params.values()):
        return None
    arguments = [literal(metric.name)] + [f"{name}={literal(value)}" for name, value in metric.params.items()]
    return f"ek.Metric({', '.join(arguments)})"


def literal(value: Any) -> str:
    """Python code for strings, numbers, and lists and dicts of them. Unlike `repr`, it uses double quotes."""
    return json.dumps(value, ensure_ascii=False)
