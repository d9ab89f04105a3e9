"""joblib, set up so that each result arrives as soon as it is there."""

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel


def streaming(n_jobs: int | None, return_as: str) -> Parallel:
    """Tasks are not batched, as a batch holds back its finished results until its slowest task ends."""
    backend, configured_jobs = get_active_backend()
    if backend.supports_return_generator:
        return Parallel(n_jobs, return_as=return_as, batch_size=1)
    # The multiprocessing backend returns everything at the end. loky also runs processes on this machine.
    return Parallel(configured_jobs if n_jobs is None else n_jobs, "loky", return_as=return_as, batch_size=1)
