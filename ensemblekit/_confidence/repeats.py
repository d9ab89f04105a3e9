"""`SeenRows`: recognise the rows that a blend was trained on or updated with, by their values and their truth."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import bdtrc

from ensemblekit._blend.blend import Blend
from ensemblekit._data.frames import align_columns
from ensemblekit._data.interchange import to_pandas
from ensemblekit._data.sources import Sources
from ensemblekit._pool.pool import Pool
from ensemblekit._pool.seen_rows import training_rows_among
from ensemblekit._utils.arrays import Array

MAX_KEYS = 20_000
MIN_BATCH_ROWS = 30  # shorter batches of coarse values can be equal by chance
CHANCE = 0.01


@dataclass(frozen=True, eq=False)
class SeenRows:
    """Hashes of the latest rows, by their ``"predictions"`` and by their ``"features"``, and of whole ``"batches"``.

    Labels of rows are not read, as they often start from 0 in each batch.
    """

    keys: dict[str, Array] = field(default_factory=dict)

    def meet(self, blend: Blend, rows: Pool, y: Array) -> tuple[Array, "SeenRows"]:
        """A mask of the rows that are known, and the record with the others added."""
        if "keys" not in blend._calibration:
            pool = blend.pool
            trained = _row_keys(blend, pool, pool._require_target("Updating"))
            blend._calibration["keys"] = {kind: (np.sort(keys), _batch_key(keys)) for kind, keys in trained.items()}
        none = np.empty(0, np.uint64)
        batches = self.keys.get("batches", none)
        is_known = np.zeros(len(y), bool)
        new_keys = _row_keys(blend, rows, y)
        for kind, keys in new_keys.items():
            trained_keys, trained_batch = blend._calibration["keys"].get(kind, (none, none))
            is_known |= _matches(keys, trained_keys, self.keys.get(kind, none))
            if len(y) >= MIN_BATCH_ROWS:
                is_known |= _batch_key(keys) in np.append(batches, trained_batch)
        if len(y) > len(blend.pool.index):  # among so many, the training rows may be too small a share to stand out
            hidden = training_rows_among(blend.pool, rows, rows._encoding.values(y), rows.index)
            if hidden is not None:
                is_known |= hidden

        added = {kind: keys[~is_known] for kind, keys in new_keys.items()}
        if len(y) >= MIN_BATCH_ROWS:
            added["batches"] = np.concatenate([_batch_key(keys) for keys in new_keys.values()])
        latest = {kind: np.append(self.keys.get(kind, none), keys)[-MAX_KEYS:].copy() for kind, keys in added.items()}
        return is_known, SeenRows(self.keys | latest)


def _matches(keys: Array, trained: Array, seen: Array) -> Array:
    """The keys that are known, if they are more than chance explains: votes and coarse values often recur."""
    found = np.isin(keys, seen)
    if len(trained):
        found |= trained[np.searchsorted(trained, keys).clip(max=len(trained) - 1)] == keys
    if not found.any():
        return found
    # Good and Turing: the share of known rows that have a twin is the chance that a new row has one.
    chance = pd.Series(np.append(trained, seen)).duplicated(keep=False).mean()
    too_few_to_tell = len(trained) + len(seen) < MIN_BATCH_ROWS
    is_chance = bdtrc(found.sum() - 1, len(keys), chance) > CHANCE
    return found & (not (too_few_to_tell or is_chance or chance > 0.5))


def _row_keys(blend: Blend, rows: Pool, y: Array) -> dict[str, Array]:
    if not len(y):
        return {}
    columns = [rows._predictions.columns[name] for name in blend.uses]
    # Single precision, as the last digits of a prediction depend on the batch that it was made in.
    with np.errstate(over="ignore"):
        predictions = np.column_stack([column.astype(np.float32) for column in columns])
    keys = {"predictions": _hash(pd.DataFrame(predictions), y)}
    if rows.X is not None:
        with suppress(TypeError, ValueError):  # cells that have no hash, or features that the blend does not read
            keys["features"] = _hash(_as_frame(align_columns(blend.pool.X, rows.X)), y)
    return keys


def _as_frame(X: Any) -> pd.DataFrame:
    """With all numbers as floats, as a column's type can differ from batch to batch."""
    if isinstance(X, Sources):
        X = X._to_table()
    if sparse.issparse(X):
        X = X @ np.sin(np.arange(1, X.shape[1] + 1))  # one number that tells rows apart
    if isinstance(X, np.ndarray):
        X = X.reshape(len(X), -1)
    frame = pd.DataFrame(to_pandas(X))
    return frame.astype(dict.fromkeys(frame.select_dtypes(["number", "bool"]).columns, float))


def _hash(frame: pd.DataFrame, y: Array) -> Array:
    return pd.util.hash_pandas_object(frame.set_axis(pd.Index(y, dtype=float))).to_numpy()


def _batch_key(keys: Array) -> Array:
    """One hash of the rows in their order."""
    return pd.util.hash_pandas_object(pd.Series(keys)).to_numpy().sum(keepdims=True)
