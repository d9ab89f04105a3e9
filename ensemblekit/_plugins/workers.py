"""How a plugin that is known by name gets to another process, whose registries are fresh."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np

from ensemblekit._plugins.pickling import DeferredPickle, PluginBundle
from ensemblekit._plugins.registry import REGISTRIES, Registry, combiners, plugin_overrides, samplers

Plugins = Mapping[tuple[str, str], DeferredPickle]  # by kind and name
NAMING = {"combiner": combiners, "plugin": combiners, "sampler": samplers}  # the parameters that take names


@contextmanager
def use_plugins(plugins: Plugins | None) -> Iterator[None]:
    """Inside, these names mean these plugins, whatever the registries hold."""
    token = plugin_overrides.set({**(plugin_overrides.get() or {}), **(plugins or {})})
    try:
        yield
    finally:
        plugin_overrides.reset(token)


def plugins_named_in(estimator: Any) -> Plugins:
    """What the names in an estimator's parameters mean now, at any depth and in a search's grid too."""
    found: dict[tuple[str, str], DeferredPickle] = {}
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
            with value._use_bundled_plugins() if isinstance(value, PluginBundleMixin) else nullcontext():
                visit(getattr(value, "__dict__", {}), None)

    visit(estimator, None)
    return found


def _parcel(registry: Registry, name: str) -> DeferredPickle:
    return (plugin_overrides.get() or {}).get((registry.kind, name)) or DeferredPickle(
        f"The {registry.kind} {name!r}", registry[name]
    )


class PluginBundleMixin:
    """An estimator that takes the user's plugins along when it is pickled, for use in other processes only.

    Until it is fitted it takes them all, as a search sets the names of its grid in the worker.
    """

    _bundled_registries: ClassVar[tuple[Registry, ...]] = REGISTRIES
    _plugin_bundle: PluginBundle | None = None

    def _use_bundled_plugins(self) -> AbstractContextManager[None]:
        return use_plugins(self._plugin_bundle.parcels if self._plugin_bundle else None)

    def _share_plugin_bundle(self, twin: Self) -> Self:
        """A clone keeps the plugins in use, as it may be fitted in another thread."""
        if self._plugin_bundle or plugin_overrides.get():
            twin._plugin_bundle = self._plugin_bundle or PluginBundle(plugin_overrides.get() or {})
        return twin

    def _pack(self) -> PluginBundle:
        if any(name.endswith("_") for name in vars(self)):
            return PluginBundle(plugins_named_in(self))
        added = {(r.kind, name): _parcel(r, name) for r in self._bundled_registries for name in r.added()}
        return PluginBundle({**added, **(plugin_overrides.get() or {})})

    def __sklearn_clone__(self) -> Self:
        return self._share_plugin_bundle(super().__sklearn_clone__())  # type: ignore[misc]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_plugin_bundle": self._plugin_bundle or self._pack()}  # type: ignore[dict-item]

    def __setstate__(self, state: dict[str, Any]) -> None:
        luggage = state.pop("_plugin_bundle", None)
        super().__setstate__(state)  # type: ignore[misc]
        if luggage and luggage.parcels and not luggage.at_home:
            self._plugin_bundle = luggage
