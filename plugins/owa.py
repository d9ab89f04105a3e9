"""A fixed rule: a function from the members' predictions to one."""

import numpy as np

import ensemblekit as ek


@ek.combiners.register("owa")
def owa(predictions, power=1.0):
    """Ordered weighted averaging: weights go to ranks, not to members (Yager, 1988).

    The largest k of n predictions share (k / n) ** power of the weight. So 1 gives the mean, a small power nears the
    maximum, and a large one the minimum.
    """
    if not power > 0:
        raise ValueError(f"power must be above 0, not {power}.")
    largest_first = np.sort(predictions, axis=0)[::-1]
    weights = np.diff(np.linspace(0, 1, len(predictions) + 1) ** power)
    return np.tensordot(weights, largest_first, axes=1)
