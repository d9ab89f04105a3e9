import errno

import pytest

from ensemblekit._utils.atomic import atomic_write


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    target = tmp_path / "out.csv"
    target.write_text("old")
    with pytest.raises(type(failure)), atomic_write(target) as temporary:
        temporary.write_text("half")
        raise failure
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_a_full_disk_names_the_target(tmp_path):
    with pytest.raises(OSError, match=r"No space.*out\.csv"), atomic_write(tmp_path / "out.csv"):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_permissions_and_links_survive(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    with atomic_write(link) as temporary:
        temporary.write_text("new")
        assert real.read_text() == "old"
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o640)


@pytest.mark.parametrize(("name", "cause"), [("missing/out.csv", "no folder"), (".", "give a file name")])
def test_a_target_that_cannot_be_a_file_is_refused(tmp_path, name, cause):
    with pytest.raises(OSError, match=cause), atomic_write(tmp_path / name):
        pass
