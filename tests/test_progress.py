import pytest

from ensemblekit import progress


@pytest.mark.parametrize(("patience", "shown"), [(60, False), (-1, True)])
def test_a_bar_appears_on_long_work_only(patience, shown, monkeypatch, capsys):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    assert list(progress.progress(range(4), 4, "Working")) == [0, 1, 2, 3]
    assert ("Working" in capsys.readouterr().err) == shown
