"""The part of a pool that needs no pickle."""

from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from ensemblekit._data.predictions import Predictions
from ensemblekit._data.target import TargetEncoding
from ensemblekit._io.saving.labels import from_json, read_labels, to_json, write_labels
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array

ARRAYS = {"target": "_target", "folds": "folds", "sample_weight": "sample_weight", "known_from": "_known_from"}
FLAGS = ("ordered", "out_of_bag", "frozen")


def write_pool(archive: ZipFile, pool: Pool) -> dict[str, Any]:
    """Store all but the features and models, and return the manifest's entry."""

    def array(stem: str, values: Array | None) -> str | None:
        if values is None:
            return None
        with archive.open(f"{stem}.npy", "w", force_zip64=True) as file:
            np.save(file, values, allow_pickle=False)
        return f"{stem}.npy"

    def labels(stem: str, values: Any) -> dict[str, Any] | None:
        return None if values is None else write_labels(archive, stem, values)

    members = [
        {
            "name": name,
            "predictions": array(f"predictions/{number}", column),
            "margins": array(f"margins/{number}", pool._predictions.margins.get(name)),
        }
        for number, (name, column) in enumerate(pool._predictions.columns.items())
    ]
    categories = pool._encoding.categories
    return {
        "members": members,
        "index": labels("index", pool.index),
        "groups": labels("groups", pool.groups),
        "classes": labels("classes", pool.classes),
        "classes_named": pool._encoding.named,
        "target_name": to_json(pool._encoding.name),
        "target_type": labels("target-type", None if categories is None else pd.CategoricalIndex([], dtype=categories)),
        **{name: array(name, getattr(pool, ARRAYS[name])) for name in ARRAYS},
        **{name: bool(getattr(pool, name)) for name in FLAGS},
    }


def read_pool(archive: ZipFile, entry: dict[str, Any]) -> Pool:
    def array(name: str | None) -> Any:
        if name is None:
            return None
        with archive.open(name) as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
            if file.read():  # the checksum is tested at the end of the file
                raise ValueError(f"{name} is longer than its header says")
        return values

    def vector(name: str) -> Array | None:
        return None if entry[name] is None else read_labels(archive, entry[name]).to_numpy()

    classes = vector("classes")
    categories = entry["target_type"] and read_labels(archive, entry["target_type"]).dtype
    outputs = {member["name"]: (array(member["predictions"]), array(member["margins"])) for member in entry["members"]}
    return Pool(
        Predictions.of(outputs, 0 if classes is None else len(classes)),
        read_labels(archive, entry["index"]),
        TargetEncoding(classes, from_json(entry["target_name"]), categories, entry["classes_named"]),
        groups=vector("groups"),
        **{ARRAYS[name]: array(entry.get(name)) for name in ARRAYS},
        **{name: entry[name] for name in FLAGS},
    )
