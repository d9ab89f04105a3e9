"""Labels of any common type, in and out of an archive without pickle."""

import io
import json
from contextlib import suppress
from typing import Any
from uuid import UUID
from zipfile import ZipFile

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

PANDAS_TYPES = ("datetime", "timedelta", "period", "interval")  # objects for which pandas has a dtype
PARQUET_TYPES = ("date", "time", "decimal", "bytes")  # objects for which Parquet has one


def to_json(label: Any) -> Any:
    """Text, numbers, booleans, None, UUIDs and tuples of them. A tuple becomes a list."""
    if isinstance(label, UUID):
        return {"uuid": str(label)}
    if isinstance(label, tuple):
        return [to_json(part) for part in label]
    if isinstance(label, np.number | np.bool_ | np.str_):
        return label.item()
    if label is None or label is pd.NA or label is pd.NaT:
        return None
    if isinstance(label, str | int | float):
        return label
    raise TypeError(f"Cannot save the label {label!r}, a {type(label).__name__}. Convert such labels to text.")


def from_json(label: Any) -> Any:
    if isinstance(label, dict):
        return UUID(label["uuid"])
    if isinstance(label, list):
        return tuple(map(from_json, label))
    return label


def write_labels(archive: ZipFile, stem: str, labels: Any) -> dict[str, Any]:
    """Store an index or a vector, and return its entry for the manifest."""
    if isinstance(labels, pd.MultiIndex):
        levels = map(labels.get_level_values, range(labels.nlevels))
        return {"levels": [write_labels(archive, f"{stem}-{number}", level) for number, level in enumerate(levels)]}
    entry = {"name": to_json(getattr(labels, "name", None))}
    if isinstance(labels, pd.RangeIndex):
        return entry | {"range": [labels.start, labels.stop, labels.step]}
    if isinstance(labels, pd.CategoricalIndex):
        return entry | {
            "categories": write_labels(archive, f"{stem}-categories", labels.categories),
            "codes": write_labels(archive, f"{stem}-codes", labels.codes),
            "ordered": labels.ordered,
        }
    if labels.dtype == object and infer_dtype(labels) in PANDAS_TYPES:
        labels = pd.Index(list(labels))
    if labels.dtype == object and infer_dtype(labels) not in PARQUET_TYPES:
        file = f"{stem}.json"
        archive.writestr(file, json.dumps([to_json(label) for label in labels]))
    else:
        file = f"{stem}.parquet"
        archive.writestr(file, pd.DataFrame({"label": labels}).to_parquet(index=False))
    return entry | {"file": file, "freq": getattr(labels, "freqstr", None)}


def read_labels(archive: ZipFile, entry: dict[str, Any]) -> pd.Index:
    if "levels" in entry:
        return pd.MultiIndex.from_arrays([read_labels(archive, level) for level in entry["levels"]])
    name = from_json(entry["name"])
    if "range" in entry:
        return pd.RangeIndex(*entry["range"], name=name)
    if "categories" in entry:
        codes = read_labels(archive, entry["codes"])
        categories = read_labels(archive, entry["categories"])
        return pd.CategoricalIndex(pd.Categorical.from_codes(codes, categories, entry["ordered"]), name=name)
    content = archive.read(entry["file"])
    if entry["file"].endswith(".json"):
        return pd.Index(map(from_json, json.loads(content)), dtype=object, name=name, tupleize_cols=False)
    labels = pd.Index(pd.read_parquet(io.BytesIO(content))["label"]).rename(name)
    if entry["freq"]:
        with suppress(ValueError):  # a calendar with holidays has no name, and pandas renames the others at times
            return type(labels)(labels, freq=entry["freq"])
    return labels
