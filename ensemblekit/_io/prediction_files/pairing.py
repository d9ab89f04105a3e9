"""Pair each member's file of test predictions with its out-of-fold file."""

from pathlib import Path

from ensemblekit._io.prediction_files.names import without_shared_ends
from ensemblekit._utils.messages import listing


def match_names(oof: list[str], test: list[str]) -> dict[str, str]:
    """The out-of-fold name for each test name that has one. Each set may share a start or end, such as ``oof_``."""
    spellings = [(oof, test), (without_shared_ends(oof), without_shared_ends(test))]
    attempts = []
    for oof_names, test_names in spellings:
        by_spelling = dict(zip(oof_names, oof))
        attempts.append({name: by_spelling[short] for name, short in zip(test, test_names) if short in by_spelling})
    return max(attempts, key=len)


def by_member_name(names: list[str], test_paths: dict[str, Path]) -> dict[str, Path]:
    """The test files under their members' names."""
    matched = match_names(names, list(test_paths))
    if len(matched) == len(test_paths):
        return {matched[name]: path for name, path in test_paths.items()}
    raise ValueError(
        f"The test files ({listing(test_paths, 20)}) are not named like the members ({listing(names, 20)}). Name "
        "each member's two files alike, or pass test={member: path}."
    )
