"""A fixture for the tests of prediction files and of the command line."""

from pathlib import Path

import pytest


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Write CSV files in an empty working folder, from text with | for line ends or from bytes."""
    monkeypatch.chdir(tmp_path)

    def write(**contents):
        for name, content in contents.items():
            Path(f"{name}.csv").write_bytes(
                content.replace("|", "\n").encode() if isinstance(content, str) else content
            )
        return [f"{name}.csv" for name in contents]

    return write
