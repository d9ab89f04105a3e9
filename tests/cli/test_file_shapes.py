"""Files whose columns are named in other ways from one file, or one set of files, to the next."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ensemblekit as ek
from ensemblekit._cli import main

BLEND = "blend sub_a.csv sub_b.csv --oof oof_a.csv oof_b.csv --truth sales --combiner mean -o out.csv"
TEST = {"a": np.array([1.5, 2.5, 3.5, 4.5]), "b": np.array([2.5, 4.5, 6.5, 8.5])}
MEAN = [2.0, 3.5, 5.0, 6.5]
WEEK = [1, 1, 2, 2]


def write(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)


def run(command):
    assert main(command.split()) == 0
    return pd.read_csv("out.csv")


def refusal(command, capsys):
    assert main(command.split()) == 1
    return capsys.readouterr().err


@pytest.fixture(autouse=True)
def sales(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    y = rng.normal(size=60)
    for name in TEST:
        write(f"oof_{name}.csv", id=range(60), sales=y, pred=y + rng.normal(size=60))
    return y


@pytest.mark.parametrize("options", ["", "--columns sales", "--columns pred sales"])
def test_a_submission_may_name_its_prediction_after_the_target(options):
    for name, values in TEST.items():
        write(f"sub_{name}.csv", id=range(4), week=WEEK, sales=values)
    assert run(f"{BLEND} {options}").to_dict("list") == {"id": [0, 1, 2, 3], "week": WEEK, "sales": MEAN}


@pytest.mark.parametrize("column", ["pred", "guess"])
def test_the_truth_of_a_labelled_test_set_is_copied(column):
    for name, values in TEST.items():
        write(f"sub_{name}.csv", id=range(4), sales=WEEK, **{column: values})
    assert run(BLEND).to_dict("list") == {"id": [0, 1, 2, 3], "sales": WEEK, column: MEAN}


def test_a_target_in_only_one_submission_is_ambiguous(capsys):
    write("sub_a.csv", id=range(4), guess=TEST["a"])
    write("sub_b.csv", id=range(4), week=WEEK, sales=TEST["b"])
    assert "sub_b.csv has its prediction in 'sales' or in 'week'" in refusal(BLEND, capsys)
    assert run(f"{BLEND} --columns guess sales")["guess"].tolist() == MEAN


def test_each_set_and_file_uses_the_ids_that_it_has(capsys):
    write("sub_a.csv", item=list("xxyy"), shop=list("pqpq"), sales=TEST["a"])
    write("sub_b.csv", item=list("yyxx"), store=list("qpqp"), sales=TEST["b"][::-1])
    assert run(f"{BLEND} --id item shop store")["sales"].tolist() == MEAN
    assert "'shed'" in refusal(f"{BLEND} --id item shop store shed", capsys)


def test_a_truth_file_may_repeat_the_truth_of_the_out_of_fold_files(sales):
    write("train.csv", id=range(60), sales=sales)
    for name, values in TEST.items():
        write(f"sub_{name}.csv", id=range(4), sales=values)
    assert run(f"{BLEND} --truth-file train.csv")["sales"].tolist() == MEAN


def test_each_file_uses_the_prediction_columns_that_it_has():
    write("a.csv", id=range(4), age=WEEK, preds=TEST["a"])
    write("b.csv", id=range(4), prediction=TEST["b"], error=WEEK)
    pool = ek.read_predictions(["a.csv", "b.csv"], columns=["preds", "prediction"])
    np.testing.assert_array_equal(pool.to_frame(), pd.DataFrame(TEST))
    with pytest.raises(ValueError, match="'typo'"):
        ek.read_predictions(["a.csv", "b.csv"], columns=["preds", "prediction", "typo"])


def test_one_table_may_hold_every_members_out_of_fold_predictions(sales):
    write("oof.csv", b=sales + 0.001, sales=sales, a=-sales)
    for name, values in TEST.items():
        write(f"sub_{name}.csv", id=range(4), sales=values)
    written = run("blend sub_a.csv sub_b.csv --oof oof.csv --truth sales --combiner best -o out.csv")
    assert written["sales"].tolist() == TEST["b"].tolist()


@pytest.mark.parametrize("files", [["short.csv", "long.csv"], ["long.csv", "short.csv"]])
def test_absence_does_not_depend_on_the_order_of_files(files):
    write("short.csv", id=[2, 0], y=[7.5, 5.5], p=[3.5, 1.5])
    write("long.csv", id=[0, 1, 2], y=[5.5, 6.5, 7.5], p=[2.5, 2.5, 2.5])
    pool = ek.read_predictions(files, truth="y", allow_absent=True)
    assert pool.names == [file[:-4] for file in files] and pool.y.tolist() == [5.5, 6.5, 7.5]
    assert run(f"blend {' '.join(files)} --truth y --allow-absent -o out.csv")["p"].tolist() == [2, 2.5, 3]


@pytest.mark.parametrize("date", ["2024-01-0{}", "0{}/01/2024", "0{}.01.2024"])
def test_a_date_among_the_columns_points_to_columns(date, capsys):
    for name, values in TEST.items():
        write(f"{name}.csv", id=range(4), day=[date.format(week) for week in WEEK], p=values)
    assert "Name the predictions with --columns" in refusal("blend a.csv b.csv -o out.csv", capsys)


def test_folds_that_differ_are_counted_and_shown_where_they_differ():
    folds = np.arange(30) % 3
    write("a.csv", id=range(30), fold=folds, p=np.arange(30) / 7)
    write("b.csv", id=range(30), fold=[1, *folds[1:]], p=np.arange(30) / 9)
    with pytest.raises(ValueError, match="in 1 row, first at id 0: 1, 0"):
        ek.read_predictions(["a.csv", "b.csv"])


def test_stale_parquet_metadata_invents_no_ids():
    table = pa.Table.from_pandas(pd.DataFrame({"p": TEST["a"]}, pd.RangeIndex(100, 104, name="id")))
    pq.write_table(table.slice(2), "a.parquet")
    pq.write_table(pa.Table.from_pandas(pd.DataFrame({"p": TEST["a"]}, list("wxyz"))).select(["p"]), "b.parquet")
    for file in ("a.parquet", "b.parquet"):
        assert ek.read_predictions(file).index.tolist() == pd.read_parquet(file).index.tolist()


def test_parquet_periods_are_text():
    pd.DataFrame({"p": TEST["a"]}, pd.period_range("2024-01", periods=4, freq="M", name="month")).to_parquet("a.pq")
    assert ek.read_predictions("a.pq").index.tolist() == ["2024-01", "2024-02", "2024-03", "2024-04"]


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="Arrow has UUIDs from release 18")
def test_parquet_uuids_join_their_text():
    ids = [uuid.UUID(int=2**127 + number) for number in range(4)]
    pq.write_table(pa.table({"id": pa.array([key.bytes for key in ids], pa.uuid()), "p": TEST["a"]}), "a.parquet")
    write("b.csv", id=ids[::-1], p=TEST["b"][::-1])
    assert run("blend a.parquet b.csv -o out.csv").to_dict("list") == {"id": list(map(str, ids)), "p": MEAN}


def test_python_reads_submissions_as_the_command_line_does():
    for name, values in TEST.items():
        write(f"sub_{name}.csv", id=range(4), week=WEEK, sales=values)
    pool = ek.read_predictions("oof_*.csv", truth="sales", test="sub_*.csv")
    assert ek.blend(pool, "mean").predict(pool.test).tolist() == MEAN and pool.test.y is None


def test_both_sets_may_be_one_table_with_a_column_for_each_member(sales):
    write("oof.csv", id=range(60), sales=sales, a=sales + 1, b=sales * 2)
    write("test.csv", id=range(4), b=TEST["b"], a=TEST["a"])
    blended = run("blend test.csv --oof oof.csv --truth sales --combiner mean --weights 3,1 -o out.csv")
    assert list(blended) == ["id", "sales"]
    np.testing.assert_allclose(blended["sales"], 0.75 * TEST["a"] + 0.25 * TEST["b"])


def test_the_columns_of_one_table_are_correlated(capsys):
    write("test.csv", id=range(4), a=TEST["a"], b=-TEST["b"])
    assert main(["correlate", "test.csv"]) == 0
    assert "1 a  1.0000 -1.0000" in capsys.readouterr().out


def test_folds_are_read_from_the_truth_file(sales, capsys):
    for name, values in TEST.items():
        write(f"sub_{name}.csv", id=range(4), pred=values)
        table = pd.read_csv(f"oof_{name}.csv").assign(part=np.arange(60) % 3)
        table.to_csv(f"oof_{name}.csv", index=False)
    run(f"{BLEND} --folds part")
    expected = capsys.readouterr().out
    table[["id", "sales", "part"]][::-1].to_csv("train.csv", index=False)
    for name in TEST:
        pd.read_csv(f"oof_{name}.csv")[["id", "pred"]].to_csv(f"oof_{name}.csv", index=False)
    run(f"{BLEND} --truth-file train.csv --folds part")
    assert capsys.readouterr().out == expected
    assert "'prat'" in refusal(f"{BLEND} --truth-file train.csv --folds prat", capsys)
