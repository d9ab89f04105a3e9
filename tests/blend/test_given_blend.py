import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import ensemblekit as ek

X, y = make_classification(400, 6, flip_y=0.3, random_state=0)
MEMBERS = {"tree": DecisionTreeClassifier(), "bayes": GaussianNB()}


def pool_of(rows, table=np.asarray):
    return ek.cross_fit(MEMBERS, table(X[rows]), y[rows], cv=2)


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("rows", [np.arange(200)[::-1], np.arange(100, 400)])
def test_a_blends_rows_are_known_under_a_new_index(table, rows):
    blend = ek.blend(pool_of(np.arange(200), table), "mean")
    with pytest.raises(ValueError, match=f"'old' learned from copies of {(rows < 200).sum()} rows"):
        ek.compare(pool_of(rows, table), {"old": blend})


def test_a_saved_blend_is_refused_its_rows_and_scored_on_new_ones(tmp_path):
    pool = pool_of(np.arange(200))
    blend = ek.blend(pool, "mean")
    ek.save(blend, tmp_path / "blend.ek")
    loaded = ek.load(tmp_path / "blend.ek", trusted=True)
    with pytest.raises(ValueError, match="'tree' of the blend 'old' was trained on this pool's rows"):
        ek.compare(pool, {"old": loaded})
    table = ek.compare(pool_of(np.arange(200, 400)), {"old": loaded, "live": blend}, metric="accuracy")
    assert table.score[["old", "live"]].tolist() == pytest.approx([np.mean(blend.predict(X[200:]) == y[200:])] * 2)
