import pytest

from ensemblekit._analysis.pairwise import kendall_sampled
from ensemblekit._cli import main


def printed(capsys, *arguments):
    """The value for the first two files under each heading."""
    assert main(["correlate", *arguments]) == 0
    blocks = [block.splitlines() for block in capsys.readouterr().out.split("\n\n")]
    return {lines[0]: float(lines[2].split()[-1]) for lines in blocks}


def test_correlations_of_joined_rows(files, capsys):
    # (1, 2, 3, 4) against (1, 3, 2, 10): one discordant pair of six, and rank differences of (0, 1, 1, 0).
    paths = files(a="id,p|w,1|x,2|y,3|z,4", b="id,p|z,10|y,2|x,3|w,1")
    expected = {"Pearson": 13 / (5 * 50) ** 0.5, "Spearman": 1 - 6 * 2 / 60, "Kendall": 4 / 6}
    assert printed(capsys, *paths) == pytest.approx(expected, abs=1e-4)


def test_each_target_has_its_own(files, capsys):
    found = printed(capsys, *files(a="id,u,v|1,1,1|2,2,2|3,3,3", b="id,u,v|1,2,6|2,4,4|3,6,2"))
    assert (found["Pearson, u"], found["Kendall, v"]) == (1, -1)


def test_text_labels_get_agreement(files, capsys):
    found = printed(capsys, *files(a="id,y|1,a|2,a|3,b|4,b", b="id,y|1,a|2,b|3,b|4,b"))
    assert found == {"Cohen's kappa": 0.5, "Share of rows with different labels": 0.25}


def test_an_estimate_says_so_and_shows_fewer_digits(files, capsys, monkeypatch):
    monkeypatch.setattr(kendall_sampled, "FEW_ROWS", 0)
    monkeypatch.setattr(kendall_sampled, "MOST_SORTED", 0)
    paths = files(a="id,p|w,1|x,2|y,3|z,4", b="id,p|z,10|y,2|x,3|w,1")
    assert main(["correlate", *paths]) == 0
    *_, last_row, note = capsys.readouterr().out.splitlines()
    assert last_row.split()[-1] == "1.000" and float(last_row.split()[-2]) == pytest.approx(4 / 6, abs=0.002)
    assert "6,000,000 pairs of rows" in note and "at most 0.0005" in note and "Pass --exact" in note
    assert printed(capsys, *paths, "--exact")["Kendall"] == 0.6667
