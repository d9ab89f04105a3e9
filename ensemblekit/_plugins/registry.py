"""The two tables of plugins, by name: combiners and samplers."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from importlib.metadata import EntryPoint, entry_points
from inspect import ismodule
from threading import RLock
from traceback import walk_tb
from typing import Any, Literal, TypeVar, cast

from ensemblekit._data.outputs import (
    OutputKind,
)
from ensemblekit._plugins.origins import BUILT_IN, Origin, folder_of
from ensemblekit._plugins.table import COLUMNS, PluginTable, row_of
from ensemblekit._plugins.traits import TASKS, Traits, marked, traits_of
from ensemblekit._utils.messages import UnknownNameError, unknown

Plugin = TypeVar("Plugin")


@dataclass(frozen=True)
class Source:
    """An installed package, or a plugin file with its `folder` and the name of the `module` that it runs as."""

    name: str
    folder: str | None = None
    module: str | None = None

    def holds(self, module: str) -> bool:
        return self.folder is None or folder_of(module.partition(".")[0]) == self.folder


@dataclass(frozen=True, eq=False)
class Entry:
    """A registered plugin. It is `stale` while its folder is loaded again, and then gives way to its successor."""

    plugin: Any
    origin: Origin
    source: Source | None = None
    stale: bool = False


failures: dict[Source, str] = {}
packages_tried: set[str] = set()
# The plugins, by kind and name, that the estimator at work brought from another process. They come first.
plugin_overrides: ContextVar[Mapping[tuple[str, str], Any] | None] = ContextVar("visiting", default=None)
_loading: ContextVar[Source | None] = ContextVar("loading", default=None)
_lock = RLock()


class Registry(Mapping[str, Any]):
    """Plugins of one kind, by name. Printing it shows `table()`."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.entries: dict[str, tuple[Entry, ...]] = {}  # the last holds the name, and hides those before it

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
            Take the name from a plugin defined elsewhere, until `remove`. Running a cell again needs no flag.
        tasks
            ``"classification"`` or ``"regression"``, for a plugin that serves just one.
        output
            ``"scores"`` for a combiner whose class supports only order the rows. They are not normalised, and
            metrics that need probabilities are refused.
        takes_codes
            When every member gives hard labels, pass them as class positions of shape (members, rows), with -1
            for absent, in place of one-hot supports.
        """
        if not isinstance(name, str) or not name:
            raise TypeError(f'Give the {self.kind} a name: @ek.{self.kind}s.register("my_name").')
        traits = Traits(
            name, (tasks,) if isinstance(tasks, str) else tuple(tasks), cast(OutputKind, output), takes_codes
        )

        def add(plugin: Plugin) -> Plugin:
            origin = Origin.of(plugin, sys._getframe(1))
            if origin.place != BUILT_IN and _loading.get() is None:
                self._load_packages(name, importing=origin.home)
            return self._add(plugin, traits, origin, replace)

        return add

    def _add(self, plugin: Any, traits: Traits, origin: Origin, override: bool = False) -> Any:
        name, source, module = traits.name, _loading.get(), origin.home
        if not (callable(plugin) or hasattr(plugin, "combine") or hasattr(plugin, "predict")):
            raise TypeError(f"The {self.kind} {name!r} must be a function or a class, not {plugin!r}.")
        if source is not None and not source.holds(module):
            source = None  # a library that a plugin file imports registers once, so it must outlast a reload
        if source is not None:
            origin = replace(origin, place=source.name)
            # A package loads at no set moment, so a name that it took would change its meaning halfway.
            override = override and source.folder is not None
        entries = list(self.entries.get(name, ()))
        own = next((entry for entry in entries if entry.stale or origin.repeats(entry.origin)), None)
        if (earlier := entries[: entries.index(own)] if own else entries) and not override:
            holder = earlier[-1].origin
            ways = ["Choose another name"]
            ways += ["pass replace=True to register"] if source is None or source.folder else []
            ways += [f"call ek.{self.kind}s.remove({name!r}) first"] if holder.place != BUILT_IN else []
            raise ValueError(
                f"The {self.kind} name {name!r} belongs to {holder}, so {origin} cannot have it. {', or '.join(ways)}."
            )
        new = Entry(marked(plugin, traits, module), origin, source)
        if override or own is None:
            self.entries[name] = (*(entry for entry in entries if entry is not own), new)
        else:
            self.entries[name] = tuple(new if entry is own else entry for entry in entries)
        return new.plugin

    def remove(self, name: str) -> None:
        """Forget a plugin. If it replaced another, such as a built-in, that one has the name again."""
        self[name]
        if (last := self.entries[name][-1]).origin.place == BUILT_IN:
            raise ValueError(f"The {self.kind} {name!r} is built in. To use the name, register with replace=True.")
        self.rewrite(lambda entry: None if entry is last else entry)

    def rewrite(self, change: Callable[[Entry], Entry | None]) -> None:
        """Replace each entry, or drop it where `change` gives None."""
        changed = {name: tuple(filter(None, map(change, entries))) for name, entries in self.entries.items()}
        self.entries = {name: entries for name, entries in changed.items() if entries}

    def added(self) -> dict[str, Any]:
        """The plugins loaded so far that are not built in."""
        return {name: last.plugin for name, (*_, last) in self.entries.items() if last.origin.place != BUILT_IN}

    def table(self) -> PluginTable:
        """A row for each plugin (`tasks`, `origin`, `summary`), and for each source that failed, with its `error`."""
        rows = []
        for name in self:
            *hidden, last = self.entries[name]
            place = last.origin.place + (f", replacing {hidden[-1].origin.place}" if hidden else "")
            rows.append(row_of(name, last.plugin, place))
        rows += [[source.name, "", source.name, "", error] for source, error in failures.items()]
        return PluginTable(rows, columns=COLUMNS).set_index("name")

    def _load_packages(self, name: object = None, importing: str = "") -> None:
        """Load the installed packages that offer this name, or all, but not one that is being imported anyway."""
        with _lock:
            for point in entry_points(group=f"ensemblekit.{self.kind}s"):
                if name in (None, point.name) and point.module.partition(".")[0] != importing.partition(".")[0]:
                    _load_package(point)

    def __getitem__(self, name: str) -> Any:
        if parcel := (plugin_overrides.get() or {}).get((self.kind, name)):
            return parcel.open()
        if name not in self:
            message = unknown(
                self.kind, name, [*self, *(n for kind, n in plugin_overrides.get() or () if kind == self.kind)]
            )
            raise UnknownNameError(
                "\n".join([message, *(f"{s.name} failed to load: {e}" for s, e in failures.items())])
            )
        return self.entries[name][-1].plugin

    def __contains__(self, name: object) -> bool:
        if (self.kind, name) in (plugin_overrides.get() or ()):
            return True
        for offering in (name, None):  # a package may register more names than it lists
            if name not in self.entries:
                self._load_packages(offering)
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        self._load_packages()
        return iter(sorted(self.entries))

    def __len__(self) -> int:
        self._load_packages()
        return len(self.entries)

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str | None:
        return self.table()._repr_html_()

    def __reduce__(self) -> str:
        return f"{self.kind}s"  # a plugin that refers to the registry does not take a copy of it along


combiners = Registry("combiner")
samplers = Registry("sampler")
REGISTRIES = (combiners, samplers)


@contextmanager
def all_or_nothing(source: Source) -> Iterator[None]:
    """Credit what is registered inside to `source`. On an error, undo it all and note the error."""
    before, token = [dict(registry.entries) for registry in REGISTRIES], _loading.set(source)
    try:
        yield
    except BaseException as error:
        for registry, entries in zip(REGISTRIES, before):
            registry.entries = entries
        if not isinstance(error, Exception | SystemExit):
            raise
        lines = [
            line for frame, line in walk_tb(error.__traceback__) if frame.f_globals.get("__name__") == source.module
        ]
        failures[source] = f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
    finally:
        _loading.reset(token)


def _load_package(offer: EntryPoint) -> None:
    """Register every entry point of the package that makes this offer."""
    assert offer.dist is not None
    if offer.dist.name in packages_tried:
        return
    packages_tried.add(offer.dist.name)
    with all_or_nothing(Source(f"package {offer.dist.name}")):
        for registry in REGISTRIES:
            for point in offer.dist.entry_points.select(group=f"ensemblekit.{registry.kind}s"):
                plugin = point.load()  # a module registers its plugins itself, and a decorated one is here already
                if not ismodule(plugin) and all(e.plugin is not plugin for e in registry.entries.get(point.name, ())):
                    traits = replace(traits_of(plugin), name=point.name)
                    registry._add(plugin, traits, Origin(point.module, point.module, point.attr))
