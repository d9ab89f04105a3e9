"""Labels of any common type, in and out of an archive without pickle."""

import io
import json
from contextlib import suppress
from typing import Any
from uuid import UUID
from zipfile import ZipFile

import numpy as np
import pandas as pd


def to_json(label: Any) -> Any:
    """Text, numbers, booleans, None, UUIDs and tuples of them; a tuple becomes a list."""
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
    return tuple(map(from_json, label)) if isinstance(label, list) else label


def write_labels(archive: ZipFile, stem: str, labels: Any) -> dict[str, Any]:
    """Store an index or a vector, and return its entry for the manifest."""
    if labels.dtype == object and pd.api.types.infer_dtype(labels) in ("datetime", "timedelta", "period", "interval"):
        labels = pd.Index(list(labels), name=getattr(labels, "name", None))  # which gives them their own type
    if isinstance(labels, pd.RangeIndex):
        return {"range": [labels.start, labels.stop, labels.step], "name": to_json(labels.name)}
    if isinstance(labels, pd.MultiIndex):
        return {
            "levels": [write_labels(archive, f"{stem}-{n}", labels.get_level_values(n)) for n in range(labels.nlevels)]
        }
    if isinstance(labels, pd.CategoricalIndex):
        categories = write_labels(archive, f"{stem}-categories", labels.categories)
        codes = write_labels(archive, f"{stem}-codes", labels.codes)
        return {"categories": categories, "codes": codes, "ordered": labels.ordered, "name": to_json(labels.name)}
    entry = {"name": to_json(getattr(labels, "name", None)), "freq": getattr(labels, "freqstr", None)}
    if labels.dtype == object and pd.api.types.infer_dtype(labels) not in ("date", "time", "decimal", "bytes"):
        archive.writestr(f"{stem}.json", json.dumps([to_json(label) for label in labels]))
        return entry | {"file": f"{stem}.json"}
    archive.writestr(f"{stem}.parquet", pd.DataFrame({"label": labels}).to_parquet(index=False))
    return entry | {"file": f"{stem}.parquet"}


def read_labels(archive: ZipFile, entry: dict[str, Any]) -> pd.Index:
    if "levels" in entry:
        return pd.MultiIndex.from_arrays([read_labels(archive, level) for level in entry["levels"]])
    name = from_json(entry["name"])
    if "range" in entry:
        return pd.RangeIndex(*entry["range"], name=name)
    if "categories" in entry:
        parts = (read_labels(archive, entry[part]) for part in ("codes", "categories"))
        return pd.CategoricalIndex(pd.Categorical.from_codes(*parts, entry["ordered"]), name=name)
    content = archive.read(entry["file"])
    if entry["file"].endswith(".json"):
        return pd.Index(map(from_json, json.loads(content)), dtype=object, name=name, tupleize_cols=False)
    labels = pd.Index(pd.read_parquet(io.BytesIO(content))["label"]).rename(name)
    if entry["freq"]:
        with suppress(ValueError):  # a calendar with holidays has no name, and pandas renames the others at times
            return type(labels)(labels, freq=entry["freq"])
    return labels
