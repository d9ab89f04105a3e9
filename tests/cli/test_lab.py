from pathlib import Path

from ensemblekit._cli import lab, main

CHECKOUT = Path(__file__).parents[2]


def test_lab_copies_what_is_missing_and_keeps_edits(tmp_path, capsys):
    assert main(["lab", str(tmp_path), "--no-start"]) == 0
    assert (tmp_path / lab.TOUR).read_bytes() == (CHECKOUT / lab.TOUR).read_bytes()
    assert not [*tmp_path.rglob("conftest.py"), *tmp_path.rglob("*.pyc")]
    plugin = next(tmp_path.glob("plugins/*.py"))
    plugin.unlink()
    (tmp_path / lab.TOUR).write_text("mine")
    capsys.readouterr()
    assert main(["lab", str(tmp_path), "--no-start"]) == 0
    assert (plugin.exists(), (tmp_path / lab.TOUR).read_text()) == (True, "mine")
    assert "Kept your 'notebooks/01_tour.ipynb'" in capsys.readouterr().out


def test_lab_opens_the_tour_and_passes_options_on(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr("jupyterlab.labapp.main", started.append)
    monkeypatch.chdir(tmp_path)
    assert main(["lab", "--", "--port", "9999"]) == 0
    folder = tmp_path.resolve() / "ensemblekit-lab"
    assert started == [[str(folder / lab.TOUR), f"--ServerApp.root_dir={folder}", "--port", "9999"]]
