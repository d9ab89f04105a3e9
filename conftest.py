"""What the tests and the doctests share."""

import pytest

from ensemblekit._plugins import registry


@pytest.fixture(autouse=True)
def restore_registries(monkeypatch):
    """No test leaves a plugin, or the failure of one, to the next."""
    for table in registry.REGISTRIES:
        monkeypatch.setattr(table, "entries", dict(table.entries))
    failures, tried = dict(registry.failures), set(registry.packages_tried)
    yield
    registry.failures.clear()
    registry.failures.update(failures)
    registry.packages_tried.intersection_update(tried)
