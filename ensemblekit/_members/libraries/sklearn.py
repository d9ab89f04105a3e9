"""scikit-learn, and every estimator that follows its conventions."""

from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.preprocessing import TargetEncoder

from ensemblekit._members.context import FitContext
from ensemblekit._members.libraries.adapter import Adapter

HISTOGRAM_BOOSTERS = (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
AUTO_STOPPING_ROWS = 10_000  # above this, their early_stopping="auto" is on
DEFAULT_FOLDS = 5


class ScikitLearn(Adapter):
    def needs_adapter(self, estimator: Any, context: FitContext) -> bool:
        if isinstance(estimator, HISTOGRAM_BOOSTERS):
            return self.wants_validation(estimator, context, AUTO_STOPPING_ROWS + 1)
        return super().needs_adapter(estimator, context) or self.own_folds(estimator, context) is not None

    def wants_validation(self, estimator: Any, context: FitContext, n_rows: int) -> bool:
        names_them = super().wants_validation(estimator, context, n_rows)
        if not isinstance(estimator, HISTOGRAM_BOOSTERS):
            return names_them
        # They cut validation rows at random by themselves, which is right for independent rows.
        if not names_them or not context.relates_rows or estimator.validation_fraction is None:
            return False
        if estimator.early_stopping == "auto":
            return n_rows * (1 - (self.validation_fraction(estimator) or 0.2)) > AUTO_STOPPING_ROWS + 1
        return bool(estimator.early_stopping)

    def own_folds(self, estimator: Any, context: FitContext) -> Any:
        cv = vars(estimator).get("cv", "none") if hasattr(estimator, "get_params") else "none"
        if isinstance(cv, str | list | tuple):  # no folds, "prefit", or splits that the user chose row by row
            return None
        is_grouped = context.groups is not None or context.lost_groups_in is not None
        if isinstance(estimator, TargetEncoder):
            if TargetEncoder().random_state is None:  # before scikit-learn 1.9 it takes a seed, and no splits
                return None
            is_unseeded = isinstance(cv, int) and estimator.shuffle and not isinstance(estimator.random_state, int)
            return cv if is_grouped or is_unseeded else None
        if not is_grouped:
            return None
        return DEFAULT_FOLDS if cv is None else cv
