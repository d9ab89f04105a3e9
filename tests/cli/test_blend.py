from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ensemblekit as ek
from ensemblekit._cli import main


def blended(*arguments):
    assert main(["blend", *arguments, "-o", "out.csv"]) == 0
    return Path("out.csv").read_text().replace("\n", "|")


@pytest.mark.parametrize(
    ("contents", "options", "expected"),
    [
        (["id,p|2,1|1,0", "id,q|1,1|2,0.5"], [], "id,p|2,0.75|1,0.5|"),
        (["id,p|2,1|1,0", "id,q|1,1|2,0.5"], ["--weights", "4,1"], "id,p|2,0.9|1,0.2|"),
        (["id,y|1,1|2,7", "id,y|1,1|2,4"], [], "id,y|1,1|2,5.5|"),
        (["id,y|1,1|2,7", "id,y|1,1|2,4", "id,y|1,4|2,4"], ["--combiner", "vote"], "id,y|1,1|2,4|"),
        (["id,y|1,cat|2,cat", "id,y|1,cat|2,dog", "id,y|1,dog|2,dog"], [], "id,y|1,cat|2,dog|"),
        (["id,y|1,True|2,True", "id,y|1,TRUE|2,FALSE", "id,y|1,false|2,false"], [], "id,y|1,True|2,False|"),
        (["id,x,y|1,0.5,30|2,1,10", "id,y,x|1,10,1|2,0,0"], [], "id,x,y|1,0.75,20|2,0.5,5|"),
        (["id,x,y|1,0.5,1|2,0,0", "id,y,x|1,0.5,1|2,0.5,0.25"], [], "id,x,y|1,0.75,0.75|2,0.125,0.25|"),
        (["fold,y,p|0,1.50,1|1,2.5,2", "fold,y,p|0,1.5,2|1,2.5,3"], ["--truth", "y"], "fold,y,p|0,1.50,1.5|1,2.5,2.5|"),
        (["a,b,p|1,1,1|1,2,2", "a,b,p|1,2,3|1,1,2"], ["--id", "a", "b"], "a,b,p|1,1,1.5|1,2,2.5|"),
        (["id,p|1,|2,1", "id,p|1,3|2,2"], ["--allow-absent"], "id,p|1,3|2,1.5|"),
        (["id;y;p|1;2,5;0,5", "id;y;p|1;2,5;1,0"], ["--truth", "y"], "id,y,p|1,2.5,0.75|"),
    ],
)
def test_blends_worked_by_hand(files, contents, options, expected):
    assert blended(*files(**dict(zip("abc", contents))), *options) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--weights", "1,2,3"], "3 weights for 2 members"),
        (["--weights", "1,-1"], "negative"),
        (["--combiner", "maen"], "Did you mean 'mean'"),
        (["--combiner", "greedy"], "with --oof and --truth"),
        (["--combiner", "vote"], "'vote' is for classification"),
        (["--id", "di"], "a.csv: Unknown column 'di'"),
        (["--metric", "mae"], "--oof"),
        (["--oof", "a.csv", "b.csv"], "--truth"),
        (["--oof", "a.csv", "--truth", "id"], "2 files to blend"),
        (["gone.csv"], "no file gone.csv"),
        (["gap.csv"], "--allow-absent"),
        (["-o", "b.csv"], "never overwritten"),
        (["-o", "link.csv"], "never overwritten"),
        (["-o", "nowhere/out.csv"], "no folder"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(files, capsys, options, message):
    files(a="id,p|1,0.5", b="id,p|1,1.5", gap="id,p|1,", out="old")
    Path("link.csv").symlink_to("a.csv")
    before = {file: file.read_text() for file in Path().iterdir()}
    assert main(["blend", "-o", "out.csv", "a.csv", "b.csv", *options]) == 1
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert message in error
    assert {file: file.read_text() for file in Path().iterdir()} == before


def test_text_labels_have_no_mean(files, capsys):
    assert main(["blend", *files(a="id,y|1,cat", b="id,y|1,dog"), "--combiner", "mean", "-o", "out.csv"]) == 1
    assert "Use --combiner vote" in capsys.readouterr().err
    assert not Path("out.csv").exists()


@pytest.fixture
def contest(files):
    """A good and a useless member, each with an out-of-fold and a test file, and the training table."""
    rng = np.random.default_rng(0)
    ids, y = np.arange(200), rng.integers(2, size=200)
    labels = np.array(["no", "yes"])[y]
    pd.DataFrame({"id": [*ids, 999], "age": 1, "target": [*labels, "no"]})[::-1].to_csv("train.csv", index=False)
    for name, p in {"good": 0.1 + 0.6 * y + 0.2 * rng.random(200), "noise": rng.random(200)}.items():
        oof = pd.DataFrame({"id": ids, "fold": ids % 4, "target": labels, "p": p}).sample(frac=1, random_state=1)
        oof.to_csv(f"oof_{name}.csv", index=False)
        oof.drop(columns="target").to_csv(f"bare_{name}.csv", index=False)
    files(test_good="id,target|t1,0.9|t2,0.2", test_noise="id,target|t2,0.9|t1,0.1")
    return ["test_good.csv", "test_noise.csv", "--truth", "target"]


@pytest.mark.parametrize(
    "oof", [["oof_noise.csv", "oof_good.csv"], ["bare_noise.csv", "bare_good.csv", "--truth-file", "train.csv"]]
)
def test_oof_files_are_paired_by_name(contest, capsys, oof):
    assert blended(*contest, "--combiner", "best", "--oof", *oof) == "id,target|t1,0.9|t2,0.2|"
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert next(row for row in rows if row[:1] == ["mean"])[-2:] == ["worse", "cross-fitted"]


def test_the_default_with_oof_is_what_python_gives(contest):
    blended(*contest, "--oof", "oof_*.csv")
    pool = ek.read_predictions({"test_good": "oof_good.csv", "test_noise": "oof_noise.csv"}, truth="target")
    expected = ek.blend(pool).predict_proba(ek.read_predictions("test_*.csv", classes=pool.classes))["yes"]
    assert pd.read_csv("out.csv")["target"].tolist() == pytest.approx(expected.tolist(), abs=1e-12)


def test_half_matching_names_are_not_paired_by_guess(contest, capsys):
    Path("oof_noise.csv").rename("oof_blank.csv")
    assert main(["blend", *contest, "--oof", "oof_*.csv", "-o", "out.csv"]) == 1
    assert "Name each member's two files alike" in capsys.readouterr().err


def refusal(capsys, command):
    assert main(command.split()) == 1
    return capsys.readouterr().err


def test_the_members_and_their_weights_are_named(files, capsys):
    files(m10="id,p|1,0.5", m2="id,p|1,1.5")
    assert main(["blend", "m*.csv", "-o", "out.csv"]) == 0
    assert "Members: 'm10', 'm2'." in capsys.readouterr().out
    assert main(["blend", "m*.csv", "-o", "out.csv", "--weights", "3,1"]) == 0
    assert "Weights: m10 3, m2 1" in capsys.readouterr().out
    assert "given twice" in refusal(capsys, "blend m*.csv -o out.csv --weights 3,1 --param weights=[1,1]")


def test_the_id_is_never_blended_for_want_of_another_column(files, capsys):
    files(a="id,target|1,0.5|2,0.7", b="id,target|2,0.7|1,0.5", c="id|1|2")
    assert "as 'target' is named as the truth" in refusal(capsys, "blend a.csv b.csv --truth target -o out.csv")
    assert "c.csv has no column left for predictions" in refusal(capsys, "blend c.csv -o out.csv")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            "key,y|1,0|2,1",
            "a.csv has the id 'id', but train.csv has only 'key', 'y'. Give both the same id, or pass --no-id",
        ),
        ("id,y|3,|2,|1,0", "train.csv, row 3, column 'y': the empty cell gives no truth"),
    ],
)
def test_a_faulty_truth_file_is_named(files, capsys, table, message):
    files(a="id,p|1,0.5|2,0.7", train=table)
    assert message in refusal(capsys, "report a.csv --truth y --truth-file train.csv")


def test_a_missing_folder_is_told_in_words(files, capsys):
    files(a="id,p|1,0.5")
    assert "error: no/out.csv: There is no folder" in refusal(capsys, "blend a.csv -o no/out.csv")


def test_files_that_an_option_swallowed_are_explained(capsys):
    with pytest.raises(SystemExit):
        main(["blend", "--id", "id", "a.csv", "b.csv", "-o", "out.csv"])
    assert "Put the files before --id" in capsys.readouterr().err
