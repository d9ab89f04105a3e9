"""Find the fitted models that a member's functions name, and which of them it predicts with.

Naming one proves nothing, as a function may only copy its parameters or fit it again. So a trial fit watches them.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import MethodType
from typing import Any

from ensemblekit._members.pretrained import Pretrained
from ensemblekit._plugins.own_code import is_own_function, variables_of

USES = ("predict", "predict_proba", "predict_log_proba", "decision_function", "transform", "apply", "get_booster")
FITS = ("fit", "fit_transform")


def learned_attributes(estimator: Any) -> list[str]:
    return [name for name, value in vars(estimator).items() if name.endswith("_") and value is not None]


def models_in_code(value: Any, seen: set[int], in_code: bool = False) -> Iterator[Any]:
    """The fitted models that a fresh copy of a member reaches through variables, defaults or partials."""
    if id(value) in seen or isinstance(value, Pretrained | type):
        return
    seen.add(id(value))
    is_code = is_own_function(value) or isinstance(value, partial | MethodType)
    if in_code and _is_estimator(value) and _is_fitted(value):
        yield value
        return
    for item in _contents(value):
        if not isinstance(item, str | int | float | None):
            yield from models_in_code(item, seen, in_code or is_code)


def trainable_in_code(value: Any, seen: set[int]) -> Iterator[Any]:
    """The estimators and networks, fitted or not, that a function reaches through variables, defaults or partials."""
    if id(value) in seen or isinstance(value, Pretrained | type):
        return
    seen.add(id(value))
    if _is_estimator(value) or hasattr(type(value), "state_dict"):
        yield value
        return
    for item in _contents(value):
        if not isinstance(item, str | int | float | None):
            yield from trainable_in_code(item, seen)


def _is_estimator(value: Any) -> bool:
    return hasattr(type(value), "fit") and hasattr(value, "__dict__")


def _is_fitted(estimator: Any) -> bool:
    if hasattr(estimator, "__sklearn_is_fitted__"):
        with suppress(Exception):
            return bool(estimator.__sklearn_is_fitted__())
    return bool(learned_attributes(estimator))


def _contents(value: Any) -> Any:
    if is_own_function(value):
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return [*variables_of(value).values(), *defaults]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType):
        return [value.__self__]
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple):
        return value
    if _is_estimator(value):
        return [*vars(value).values(), *filter(is_own_function, vars(type(value)).values())]
    return ()


def used_as_fitted(models: list[Any], trial: Callable[[], Any]) -> list[Any]:
    """The models whose present fit the trial uses. One that it fits again first does not count."""
    used: dict[int, Any] = {}
    classes = [type(model) for model in models]
    try:
        for model in models:
            with suppress(TypeError):  # its class cannot be changed
                model.__class__ = _watched_class(type(model), partial(used.setdefault, id(model), model))
        with suppress(Exception):  # the real fits will report it
            trial()
    finally:
        for model, plain in zip(models, classes):
            if type(model) is not plain:
                model.__class__ = plain
    return list(used.values())


def _watched_class(plain: type, note_use: Callable[[], Any]) -> type:
    def getattribute(model: Any, name: str) -> Any:
        value = plain.__getattribute__(model, name)  # type: ignore[call-arg, arg-type]
        if name == "booster_":  # LightGBM's init_model goes on from it
            note_use()
        if name not in USES + FITS:
            return value

        def call(*args: Any, **options: Any) -> Any:
            if name in USES:
                note_use()
            elif not getattr(model, "warm_start", False):
                model.__class__ = plain
            return value(*args, **options)

        call.__wrapped__ = value  # type: ignore[attr-defined]
        return call

    return type(plain)(plain.__name__, (plain,), {"__getattribute__": getattribute, "__module__": plain.__module__})
