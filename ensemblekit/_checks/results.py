"""What the checks found, in plain words."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._plugins.errors import PluginError
from ensemblekit._plugins.pickling import dumps
from ensemblekit._plugins.traits import TASKS
from ensemblekit._utils.messages import count


class Broken(Exception):
    """A promise that a plugin does not keep."""


@dataclass(frozen=True, repr=False)
class Findings:
    """The outcome of each check. It is true if none failed, so ``assert ek.check_combiner(plugin)`` is a test.

    `failures` has the reason for each check that failed, and `skipped` for each that could not run.
    """

    subject: str
    promises: Mapping[str, str]
    failures: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def run(self, check: str, case: str, test: Callable[..., Any], *inputs: Any) -> bool:
        """Run one test and keep its failure. A task that fails also fails the check that its error names."""
        try:
            with np.errstate(all="ignore"):
                test(*inputs)
        except Exception as error:
            reason = str(error) if isinstance(error, Broken | PluginError) else f"{type(error).__name__}: {error}"
            self.failures.setdefault(check, f"With {case}: {reason}")
            if check in TASKS and (fault := getattr(error, "fault", None)):
                self.failures.setdefault(fault, self.failures[check])
            return False
        return True

    def skip_the_rest(self) -> None:
        """For a plugin that serves no case at all."""
        for check in self.promises.keys() - self.failures.keys():
            self.skipped.setdefault(check, "It must first run on ordinary input.")

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def to_frame(self) -> pd.DataFrame:
        """By check, the `result` (ok, FAILED or skipped) and a sentence of `detail`."""
        rows = {check: ("ok", promise) for check, promise in self.promises.items()}
        rows |= {check: ("skipped", reason) for check, reason in self.skipped.items()}
        rows |= {check: ("FAILED", reason) for check, reason in self.failures.items()}
        return pd.DataFrame.from_dict(rows, orient="index", columns=["result", "detail"])

    def _heading(self) -> str:
        ran = count(len(self.promises) - len(self.skipped), "check")
        return f"{self.subject} passed all {ran}." if self else f"{self.subject} failed {len(self.failures)} of {ran}."

    def __repr__(self) -> str:
        lines = [f"  {row.result:8}{row.Index:16}{row.detail}" for row in self.to_frame().itertuples()]
        return "\n".join([self._heading(), *lines, *self.notes])

    def _repr_html_(self) -> str:
        cell = '<td style="text-align: left">{}</td>'.format
        rows = "".join(
            f"<tr>{cell(result if result != 'FAILED' else '<b>FAILED</b>')}{cell(check)}{cell(escape(detail))}</tr>"
            for check, result, detail in self.to_frame().itertuples()
        )
        heading, notes = escape(self._heading()), "<br>".join(map(escape, self.notes))
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{heading}</b><table>{rows}</table><p>{notes}</p></div>'


def repickled(value: Any) -> Any:
    """The value as a worker or a file would give it back."""
    try:
        return pickle.loads(dumps(value))
    except pickle.PicklingError as error:
        raise Broken(str(error)) from error


def snapshot(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Copies of the arrays and frames among these inputs."""
    return {name: v.copy() for name, v in inputs.items() if isinstance(v, np.ndarray | pd.DataFrame)}


def require_untouched(before: Mapping[str, Any], inputs: Mapping[str, Any]) -> None:
    for name, old in before.items():
        new = inputs[name]
        same = old.equals(new) if isinstance(old, pd.DataFrame) else old.tobytes() == new.tobytes()
        if not same:
            raise Broken(f"It changed `{name}` in place. Work on a copy.")
