"""Small made-up pools on which to try a combiner."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, softmax

from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import ALL, Array, Rows

ROWS = 120  # enough for `auto` to fit all its layers


@dataclass(frozen=True, eq=False)
class Problem:
    """Members' predictions by name, with NaN for absent, and the truth. `n_classes` is 0 for regression."""

    description: str
    members: dict[str, Array]
    y: Array
    n_classes: int
    row_metadata: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def made_up(cls, n_classes: int, labels: bool = False, n_members: int = 5, seed: int = 0) -> "Problem":
        """Members with errors of growing size. Numbers lie between 0 and 1, where every rule is defined."""
        rng = np.random.default_rng(seed)
        y: Array = rng.integers(n_classes, size=ROWS) if n_classes else rng.normal(size=ROWS)
        signal = 1.5 * np.eye(n_classes)[y] if n_classes else y
        members = {}
        for number in range(n_members):
            noisy = signal + (1 + number / 5) * rng.normal(size=signal.shape)
            values = softmax(noisy, axis=1) if n_classes else expit(noisy)
            members[f"m{number}"] = values.argmax(axis=1).astype(float) if n_classes and labels else values
        kind = f"{'labels' if labels else 'probabilities'} of {n_classes} classes" if n_classes else "numbers"
        description = f"{n_members} members giving {kind} for {ROWS} rows"
        return cls(description, members, y if n_classes else expit(y), n_classes, {"X": rng.normal(size=(ROWS, 7))})

    @property
    def task(self) -> str:
        return "classification" if self.n_classes else "regression"

    def pool(self, rows: Rows = ALL) -> Pool:
        members = {name: values[rows] for name, values in self.members.items()}
        row_metadata = {name: values[rows] for name, values in self.row_metadata.items()}
        classes = range(self.n_classes) if self.n_classes else None
        return Pool.from_predictions(members, self.y[rows], classes, self.task, **row_metadata)  # type: ignore[arg-type]

    def only(self, names: list[str]) -> "Problem":
        return replace(self, members={name: self.members[name] for name in names})

    def where(self, present: Array) -> "Problem":
        """With the members present only where these booleans of shape (members, rows) say."""
        pairs = zip(self.members.items(), present)
        return replace(self, members={name: np.where(mask, values.T, np.nan).T for (name, values), mask in pairs})

    def with_gaps(self) -> "Problem":
        """Each member but the first is absent on some rows."""
        present = np.random.default_rng(0).random((len(self.members), ROWS)) > 0.3
        present[0] = True
        return replace(self.where(present), description=f"{self.description}, some absent")

    def oddities(self) -> dict[str, "Problem"]:
        """Variants on which a division or a logarithm tends to fail."""
        name, first = next(iter(self.members.items()))
        perfect = np.eye(self.n_classes)[self.y] if first.ndim == 2 else self.y.astype(float)
        extras = {
            "a perfect member": perfect,
            "a constant member": np.broadcast_to(first[0], first.shape),
            "a duplicated member": first,
        }
        return {what: replace(self, members=self.members | {"odd": extra}) for what, extra in extras.items()} | {
            "one member alone": self.only([name]),
            "members that all agree": replace(self, members=dict.fromkeys(self.members, first)),
            "a target of one value": replace(self, y=np.full_like(self.y, self.y[0])),
        }
