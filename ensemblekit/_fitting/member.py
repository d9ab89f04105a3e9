"""Members with their fits, and the job that they share."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ensemblekit._data.outputs import average, scatter
from ensemblekit._data.splits import Splits
from ensemblekit._fitting.cache import Cache
from ensemblekit._fitting.fingerprint import fingerprint
from ensemblekit._members.inspection import is_frozen
from ensemblekit._members.model import Model
from ensemblekit._plugins.workers import Plugins, plugins_named_in
from ensemblekit._utils.arrays import Array

# A fit is named by the splits whose test rows it must not see: one for a fold, two for a nested fit, none for a refit.
Key = tuple[int, ...]
REFIT: Key = ()


@dataclass(frozen=True, eq=False)
class Job:
    """What the members of one `cross_fit` share. `y` holds the user's own labels."""

    X: Any
    y: Array
    classes: Array | None
    groups: Array | None
    sample_weight: Array | None
    splits: Splits
    n_jobs: int | None
    seed: int
    cache: Cache | None = None
    keep_models: bool = True

    def __getstate__(self) -> dict[str, Any]:
        """The cache is a folder on this machine, so it goes neither to workers nor into files."""
        return {name: value for name, value in vars(self).items() if name not in ("cache", "fingerprint")}

    @cached_property
    def fingerprint(self) -> str:
        splits = self.splits.pairs, self.splits.out_of_bag
        return fingerprint([self.X, self.y, self.classes, self.groups, self.sample_weight, splits, self.seed])

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def folds(self) -> list[Key]:
        return [(number,) for number in range(len(self.splits.pairs))]


@dataclass(frozen=True)
class Fit:
    """One fit's predictions of the rows that it did not see. A nested fit's model is not kept."""

    model: Model | None
    column: Array | None = None
    margins: Array | None = None


@dataclass(eq=False)
class Member:
    """An estimator and the fits made of it so far. Pools share members, so nothing is fitted twice.

    `plugins` is what the names in the estimator meant at the start, and so in every fit, wherever and whenever made.
    """

    name: str
    estimator: Any
    job: Job
    fits: dict[Key, Fit] = field(default_factory=dict)
    plugins: Plugins | None = None

    def __post_init__(self) -> None:
        if self.plugins is None:
            self.plugins = plugins_named_in(self.estimator)

    @property
    def finished(self) -> bool:
        return all(key in self.fits for key in self.job.folds)

    def assemble(self, keys: list[Key]) -> tuple[Array, Array | None]:
        """The predictions and margins of these fits, each at its own rows."""
        splits = self.job.splits
        columns = [(splits.test(key), c) for key in keys if (c := self.fits[key].column) is not None]
        margins = [(splits.test(key), m) for key in keys if (m := self.fits[key].margins) is not None]
        return scatter(columns, splits.n_rows), scatter(margins, splits.n_rows) if margins else None

    def held_out(self) -> tuple[Array, Array | None]:
        """The out-of-fold predictions and margins, averaged over repeats."""
        repeats = self.job.splits.repeats
        result = average_outputs([self.assemble([(n,) for n in repeat]) for repeat in repeats], self.job.n_classes)
        if len(repeats) == 1:  # the pool now holds these very numbers
            self.fits.update({key: Fit(self.fits[key].model) for key in self.job.folds})
        return result

    def without_models(self) -> "Member":
        """The same predictions. A frozen member's model is the member itself, and stays."""
        if is_frozen(self.estimator):
            return self
        return replace(self, fits={key: replace(fit, model=None) for key, fit in self.fits.items() if key != REFIT})

    def keys_to_predict(self, refit: bool) -> list[Key]:
        """The fits that predict new rows."""
        if is_frozen(self.estimator) or self.job.splits.out_of_bag:
            return self.job.folds[:1]
        return [REFIT] if refit else self.job.folds


def average_outputs(outputs: list[tuple[Array, Array | None]], n_classes: int) -> tuple[Array, Array | None]:
    """The mean of several models' (column, margins)."""
    if len(outputs) == 1:
        return outputs[0]
    margins = [margin for _, margin in outputs if margin is not None]
    return average([column for column, _ in outputs], n_classes), average(margins, 0) if margins else None
