"""Limiting the threads of the linear algebra libraries."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

_thread_pools = cache(ThreadpoolController)  # finding the libraries takes milliseconds


def one_thread() -> AbstractContextManager[object]:
    """For many small solves in a row: NumPy's and SciPy's BLAS threads wait on each other, and triple the time."""
    return _thread_pools().limit(limits=1, user_api="blas")
