"""Pair each member's file of test predictions with its out-of-fold file."""

from pathlib import Path

from ensemblekit._io.prediction_files.names import without_shared_ends
from ensemblekit._utils.messages import listing


def by_member_name(names: list[str], test_paths: dict[str, Path]) -> dict[str, Path]:
    """The test files under their members' names, which may differ by a shared start or end, such as ``oof_``."""
    if set(test_paths) <= set(names):
        return test_paths
    name_of = dict(zip(without_shared_ends(names), names))
    short_names = without_shared_ends(list(test_paths))
    if len(name_of) == len(names) and sorted(short_names) == sorted(name_of):
        return {name_of[short]: path for short, path in zip(short_names, test_paths.values())}
    raise ValueError(
        f"The test files ({listing(test_paths, 20)}) are not named like the members ({listing(names, 20)}). Name "
        "each member's two files alike, or pass test={member: path}."
    )
