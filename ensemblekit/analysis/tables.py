"""The DataFrame in which answers come."""

from html import escape
from typing import Any

import pandas as pd


class Table(pd.DataFrame):
    """A DataFrame that shows the sentences in ``attrs["notes"]`` under itself."""

    @property
    def _constructor(self) -> Any:
        return Table

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.attrs.get("notes", [])])

    def _repr_html_(self) -> str | None:
        if (table := super()._repr_html_()) is None:
            return None
        notes = "<br>".join(map(escape, self.attrs.get("notes", [])))
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{notes}</p></div>'
