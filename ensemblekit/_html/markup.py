"""Sentences, tables and failures as HTML. Every function here escapes what it is given."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._utils.messages import count
from ensemblekit._utils.summary import format_number

MOST_ROWS = 200
GAINS = ("gain", "gain_low", "gain_high")
VERDICTS = ("better", "unclear", "worse")


def stylesheet(package: str, name: str) -> str:
    return f"<style>{files(package).joinpath(name).read_text('utf-8')}</style>"


def paragraph(text: str, kind: str = "text") -> str:
    """One of the kinds ``text``, ``note``, ``why`` (something does not apply), ``caution`` or ``error``.

    >>> paragraph("<b>", "note")
    '<p class="ek-note">&lt;b&gt;</p>'
    """
    return f'<p class="ek-{kind}">{escape(text)}</p>'


def notes(lines: Iterable[str]) -> str:
    text = " ".join(lines)
    return paragraph(text, "note") if text else ""


def heading(text: str) -> str:
    return f"<h3>{escape(text)}</h3>"


def badge(verdict: str) -> str:
    return f'<span class="ek-badge ek-{verdict}">{verdict}</span>' if verdict in VERDICTS else ""


def side_by_side(*blocks: str) -> str:
    return f'<div class="ek-row">{"".join(f"<div>{block}</div>" for block in blocks)}</div>'


def failure(error: BaseException) -> str:
    """The kit's own refusals are written for users; anything else needs its type to be understood."""
    refusal = isinstance(error, ValueError)
    return paragraph(str(error) if refusal else f"{type(error).__name__}: {error}", "error")


def attempt(render: Callable[[], str]) -> str:
    """What `render` gives, with any warnings as a note; or why it could not be computed."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            html = render()
        except Exception as error:
            return failure(error)
    messages = dict.fromkeys(str(warning.message) for warning in caught)
    return html + notes([message for message in messages if escape(message) not in html][:3])


def cell(value: Any) -> str:
    """A value as a table shows it.

    >>> cell(0.123456), cell(12345), cell(("cat", "dog")), cell(pd.NA)
    ('0.1235', '12,345', '{cat, dog}', '')
    """
    if isinstance(value, tuple):
        return "{" + ", ".join(map(str, value)) + "}"
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return (
        ("0" if value == 0 else format_number(float(value))) if isinstance(value, float | np.floating) else str(value)
    )


def aligned(values: Any, gains: Any = ()) -> Callable[[Any], str]:
    """A format with enough decimals for four digits of a typical value, and two of a typical gain in it.

    >>> aligned([12.5, 9.0])(0.5), aligned([12.5, 9.0], gains=[0.002])(0.5)
    ('0.50', '0.5000')
    """
    wanted = []
    for numbers, digits in ((values, 4), (gains, 2)):
        sizes = np.abs(np.asarray(numbers, float))
        if len(sizes := sizes[np.isfinite(sizes) & (sizes > 0)]):
            if not 1e-6 < (typical := np.median(sizes)) <= sizes.max() < 1e12:
                return cell
            wanted.append(digits - 1 - int(np.floor(np.log10(typical))))
    return lambda value: "" if np.isnan(value) else f"{value:.{max([0, *wanted])}f}"


def table(frame: pd.DataFrame, looks: Mapping[int, str] | None = None) -> str:
    """The columns that hold anything. `looks` has rows by position: ``marked``, or ``parted`` from those above."""
    shown = frame.iloc[:MOST_ROWS]
    columns = {name: values for name, values in shown.items() if values.notna().any()}
    gain = aligned(columns.get("score", ()), [values for name, values in columns.items() if name in GAINS])

    def cells(name: Any, values: pd.Series) -> list[str]:
        if name == "verdict":
            return [badge(verdict) for verdict in values]
        show = gain if name in GAINS else aligned(values) if values.dtype.kind == "f" else cell
        return [escape(show(value)) for value in values.tolist()]

    labels = [escape(", ".join(map(str, label if isinstance(label, tuple) else [label]))) for label in shown.index]
    head = "".join(f"<th>{escape(str(name))}</th>" for name in [frame.index.name or "", *columns])
    body = "".join(
        (f'<tr class="ek-{looks[place]}">' if looks and place in looks else "<tr>")
        + f'<th title="{label}">{label}</th>{"".join(f"<td>{text}</td>" for text in texts)}</tr>'
        for place, (label, *texts) in enumerate(zip(labels, *(cells(*column) for column in columns.items())))
    )
    more = notes([f"{count(len(frame) - MOST_ROWS, 'more row')} not shown."] * (len(frame) > MOST_ROWS))
    return f'<div class="ek-table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>{more}'
