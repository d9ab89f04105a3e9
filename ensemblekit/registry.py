"""The two tables of plugins, by name: combiners and samplers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ensemblekit.wording import unknown

Plugin = TypeVar("Plugin")
TASKS = ("classification", "regression")


@dataclass(frozen=True)
class Traits:
    """What a plugin declares. It is kept on the plugin, so that it reaches workers with it."""

    name: str
    tasks: tuple[str, ...] = TASKS
    output: Literal["probabilities", "scores"] = "probabilities"
    takes_codes: bool = False


def traits_of(plugin: Any) -> Traits:
    """What a function, a class or an instance declared; the defaults if it was never registered."""
    return getattr(plugin, "_ensemblekit_traits", None) or Traits(getattr(plugin, "__name__", type(plugin).__name__))


def origin_of(plugin: Any) -> str:
    """Where a plugin was defined."""
    return f"{plugin.__module__}.{getattr(plugin, '__qualname__', type(plugin).__qualname__)}"


class UnknownName(KeyError, ValueError):
    """A name that is not in the table asked."""

    __str__ = ValueError.__str__  # KeyError would print the sentence in quotes


class Registry(Mapping[str, Any]):
    """Plugins of one kind, by name."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._plugins: dict[str, Any] = {}

    def register(
        self,
        name: str,
        *,
        replace: bool = False,
        tasks: str | tuple[str, ...] = TASKS,
        output: Literal["probabilities", "scores"] = "probabilities",
        takes_codes: bool = False,
    ) -> Callable[[Plugin], Plugin]:
        """A decorator that makes a function or class known by `name`, and returns it.

        Parameters
        ----------
        replace
            Take the name from a plugin defined elsewhere. Defining the same plugin again needs no flag.
        tasks
            ``"classification"`` or ``"regression"``, for a plugin that serves just one.
        output
            ``"scores"`` for a combiner whose class supports only order the rows. They are not normalised, and
            metrics that need probabilities are refused.
        takes_codes
            When every member gives hard labels, pass them as class positions of shape (members, rows), with -1
            for absent, in place of one-hot supports.
        """
        if not isinstance(name, str):
            raise TypeError(f'Give the {self.kind} a name: @ek.{self.kind}s.register("my_name").')
        traits = Traits(name, (tasks,) if isinstance(tasks, str) else tuple(tasks), output, takes_codes)
        if strange := set(traits.tasks) - set(TASKS):
            raise ValueError(unknown("task", strange.pop(), TASKS))
        if output not in ("probabilities", "scores"):
            raise ValueError(unknown("output", output, ["probabilities", "scores"]))

        def add(plugin: Plugin) -> Plugin:
            holder = self._plugins.get(name, plugin)
            if not replace and origin_of(holder) != origin_of(plugin):
                raise ValueError(
                    f"The {self.kind} name {name!r} belongs to {origin_of(holder)}, so {origin_of(plugin)} cannot "
                    "have it. Choose another name, or pass replace=True."
                )
            plugin._ensemblekit_traits = traits  # type: ignore[attr-defined]
            self._plugins[name] = plugin
            return plugin

        return add

    def __getitem__(self, name: str) -> Any:
        if name not in self._plugins:
            raise UnknownName(unknown(self.kind, name, self))
        return self._plugins[name]

    def __contains__(self, name: object) -> bool:
        return name in self._plugins

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._plugins))

    def __len__(self) -> int:
        return len(self._plugins)

    def __repr__(self) -> str:
        return f"{self.kind}s: {', '.join(self)}"


combiners = Registry("combiner")
samplers = Registry("sampler")
