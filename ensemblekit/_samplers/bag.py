"""`bag`: copies of one estimator, each trained on a sample of its own."""

from numbers import Integral
from typing import Any

from sklearn.base import clone

from ensemblekit._members.inspection import final_step, is_frozen, named_members
from ensemblekit._members.wrappers import Wrapper
from ensemblekit._samplers.bagged import Bagged
from ensemblekit._samplers.protocol import Sampler
from ensemblekit._utils.messages import listing

MAX_MEMBERS = 100_000


class Bag(dict[str, Any]):
    """Members by name. Joined with ``|`` as plain dicts, one bag would replace another of the same name."""

    def __or__(self, other: Any) -> "Bag":  # type: ignore[override]
        return Bag(self).__ior__(other)

    def __ror__(self, other: Any) -> "Bag":  # type: ignore[override]
        return Bag({**other, **self})

    def __ior__(self, other: Any) -> "Bag":  # type: ignore[override]
        if isinstance(other, Bag) and (shared := [name for name in other if name in self]):
            raise ValueError(f"Both bags have members named {listing(shared, 2)}. Give each ek.bag its own name=.")
        self.update(other)
        return self

    def __sklearn_clone__(self) -> "Bag":
        return Bag(clone(dict(self), safe=False))


def bag(
    estimator: Any, n: int = 100, sampler: Any = "bootstrap", name: str | None = None, **params: Any
) -> dict[str, Any]:
    """Members that are copies of one estimator, each with its own sample and seed, for `cross_fit` or the estimators.

    With ``cv="oob"`` each is fitted once, and predicts the rows that its sample left out.

    Parameters
    ----------
    estimator
        Any member. Inside an `ek.View`, the samples are drawn from the view's rows and columns.
    n
        How many copies.
    sampler
        A name from `ek.samplers`, a function, an `ek.Sampler`, or a list of a row sampler and a column sampler.
    name
        What the members' names start with; by default the estimator's and the sampler's. Each member's sample follows
        from its name and the `random_state` of `cross_fit`.
    **params
        The sampler's parameters, such as ``size``.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> pool = ek.cross_fit(bag(DecisionTreeClassifier(), 30, "patches"), X, y, cv="oob")
    >>> print(f"{pool.scores('accuracy').mean():.1f} {(ek.blend(pool, 'mean').predict() == y).mean():.1f}")
    0.9 1.0
    """
    named_members([estimator])
    if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= MAX_MEMBERS:
        raise ValueError(f"n must be a whole number of members from 1 to {MAX_MEMBERS:,}, not {n!r}.")
    sampler = Sampler(sampler, **params)  # the object, since a worker's registry may not know the name
    member = inner = _bagged(clone(estimator, safe=False), sampler)
    while isinstance(inner, Wrapper):
        inner = inner.estimator
    kind = type(final_step(inner)).__name__.lower().removesuffix("classifier").removesuffix("regressor")
    name = f"{kind}-{sampler.name}".lstrip("-") if name is None else name
    return Bag({f"{name}-{number}": clone(member) for number in range(n)})


def _bagged(estimator: Any, sampler: Sampler) -> Any:
    if is_frozen(estimator):
        raise ValueError("A frozen estimator cannot be trained on samples. Bag the unfitted estimator.")
    if isinstance(estimator, Wrapper) and not isinstance(estimator, Bagged):
        return estimator.set_params(estimator=_bagged(estimator.estimator, sampler))
    return Bagged(estimator, sampler)
