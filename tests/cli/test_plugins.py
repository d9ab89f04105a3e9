import subprocess
import sys
from pathlib import Path

import pytest

PLUGIN = """
import ensemblekit as ek

@ek.combiners.register("scaled_top")
def scaled_top(predictions, factor=1):
    return factor * predictions.max(axis=0)
"""


@pytest.fixture
def command(files):
    """Run in a new process, so that the plugins reach no other test."""
    files(a="id,p|1,1.5", b="id,p|1,4.5")
    Path("mine").mkdir()
    Path("mine/top.py").write_text(PLUGIN)
    Path("mine/broken.py").write_text("1 / 0")
    return lambda line: subprocess.run(
        [sys.executable, "-m", "ensemblekit", *line.split()], capture_output=True, text=True, check=True
    )


def test_a_plugin_blends_with_its_parameter_despite_a_broken_neighbour(command):
    done = command("blend a.csv b.csv -o out.csv --plugins mine --combiner scaled_top --param factor=3")
    assert Path("out.csv").read_text() == "id,p\n1,13.5\n"
    assert done.stderr.startswith("ensemblekit: warning: mine/broken.py failed to load")


def test_the_list_has_built_ins_plugins_and_each_failure_once(command):
    done = command("--plugins mine plugins")
    assert {"mean", "scaled_top", "bootstrap"} <= {line.partition(" ")[0] for line in done.stdout.splitlines()}
    assert (done.stdout + done.stderr).count("ZeroDivisionError") == 1
