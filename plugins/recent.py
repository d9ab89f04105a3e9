"""A sampler: a function that chooses what one member trains on."""

import numpy as np

import ensemblekit as ek


@ek.samplers.register("recent")
def recent(X, y, rng, half_life=0.25):
    """A bootstrap that favours the last rows, for data in time order that drift.

    A row's chance halves with each `half_life`, a share of the training rows, that it lies before the end.
    """
    if not half_life > 0:
        raise ValueError(f"half_life must be above 0, not {half_life}.")
    ages = np.arange(len(y))[::-1] / len(y)
    chances = 0.5 ** (ages / half_life)
    return ek.Sample(rows=rng.choice(len(y), len(y), p=chances / chances.sum()))
