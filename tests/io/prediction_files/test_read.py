import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ensemblekit as ek

CLEAN = "id,p|a,0.5|b,1.25|c,-3|"


def table(paths, **options):
    return ek.read_predictions(paths, **options).to_frame().to_dict("list")


def test_rows_are_joined_by_id_in_the_first_files_order(files):
    pool = ek.read_predictions(files(a="id,p|3,0.3|1,0.1|2,0.2", b="id,p|1,1.5|2,2.5|3,3.5"))
    assert pool.to_frame().to_dict("index") == {
        3: {"a": 0.3, "b": 3.5},
        1: {"a": 0.1, "b": 1.5},
        2: {"a": 0.2, "b": 2.5},
    }
    assert pool.index.name == "id"
    assert pool.index.tolist() == [3, 1, 2]


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        ("shop,day,p|x,1,0.5|x,2,1.5", "day,shop,p|2,x,3.5|1,x,2.5", {"id": ["shop", "day"]}),
        ("user_id,item_id,p|1,11,0.5|11,1,1.5", "user_id,item_id,p|11,1,3.5|1,11,2.5", {}),
        (",p|0,0.5|1,1.5", "Unnamed: 0,p|1,3.5|0,2.5", {}),
        (",id,p|0,7,0.5|1,8,1.5", ",id,p|0,8,3.5|1,7,2.5", {}),
        (",image,p|0,x,0.5|1,y,1.5", "image,p|y,3.5|x,2.5", {}),
        ("id,p|1,0.5|2,1.5", "id,p,Remarks|2.0,3.5,|1.0,2.5,check this", {}),
        ("id,p|caf\u00e9,0.5|x,1.5", "id,p|x,3.5|cafe\u0301,2.5", {}),
        ("p,image|0.5,x|1.5,y", "p,image|3.5,y|2.5,x", {}),
        ("p|0.5|1.5", "0|2.5|3.5", {}),
        ("id,lgb|1,0.5|2,1.5", "guess, ID |3.5,2|2.5,1", {}),
        ("image,p|x,0.5|y,1.5", "p,image|3.5,y|2.5,x", {}),
        ("id,p|1,0.5|1,1.5", "p|2.5|3.5", {"id": False}),
        ("id,p,Remarks|1,0.5,check this|2,1.5,", "id,p|2,3.5|1,2.5", {}),
        ("id,note|1,0.5|2,1.5", "id,note,comment|2,3.5,|1,2.5,", {}),
        ("id,note,p|1,x,0.5|2,y,1.5", "id,p,note|2,3.5,z|1,2.5,z", {"columns": "p"}),
        ("5.00000e-01|1.50000e+00", "p|2.5|3.5", {}),
    ],
)
def test_ids_and_prediction_columns_are_found(files, a, b, options):
    assert table(files(a=a, b=b), **options) == {"a": [0.5, 1.5], "b": [2.5, 3.5]}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("|", "\r\n"),
        CLEAN.replace("|", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        'id,p|a,"0,5"|b,"1,25"|c,-3',
        "|id,p||a,0.5|,|b,1.25|  |c,-3||",
        "Model B|" + CLEAN,
        "Model B,|,|" + CLEAN,
        "Model B, tuned, final||" + CLEAN,
        "sep=;|" + CLEAN.replace(",", ";"),
        "# seed 1, fold 2|" + CLEAN,
        '"id","p"|"a","0.5"|"b","1.25"|"c","-3"',
        "id , p|a , 0.5| b,1.25 |c, -3",
        "id,p,,|a,+.5,,|b,125E-2,,|c,-3.,,",
    ],
)
def test_files_as_people_save_them(files, saved):
    assert table(files(a=CLEAN, b=saved))["b"] == [0.5, 1.25, -3]
    assert table(files(b=saved))["b"] == [0.5, 1.25, -3]


def test_a_lone_column_with_decimal_commas(files):
    assert table(files(a="p|0,5|2|1,25")) == {"a": [0.5, 2, 1.25]}


@pytest.mark.parametrize(
    ("b", "message"),
    [
        ("id,p|a,1|b,2", r"b\.csv lacks 1 id of a\.csv \('c'\)"),
        ("id,p|a,1|b,2|c,3|d,4", r"b\.csv has 1 id missing from a\.csv \('d'\)"),
        ("id,p|a,1|b,2|c,3|b,4", r"b\.csv repeats 1 id in 'id': 'b'"),
        ("id,p|a,1|,2|c,3", r"b\.csv, row 3.*is no id"),
        ("id,p|a,1||b,|c,3", r"b\.csv, row 4.*empty cell gives no value for id 'b'.*allow_absent"),
        ("id,p|a,1|b,NA|c,nan", r"b\.csv, row 3 \(and 1 more\)"),
        ("id,p|a,1|b,inf|c,3", r"b\.csv, row 3.*finite number"),
        ("id,p|a,1|b,1e999|c,3", r"b\.csv, row 3.*finite number"),
        ("id,p|a,1|b,oops|c,3", r"b\.csv, row 3.*'oops'"),
        ("id,p|a,1%|b,2%|c,3%", r"b\.csv, row 2.*'1%'"),
        ('id,p|a,"1,250"|b,2|c,3', r"b\.csv, row 2.*decimal or a thousands mark"),
        ("id;p|a;1.250|b;2,5|c;3", r"b\.csv, row 2.*decimal or a thousands mark"),
        ("id;p|a;1.250|b;2|c;3", r"b\.csv, row 2.*decimal or a thousands mark"),
        ("id,p|a,1|b,2,9|c,3", r"b\.csv, row 3.*3 cells"),
        ("id,p|a,cat|b,dog|c,cat", r"a\.csv holds numbers.*b\.csv holds labels"),
        ("id,p,p|a,1,1|b,2,2|c,3,3", r"b\.csv has several columns named 'p'"),
        ("id,p,q|a,1,1|b,2,2|c,3,3", r"b\.csv has 2 prediction columns \('p', 'q'\)"),
        ("p|1|2|3", r"a\.csv has the id 'id', but b\.csv has no id"),
        ("a,0.5|b,1.5|c,2.5", r"b\.csv seems to have no header"),
        ("", r"b\.csv is empty"),
        ("| |", r"b\.csv is empty"),
        ("id,p", r"b\.csv has a header but no rows"),
        ("id,p|", r"b\.csv has a header but no rows"),
        ("id,p|,||", r"b\.csv has a header but no rows"),
        (CLEAN.encode("utf-16"), r"b\.csv is not UTF-8"),
        ("id,p\né,1".encode("cp1252"), r"b\.csv is not UTF-8"),
    ],
)
def test_a_faulty_file_is_named_with_the_cause(files, b, message):
    with pytest.raises(ValueError, match=message):
        ek.read_predictions(files(a=CLEAN, b=b))


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ("id,p|1,0.5|1,1.5", "id,p|1,0.5|1,1.5", r"a\.csv repeats 1 id"),
        ("id,p|1,0.5|2,0.5|3,0.5", "id,p|3,0.5|1,0.5|1,0.5", r"b\.csv repeats 1 id"),
        ("id,p|1,0.5|2,0.5", "id,p|3,0.5|2,0.5", r"b\.csv lacks 1 id"),
        ("id,p|007,0.5", "id,p|7,0.5", r"lacks 1 id of a\.csv \('007'\) and has 1 id .*\('7'\)"),
        ("p|0.5|1.5", "p|0.5", "lengths must agree"),
        ("p|0.5||1.5", "p|0.5|1.5|2.5", r"a\.csv, row 3.*empty cell"),
        (
            "fold,y_true,y_pred|0,1.5,1.1|1,2.5,2.1",
            "fold,y_true,y_pred|0,1.5,1.2|1,2.5,2.2",
            "'fold', 'y_true', 'y_pred'",
        ),
        ("id,price,p|1,1.5,1.1|2,2.5,2.1", "id,price,p|2,2.5,2.2|1,1.5,1.2", "'price' is the same in every file"),
        ("time,p|0.5,1.1|1.5,2.1", "time,p|1.5,2.2|0.5,1.2", "'time' is the same in every file"),
        ("id,kind,p|1,x,0.1|2,y,0.2", "id,kind,p|1,x,0.3|2,y,0.4", "'kind' holds text"),
        ("id,x,y|1,0.5,0.7|2,0.1,0.2", "id,x,y|1,0.6,0.8|2,0.2,0.1", "read each with columns="),
        ("id,x,y|1,0.5,0.5", "id,x,z|1,0.6,0.4", r"\('x', 'z'\), but a\.csv has .*\('x', 'y'\)"),
        ("cat|dog|cat", "cat|cat|dog", "no header"),
    ],
)
def test_what_cannot_be_joined_safely_is_refused(files, a, b, message):
    with pytest.raises(ValueError, match=message):
        ek.read_predictions(files(a=a, b=b))


def test_formats_mix(files):
    frame = pd.DataFrame({"id": [0, 1, 2], "p": [0.5, 1.25, -3]})
    frame.to_csv("a.csv.gz", index=False)
    frame[::-1].to_parquet("b.parquet")
    frame.set_index("id").to_parquet("c.parquet")
    frame.astype({"id": str, "p": "float32"})[::-1].set_index("id").to_parquet("d.parquet")
    assert table(".") == dict.fromkeys("abcd", frame["p"].tolist())


def test_arrays_are_matched_by_position(files):
    np.save("a.npy", [0.5, 1.5])
    np.save("b.npy", np.array([[2.5], [3.5]], ">f4"))
    assert table("*.npy") == {"a": [0.5, 1.5], "b": [2.5, 3.5]}
    np.save("classes.npy", [[0.2, 0.8], [0.9, 0.1]])
    assert ek.read_predictions("classes.npy", truth=["yes", "no"]).scores("accuracy").tolist() == [1]
    np.save("repeats.npy", np.full((2, 5), 0.4))
    for paths in (["a.npy", "repeats.npy"], ["repeats.npy"]):
        with pytest.raises(ValueError, match=r"repeats\.npy has shape \(2, 5\)"):
            ek.read_predictions(paths)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv.gz", b"id,p\n1,0.5\n", "If it is plain text, drop .gz"),
        ("a.csv.gz", gzip.compress(b"id,p\n1,0.5\n" * 50)[:-12], "not a whole compressed file"),
        ("a.parquet", b"id,p\n", "cannot be read as Parquet"),
        ("a.npy", b"id,p\n1,0.5\n", "not a whole NPY array"),
        ("a.xlsx", b"PK", "save it as CSV"),
    ],
)
def test_a_file_that_is_not_what_its_name_says(files, name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        ek.read_predictions(name)


def test_pickled_arrays_are_not_opened(files):
    np.save("a.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match=r"a\.npy is not a whole NPY array"):
        ek.read_predictions("a.npy")


@pytest.mark.parametrize("header", ["dog,cat", " Dog ,CAT", "prob_dog,prob_cat"])
def test_class_columns_are_matched_by_name(files, header):
    pool = ek.read_predictions(files(a="id,cat,dog|1,0.75,0.25", b=f"id,{header}|1,0.5,0.5", c=f"id,{header}|1,1,0"))
    assert pool.to_frame().xs("dog", axis=1, level="class").iloc[0].tolist() == [0.25, 0.5, 1]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("p_yes,p_no", "yes", "no"),
        ("2,1", 2, 1),
        ("class_10,class_11", 10, 11),
        ("0,1", "a", "b"),
        ("TRUE,FALSE", True, False),
        ("p_true,p_false", True, False),
    ],
)
def test_class_columns_take_the_truths_spelling(files, header, first, second):
    pool = ek.read_predictions(files(a=f"id,y,{header}|1,{first},0.9,0.1|2,{second},0.2,0.8"), truth="y")
    assert pool.classes.tolist() == sorted([first, second])
    assert pool.scores("accuracy").tolist() == [1]


def test_truth_and_folds_are_set_aside(files):
    paths = files(a="fold,y,p|0,1.5,2.5|1,2.1,3.1", b="fold,y,p|1,1.5,4.5|2,2.0999999,5.1", c="p|1.5|2.1")
    pool = ek.read_predictions(paths, truth="y")
    assert (pool.y.tolist(), pool.folds.tolist()) == ([1.5, 2.1], [0, 1])
    assert pool.scores().tolist() == pytest.approx([1, 3, 0])
    with pytest.raises(ValueError, match="Did you mean 'fold'"):
        ek.read_predictions(paths[0], truth="y", folds="folt", columns="p")


def test_a_misspelt_truth_gets_the_nearest_column(files):
    with pytest.raises(ValueError, match="Did you mean 'y_true'"):
        ek.read_predictions(files(a="id,y_true,p|1,1.5,0.5", b="id,y_true,p|1,1.5,0.7"), truth="y_ture")


def test_files_must_agree_on_truth_and_folds(files):
    a = "id,fold,y,p|1,0,1000000001.5,0.5|2,1,1000000002.5,0.5"
    with pytest.raises(ValueError, match=r"b\.csv and a\.csv disagree on the truth \('y'\) in 1 row, first at id 2"):
        ek.read_predictions(files(a=a, b=a.replace("2.5", "3.5")), truth="y")
    paths = files(a=a, b=a.replace("2,1,", "2,0,"))
    with pytest.raises(ValueError, match=r"disagree on the folds.*folds=False"):
        ek.read_predictions(paths, truth="y")
    assert ek.read_predictions(paths, truth="y", folds=False).folds is None


def test_a_truth_from_python_is_aligned_by_id(files):
    paths = files(a="id,p|2,2.5|1,1.5")
    assert ek.read_predictions(paths, truth=pd.Series({1: 1.5, 2: 2.5, 3: 9.0})).scores().tolist() == [0]
    with pytest.raises(ValueError, match="lacks the ids 2"):
        ek.read_predictions(paths, truth=pd.Series({0: 1.5, 1: 2.5}))


def test_labels_are_spelled_as_in_the_first_file(files):
    assert table(files(a="id,y|1,Cat|2,NA", b="id,y|1, cat|2,NA")) == {"a": ["Cat", "NA"], "b": ["Cat", "NA"]}
    assert table(files(a="id,y|1,A|2,a", b="id,y|1,a|2,a")) == {"a": ["A", "a"], "b": ["a", "a"]}
    assert table(files(a="id,y|1,01|2,10", b="id,y|1,10|2,10")) == {"a": ["01", "10"], "b": ["10", "10"]}


def test_absence_is_allowed_on_request(files):
    pool = ek.read_predictions(files(a="id,p|1,0.5|2,|3,2.5", b="id,p|2,4.5|1,1.5"), allow_absent=True)
    assert ek.blend(pool, "mean").predict().tolist() == [1, 4.5, 2.5]


def test_files_of_one_name_are_two_members(files):
    for folder in ("lgb", "knn"):
        Path(folder).mkdir()
    paths = files(**{"lgb/pred": CLEAN, "knn/pred": CLEAN, "knn/other": CLEAN})
    assert ek.read_predictions(paths).names == ["lgb/pred", "knn/pred", "other"]
    assert ek.read_predictions({"mine": paths[0]}).names == ["mine"]
    with pytest.raises(ValueError, match="given twice"):
        ek.read_predictions([paths[0], f"./{paths[0]}"])


@pytest.mark.parametrize("pattern", ["{}", "{}0", "image_{:012}", "é{}", "x" * 200 + "{}"])
def test_the_join_equals_a_lookup_by_id(files, pattern):
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(500), (2, 1)), axis=1)
    a, b = ("id,p|" + "|".join(f"{pattern.format(i)},{i}.5" for i in order) for order in orders)
    assert table(files(a=a, b=b))["b"] == (orders[0] + 0.5).tolist()


def test_ids_may_hold_other_delimiters(files):
    assert ek.read_predictions(files(a="id,p|a;1,0.5|b;2,1.5")).index.tolist() == ["a;1", "b;2"]


def test_one_probability_belongs_to_the_class_that_heads_it(files):
    bad, good = "id,bad,y|1,0.9,bad|2,0.2,good", "id,good,y|1,0.1,bad|2,0.8,good"
    for text in (bad, good, bad.replace("bad", "prob_bad", 1)):
        pool = ek.read_predictions(files(a=text, b=text), truth="y")
        assert pool.to_frame()["a", "bad"].tolist() == pytest.approx([0.9, 0.2])
    with pytest.raises(ValueError, match="Member 'b' gives the probability of 'bad'"):
        ek.read_predictions(files(a=good, b=bad), truth="y")


@pytest.mark.parametrize("odd", ["007", "0x1F", "-0", "-07", "+7"])
def test_one_odd_id_after_many_plain_ones_keeps_its_spelling(files, odd):
    rows = "|".join(f"{number},0.5" for number in [*range(100, 300), odd])
    assert ek.read_predictions(files(a=f"id,p|{rows}")).index[-1] == odd


def test_a_code_with_leading_zeros_is_a_label_wherever_it_stands(files):
    rows = [f"{number},12" for number in range(1500)] + ["1500,007"]
    pool = ek.read_predictions(files(a="|".join(["id,p", *rows]), b="|".join(["id,p", *rows[::-1]])))
    assert pool.classes.tolist() == ["007", "12"]


def test_labels_match_however_their_accents_are_encoded(files):
    pool = ek.read_predictions(files(a="id,p\n1,\u00e9meu\n2,cat".encode(), b="id,p\n1,e\u0301meu\n2,cat".encode()))
    assert pool.classes.tolist() == ["cat", "\u00e9meu"]


def test_numbered_labels_with_a_gap_match_those_among_text(files):
    paths = files(a="id,p|1,1|2,other|3,2", b="id,p|1,1|2,2|3,")
    pool = ek.read_predictions(paths, task="classification", allow_absent=True)
    assert pool.classes.tolist() == ["1", "2", "other"]


def test_a_row_of_totals_is_no_prediction(files):
    with pytest.raises(ValueError, match=r"a.csv, row 4, column 'id': 'Total' seems to sum up"):
        ek.read_predictions(files(a="id,p|1,0.5|2,0.7|Total,1.2"))
    assert len(ek.read_predictions(files(a="id,p|North,0.5|South,0.7|Total,1.2")).index) == 3


def test_a_truth_that_is_the_same_only_before_joining_is_refused(files):
    with pytest.raises(ValueError, match="disagree on the truth"):
        ek.read_predictions(files(a="id,y,p|1,0,0.5|2,1,0.7", b="id,y,p|2,0,0.5|1,1,0.7"), truth="y")
