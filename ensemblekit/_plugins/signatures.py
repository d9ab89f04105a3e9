"""Reading a plugin's signature, by which it asks for its inputs."""

from collections.abc import Callable
from functools import lru_cache
from inspect import Parameter, signature
from typing import Any


@lru_cache(maxsize=256)
def _signature(function: Callable[..., Any]) -> tuple[Parameter, ...]:
    return tuple(signature(function).parameters.values())


def parameters_of(function: Any) -> tuple[Parameter, ...]:
    """The parameters of a function, a constructor or a bound method."""
    if hasattr(function, "__func__"):
        return _signature(function.__func__)[1:]
    return _signature(function) if getattr(function, "__hash__", None) else _signature.__wrapped__(function)


def parameter_names(function: Any) -> set[str]:
    return {parameter.name for parameter in parameters_of(function)}
