"""A table of plugins as text and as HTML. Unlike a DataFrame's repr, neither cuts off a row or an error."""

from inspect import getdoc
from typing import Any

import pandas as pd

from ensemblekit._plugins.traits import TASKS, traits_of

COLUMNS = ["name", "tasks", "origin", "summary", "error"]


def plugin_row(name: str, plugin: Any, place: str) -> list[str]:
    tasks = traits_of(plugin).tasks
    task = "both" if set(tasks) == set(TASKS) else tasks[0]
    summary = (getdoc(plugin) or "").partition("\n\n")[0]
    return [name, task, place, " ".join(summary.split()), ""]


def failure_row(source: str, error: str) -> list[str]:
    return [source, "", source, "", error]


class PluginTable(pd.DataFrame):
    """Plugins by name, then a row for each file or package that failed to load."""

    @property
    def _constructor(self) -> Any:
        return PluginTable

    def _as_text(self) -> pd.DataFrame:
        return _without_empty_columns(pd.DataFrame(self).astype(str)).reset_index().astype(str)

    def __repr__(self) -> str:
        if self.empty:
            return "No plugins."
        table = self._as_text()
        failed = pd.Series(False, table.index)
        if {"name", "error"} <= set(table):
            failed = table["error"] != ""
        working = _without_empty_columns(table[~failed])
        rows = [list(working.columns), *working.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows if row]
        lines += [f"{row.name} failed to load: {row.error}" for row in table[failed].itertuples()]
        return "\n".join(lines)

    def _repr_html_(self) -> str | None:
        if self.empty:
            return None
        html = self._as_text().to_html(index=False, border=0, justify="left")
        for tag in ("td", "th"):
            html = html.replace(f"<{tag}>", f'<{tag} style="text-align: left">')
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _without_empty_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, (table != "").any()]
