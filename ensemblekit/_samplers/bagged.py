"""One member of a bag."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from ensemblekit._data.classes import encode_labels, sorted_classes
from ensemblekit._data.frames import as_table, count_columns, take_columns, take_rows
from ensemblekit._members.inspection import fit_keyword, parameters_in, task_of
from ensemblekit._members.model import Model, fit_model, output_kind
from ensemblekit._members.wrappers import Wrapper
from ensemblekit._plugins.registry import samplers
from ensemblekit._plugins.workers import PluginBundleMixin
from ensemblekit._samplers.fast_path import as_array, ask_plain, fit_plain, is_plain, takes_weights
from ensemblekit._samplers.protocol import Sample, Sampler
from ensemblekit._utils.arrays import ALL, Array, take
from ensemblekit._utils.messages import listing

TRIAL_DRAWS = 30


class Bagged(PluginBundleMixin, Wrapper):
    """An estimator that trains on a sample. `random_state` seeds the sample and the estimator, whatever seed that had.

    Attributes
    ----------
    counts_
        How often each training row was drawn, or its weight; 0 is out of bag.
    columns_
        The positions of the columns drawn, or None for all.
    estimator_
        The fitted copy. As in scikit-learn's baggers, that library's simple estimators get arrays and class positions,
        and a row drawn twice as one of double weight.
    """

    _bundled_registries = (samplers,)

    def __init__(self, estimator: Any, sampler: Sampler, random_state: int | None = None) -> None:
        self.estimator = estimator
        self.sampler = sampler
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        y, sample_weight, groups = (None if v is None else np.asarray(v) for v in (y, sample_weight, groups))
        self._fit_sampled_model(as_table(X), y, self._classes_in(y), sample_weight, groups)
        return self

    def _fit_sampled_model(
        self,
        X: Any,
        y: Array,
        classes: Array | None,
        sample_weight: Array | None,
        groups: Array | None,
        threads: int | None = None,
    ) -> Model:
        """Fit in place, on checked inputs whose classes are known."""
        rng = np.random.default_rng(self.random_state)
        sample = self.sampler.draw(X, y, rng, groups, sample_weight, 0 if classes is None else len(classes))
        counts = sample._counts(len(y))
        self.counts_ = counts.astype(np.min_scalar_type(counts.max()) if sample.weights is None else np.float32)
        self.columns_, self._n_features = sample.columns, None if sample.columns is None else count_columns(X)
        self._feature_names = X.columns if isinstance(X, pd.DataFrame) else None
        weighable = (plain := is_plain(self.estimator, X)) and takes_weights(self.estimator.fit.__func__)
        self._uses_fast_path = plain and (weighable or (sample.weights is None and sample_weight is None))
        if weighable and sample.rows is not None:
            sample = Sample(distinct := np.flatnonzero(counts), weights=counts[distinct].astype(float))
        X, rows, weights = self._features(X), ALL if sample.rows is None else sample.rows, sample.weights
        if sample_weight is not None:
            weights = sample_weight[rows] * (1 if weights is None else weights)
        X, y = X if rows is ALL else take_rows(X, rows), y[rows]
        codes = y if classes is None or not self._uses_fast_path else encode_labels(y, classes, "y").astype(np.intp)
        if self._uses_fast_path and (classes is None or np.ptp(codes) > 0):
            self.estimator_ = fit_plain(self.estimator, X, codes, weights, int(rng.integers(2**31)))
            positions, self._code_labels = None if classes is None else self.estimator_.classes_, classes
        else:
            model = fit_model(self._seeded_estimator(rng), X, y, classes, weights, take(groups, rows), threads)
            self.estimator_, positions = model.estimator, model.class_positions
            self._code_labels = classes[positions] if model.fitted_on_codes and classes is not None else None
        if classes is not None:
            self._classes = classes[positions]
        return Model(self, output_kind(self, classes), classes, positions)

    def _takes_fit_keyword(self, name: str) -> bool:
        return name == "groups" or fit_keyword(self.estimator, name) is not None

    def seeded(self, seed: int) -> "Bagged":
        """A copy with this seed, unless it has one."""
        return Bagged(self.estimator, self.sampler, seed if self.random_state is None else self.random_state)

    def leaves_rows_out(self, X: Any, y: Array, groups: Array | None, sample_weight: Array | None) -> bool:
        """Whether trial samples ever leave out a row, without which nothing is out of bag."""
        classes, rng = self._classes_in(y), np.random.default_rng(0)
        inputs = (X, y, rng, groups, sample_weight, 0 if classes is None else len(classes))
        return any(not self.sampler.draw(*inputs)._counts(len(y)).all() for _ in range(TRIAL_DRAWS))

    def _classes_in(self, y: Array) -> Array | None:
        task = task_of(self.estimator) or ("regression" if y.dtype.kind == "f" else "classification")
        return sorted_classes(y, len(y)) if task == "classification" else None

    def _seeded_estimator(self, rng: np.random.Generator) -> Any:
        parameters = parameters_in(self.estimator)
        seeds = {key: int(rng.integers(2**31)) for key in parameters if key.endswith("random_state")}
        return clone(self.estimator).set_params(**seeds) if seeds else self.estimator

    def _features(self, X: Any) -> Any:
        if not hasattr(self, "columns_"):
            return X
        if isinstance(X, pd.DataFrame):
            if (
                self._feature_names is not None
                and (self._uses_fast_path or self._n_features)
                and not X.columns.equals(self._feature_names)
            ):
                if not (known := self._feature_names.isin(X.columns)).all():
                    raise ValueError(
                        f"X lacks the columns {listing(self._feature_names[~known])}, which it had in training"
                    )
                X = X[self._feature_names]
            X = as_array(self.estimator, X) if self._uses_fast_path else X
        if self._n_features and count_columns(X) != self._n_features:
            raise ValueError(f"X has {count_columns(X)} features, but had {self._n_features} in training")
        return take_columns(X, self.columns_)

    def _ask(self, method: str, X: Any) -> Array:
        X = self._features(X)
        return ask_plain(self.estimator_, method, X) if self._uses_fast_path else getattr(self.estimator_, method)(X)

    @property
    def classes_(self) -> Array:
        return self._classes

    def predict(self, X: Any) -> Array:
        predicted = self._ask("predict", X)
        return predicted if self._code_labels is None else self._code_labels[predicted]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        return self._ask("predict_proba", X)

    def set_params(self, **params: Any) -> Self:
        if any(key.startswith("estimator__") for key in params):
            self.estimator = clone(self.estimator, safe=False)  # the other members share it
        if not isinstance(params.get("sampler", self.sampler), Sampler):
            with self._use_bundled_plugins():
                params["sampler"] = Sampler(params["sampler"])
        return super().set_params(**params)

    def __sklearn_clone__(self) -> "Bagged":
        return self._share_plugin_bundle(Bagged(self.estimator, self.sampler, self.random_state))
