"""What a plugin declares about itself when it is registered."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from inspect import isclass
from typing import Any

from ensemblekit._data.outputs import PROBABILITIES, SCORES, OutputKind
from ensemblekit._utils.messages import unknown

TASKS = ("classification", "regression")
TRAITS_ATTRIBUTE = "_ensemblekit_traits"  # saved files hold it, on the plugins that they pickle


@dataclass(frozen=True)
class Traits:
    """The keywords of `register`. They are kept on the plugin, so that they reach workers with it."""

    name: str
    tasks: tuple[str, ...] = TASKS
    output: OutputKind = PROBABILITIES
    takes_codes: bool = False
    draws_blocks: bool = False

    def __post_init__(self) -> None:
        for task in self.tasks or ("",):
            if task not in TASKS:
                raise ValueError(unknown("task", task, TASKS))
        if self.output not in (PROBABILITIES, SCORES):
            raise ValueError(unknown("output", self.output, [PROBABILITIES, SCORES]))
        object.__setattr__(self, "output", OutputKind(self.output))  # users give it as text


def traits_of(plugin: Any) -> Traits:
    """What a function, a class or an instance declared. A subclass inherits all but the name."""
    name = getattr(plugin, "__name__", type(plugin).__name__)
    traits = getattr(plugin, TRAITS_ATTRIBUTE, None)
    if traits is None:
        return Traits(name)
    if TRAITS_ATTRIBUTE in getattr(plugin, "__dict__", ()) or TRAITS_ATTRIBUTE in vars(type(plugin)):
        return traits
    return replace(traits, name=name)


def marked(plugin: Any, traits: Traits, module: str | None) -> Any:
    """The plugin with these traits, as declared in `module`.

    The traits go on a copy if the plugin already has others, or if a worker would import it without them.
    """
    defined_elsewhere = getattr(plugin, "__module__", None) != module
    lost_on_import = defined_elsewhere and traits != Traits(traits.name)
    has_other_traits = getattr(plugin, "__dict__", {}).get(TRAITS_ATTRIBUTE, traits) != traits
    if not (lost_on_import or has_other_traits):
        with suppress(AttributeError, TypeError):
            setattr(plugin, TRAITS_ATTRIBUTE, traits)
            return plugin
    attributes = {TRAITS_ATTRIBUTE: traits, "__doc__": plugin.__doc__}
    if isclass(plugin):
        return type(plugin.__name__, (plugin,), attributes | {"__module__": module})
    is_object = hasattr(plugin, "combine") or hasattr(plugin, "predict")
    duplicate = copy(plugin) if is_object else partial(plugin)
    vars(duplicate).update(attributes)
    return duplicate
