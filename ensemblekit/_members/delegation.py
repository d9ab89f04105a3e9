"""Let a search, a stack or any other meta-estimator hand the fits of its parts back to the kit.

A meta-estimator clones and fits its parts where the kit cannot reach them. So while it is fitted, each part has a
subclass whose `fit` calls the kit. A part takes its own class back as its fit begins, so no fitted model has it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest

from ensemblekit._members.parts import all_parts, unfitted_copy

ROWS = "row_numbers"  # the metadata by which a part learns which of the meta-estimator's rows it got
# Called with the part, the name of the method, X, y, the weights and the row numbers.
FitPart = Callable[[Any, str, Any, Any, Any, Any], Any]


@contextmanager
def delegating(parts: list[Any], fit_part: FitPart, takes_weights: Callable[[Any], bool]) -> Iterator[None]:
    """Within this, fitting one of the parts, or a clone of one, calls `fit_part`."""
    distinct = {id(part): part for part in parts}.values()
    try:
        for part in distinct:
            part.__class__ = _delegating_class(part.__class__, fit_part, takes_weights(part))
        yield
    finally:
        for part in distinct:
            _restore_class(part)


def _restore_class(estimator: Any) -> None:
    estimator.__class__ = getattr(estimator.__class__, "_plain_class", estimator.__class__)


def _delegating_class(base: type, fit_part: FitPart, takes_weights: bool) -> type:
    def delegate(method: str) -> Callable[..., Any]:
        def call(part: Any, X: Any, y: Any, rows: Any, options: dict[str, Any]) -> Any:
            for inner in all_parts(part):  # a search puts its candidates inside
                _restore_class(inner)
            options = {name: value for name, value in options.items() if value is not None}
            if options.keys() - {"sample_weight"}:  # a wrapper that passes eval_set, say, knows how to train it
                return getattr(part, method)(X, y, **options)
            return fit_part(part, method, X, y, options.get("sample_weight"), rows)

        def weighted(
            self: Any, X: Any, y: Any = None, sample_weight: Any = None, row_numbers: Any = None, **options: Any
        ) -> Any:
            return call(self, X, y, row_numbers, options | {"sample_weight": sample_weight})

        def unweighted(self: Any, X: Any, y: Any = None, *, row_numbers: Any = None, **options: Any) -> Any:
            return call(self, X, y, row_numbers, options)

        return weighted if takes_weights else unweighted  # scikit-learn reads the signature

    def get_metadata_routing(self: Any) -> Any:
        request = MetadataRequest(owner=base.__name__)
        request.fit.add_request(param=ROWS, alias=True)
        request.fit.add_request(param="sample_weight", alias=takes_weights)
        return request

    def clone(self: Any) -> Any:
        plain = copy(self)
        _restore_class(plain)
        cloned = unfitted_copy(plain)
        cloned.__class__ = self.__class__
        return cloned

    methods = {method: delegate(method) for method in ("fit", "fit_transform") if hasattr(base, method)}
    hooks = {"get_metadata_routing": get_metadata_routing, "__sklearn_clone__": clone}
    return type(base)(base.__name__, (base,), {"__module__": __name__, "_plain_class": base, **methods, **hooks})
