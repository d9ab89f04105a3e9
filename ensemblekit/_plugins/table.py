"""A table of plugins as text and as HTML. Unlike a DataFrame's repr, neither cuts off a row or an error."""

from inspect import getdoc
from typing import Any

import pandas as pd

from ensemblekit._plugins.traits import TASKS, traits_of

COLUMNS = ["name", "tasks", "origin", "summary", "error"]


def row_of(name: str, plugin: Any, place: str) -> list[str]:
    tasks, summary = traits_of(plugin).tasks, (getdoc(plugin) or "").partition("\n\n")[0]
    return [name, "both" if set(tasks) == set(TASKS) else tasks[0], place, " ".join(summary.split()), ""]


class PluginTable(pd.DataFrame):
    """Plugins by name, then a row for each file or package that failed to load."""

    @property
    def _constructor(self) -> Any:
        return PluginTable

    def _shown(self) -> pd.DataFrame:
        table = pd.DataFrame(self).astype(str)
        return table.loc[:, (table != "").any()]

    def __repr__(self) -> str:
        if self.empty:
            return "No plugins."
        table = self._shown().reset_index().astype(str)
        failed = table["error"] != "" if {"name", "error"} <= set(table) else pd.Series(False, table.index)
        working = table[~failed].loc[:, lambda rest: (rest != "").any()]
        rows = [list(working.columns), *working.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows if row]
        return "\n".join(lines + [f"{row.name} failed to load: {row.error}" for row in table[failed].itertuples()])

    def _repr_html_(self) -> str | None:
        if self.empty:
            return None
        html = self._shown().reset_index().to_html(index=False, border=0, justify="left")
        html = html.replace("<td>", '<td style="text-align: left">').replace("<th>", '<th style="text-align: left">')
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
