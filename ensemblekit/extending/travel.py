"""How a plugin that is known by name gets to another process, whose registries are fresh."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np

from ensemblekit.pickling import Luggage, Parcel
from ensemblekit.registry import REGISTRIES, Registry, combiners, samplers, visiting

Plugins = Mapping[tuple[str, str], Parcel]  # by kind and name
NAMING = {"combiner": combiners, "plugin": combiners, "sampler": samplers}  # the parameters that take names


@contextmanager
def using(plugins: Plugins | None) -> Iterator[None]:
    """Inside, these names mean these plugins, whatever the registries hold."""
    token = visiting.set({**(visiting.get() or {}), **(plugins or {})})
    try:
        yield
    finally:
        visiting.reset(token)


def plugins_named_in(estimator: Any) -> Plugins:
    """What the names in an estimator's parameters mean now, at any depth and in a search's grid too."""
    found: dict[tuple[str, str], Parcel] = {}
    seen = set()

    def visit(value: Any, registry: Registry | None) -> None:
        if isinstance(value, str):
            if registry is not None and value in registry:
                found[registry.kind, value] = _parcel(registry, value)
        elif isinstance(value, list | tuple) or (registry is not None and isinstance(value, np.ndarray)):
            for item in value:
                visit(item, registry)
        elif isinstance(value, dict):
            for key, item in value.items():
                if item is not None and not str(key).endswith("_"):
                    visit(item, NAMING.get(str(key).rpartition("__")[2]))
        elif hasattr(type(value), "get_params") and id(value) not in seen:
            seen.add(id(value))
            with value._own_plugins() if isinstance(value, Traveller) else nullcontext():
                visit(getattr(value, "__dict__", {}), None)

    visit(estimator, None)
    return found


def _parcel(registry: Registry, name: str) -> Parcel:
    return (visiting.get() or {}).get((registry.kind, name)) or Parcel(f"The {registry.kind} {name!r}", registry[name])


class Traveller:
    """An estimator that takes the user's plugins along when it is pickled, for use in other processes only.

    Until it is fitted it takes them all, as a search sets the names of its grid in the worker.
    """

    _takes_along: ClassVar[tuple[Registry, ...]] = REGISTRIES
    _luggage: Luggage | None = None

    def _own_plugins(self) -> AbstractContextManager[None]:
        return using(self._luggage.parcels if self._luggage else None)

    def _sharing_luggage(self, twin: Self) -> Self:
        """A clone keeps the plugins in use, as it may be fitted in another thread."""
        if self._luggage or visiting.get():
            twin._luggage = self._luggage or Luggage(visiting.get() or {})
        return twin

    def _pack(self) -> Luggage:
        if any(name.endswith("_") for name in vars(self)):
            return Luggage(plugins_named_in(self))
        added = {(r.kind, name): _parcel(r, name) for r in self._takes_along for name in r.added()}
        return Luggage({**added, **(visiting.get() or {})})

    def __sklearn_clone__(self) -> Self:
        return self._sharing_luggage(super().__sklearn_clone__())  # type: ignore[misc]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_luggage": self._luggage or self._pack()}  # type: ignore[dict-item]

    def __setstate__(self, state: dict[str, Any]) -> None:
        luggage = state.pop("_luggage", None)
        super().__setstate__(state)  # type: ignore[misc]
        if luggage and luggage.parcels and not luggage.at_home:
            self._luggage = luggage
