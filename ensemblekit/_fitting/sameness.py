"""Show that a member is still what it was, where a copy could not ensure that.

Imported code, files and the environment cannot be taken by value. If they may have changed, the member must give its
last fold's predictions again before it is fitted or predicts anything else.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblekit._fitting.fingerprint import NoFingerprintError, fingerprint
from ensemblekit._fitting.member import UNKNOWN, Member
from ensemblekit._utils.arrays import Array

ROUNDING = 1e-5  # as a share of the predictions' spread; sums depend on the number of threads
CHANCE_FACTOR = 3  # how much further from its first predictions an unseeded member may be than from its next


def state_of(parts: list[Any]) -> str:
    try:
        return fingerprint(parts)
    except NoFingerprintError:
        return UNKNOWN


def read_state(member: Member) -> str:
    return state_of([member.estimator, member.plugins])


def may_have_changed(member: Member) -> bool:
    first = member.fits.get(member.job.folds[-1])
    if member.state is None or first is None or first.column is None:
        return False
    return member.state == UNKNOWN or member.state != read_state(member)


def repeats_itself(member: Member, predict_again: Callable[[], Array | None]) -> bool:
    return repeats(member.fits[member.job.folds[-1]].column, predict_again)


def repeats(column: Array | None, predict_again: Callable[[], Array | None]) -> bool:
    """Whether predictions come out as they did, but for rounding and their own randomness."""
    first = np.asarray(column, float)
    second = np.asarray(predict_again(), float)
    if first.shape != second.shape or (np.isnan(first) != np.isnan(second)).any():
        return False
    present = ~np.isnan(first)
    if not present.any():
        return True

    def distance(other: Array) -> float:
        return float(np.sqrt(np.mean((other[present] - second[present]) ** 2)))

    if distance(first) <= ROUNDING * first[present].std() + 1e-12 * np.abs(first[present]).max():
        return True
    return distance(first) <= CHANCE_FACTOR * distance(np.asarray(predict_again(), float))
