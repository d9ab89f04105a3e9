import pytest

from ensemblekit._utils import progress


@pytest.mark.parametrize(("patience", "shown"), [(60, False), (-1, True)])
def test_a_bar_appears_on_long_work_only(patience, shown, monkeypatch, capsys):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    assert list(progress.progress(range(4), 4, "Working")) == [0, 1, 2, 3]
    assert ("Working" in capsys.readouterr().err) == shown


def test_a_watcher_takes_the_place_of_the_bar(monkeypatch, capsys):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", -1)
    told = []
    with progress.watching(lambda *step: told.append(step)):
        assert list(progress.progress("ab", 2, "Working")) == ["a", "b"]
    assert not capsys.readouterr().err
    list(progress.progress("ab", 2, "Later"))
    assert told == [("Working", 0, 2), ("Working", 1, 2), ("Working", 2, 2)]
