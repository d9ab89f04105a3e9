"""``ensemblekit blend`` with a threshold or a metric of labels."""

from pathlib import Path

import pytest

from ensemblekit._cli import main

OOF = "id,y,p|1,0,0.05|2,0,0.1|3,1,0.2|4,0,0.3|5,1,0.4|6,0,0.05|7,0,0.1|8,1,0.2|9,0,0.3|10,1,0.4"
TEST = "id,p|1,0.125|2,0.25"
LEARN = "test.csv --oof oof.csv --truth y --combiner mean"


def blended(arguments):
    assert main(["blend", *arguments.split(), "-o", "out.csv"]) == 0
    return Path("out.csv").read_text().replace("\n", "|")


@pytest.mark.parametrize(
    ("options", "expected", "threshold"),
    [
        (f"{LEARN} --metric f1", "id,p|1,0|2,1|", "0.15"),
        (f"{LEARN} --metric f1 --probabilities", f"{TEST}|", "0.15"),
        (f"{LEARN} --threshold 0.1", "id,p|1,1|2,1|", "0.1"),
        ("test.csv --threshold 0.2", "id,p|1,0|2,1|", "0.2"),
    ],
)
def test_the_threshold_is_applied_and_printed(files, capsys, options, expected, threshold):
    files(oof=OOF, test=TEST)
    assert blended(options) == expected
    assert f"Decision threshold: {threshold}. " in capsys.readouterr().out


def test_labels_take_the_place_of_a_column_for_each_class(files):
    rows = [f"{row},{label},{1 - p},{p}" for row, (label, p) in enumerate([("no", 0.125), ("yes", 0.375)] * 5)]
    files(oof="|".join(["id,y,no,yes", *rows]), test="id,no,yes|1,0.875,0.125|2,0.625,0.375")
    assert blended(f"{LEARN} --metric f1") == "id,y|1,no|2,yes|"


def test_numbers_are_cut_into_grades(files):
    rows = [f"{row},{grade},{1.5 + grade / 8}" for row, grade in enumerate([1, 2, 3] * 5)]
    files(oof="|".join(["id,y,p", *rows]), test="id,p|1,1.625|2,1.875")
    assert blended(f"{LEARN} --metric qwk") == "id,p|1,1|2,3|"
    assert blended(f"{LEARN} --metric qwk --probabilities") == "id,p|1,1.625|2,1.875|"


def test_a_bad_threshold_writes_nothing(files, capsys):
    files(test=TEST, prices="id,p|1,12.5|2,30.5")
    assert main(["blend", "test.csv", "--threshold", "30", "-o", "out.csv"]) == 1
    assert "from 0 to 1" in capsys.readouterr().err
    assert main(["blend", "prices.csv", "--threshold", "0.5", "-o", "out.csv"]) == 1
    assert "this is regression" in capsys.readouterr().err
    assert not Path("out.csv").exists()
