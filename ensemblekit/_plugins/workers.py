"""How a plugin that is known by name gets to another process, whose registries hold only the built-ins."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np

from ensemblekit._plugins.pickling import PROCESS, DeferredPickle, PluginBundle
from ensemblekit._plugins.registry import REGISTRIES, Plugins, Registry, plugin_overrides


@contextmanager
def use_plugins(plugins: Plugins | None) -> Iterator[None]:
    """Inside the block, these names mean these plugins, whatever the registries hold."""
    token = plugin_overrides.set({**plugin_overrides.get(), **(plugins or {})})
    try:
        yield
    finally:
        plugin_overrides.reset(token)


def plugins_named_in(estimator: Any) -> Plugins:
    """What the names in an estimator's parameters mean now, at any depth and in a search's grid too."""
    found: dict[tuple[str, str], DeferredPickle] = {}
    visited = set()

    def visit(value: Any, registry: Registry | None) -> None:
        if isinstance(value, str):
            if registry is not None and _names_plugin(registry, value):
                found[registry.kind, value] = _current_plugin(registry, value)
        elif isinstance(value, list | tuple) or (registry is not None and isinstance(value, np.ndarray)):
            for item in value:
                visit(item, registry)
        elif isinstance(value, dict):
            for key, item in value.items():
                if item is not None and not str(key).endswith("_"):
                    parameter = str(key).rpartition("__")[2]
                    visit(item, _registry_for(parameter))
        elif hasattr(type(value), "get_params") and id(value) not in visited:
            visited.add(id(value))
            with value._use_bundled_plugins() if isinstance(value, PluginBundleMixin) else nullcontext():
                visit(getattr(value, "__dict__", {}), None)

    visit(estimator, None)
    return found


def _registry_for(parameter: str) -> Registry | None:
    """The registry whose names a parameter takes."""
    kind = "combiner" if parameter == "plugin" else parameter
    return next((registry for registry in REGISTRIES if registry.kind == kind), None)


def _names_plugin(registry: Registry, name: str) -> bool:
    if registry.kind != "metric":
        return name in registry
    # Other libraries' models have a `metric` too, so only the user's own names count.
    return name in registry._added_names() or (registry.kind, name) in plugin_overrides.get()


def _current_plugin(registry: Registry, name: str) -> DeferredPickle:
    override = plugin_overrides.get().get((registry.kind, name))
    return override or DeferredPickle(f"The {registry.kind} {name!r}", registry[name])


class PluginBundleMixin:
    """An estimator that takes the user's plugins along when it is pickled, for use in other processes only.

    Until it is fitted it takes them all, because a search sets the names of its grid in the worker.
    """

    _bundled_registries: ClassVar[Sequence[Registry]] = REGISTRIES
    _plugin_bundle: PluginBundle | None = None

    def _use_bundled_plugins(self) -> AbstractContextManager[None]:
        if self._plugin_bundle is None:
            return nullcontext()
        return use_plugins(self._plugin_bundle.plugins)

    def _share_plugin_bundle(self, clone: Self) -> Self:
        """A clone keeps the plugins in use, as it may be fitted in another thread."""
        if self._plugin_bundle or plugin_overrides.get():
            clone._plugin_bundle = self._plugin_bundle or PluginBundle(plugin_overrides.get())
        return clone

    def _make_plugin_bundle(self) -> PluginBundle:
        is_fitted = any(name.endswith("_") for name in vars(self))
        if is_fitted:
            return PluginBundle(plugins_named_in(self))
        plugins: dict[tuple[str, str], DeferredPickle] = {}
        for registry in self._bundled_registries:
            plugins |= {(registry.kind, name): _current_plugin(registry, name) for name in registry._added_names()}
        return PluginBundle({**plugins, **plugin_overrides.get()})

    def __sklearn_clone__(self) -> Self:
        return self._share_plugin_bundle(super().__sklearn_clone__())  # type: ignore[misc]

    def __getstate__(self) -> dict[str, Any]:
        bundle = self._plugin_bundle or self._make_plugin_bundle()
        return {**super().__getstate__(), "_plugin_bundle": bundle}  # type: ignore[dict-item]

    def __setstate__(self, state: dict[str, Any]) -> None:
        bundle = state.pop("_plugin_bundle", None)
        super().__setstate__(state)  # type: ignore[misc]
        if bundle and bundle.plugins and bundle.process != PROCESS:
            self._plugin_bundle = bundle
