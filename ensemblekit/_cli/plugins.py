"""``ensemblekit plugins``: list the combiners, samplers and metrics, and any that failed to load."""

import warnings
from argparse import Namespace

from ensemblekit._cli.inputs import load_plugin_folders
from ensemblekit._plugins.registry import REGISTRIES


def run(arguments: Namespace) -> None:
    with warnings.catch_warnings(action="ignore"):  # failures are listed below
        load_plugin_folders(arguments)
        tables = {registry.kind: registry.table() for registry in REGISTRIES}
    blocks = []
    failures = set()
    for kind, table in tables.items():
        loaded = table[table["error"] == ""]
        blocks.append(f"{kind.title()}s\n{loaded!r}")
        failures |= {f"{name} failed to load: {error}" for name, error in table["error"].items() if error}
    print("\n\n".join(blocks + sorted(failures)))
