"""Whatever the last release of format 1 writes still opens, and gives the answers that it gave there.

That release is taken from git and writes its files anew, as a stored pickle would be tied to the libraries' versions.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import joblib
import pytest
from threadpoolctl import threadpool_limits

import ensemblekit as ek
from tests.io.saving import recording
from tests.io.saving.scenarios import PRIVATE_MODULE, SCENARIOS, assert_same

RELEASE = "9683ec4347a5075fca8774a6c499e14045191daa"
ROOT = next(folder for folder in Path(__file__).resolve().parents if (folder / "pyproject.toml").exists())
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()


@pytest.fixture(scope="session")
def old_code(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("The code of format 1 comes from git, and this is not a git repository.")
    if git("rev-parse", "--is-shallow-repository") == "true":
        pytest.skip("The code of format 1 comes from git, and this clone is shallow.")
    folder = tmp_path_factory.mktemp("old_code")
    git("archive", f"--output={folder / 'code.zip'}", RELEASE, "ensemblekit")
    with ZipFile(folder / "code.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def old_files(old_code, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old_files")
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join([str(old_code), str(ROOT)])}
    command = [sys.executable, "-m", recording.__name__, old_code, folder]
    run = subprocess.run(command, cwd=old_code, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return folder


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As in the recording, so that sums are rounded alike."""
    with threadpool_limits(1):
        yield


def old_answers(name, folder):
    return json.loads((folder / f"{name}.json").read_text())


@pytest.mark.parametrize("name", SCENARIOS)
def test_an_old_file_gives_its_old_answers(name, old_files):
    scenario = SCENARIOS[name]
    item = ek.load(old_files / f"{name}.saved", trusted=True)
    assert_same(scenario.answers(item), old_answers(name, old_files))


@pytest.mark.parametrize("name", SCENARIOS)
def test_an_old_file_saved_again_gives_its_old_answers(name, old_files, tmp_path):
    scenario = SCENARIOS[name]
    path = tmp_path / "again.saved"
    scenario.save(ek.load(old_files / f"{name}.saved", trusted=True), path)
    if scenario.writer == "ek":
        assert PRIVATE_MODULE.findall(path.read_bytes()) == []
        item = ek.load(path, trusted=not scenario.bare)
    else:
        item = joblib.load(path)
    assert_same(scenario.answers(item), old_answers(name, old_files))
