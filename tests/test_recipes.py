"""The recipes are short, and give the numbers of a hand-written fold loop."""

import re
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

PAGE = Path(__file__).parents[1] / "docs" / "recipes.md"
BLOCKS = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The page's variables at its end, and in `fitted` the last pool that had all its models."""
    names = {"folder": tmp_path_factory.mktemp("recipes")}
    with chdir(names["folder"]):
        for block in BLOCKS:
            if "ek.save" in block:
                names["fitted"] = names["pool"]
            exec(block, names)
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def validation_rows(page):
    """The labels of the rows that each fold sets aside."""

    def record(X, y, X_val, y_val):
        return SimpleNamespace(predict=lambda rows: np.zeros(len(rows)), rows=X_val.index)

    return [model.rows for model in page.fitted.add({"record": record}).models("record")]


def fit_by_hand(page, name, X, y, X_val, y_val):
    """The member's predict function, from its library alone."""
    validation = {"eval_set": [(X_val, y_val)]}
    if name == "log":
        predict = fit_by_hand(page, "lgb", X, np.log1p(y), X_val, np.log1p(y_val))
        return lambda rows: np.expm1(predict(rows))
    if name == "extra":
        return fit_by_hand(page, "xgb", pd.concat([X, page.X_extra]), pd.concat([y, page.y_extra]), X_val, y_val)
    if name == "cat":
        seed = page.fitted.models("cat")[0].random_seed_
        model = page.cat.copy().set_params(random_seed=seed, allow_writing_files=False)
        return model.fit(X, y, verbose=False, **validation).predict
    models = {"xgb": clone(page.xgb), "by mae": clone(page.xgb).set_params(eval_metric="mae")}
    if name in models:
        return models[name].fit(X, y, verbose=False, **validation).predict
    settings = {"lgb": {}, "seed 2": {"colsample_bytree": 0.7, "random_state": 2}, "trial 1": list(page.trials)[1]}
    return clone(page.lgb).set_params(**settings[name]).fit(X, y, **validation).predict


def test_no_recipe_has_more_than_five_lines():
    assert [block for block in BLOCKS[1:] if len(list(filter(None, block.splitlines()))) > 5] == []


@pytest.mark.filterwarnings("ignore:The argument .eval_set. is deprecated")  # LightGBM 4.6 has no other
@pytest.mark.parametrize("name", ["lgb", "xgb", "cat", "by mae", "log", "seed 2", "trial 1", "extra"])
def test_a_member_equals_a_fold_loop(page, validation_rows, name):
    X = page.X
    y = page.y
    out_of_fold = np.full(len(y), np.nan)
    on_test = []
    for (train, scored), validation in zip(page.pool.splits, validation_rows, strict=True):
        rows = X.index[train].drop(validation)  # raises if a validation row is not a training row
        predict = fit_by_hand(page, name, X.loc[rows], y.loc[rows], X.loc[validation], y.loc[validation])
        out_of_fold[scored] = predict(X.iloc[scored])
        on_test.append(predict(page.X_test))
    np.testing.assert_allclose(page.pool.to_frame()[name], out_of_fold, rtol=1e-5)
    np.testing.assert_allclose(page.pool.test.to_frame()[name], np.mean(on_test, axis=0), rtol=1e-5)


def test_rows_of_fold_minus_one_are_always_trained_on_and_never_scored(page):
    larger = page.larger
    extra = np.arange(len(page.X), len(larger.index))
    for (train, scored), (plain_train, plain_scored) in zip(larger.splits, page.pool.splits, strict=True):
        np.testing.assert_array_equal(train, [*plain_train, *extra])
        np.testing.assert_array_equal(scored, plain_scored)
    predictions = larger.to_frame()["xgb"]
    assert predictions.iloc[extra].isna().all()
    assert larger.scores()["xgb"] == pytest.approx(np.sqrt(np.mean((predictions[page.y.index] - page.y) ** 2)))


def test_the_seeds_differ_and_are_averaged(page):
    seeds = page.pool.test.to_frame()[list(page.seeds)]
    assert len(seeds.T.drop_duplicates()) == 3
    np.testing.assert_allclose(page.averaged, seeds.mean(axis=1))


def test_the_later_member_is_as_if_the_pool_was_never_closed(page):
    unsaved = page.fitted.add({"forest": page.ExtraTreesRegressor(20)})
    pd.testing.assert_frame_equal(page.pool.to_frame(), unsaved.to_frame())
    pd.testing.assert_frame_equal(page.pool.test.to_frame(), unsaved.test.to_frame())


def test_the_submission_is_the_blend_in_the_shape_of_the_sample(page):
    submission = pd.read_csv(page.folder / "submission.csv")
    assert list(submission) == ["id", "strength"]
    assert submission["id"].tolist() == page.X_test.index.tolist()
    np.testing.assert_allclose(submission["strength"], page.blend.predict(page.pool.test))
