"""What a fit knows besides X and y."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from ensemblekit._utils.arrays import Array, Rows, take

# The parameters with which a booster repeats an early-stopped fit: its rounds, and what it derived from their limit.
Stopping = dict[str, float]


class Validation(NamedTuple):
    """The rows by which a member decides when to stop training."""

    X: Any
    y: Array
    sample_weight: Array | None


@dataclass(frozen=True)
class FitContext:
    """It follows the rows into every part of a member.

    Attributes
    ----------
    sample_weight, groups
        As the user gave them.
    times
        Numbers that put the rows in time order; None if they have none.
    originals
        Equal for rows that a sampler drew more than once.
    lost_groups_in
        The class that changed the rows without saying how, so that their groups are no longer known.
    task
        Classification or regression, if it is known.
    seed
        For validation rows and a member's own folds.
    threads
        The most that one fit may use.
    stopping
        For a booster's refit, which then needs no validation rows.
    validation
        Rows that were set aside before the earlier steps of a pipeline were fitted.
    """

    sample_weight: Array | None = None
    groups: Array | None = None
    times: Array | None = None
    originals: Array | None = None
    lost_groups_in: str | None = None
    task: str | None = None
    seed: int = 0
    threads: int | None = None
    stopping: Stopping | None = None
    validation: Validation | None = None

    @property
    def relates_rows(self) -> bool:
        """Whether a random split of the rows would be wrong."""
        return self.groups is not None or self.times is not None or self.originals is not None

    def take(self, rows: Rows) -> Self:
        return replace(
            self,
            sample_weight=take(self.sample_weight, rows),
            groups=take(self.groups, rows),
            times=take(self.times, rows),
            originals=take(self.originals, rows),
        )

    def for_unknown_rows(self, changed_by: Any) -> Self:
        """The context of rows that cannot be traced to these."""
        lost_groups_in = self.lost_groups_in
        if self.groups is not None:
            lost_groups_in = type(changed_by).__name__
        return replace(self, sample_weight=None, groups=None, times=None, originals=None, lost_groups_in=lost_groups_in)

    def require_groups(self, estimator: Any) -> None:
        """Refuse to split rows whose groups were lost."""
        if self.lost_groups_in:
            name = type(estimator).__name__
            raise ValueError(
                f"{name} splits its rows, but {self.lost_groups_in} hides their groups from it, so a group would be "
                f"on both sides. Put {name} around {self.lost_groups_in}, or use an estimator that does not split"
            )
