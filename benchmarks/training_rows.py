"""Count how often a fitted model is refused rows that it was trained on, and rows that are new to it.

Usage: python -m benchmarks.training_rows [--rows 100 300 1000]

Each model is fitted once for each case, unseeded and in another row order, and is then shown the same first rows.
A case with seen rows counts only if they flatter it: its squared error there is under three quarters of the true one.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import datasets, ensemble, linear_model, neighbors, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import ensemblekit as ek

N_TRUE_ROWS = 1000
QUIET = {"verbose": -1, "n_jobs": 1}
CLASSIFIERS = {
    "tree": tree.DecisionTreeClassifier(),
    "forest": ensemble.RandomForestClassifier(50),
    "extra trees": ensemble.ExtraTreesClassifier(20),
    "histogram boosting": ensemble.HistGradientBoostingClassifier(max_iter=30, early_stopping=True),
    "LightGBM": LGBMClassifier(n_estimators=60, **QUIET),
    "dart": LGBMClassifier(n_estimators=40, boosting_type="dart", **QUIET),
    "XGBoost": XGBClassifier(n_estimators=30, subsample=0.8, n_jobs=1),
    "neighbours": make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier()),
    "SVM": make_pipeline(StandardScaler(), svm.SVC(C=10)),
    "linear": make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
}
REGRESSORS = {
    "tree": tree.DecisionTreeRegressor(),
    "forest": ensemble.RandomForestRegressor(20, max_features=0.5),
    "extra trees": ensemble.ExtraTreesRegressor(15),
    "LightGBM": LGBMRegressor(n_estimators=60, **QUIET),
    "XGBoost": XGBRegressor(n_estimators=30, subsample=0.8, n_jobs=1),
    "neighbours": make_pipeline(StandardScaler(), neighbors.KNeighborsRegressor()),
    "SVM": make_pipeline(StandardScaler(), svm.SVR(C=10)),
    "linear": linear_model.Ridge(),
}
TABLES = [
    (CLASSIFIERS, datasets.make_classification, {"n_features": 12, "n_informative": 4, "flip_y": 0.15}),
    (CLASSIFIERS, datasets.make_classification, {"n_features": 8, "n_informative": 5, "n_classes": 4}),
    (CLASSIFIERS, datasets.make_circles, {"noise": 0.06}),
    (REGRESSORS, datasets.make_friedman1, {"noise": 2}),
    (REGRESSORS, datasets.make_friedman3, {"noise": 0}),
]
# The model's training rows, in multiples of the number of rows that it is shown.
CASES = {
    "all its rows": (0, 1),
    "most of its rows": (0, 1.25),
    "a fifth of its rows": (0, 5),
    "new rows": (1, 2),
    "new, of 20 times as many": (1, 21),
}


def squared_error(model, X, y):
    if hasattr(model, "predict_proba"):
        return np.mean((1 - model.predict_proba(X)[np.arange(len(y)), y]) ** 2)
    if is_classifier(model):
        return np.mean(model.predict(X) != y)
    return np.mean((model.predict(X) - y) ** 2)


def is_refused(model, X, y):
    try:
        ek.cross_fit({"old": FrozenEstimator(model)}, X, y, cv=2)
    except ValueError as error:
        if "was trained on" not in str(error):
            raise
        return True
    return False


def runs(n_rows, seed):
    rng = np.random.default_rng(seed)
    for models, make, options in TABLES:
        X, y = make(21 * n_rows + N_TRUE_ROWS, random_state=seed, **options)
        shown = X[:n_rows], y[:n_rows]
        for family, estimator in models.items():
            for case, (start, stop) in CASES.items():
                rows = rng.permutation(np.arange(start * n_rows, int(stop * n_rows)))
                model = clone(estimator).fit(X[rows], y[rows])
                true_error = squared_error(model, X[-N_TRUE_ROWS:], y[-N_TRUE_ROWS:])
                if start or squared_error(model, *shown) < 0.75 * true_error:
                    yield {"rows": n_rows, "family": family, "case": case, "refused": is_refused(model, *shown)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 100, 200, 300, 600])
    warnings.simplefilter("ignore")
    table = pd.DataFrame([run for seed, n_rows in enumerate(parser.parse_args().rows) for run in runs(n_rows, seed)])
    for by in ("family", "rows"):
        print(table.pivot_table("refused", by, "case", margins=True)[list(CASES)].round(3).to_string(), end="\n\n")
    print(table["case"].value_counts().to_string())


if __name__ == "__main__":
    main()
