"""XGBoost, whose classifiers refuse any labels but 0, 1, 2, ..."""

from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from ensemblekit._members.context import FitContext, Stopping
from ensemblekit._members.libraries.adapter import BoosterAdapter
from ensemblekit._utils.arrays import Array


class XGBoost(BoosterAdapter):
    library = "xgboost"
    seed_names = ("random_state", "seed")
    thread_names = ("n_jobs", "nthread")

    def stops_early(self, estimator: Any) -> bool:
        return bool(estimator.early_stopping_rounds) or any(map(_is_stopper, estimator.callbacks or []))

    def stopping(self, fitted: Any) -> Stopping:
        if fitted.booster == "gblinear":  # it cannot go back to its best round
            return {"n_estimators": fitted.get_booster().num_boosted_rounds()}
        return {"n_estimators": fitted.best_iteration + 1}

    def fix_rounds(self, estimator: Any, stopping: Stopping) -> None:
        callbacks = [callback for callback in estimator.callbacks or [] if not _is_stopper(callback)]
        estimator.set_params(early_stopping_rounds=None, callbacks=callbacks or None, **stopping)

    def fit(self, estimator: Any, X: Any, y: Any, context: FitContext, method: str = "fit") -> Any:
        labels = None
        if is_classifier(estimator):
            labels, y = np.unique(y, return_inverse=True)
        arguments: dict[str, Any] = {}
        if context.sample_weight is not None:
            arguments["sample_weight"] = context.sample_weight
        validation = context.validation
        if validation is not None:
            y_val = validation.y if labels is None else np.searchsorted(labels, validation.y)
            arguments |= {"eval_set": [(validation.X, y_val)], "verbose": False}
            if validation.sample_weight is not None:
                arguments["sample_weight_eval_set"] = [validation.sample_weight]
        estimator.fit(X, y, **arguments)
        if labels is None or labels.tolist() == list(range(len(labels))):
            return estimator
        return with_labels(estimator, labels)


def _is_stopper(callback: Any) -> bool:
    from xgboost.callback import EarlyStopping

    return isinstance(callback, EarlyStopping)


def with_labels(fitted: Any, labels: Array) -> Any:
    """Make a classifier that was fitted on codes answer in labels. In place, as a search or a pipeline may hold it."""
    fitted.__class__ = _labelled_class(fitted.__class__)
    fitted._labels = labels
    return fitted


@cache
def _labelled_class(base: Any) -> type:
    def without_labels(fitted: Any) -> Any:
        plain = object.__new__(base)
        vars(plain).update(vars(fitted))
        del plain._labels
        return plain

    def predict(self: Any, X: Any, **options: Any) -> Array:
        predicted = base.predict(self, X, **options)
        return predicted if options.get("output_margin") else self._labels[predicted]

    def fit(self: Any, X: Any, y: Any, **options: Any) -> Any:
        self.__class__ = base
        del self._labels
        return self.fit(X, y, **options)

    methods = {
        "__module__": __name__,
        "classes_": property(lambda self: self._labels),
        "fit": fit,
        "predict": predict,
        "__sklearn_clone__": lambda self: clone(without_labels(self)),
        "__reduce__": lambda self: (with_labels, (without_labels(self), self._labels)),
    }
    return type(base.__name__, (base,), methods)
