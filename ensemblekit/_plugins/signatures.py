"""Reading a plugin's signature, by which it asks for its inputs."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from inspect import Parameter, signature
from typing import Any


def _parameters(function: Callable[..., Any]) -> tuple[Parameter, ...]:
    return tuple(signature(function).parameters.values())


_cached_parameters = lru_cache(maxsize=256)(_parameters)


def parameters_of(function: Any) -> tuple[Parameter, ...]:
    """The parameters of a function, a constructor or a bound method."""
    if hasattr(function, "__func__"):  # caching the bound method would keep its object alive
        return _cached_parameters(function.__func__)[1:]
    if isinstance(function, Hashable):
        return _cached_parameters(function)
    return _parameters(function)


def parameter_names(function: Any) -> set[str]:
    return {parameter.name for parameter in parameters_of(function)}
