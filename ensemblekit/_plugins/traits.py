"""What a plugin declares about itself."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from inspect import isclass
from typing import Any

from ensemblekit._data.outputs import (
    PROBABILITIES,
    SCORES,
    OutputKind,
)
from ensemblekit._utils.messages import unknown

TASKS = ("classification", "regression")
MARK = "_ensemblekit_traits"


@dataclass(frozen=True)
class Traits:
    """What a plugin declares. It is kept on the plugin, so that it reaches workers with it."""

    name: str
    tasks: tuple[str, ...] = TASKS
    output: OutputKind = PROBABILITIES
    takes_codes: bool = False

    def __post_init__(self) -> None:
        for task in (task for task in self.tasks or ("",) if task not in TASKS):
            raise ValueError(unknown("task", task, TASKS))
        if self.output not in (PROBABILITIES, SCORES):
            raise ValueError(unknown("output", self.output, [PROBABILITIES, SCORES]))
        object.__setattr__(self, "output", OutputKind(self.output))  # users give it as text


def traits_of(plugin: Any) -> Traits:
    """What a function, a class or an instance declared. A subclass inherits all but the name."""
    name, traits = getattr(plugin, "__name__", type(plugin).__name__), getattr(plugin, MARK, None)
    if traits is None:
        return Traits(name)
    own = MARK in getattr(plugin, "__dict__", ()) or MARK in vars(type(plugin))
    return traits if own else replace(traits, name=name)


def marked(plugin: Any, traits: Traits, module: str | None) -> Any:
    """The plugin carrying these traits, as declared in `module`.

    A stand-in carries them if the plugin has others, or if a worker would import it without them.
    """
    imported = getattr(plugin, "__module__", None) != module and traits != Traits(traits.name)
    if not imported and getattr(plugin, "__dict__", {}).get(MARK, traits) == traits:
        with suppress(AttributeError, TypeError):
            setattr(plugin, MARK, traits)
            return plugin
    if isclass(plugin):
        return type(plugin.__name__, (plugin,), {MARK: traits, "__module__": module, "__doc__": plugin.__doc__})
    stand_in = copy(plugin) if hasattr(plugin, "combine") or hasattr(plugin, "predict") else partial(plugin)
    vars(stand_in).update({MARK: traits, "__doc__": plugin.__doc__})
    return stand_in
