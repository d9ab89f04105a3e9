"""Small synthetic pools on which to check a combiner."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES, OutputKind
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import ALL, Array, Rows

N_ROWS = 120  # enough for `auto` to fit all its layers
N_FEATURES = 7


@dataclass(frozen=True, eq=False)
class PoolData:
    """What a pool is made from: the members' predictions by name, and the target.

    Predictions are floats, labels too, so that NaN can mean absent. `n_classes` is 0 for regression.
    """

    description: str
    kind: OutputKind
    members: dict[str, Array]
    y: Array
    n_classes: int
    row_metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def task(self) -> str:
        return "regression" if self.kind is NUMBERS else "classification"

    def pool(self, rows: Rows = ALL) -> Pool:
        members = {name: values[rows] for name, values in self.members.items()}
        row_metadata = {name: values[rows] for name, values in self.row_metadata.items()}
        classes = range(self.n_classes) if self.n_classes else None
        return Pool.from_predictions(members, self.y[rows], classes=classes, task=self.task, **row_metadata)

    def select(self, names: list[str]) -> PoolData:
        return replace(self, members={name: self.members[name] for name in names})

    def where(self, present: Array) -> PoolData:
        """The same data, with members absent wherever this mask of shape (members, rows) is False."""
        members = {}
        for (name, values), mask in zip(self.members.items(), present):
            members[name] = np.where(mask, values.T, np.nan).T
        return replace(self, members=members)

    def with_absences(self) -> PoolData:
        """The same data, with each member but the first absent on some rows."""
        present = np.random.default_rng(0).random((len(self.members), N_ROWS)) > 0.3
        present[0] = True
        return replace(self.where(present), description=f"{self.description}, some absent")

    def edge_cases(self) -> dict[str, PoolData]:
        """Variants on which a division or a logarithm tends to fail, by description."""
        name, first = next(iter(self.members.items()))
        perfect = self.y.astype(float)
        if self.kind is PROBABILITIES:
            perfect = np.eye(self.n_classes)[self.y]
        return {
            "a perfect member": self._with_member(perfect),
            "a constant member": self._with_member(np.broadcast_to(first[0], first.shape)),
            "a duplicated member": self._with_member(first),
            "one member alone": self.select([name]),
            "members that all agree": replace(self, members=dict.fromkeys(self.members, first)),
            "a target of one value": replace(self, y=np.full_like(self.y, self.y[0])),
        }

    def _with_member(self, values: Array) -> PoolData:
        return replace(self, members=self.members | {"odd": values})


def make_pool_data(kind: OutputKind, n_classes: int = 0, n_members: int = 5, seed: int = 0) -> PoolData:
    """Members with errors of growing size. Numbers lie between 0 and 1, where every rule is defined."""
    rng = np.random.default_rng(seed)
    y: Array
    if kind is NUMBERS:
        signal = rng.normal(size=N_ROWS)
        y = expit(signal)
        outputs = "numbers"
    else:
        y = rng.integers(n_classes, size=N_ROWS)
        signal = 1.5 * np.eye(n_classes)[y]
        outputs = f"{kind} of {n_classes} classes"

    members = {}
    for number in range(n_members):
        logits = signal + (1 + number / 5) * rng.normal(size=signal.shape)
        members[f"m{number}"] = _from_logits(logits, kind)
    description = f"{n_members} members giving {outputs} for {N_ROWS} rows"
    X = rng.normal(size=(N_ROWS, N_FEATURES))
    return PoolData(description, kind, members, y, n_classes, row_metadata={"X": X})


def _from_logits(logits: Array, kind: OutputKind) -> Array:
    if kind is NUMBERS:
        return expit(logits)
    if kind is LABELS:
        return logits.argmax(axis=1).astype(float)
    return softmax(logits, axis=1)
