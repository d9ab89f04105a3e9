"""A fitted combiner and its calibration as JSON and arrays, which can be read without running code from the file."""

import datetime
from math import isfinite, prod
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from ensemblekit._data.outputs import OutputKind
from ensemblekit._io.saving.labels import read_labels, write_labels
from ensemblekit._io.saving.schema import COMBINER_NAMES, PLAIN_RECORDS
from ensemblekit._utils.arrays import Array

ARRAYS = "blend/arrays.bin"  # one entry, as a calibration may hold thousands of small arrays
TIME_LABELS = (datetime.date, datetime.timedelta, pd.Period, pd.Interval)


class PlainWriter:
    """Turns values into JSON. What has no plain form, such as a user's estimator, is set aside in `to_pickle`."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.to_pickle: list[Any] = []
        self._arrays = bytearray()
        self._n_indexes = 0
        self._record_names = {record.cls: name for name, record in PLAIN_RECORDS.items()}
        self._combiner_names = {id(combiner): name for name, combiner in COMBINER_NAMES.items()}

    def write(self, value: Any) -> Any:
        """The JSON for a value. Its arrays and labels go into the archive."""
        tree = self._encode(value)
        self.archive.writestr(ARRAYS, self._arrays)
        return tree

    def _encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if isfinite(value) else {"float": str(value)}
        if kind is list:
            return [self._encode(item) for item in value]
        if kind is tuple:
            return {"tuple": self._encode(list(value))}
        if kind is dict:
            return {"dict": [self._encode(list(pair)) for pair in value.items()]}
        if kind is range:
            return {"range": [value.start, value.stop, value.step]}
        if kind is OutputKind:
            return {"kind": value.value}
        return self._encode_array(value) or self._encode_labels(value) or self._encode_object(value)

    def _encode_array(self, value: Any) -> dict[str, Any] | None:
        if isinstance(value, np.generic):
            return {"scalar": self._encode(np.asarray(value))}
        if type(value) is not np.ndarray:
            return None
        if value.dtype == object:
            return {"objects": self._encode(value.ravel().tolist()), "shape": value.shape}
        if value.dtype.kind not in "biufSUmM":
            return None
        order: Any = "F" if np.isfortran(value) else "C"  # the layout decides the last digit of a matrix product
        entry = {"array": value.dtype.str, "shape": value.shape, "order": order, "offset": len(self._arrays)}
        self._arrays += value.tobytes(order)
        return entry

    def _encode_labels(self, value: Any) -> dict[str, Any] | None:
        if type(value) is pd.Series and isinstance(value.dtype, np.dtype):
            return {"series": self._encode([value.to_numpy(), value.index, value.name])}
        if type(value) is pd.DataFrame and all(isinstance(dtype, np.dtype) for dtype in value.dtypes):
            columns = [column.to_numpy() for _, column in value.items()]
            return {"frame": self._encode([columns, value.index, value.columns])}
        if isinstance(value, TIME_LABELS):
            return {"label": self._encode(pd.Index([value]))}
        if not isinstance(value, pd.Index):
            return None
        self._n_indexes += 1
        try:
            return {"index": write_labels(self.archive, f"blend/index-{self._n_indexes}", value)}
        except TypeError:  # its labels are objects of the user's
            return None

    def _encode_object(self, value: Any) -> dict[str, Any]:
        if id(value) in self._combiner_names:
            return {"combiner": self._combiner_names[id(value)]}
        if type(value) in self._record_names:
            name = self._record_names[type(value)]
            fields, other_attributes = PLAIN_RECORDS[name].export(value)
            if not other_attributes:
                return {"record": name, "fields": {field: self._encode(item) for field, item in fields.items()}}
        self.to_pickle.append(value)
        return {"pickled": len(self.to_pickle) - 1}


class PlainReader:
    """The reverse of `PlainWriter`. It makes only the objects that the schema lists, with only their listed fields."""

    def __init__(self, archive: ZipFile, unpickled: list[Any]) -> None:
        self.archive = archive
        self.unpickled = unpickled
        self._arrays = archive.read(ARRAYS)

    def read(self, tree: Any) -> Any:
        match tree:
            case list():
                return [self.read(item) for item in tree]
            case {"tuple": items}:
                return tuple(self.read(items))
            case {"dict": pairs}:
                return dict(self.read(pairs))
            case {"combiner": name}:
                return COMBINER_NAMES[name]
            case {"record": name, "fields": fields}:
                record = PLAIN_RECORDS[name]
                obj: Any = object.__new__(record.cls)
                record.restore(obj, {field: self.read(item) for field, item in fields.items()})
                return obj
            case {"pickled": position}:
                return self.unpickled[position]
            case dict():
                return self._read_data(tree)
        return tree

    def _read_data(self, tree: dict[str, Any]) -> Any:
        match tree:
            case {"array": _}:
                return self._read_array(tree)
            case {"scalar": array}:
                return self._read_array(array)[()]
            case {"objects": items, "shape": shape}:
                return np.fromiter(self.read(items), object, len(items)).reshape(shape)
            case {"float": text}:
                return float(text)
            case {"range": bounds}:
                return range(*bounds)
            case {"kind": name}:
                return OutputKind(name)
            case {"index": entry}:
                return read_labels(self.archive, entry)
            case {"label": index}:
                return self.read(index)[0]
            case {"series": parts}:
                values, index, name = self.read(parts)
                return pd.Series(values, index, name=name)
            case {"frame": parts}:
                columns, index, names = self.read(parts)
                return pd.DataFrame(dict(enumerate(columns)), index).set_axis(names, axis=1)
        raise ValueError(f"it holds a value of an unknown form, with the keys {list(tree)}")

    def _read_array(self, entry: dict[str, Any]) -> Array:
        flat = np.frombuffer(self._arrays, entry["array"], prod(entry["shape"]), entry["offset"])
        return flat.copy().reshape(entry["shape"], order=entry["order"])
