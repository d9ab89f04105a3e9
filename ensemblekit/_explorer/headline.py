"""The score, the verdict and the line of code above the tabs."""

import json
import math
from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np

from ensemblekit._blend.blend import Blend
from ensemblekit._explorer.state import RIVALS, Setting
from ensemblekit._html.markup import badge, cell, notes, paragraph
from ensemblekit._html.sections import gain_in_words
from ensemblekit._metrics.definitions import Metric
from ensemblekit._utils.messages import count

MOST_WEIGHTS = 8
MEANINGS = {
    "better": "Better than the best member",
    "unclear": "Not clearly different from the best member",
    "worse": "Worse than the best member",
}


def card(row: dict[str, Any], metric: Metric, tuned: bool) -> str:
    """The held-out score and its gain over the best member."""
    if np.isnan(row["score"]):
        return paragraph(f"{metric.name} is undefined on these rows. Choose another metric.", "why")
    about = f"{metric.name}, {'higher' if metric.greater_is_better else 'lower'} is better"
    sentence = f"{MEANINGS[row['verdict']]} ({cell(row['best'])}): a gain of {gain_in_words(row)}."
    if row["gain_low"] == row["gain_high"] == 0:
        sentence = "It scores just as the best member does."
    elif np.isnan(row["gain"]):
        sentence = "It shares too few rows with the best member to be compared with it."
    flag = ' <span class="ek-badge ek-tuned">hand-tuned</span>' * tuned
    return (
        f'<div class="ek-card ek-{row["verdict"]}"><div><div class="ek-score">{cell(row["score"])}</div>'
        f'<div class="ek-note">{escape(about)}<br>{count(row["rows"], "row")}, {row["evaluation"]}</div></div>'
        f"<div><div class='ek-judged'><span>{badge(row['verdict'])}{flag}</span>{_gauge(row)}</div>"
        f"{paragraph(sentence)}</div></div>"
    )


def _gauge(row: dict[str, Any]) -> str:
    """The interval beside zero. The scale changes in steps, so that a small move shows as one."""
    gains = np.array([row["gain_low"], row["gain"], row["gain_high"]])
    if np.isnan(gains).any():
        return ""
    reach = 2.0 ** math.ceil(math.log2(abs(gains[np.isfinite(gains)]).max() or 1))
    low, gain, high = np.clip(0.5 + gains / reach / 2, 0, 1)
    return (
        f'<span class="ek-gauge" aria-hidden="true"><span class="ek-span" style="left:{low:.1%};right:{1 - high:.1%}">'
        f'</span><span class="ek-dot" style="left:{gain:.1%}"></span><i>worse</i><i>better</i></span>'
    )


def hand_tuned(setting: Setting, n_members: int, combiners_tried: int) -> str | None:
    """What was chosen with these rows' scores in view, in a sentence; None if the interval allows for all of it."""
    chosen = ["members"] * (len(setting.members) < n_members) + ["weights"] * (setting.weights is not None)
    chosen += [f"one of {combiners_tried} combiners"] * (combiners_tried > RIVALS)
    if not chosen:
        return None
    return (
        f"You chose {' and '.join(chosen)} by hand on the same rows that score them, so the score is optimistic and "
        "the verdict is no fair test. Confirm it on new rows, or let greedy or auto choose from all members."
    )


def learned(blend: Blend) -> str:
    """What a combiner made of the members."""
    lines = [blend._fitted.rule.describe()] if hasattr(blend._fitted.rule, "describe") else []
    if (weights := blend.weights) is not None and hasattr(blend._fitted.rule, "weights_"):
        largest = weights[blend.uses].sort_values(key=abs, ascending=False, kind="stable")
        listed = [f"{name} {weight:.2f}" for name, weight in largest.head(MOST_WEIGHTS).items()]
        lines.append(f"Learned weights: {', '.join(listed + ['...'] * (len(largest) > MOST_WEIGHTS))}.")
    return notes(lines)


def name_of(value: Any, namespace: Mapping[str, Any], default: str) -> str | None:
    """The user's variable for a value, `default` before any other. IPython's own begin with an underscore."""
    names = [name for name, held in list(namespace.items()) if held is value and name.isidentifier() and name[0] != "_"]
    return default if default in names else next(iter(names), None)


def code(setting: Setting, pool: str, every_member: bool, metric: str | None) -> str:
    """The call that makes the setting's blend. `pool` and `metric` are code already."""
    arguments = [pool if every_member else f"{pool}[{literal(list(setting.members))}]", literal(setting.rule.name)]
    arguments += [f"metric={metric}"] if metric else []
    arguments += [f"{name}={literal(value)}" for name, value in setting.params.items()]
    return f"blend = ek.blend({', '.join(arguments)})"


def literal(value: Any) -> str:
    """Python for text and numbers in lists and dicts, in double quotes as formatters write it."""
    return json.dumps(value, ensure_ascii=False)
