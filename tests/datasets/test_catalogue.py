import dataclasses
from pathlib import Path

import numpy as np
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ensemblekit import datasets

SHAPES = {
    "bikes": (8645, 12),
    "concrete": (1030, 8),
    "credit": (1000, 20),
    "digit_views": (2000, 649),
    "heart": (920, 13),
}


@pytest.fixture(scope="module", params=datasets.names())
def data(request):
    return datasets.load(request.param)


def test_views_partition_the_columns(data):
    assert data.X.shape == SHAPES[data.name]
    assert sorted(column for view in data.views.values() for column in view) == sorted(data.X)
    assert data.y.index.equals(data.X.index)
    assert data.y.notna().all()


def test_a_usual_pipeline_takes_every_column(data):
    encoder = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        (
            make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False)),
            make_column_selector(dtype_include="category"),
        ),
    )
    assert np.isfinite(encoder.fit_transform(data.X)).all()
    assert "remainder" not in encoder.named_transformers_


def test_citation_agrees_with_the_credits_file(data):
    credits = (Path(datasets.__file__).parent / "_files" / "CREDITS.md").read_text()
    row = next(line for line in credits.splitlines() if line.startswith(f"| `{data.name}`"))
    assert f"doi:{row.split('|')[4].strip()}. Licence: CC BY 4.0. Changes: " in data.citation


def test_heart_marks_what_was_not_measured():
    heart = datasets.load("heart")
    assert heart.X[["chol", "trestbps"]].isna().sum().tolist() == [30 + 172, 59 + 1]
    assert heart.X[heart.views["imaging"]].isna().all(axis=1).sum() == 476
    assert heart.groups.value_counts().tolist() == [303, 294, 200, 123]
    assert ".groups: hospital (4)" in repr(heart)


def test_changes_do_not_reach_the_next_load():
    first = datasets.load("concrete")
    first.X["cement"] = 0
    first.views.clear()
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.y = None
    second = datasets.load("concrete")
    assert (second.X["cement"][0], len(second.views)) == (540, 4)


@pytest.mark.parametrize(("typed", "meant"), [("Heart", "heart"), ("digits", "digit_views"), ("bike", "bikes")])
def test_an_unknown_name_gets_the_nearest(typed, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        datasets.load(typed)
