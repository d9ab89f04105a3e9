"""Reprs: a heading, a table and a few notes, as text or as HTML."""

from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

MAX_ROWS = 20


def format_number(value: float) -> str:
    """Four significant digits, without an exponent at everyday sizes.

    >>> format_number(0.123456), format_number(23456.7), format_number(float("nan"))
    ('0.1235', '23457', '')
    """
    if np.isnan(value):
        return ""
    if 1e3 <= abs(value) < 1e12:
        return f"{value:.0f}"
    return f"{value:#.4g}"


@dataclass(frozen=True)
class Summary:
    """What an object is, and in `hint` the code to try next."""

    heading: str
    table: pd.DataFrame | None
    notes: list[str]
    hint: str

    def _truncated(self) -> tuple[pd.DataFrame | None, list[str]]:
        """The table's first rows, and the notes, which then say how many rows are left out."""
        if self.table is None:
            return None, self.notes
        notes = self.notes
        if len(self.table) > MAX_ROWS:
            notes = [f"... and {len(self.table) - MAX_ROWS:,} more members", *notes]
        return self.table.head(MAX_ROWS).rename_axis(None), notes

    def text(self) -> str:
        table, notes = self._truncated()
        lines = [self.heading]
        if table is not None:
            lines.append(table.to_string(float_format=format_number, na_rep=""))
        return "\n".join([*lines, *notes, f"Next: {self.hint}"])

    def html(self) -> str:
        table, notes = self._truncated()
        rows = ""
        if table is not None:
            rows = table.to_html(float_format=format_number, na_rep="", border=0)
        lines = "<br>".join([*map(escape, notes), f"Next: <code>{escape(self.hint)}</code>"])
        # The classes keep MathJax from typesetting names with dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(self.heading)}</b>{rows}<p>{lines}</p></div>'
