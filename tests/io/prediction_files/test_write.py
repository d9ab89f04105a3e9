import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ensemblekit as ek


def written():
    return Path("out.csv").read_text().replace("\n", "|")


@pytest.mark.parametrize(
    "ids", [["007", "7"], ["1e5", "100000"], ["NA", "null"], ["9" * 20, "9" * 19 + "8"], ["-0", "0"]]
)
def test_ids_are_written_as_read(files, ids):
    paths = files(a=f"id,p|{ids[0]},0.5|{ids[1]},1.5", b=f"id,q|{ids[1]},2|{ids[0]},2")
    ek.write_predictions(ek.blend(ek.read_predictions(paths), "mean").predict(), "out.csv", like="a.csv")
    assert written() == f"id,p|{ids[0]},1.25|{ids[1]},1.75|"


def test_class_columns_keep_their_header_and_order(files):
    paths = files(a="Dog,id, cat|0.75,1,0.25", b="id,cat,dog|1,0.5,0.5")
    blend = ek.blend(ek.read_predictions(paths), "mean")
    ek.write_predictions(blend.predict_proba(), "out.csv", like="a.csv")
    assert written() == "Dog,id, cat|0.625,1,0.375|"
    with pytest.raises(ValueError, match="Use predict_proba"):
        ek.write_predictions(blend.predict(), "out.csv", like="a.csv")


def test_a_lone_probability_is_that_of_the_last_class(files):
    pool = ek.read_predictions(files(a=",0|5,0.25|6,0.5"), task="classification")
    ek.write_predictions(ek.blend(pool, "mean").predict_proba(), "out.csv", like="a.csv")
    assert written() == ",0|5,0.25|6,0.5|"


def test_several_targets_are_written_by_name(files):
    files(a="id,x,y|1,5,6")
    ek.write_predictions(pd.DataFrame({"y": [2.5], "x": [1.5]}, [1]), "out.csv", like="a.csv")
    assert written() == "id,x,y|1,1.5,2.5|"


@pytest.mark.parametrize("name", ["out.tsv", "out.csv.gz", "out.parquet", "out.npy"])
def test_every_format_reads_back(files, name):
    files(a="id,p|007,0|008,0")
    ek.write_predictions(pd.Series({"008": 1 / 3, "007": 0.1 + 0.2}), name, like="a.csv")
    back = ek.read_predictions(name).to_frame()["out"]
    assert back.tolist() == [0.1 + 0.2, 1 / 3]
    assert back.index.tolist() == ([0, 1] if name == "out.npy" else ["007", "008"])


def test_a_parquet_index_stays_an_index(files):
    frame = pd.DataFrame({"p": [0.5, 1.5]}, pd.Index(pd.to_datetime(["2020-01-02", "2020-01-01"]), name="day"))
    frame.to_parquet("a.parquet")
    frame[::-1].to_csv("b.csv")
    ek.write_predictions(ek.blend(ek.read_predictions("."), "mean").predict(), "out.parquet", like="a.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame)


@pytest.mark.parametrize(
    ("ids", "path", "message"),
    [([1, 2], "./a.csv", "never overwritten"), ([1, 3], "out.csv", "not the 2 of"), ([1, 2], "out.xlsx", "no format")],
)
def test_a_refusal_changes_nothing(files, ids, path, message):
    files(a="id,p|1,0.5|2,1.5")
    with pytest.raises(ValueError, match=message):
        ek.write_predictions(pd.Series([9.0, 9.0], ids), path, like="a.csv")
    assert {file.name: file.read_text() for file in Path().iterdir()} == {"a.csv": "id,p\n1,0.5\n2,1.5"}


@given(
    rows=st.dictionaries(
        st.text('a0 7,;"\t\né中.#', min_size=1, max_size=5).map(str.strip).filter(bool),
        st.floats(allow_nan=False, allow_infinity=False),
        min_size=1,
    ),
    seed=st.integers(0, 99),
)
def test_any_ids_and_numbers_survive_a_shuffle_and_a_round_trip(tmp_path_factory, rows, seed):
    folder = tmp_path_factory.mktemp("round")
    column = pd.Series(rows, name="p").rename_axis("id")
    column.to_csv(folder / "a.csv")
    column.sample(frac=1, random_state=np.random.RandomState(seed)).to_csv(folder / "b.csv")
    pool = ek.read_predictions(folder, task="regression")
    ek.write_predictions(pool.to_frame()["b"], folder / "out.csv", like=folder / "a.csv")
    with open(folder / "out.csv", newline="", encoding="utf-8") as file:
        assert [(row["id"], float(row["p"])) for row in csv.DictReader(file)] == list(rows.items())


@pytest.fixture
def sample(tmp_path):
    path = tmp_path / "sample.csv"
    path.write_text("id,price\n7,0\n8,0\n")
    return path


@pytest.mark.parametrize("index", [[0, 1], [1, 0], [50, 40]])
def test_rows_without_the_ids_are_refused_or_matched_by_position(sample, tmp_path, index):
    predictions = pd.Series([2.5, 4.5], index)
    with pytest.raises(ValueError, match=r"Make the ids the index.*id=False"):
        ek.write_predictions(predictions, tmp_path / "out.csv", like=sample)
    ek.write_predictions(predictions, tmp_path / "out.csv", like=sample, id=False)
    assert (tmp_path / "out.csv").read_text() == "id,price\n7,2.5\n8,4.5\n"


@pytest.mark.parametrize("id", [None, False])
def test_predictions_of_other_rows_point_to_the_test_rows(sample, tmp_path, id):
    with pytest.raises(ValueError, match=r"blend.predict\(pool.test\)"):
        ek.write_predictions(pd.Series([1.5, 2.5, 3.5]), tmp_path / "out.csv", like=sample, id=id)


def test_a_table_as_the_sample_asks_for_its_path(sample, tmp_path):
    with pytest.raises(TypeError, match=r"path of a file.*not a DataFrame"):
        ek.write_predictions(pd.Series([1.5, 2.5], [7, 8]), tmp_path / "out.csv", like=pd.read_csv(sample))
