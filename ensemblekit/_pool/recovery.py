"""Keeping the finished members when fitting fails or is interrupted."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ensemblekit._utils.messages import listing

if TYPE_CHECKING:
    from ensemblekit._pool.pool import Pool

_finished: Pool | None = None  # a notebook shows an error, but gives the user no variable that holds it


def clear_recovery() -> None:
    global _finished
    _finished = None


def keep_for_recovery(pool: Pool, error: BaseException) -> None:
    """Offer the finished members through the error and through `recover`."""
    global _finished
    _finished = pool
    error.pool = pool  # type: ignore[attr-defined]
    error.add_note(
        f"ek.recover() gives a pool of the finished members: {listing(pool.names)}.".replace(", ....", ", ...")
    )


def recover() -> Pool:
    """Get the members that had finished when `cross_fit` or `Pool.add` last failed or was interrupted.

    Returns
    -------
    Pool
        The members whose folds were all fitted. Add the others to it with `Pool.add`.

    Raises
    ------
    LookupError
        If no call has failed, or no member had finished.

    See Also
    --------
    MemberError : Holds the same pool as ``pool``.
    Cache : Keeps finished fits on disk, so that they also survive a restart.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.linear_model import Ridge
    >>> data = ek.datasets.load("concrete")
    >>> try:
    ...     ek.cross_fit({"good": Ridge(), "bad": Ridge(alpha=-1)}, data.X, data.y)
    ... except ek.MemberError:
    ...     print(ek.recover().names)
    ['good']
    """
    if _finished is None:
        raise LookupError("There is nothing to recover: no member had finished, or no fit has been cut short.")
    return _finished
