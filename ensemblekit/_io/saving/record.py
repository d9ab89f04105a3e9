"""`Record`: how the objects of one of the kit's classes are stored."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ensemblekit._blend.blend import Blend
from ensemblekit._confidence.assessment import calibrators_for_saving, restore_calibrators
from ensemblekit._metrics.metric import Metric
from ensemblekit._metrics.registry import metrics
from ensemblekit._metrics.scorers import named_scorer, scorer_metric
from ensemblekit._plugins.pickling import DeferredPickle

Fields = dict[str, Any]


@dataclass(frozen=True)
class Record:
    """A class with the names of its stored fields, separated by spaces.

    A field is the attribute of the same name, or of another if it is written ``field=attribute``. `unsaved` names the
    attributes that are left out, as cached properties always are.
    """

    cls: type
    fields: str
    unsaved: str = ""

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The attribute behind each field."""
        return {field.partition("=")[0]: field.rpartition("=")[2] for field in self.fields.split()}

    def export(self, obj: Any) -> tuple[Fields, Fields]:
        """The object's fields, and any further attributes, such as those of a user's subclass."""
        state = {name: value for name, value in vars(obj).items() if self._is_saved(name)}
        fields = {field: state.pop(attribute) for field, attribute in self.attributes.items() if attribute in state}
        return fields, state

    def restore(self, obj: Any, fields: Fields) -> None:
        """Fill a new, empty object."""
        if dataclasses.is_dataclass(self.cls):
            for field in dataclasses.fields(self.cls):
                if field.default_factory is not dataclasses.MISSING:
                    vars(obj)[field.name] = field.default_factory()
        vars(obj).update({self.attributes[field]: value for field, value in fields.items()})

    def _is_saved(self, attribute: str) -> bool:
        is_cached = isinstance(getattr(self.cls, attribute, None), cached_property)
        return not is_cached and attribute not in self.unsaved.split()


class MetricRecord(Record):
    """A metric is stored as its name and what it knows of the classes, with the function or scorer of a user's own."""

    def export(self, obj: Metric) -> tuple[Fields, Fields]:
        fields: Fields = {"name": obj.name, "params": obj.params}
        fields |= {"classes": obj._classes, "positive": obj._positive, "on_grades": obj._on_grades}
        if obj._scorer is None:
            if not metrics._is_built_in(obj.name, obj._function):
                fields["function"] = obj._function
        elif not isinstance(obj._scorer, str):
            fields["scorer"] = obj._scorer
        return fields, {}

    def restore(self, obj: Metric, fields: Fields) -> None:
        classes = fields.get("classes")
        if fields.get("n_classes") and classes is None:  # format 1 gave named scorers the classes' positions
            classes = np.arange(fields["n_classes"])
        positive = fields.get("positive", 1 if classes is not None and len(classes) == 2 else None)
        function = fields.get("function") or metrics._built_in().get(fields["name"])
        if "scorer" in fields:
            metric = scorer_metric(fields["scorer"], classes)
        elif function is None:
            metric = named_scorer(fields["name"], classes, positive, ordered=True)
        else:
            metric = Metric(function, **fields.get("params", {}))
        on_grades = fields.get("on_grades", False)
        vars(obj).update(vars(metric), name=fields["name"], _classes=classes, _positive=positive, _on_grades=on_grades)


class BlendRecord(Record):
    """A blend inside a pickled model. It needs its calibrators only if it has no rows to fit them on again."""

    def export(self, obj: Blend) -> tuple[Fields, Fields]:
        fields, other_attributes = super().export(obj)
        fields["calibrators"] = [] if len(obj.pool.index) else calibrators_for_saving(obj)
        return fields, other_attributes

    def restore(self, obj: Blend, fields: Fields) -> None:
        super().restore(obj, {name: value for name, value in fields.items() if name != "calibrators"})
        restore_calibrators(obj, fields["calibrators"])


class DeferredPickleRecord(Record):
    """A plugin that a member names. It goes into the file's one pickle, or else the reason why it cannot."""

    def export(self, obj: DeferredPickle) -> tuple[Fields, Fields]:
        error = obj.pickled().error
        return {"description": obj.description, "value": None if error else obj.open(), "error": error}, {}
