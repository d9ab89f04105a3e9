"""`CheckResults`, and the assertions that the checks of combiners and samplers share."""

from __future__ import annotations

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


class CheckError(Exception):
    """A plugin failed a check. The message tells its author why."""


@dataclass(frozen=True, repr=False)
class CheckResults:
    """The result of each check of a plugin.

    Printing it shows a line for each check. It is true if none failed, so ``assert ek.check_combiner(plugin)`` is a
    complete test.

    Attributes
    ----------
    passed : bool
        Whether no check failed.
    failures : dict of str to str
        The reason for each check that failed.
    skipped : dict of str to str
        The reason for each check that could not run.
    notes : list of str
        Advice that is not a failure.

    See Also
    --------
    check_combiner : Check a combiner.
    check_sampler : Check a sampler.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> results = ek.check_combiner("vote")
    >>> results.passed
    True
    >>> results.skipped
    {'regression': 'It is not meant for this task.'}
    """

    _subject: str
    _descriptions: Mapping[str, str]
    failures: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether no check failed."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def to_frame(self) -> pd.DataFrame:
        """Get the results as a table.

        Returns
        -------
        DataFrame
            A row for each check, with the columns

            - ``result``: ``ok``, ``FAILED`` or ``skipped``.
            - ``detail``: what was checked, or why the check failed or was skipped.

        See Also
        --------
        check_combiner : Check a combiner.
        check_sampler : Check a sampler.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> ek.check_combiner("vote").to_frame()["result"].head(3).to_dict()
        {'classification': 'ok', 'regression': 'skipped', 'shape': 'ok'}
        """
        rows = {check: ("ok", description) for check, description in self._descriptions.items()}
        rows |= {check: ("skipped", reason) for check, reason in self.skipped.items()}
        rows |= {check: ("FAILED", reason) for check, reason in self.failures.items()}
        return pd.DataFrame.from_dict(rows, orient="index", columns=["result", "detail"])

    def __repr__(self) -> str:
        lines = [f"  {result:8}{check:16}{detail}" for check, result, detail in self.to_frame().itertuples()]
        return "\n".join([self._heading(), *lines, *self.notes])

    def _repr_html_(self) -> str:
        rows = "".join(_html_row(check, result, detail) for check, result, detail in self.to_frame().itertuples())
        heading = escape(self._heading())
        notes = "<br>".join(map(escape, self.notes))
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{heading}</b><table>{rows}</table><p>{notes}</p></div>'

    def _heading(self) -> str:
        checks_run = count(len(self._descriptions) - len(self.skipped), "check")
        if self.passed:
            return f"{self._subject} passed all {checks_run}."
        return f"{self._subject} failed {len(self.failures)} of {checks_run}."

    def _run(self, check: str, description: str, function: Callable[..., Any], *arguments: Any) -> bool:
        """Run a check on the described data, record its first failure, and say whether it passed.

        If a whole task fails, so does the check that its error names.
        """
        try:
            with np.errstate(all="ignore"):
                function(*arguments)
        except Exception as error:
            reason = str(error)
            if not isinstance(error, CheckError | PluginError):
                reason = f"{type(error).__name__}: {reason}"
            self.failures.setdefault(check, f"With {description}: {reason}")
            named_check = getattr(error, "fault", None)
            if check in TASKS and named_check:
                self.failures.setdefault(named_check, self.failures[check])
            return False
        return True

    def _skip_other_tasks(self, tasks: tuple[str, ...]) -> None:
        for task in TASKS:
            if task not in tasks:
                self.skipped[task] = "It is not meant for this task."

    def _skip_remaining(self) -> None:
        """For a plugin that runs on no data at all."""
        for check in self._descriptions:
            if check not in self.failures:
                self.skipped.setdefault(check, "It must first run on ordinary input.")


def _html_row(check: str, result: str, detail: str) -> str:
    if result == "FAILED":
        result = "<b>FAILED</b>"
    cells = "".join(f'<td style="text-align: left">{text}</td>' for text in (result, check, escape(detail)))
    return f"<tr>{cells}</tr>"


def pickle_round_trip(value: Any) -> Any:
    """The value as a worker or a file would give it back."""
    try:
        return pickle.loads(dumps(value))
    except pickle.PicklingError as error:
        raise CheckError(str(error)) from error


def copy_arrays(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Copies of the arrays and frames among these inputs."""
    return {name: value.copy() for name, value in inputs.items() if isinstance(value, np.ndarray | pd.DataFrame)}


def assert_unchanged(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    for name, old in before.items():
        if not _identical(old, after[name]):
            raise CheckError(f"It changed `{name}` in place. Work on a copy.")


def _identical(old: Any, new: Any) -> bool:
    if isinstance(old, pd.DataFrame):
        return old.equals(new)
    return old.tobytes() == new.tobytes()
